import collections
import dataclasses
import datetime
import decimal
import enum
import hashlib
import io
import json
import pathlib
import random
import re
import sys
import threading
import types
import urllib.parse
import urllib.request
import uuid
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hansard._model import values
from hansard._model.payload import encode
from hansard._model.redaction import DEFAULT_REDACTOR
from hansard._model.values import MAX_DEPTH, MAX_PAYLOAD_BYTES, MAX_STRING_BYTES
from tests.core.made_up_secrets import shaped, survives


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def parsed(data):
    assert len(data) <= MAX_PAYLOAD_BYTES
    assert len(data.decode().splitlines()) == 1
    return json.loads(data, parse_constant=refuse, object_pairs_hook=without_repeats)


def stored(value, serialize=None):
    return parsed(encode({"value": value}, DEFAULT_REDACTOR, serialize))["value"]


def nested(depth, core):
    for _ in range(depth):
        core = [core]
    return core


def innermost(value):
    depth = 0
    while isinstance(value, list):
        value, depth = value[0], depth + 1
    return depth, value


class Colour(enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 3


class Shouting(str):
    __hash__ = object.__hash__

    def __str__(self):
        raise RuntimeError


@dataclasses.dataclass
class Login:
    user: str
    password: str
    note: str = dataclasses.field(default="private", repr=False)


class Model:
    def model_dump(self):
        return {"at": datetime.date(2026, 9, 1)}


class Plain:
    def __init__(self):
        self.shown, self._private = 1, 2


class Masked:
    def __init__(self):
        self.value = "private"

    def __repr__(self):
        return "Masked(***)"


class Broken:
    def __repr__(self):
        raise RuntimeError

    def __getattr__(self, name):
        raise RuntimeError


class BrokenError(Exception):
    def __str__(self):
        raise RuntimeError


CASES = [
    ([float("nan"), float("inf"), -float("inf"), -0.5], ["NaN", "Infinity", "-Infinity", -0.5]),
    (2**100, 2**100),
    ([-(16**5000)], ["-0x1" + "0" * 5000]),
    ("a\ud800b", "a\\ud800b"),
    ("a\x85\u2028\u2029\n\x00é😀", "a\x85\u2028\u2029\n\x00é😀"),
    ([b"caf\xc3\xa9 \xff", bytearray(b"a"), memoryview(b"b")], ["café \\xff", "a", "b"]),
    ([{3, 1, 2}, frozenset(), collections.deque([1]), {"a": 1}.keys()], [[1, 2, 3], [], [1], ["a"]]),
    (datetime.datetime(2026, 9, 1, tzinfo=datetime.UTC), "2026-09-01T00:00:00+00:00"),
    ([datetime.timedelta(seconds=90), decimal.Decimal("1.10")], ["0:01:30", "1.10"]),
    ([pathlib.PurePosixPath("/a"), uuid.UUID(int=0)], ["/a", "00000000-0000-0000-0000-000000000000"]),
    ([Colour.RED, Level.HIGH, Shouting("a")], ["red", 3, "a"]),
    ({1: "a", "1": "b", "1 (2)": "c"}, {"1": "a", "1 (3)": "b", "1 (2)": "c"}),
    ({Shouting("a"): 1, "a": 2}, {"a": 1, "a (2)": 2}),
    ({None: 1, (1, "a"): 2, b"k": 3, Colour.RED: 4, 1.5: 5}, {"null": 1, '[1,"a"]': 2, "k": 3, "red": 4, "1.5": 5}),
    ({"\ud800": 1, "\\ud800": 2}, {"\\ud800": 1, "\\ud800 (2)": 2}),
    ([collections.Counter("aa"), types.MappingProxyType({"a": 1})], [{"a": 2}, {"a": 1}]),
    (collections.namedtuple("Pair", "user password")("sam", "x"), {"user": "sam", "password": "[REDACTED:password]"}),
    (Login("sam", "x"), {"user": "sam", "password": "[REDACTED:password]", "note": "[HIDDEN]"}),
    ([Model(), Plain(), types.SimpleNamespace(a=1)], [{"at": "2026-09-01"}, {"shown": 1}, {"a": 1}]),
    ([Masked(), Broken()], ["Masked(***)", "<Broken whose repr raised RuntimeError>"]),
    ([ValueError("no"), TimeoutError(), BrokenError()], ["ValueError: no", "TimeoutError", "BrokenError()"]),
    (ValueError({"code": 1}), "ValueError: {'code': 1}"),
    (ExceptionGroup("both", [KeyError("a"), OSError()]), "ExceptionGroup: both (KeyError: 'a'; OSError)"),
    (urllib.parse.urlsplit("https://sam:x@example.com/"), "https://sam:[REDACTED:url_password]@example.com/"),
    ([range(10**18), int, Login], [f"range(0, {10**18})", "<class 'int'>", repr(Login)]),
]


@pytest.mark.parametrize("case", range(len(CASES)))
def test_odd_values(case):
    value, expected = CASES[case]
    assert stored(value) == expected


plain_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(plain_values)
def test_json_values_are_kept_exactly_beside_odd_ones(value):
    assert parsed(encode({"a": value}, None, None)) == {"a": value}
    assert parsed(encode({"a": value, "b": b""}, None, None)) == {"a": value, "b": ""}


@settings(max_examples=200, derandomize=True, deadline=None)
@given(plain_values, st.integers(1, 40))
def test_a_value_is_written_in_slices_as_it_is_whole(value, size):
    fields = {
        "value": value,
        "odd": ['\u2028\ud83d\ude00"\\' * 9, bytes(300)],
        "many": [dict.fromkeys("abcdefgh", 0)] * 9,
    }
    whole = encode(fields, None, None)
    with mock.patch.object(values, "_SLICE", size):
        assert encode(fields, None, None) == whole


@pytest.mark.parametrize(
    "large",
    [
        [{"type": "text", "text": "line\n" * 200_000}, {"type": "text", "text": "end"}],
        {"count": 30_000, "rows": [{"id": f"row-{number}", "size": number} for number in range(30_000)]},
        {f"row-{number}": [number] for number in range(30_000)},
        [0.5] * 200_000,
        bytes(1_000_000),
        "x" * (MAX_STRING_BYTES + 1),
    ],
    ids=["blocks", "rows", "keys", "numbers", "bytes", "too long"],
)
def test_no_call_of_the_encoder_keeps_other_threads_waiting_for_a_whole_large_value(large, monkeypatch):
    sizes, dumps = [], values._dumps
    monkeypatch.setattr(values, "_dumps", lambda value: sizes.append(len(text := dumps(value))) or text)
    stored(large)
    assert max(sizes) < 2**16 < sum(sizes)


@pytest.mark.parametrize(
    "last",
    [
        {"id": "x", "size": 1.5, "ok": None},
        {},
        {"password": "hunter2", "size": 2},
        {"size": float("nan")},
        {"size": -float("inf")},
        {"size": 10**5000},
        {"colour": Colour.RED, "tags": ["a"], "data": b"x"},
        {1: "a", "1": "b", "\ud800": "c"},
        Plain(),
    ],
    ids=range(9),
)
def test_rows_are_stored_together_as_each_is_alone(last):
    rows = [*({"id": f"row-{number}", "size": number, "ok": True} for number in range(20)), last]
    assert stored(rows) == [stored(row) for row in rows]


def test_rows_are_held_to_the_limits(monkeypatch):
    rows = [{"password": "x", "size": number} for number in range(2000)]
    assert stored(rows)[-1] == {"password": "[REDACTED:password]", "size": 1999}
    assert rows[-1]["password"] == "x"
    assert "[CUT: too deep" in str(stored(nested(MAX_DEPTH - 1, rows)))
    assert "[CUT: repeated" in str(stored([dict.fromkeys(map(str, range(1000)))] * 1000)[-1])
    monkeypatch.setattr("hansard._model.values.MAX_ITEMS", 5000)
    assert "[CUT: too large" in str(stored(rows))


def test_nothing_is_consumed_or_changed():
    class Cursor(list):
        def __iter__(self):
            raise SystemExit("a cursor was read")

    numbers, file, value = (n for n in range(3)), io.StringIO("a\n"), {"password": "x"}
    assert stored([numbers, file, Cursor(), value])[0].startswith("<generator")
    assert (list(numbers), file.read(), value) == ([0, 1, 2], "a\n", {"password": "x"})


def test_the_hook_comes_first_for_foreign_objects_only():
    asked = []

    def serialize(value):
        asked.append(type(value))
        if isinstance(value, Model):
            raise RuntimeError
        return {"password": "x", "inner": Masked()} if isinstance(value, Login) else None

    value = [Login("sam", "x"), Model(), datetime.date.min, b"", {1}, Colour.RED, io.StringIO()]
    assert stored(value, serialize)[:2] == [
        {"password": "[REDACTED:password]", "inner": "Masked(***)"},
        {"at": "2026-09-01"},
    ]
    assert set(asked) == {Login, Model, Masked}


def test_a_hook_that_never_gets_anywhere_ends(monkeypatch):
    monkeypatch.setattr("hansard._model.values.MAX_ITEMS", 5000)
    assert stored(Masked(), lambda _: Masked()) == "Masked(***)"
    assert stored(Masked(), lambda value: value) == "Masked(***)"
    assert innermost(stored(Masked(), lambda _: [Masked()]))[1].startswith("[CUT: too deep")
    assert "[CUT: too large" in str(stored(Masked(), lambda _: [Masked(), Masked()]))


def test_cycles():
    value = {}
    value.update(dict.fromkeys("abcdef", value))
    assert stored(value) == dict.fromkeys("abcdef", "[CUT: cycle]")
    plain = Plain()
    plain.shown = [plain]
    assert stored(plain) == {"shown": ["[CUT: cycle]"]}


def test_a_graph_in_which_everything_holds_everything_stays_small():
    nodes = [[] for _ in range(40)]
    for node in nodes:
        node += nodes
    assert len(encode({"value": nodes}, DEFAULT_REDACTOR, None)) < 10 * 2**20


def test_shared_values_are_written_out_until_they_multiply():
    row = list(range(100))
    assert stored([[row] * 1000, b""]) == [[row] * 1000, ""]
    value = ["x"]
    for _ in range(30):
        value = [value] * 10
    data = encode({"value": value}, DEFAULT_REDACTOR, None)
    assert len(data) < 10 * 2**20
    assert parsed(data)["value"][-1] == "[CUT: repeated, 10 items]"
    assert stored(KeyError((value,)))["type"] == "KeyError"


def test_depth_is_cut():
    assert stored(nested(MAX_DEPTH, "x")) == nested(MAX_DEPTH, "x")
    assert innermost(stored(nested(20_000, "x"))) == (MAX_DEPTH, "[CUT: too deep, 1 items]")


@pytest.mark.parametrize("data", [random.Random(0).randbytes(3_500_000), bytes(3_500_000)], ids=["noise", "zeros"])
def test_binary_data_is_stored_whole(data):
    assert urllib.request.urlopen(stored(data)).read() == data


def test_a_secret_in_binary_data_is_removed():
    _, text, secret = shaped()[0]
    noise = bytes(range(128, 256)) * 8
    data = urllib.request.urlopen(stored(noise + text.encode() + noise)).read()
    assert secret.encode() not in data
    assert data == noise + b"[REDACTED:openai_api_key]" + noise


def test_a_caller_near_the_end_of_the_stack_still_records():
    def descend(frames):
        return descend(frames - 1) if frames else encode({"args": {"a": nested(90, 1)}}, DEFAULT_REDACTOR, None)

    frame, used = sys._getframe(), 0
    while frame:
        frame, used = frame.f_back, used + 1
    assert "[CUT: too deep" in str(parsed(descend(sys.getrecursionlimit() - used - 80))["args"]["a"])


@pytest.mark.parametrize("character", ["a", "中", "\x00"])
def test_a_long_string_is_cut_with_its_length_and_digest(character):
    assert stored(character * 2**20) == character * 2**20
    text = character * (MAX_STRING_BYTES + 1)
    head, _, mark = stored(text).partition("[")
    assert len(head) > 2**20
    assert text.startswith(head)
    assert mark == f"CUT: too long, {len(text)} characters, sha256:{hashlib.sha256(text.encode()).hexdigest()}]"


def test_a_huge_field_leaves_room_for_the_next_and_keeps_its_type():
    piece = "a" * 5 * 2**20
    fields = {"args": dict.fromkeys(map(str, range(1000)), piece), "output": [piece] * 1000, "text": piece, "n": "ok"}
    event = parsed(encode(fields, DEFAULT_REDACTOR, None))
    assert list(event) == list(fields)
    assert event["args"]["0"] == piece
    assert re.fullmatch(r"\[CUT: too large, 99\d more items\]", list(event["args"])[-1])
    assert event["output"][-1].startswith("[CUT: too large, 999 more items")
    assert event["text"].startswith("a" * 10_000)
    assert event["n"] == "ok"


def test_a_secret_across_a_cut_is_removed_first():
    _, text, secret = shaped()[1]
    assert not survives(secret, stored("a" * (MAX_STRING_BYTES - 22) + f" {text} and more")[-200:])


def test_a_digest_cannot_confirm_a_guess_at_a_secret():
    def cuts(pin):
        return stored([nested(MAX_DEPTH, {"password": pin, "a": f"pwd={pin}"}), "a" * MAX_STRING_BYTES + f" pwd={pin}"])

    assert cuts(1234) == cuts(9876)


def test_a_dict_that_another_thread_changes():
    _, text, secret = shaped()[0]
    value = {"steady": 1, "ordered": collections.OrderedDict()}
    done = threading.Event()

    def churn():
        while not done.is_set():
            for target in (value, value["ordered"]):
                target.update({str(n): text for n in range(5)})
                for n in range(5):
                    del target[str(n)]

    thread, interval = threading.Thread(target=churn), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        for _ in range(300):
            written = stored(value)
            assert written["steady"] == 1
            assert isinstance(written["ordered"], dict)
            assert not survives(secret, str(written))
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)
