"""The format on disk, the layout of a root, and corrections."""

import json
import re

import pytest

import hansard
from hansard._model.ids import split_reference
from hansard._store.chain import find_key
from hansard._store.log import first_event, last_event
from tests.core.tampering import lines_of, rechained, record
from tests.support.logs import Script


@pytest.mark.parametrize(("key", "name"), [(None, "sha256"), (b"secret", "hmac-sha256")])
def test_lines_are_written_as_the_format_describes(tmp_path, key, name):
    sess = record(tmp_path, key=key)
    lines = lines_of(sess.path)
    assert lines == rechained(lines, key)
    events = list(map(json.loads, lines))
    assert (events[0]["chain"], sess.path) == (name, tmp_path / "s1" / f"{events[0]['writer_id']}.jsonl")
    for seq, event in enumerate(events, 1):
        assert list(event)[:8] == ["v", "sid", "w", "seq", "id", "ts", "mono", "type"]
        assert (event["v"], event["sid"], event["w"], event["seq"]) == (4, "s1", sess.path.stem, seq)
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", event["ts"])


def test_a_key_is_the_same_from_a_file_a_shell_or_code(monkeypatch):
    assert find_key(None) is None
    monkeypatch.setenv("HANSARD_KEY", " sécret\r\n")
    assert find_key(None) == find_key("sécret\n") == find_key("sécret".encode())
    with pytest.raises(hansard.UsageError, match="empty"):
        find_key(" ")


def test_a_key_file_is_read_as_people_save_it(tmp_path, monkeypatch):
    (tmp_path / "key").write_bytes("\ufeffsécret\r\n\r\n".encode())
    monkeypatch.setenv("HANSARD_KEY_FILE", str(tmp_path / "key"))
    assert hansard.verify(record(tmp_path / "root").dir, key="sécret").intact
    monkeypatch.setenv("HANSARD_KEY", "sécret")
    assert find_key(None) == "sécret".encode()
    monkeypatch.setenv("HANSARD_KEY", "another")
    with pytest.raises(hansard.UsageError, match="different keys"):
        find_key(None)
    assert find_key("given") == b"given"


@pytest.mark.parametrize("content", [None, b" \n", "secret".encode("utf-16"), b"x" * 70_000], ids=range(4))
def test_a_bad_key_file_never_falls_back_to_a_plain_chain(tmp_path, monkeypatch, content):
    if content is not None:
        (tmp_path / "misplaced").write_bytes(content)
    monkeypatch.setenv("HANSARD_KEY_FILE", str(tmp_path / "misplaced"))
    with pytest.raises(hansard.UsageError, match="HANSARD_KEY_FILE") as raised:
        hansard.session(tmp_path / "root", agent="bot")
    assert "misplaced" not in str(raised.value)
    assert not (tmp_path / "root").exists()


def test_a_reference_names_a_session_only_if_that_could_be_a_sibling_folder():
    assert split_reference("ops/m_1") == ("ops", "m_1")
    for text in ("m_1", "/m_1", "../m_1", ".pruned/e_1", "a\\b/m_1"):
        assert split_reference(text) == (None, text)


def test_a_root_lists_its_sessions_by_name(tmp_path):
    second, first = record(tmp_path, "b"), record(tmp_path, "a")
    (tmp_path / "empty").mkdir()
    (tmp_path / "export.jsonl").write_bytes(first.path.read_bytes())
    record(tmp_path, "c").dir.rename(tmp_path / ".hidden")
    assert list(hansard.sessions(tmp_path)) == [first.dir, second.dir]
    assert list(hansard.sessions(first.dir)) == [first.dir]


def test_a_wrong_path_is_told_the_right_one(tmp_path):
    sess, _ = record(tmp_path), record(tmp_path, "s2")
    for path, advice in [(tmp_path, "name one of them"), (sess.path, "give the folder"), (tmp_path / "x", "no such")]:
        with pytest.raises(hansard.UsageError, match=advice):
            hansard.read_session(path)


def test_the_ends_of_a_segment_are_found_past_long_and_torn_lines(sess):
    note = sess.note("long " * 20_000)
    path = sess.dir / "w_copy.jsonl"
    path.write_bytes(sess.path.read_bytes() + b'{"v":3,"sid"')
    assert (first_event(path).type, last_event(path).id) == ("writer.start", note.id)
    path.write_bytes(b"")
    assert first_event(path) is last_event(path) is None


def test_corrections_apply_in_order_and_leave_the_original(tmp_path):
    script = Script()
    ask = script.say(5, "priya")
    for at, field, value in [(1, "user_id", "sam"), (6, "user_id", 42), (7, "id", "x"), (8, "text", None)]:
        script.add(at, "correction", w="w_2", target_id=ask, field=field, value=value, user_id="lee")
    folder = script.save(tmp_path)
    written = list(hansard.read_session(folder))
    for events in (hansard.apply_corrections(written), hansard.load(folder).events):
        (message,) = (event for event in events if event.type == "message")
        assert (message.id, message.user_id, message.text) == (ask, "42", "do it")
        assert [(each["from"], each["applied"]) for each in message.corrections] == [
            ("priya", True),
            ("sam", True),
            (ask, False),
            ("do it", False),
        ]
    assert [event.user_id for event in written if event.type == "message"] == ["priya"]


def test_a_line_cannot_claim_to_have_been_corrected(tmp_path):
    script = Script()
    script.say(0, "priya", corrections=[{"applied": True}])
    (message,) = hansard.load(script.save(tmp_path)).events
    assert message.corrections == ()
