"""Coverage-guided fuzzing of the reader, with corrections, attribution, verify and seal on what it reads.

Run from the repository's root, with atheris installed:

    python -m fuzz.reader -max_total_time=600 -timeout=10 -max_len=1500
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["hansard"]):
    import hansard
    from hansard._model.events import CLASSES
    from hansard._store import chain

    hansard.verify  # noqa: B018 (the public names load on first use, which must happen while imports are instrumented)

KEY = b"fuzzing"
TYPES = [*CLASSES, "later.type"]
IDS = [f"e{number}" for number in range(12)]
FIELDS = sorted({name for cls in CLASSES.values() for name in cls.FIELDS} | {"id", "mono", "ts", "seq", "payload"})
VALUES = [
    *IDS,
    *([id] for id in IDS),
    *FIELDS,
    *("priya", "sam", "error", "ok", "edited", "", "ship release-4.2.7", "\ud800", "s1/e1", "../e1"),
    *(None, True, 0, -1, 1.5, 1e308, 10**400, [], {}, [None], ["e1", "e2"], ["s1/e3"], ["s2/e1"]),
    {"version": "release-4.2.7"},
    json.loads("[" * 400 + "]" * 400),
]


def event(recipe, number, seq, seconds):
    """Bytes choose a type, each of its fields in turn, then any other fields, so that most inputs mean something."""
    kind = TYPES[recipe[0] % len(TYPES)]
    envelope = {"v": 3, "sid": "s1", "w": f"w_{recipe[0] >> 7}", "seq": seq, "id": f"e{number}", "type": kind}
    fields = {"ts": f"2026-09-01T10:{seconds // 60 % 60:02}:{seconds % 60:02}Z", "mono": seconds}
    choices = iter(recipe[2:])
    for name, choice in zip(CLASSES[kind].FIELDS if kind in CLASSES else (), choices, strict=False):
        if choice < 2 * len(VALUES):
            fields[name] = VALUES[choice % len(VALUES)]
    for name, choice in zip(choices, choices, strict=False):
        fields[FIELDS[name % len(FIELDS)]] = VALUES[choice % len(VALUES)]
    if kind == "turn.start":
        fields["turn_id"] = envelope["id"]
    return json.dumps(envelope | fields).encode()


def segments(data):
    """Two segments. A line of the input is a recipe for an event, unless it starts with a brace or is very short."""
    link = chain.linker(KEY if data[:1] == b"k" else None)
    files, digests, seconds = [[], []], [b"", b""], 0
    for number, recipe in enumerate(data[1:].split(b"\n")):
        if len(recipe) < 2 or recipe.startswith(b"{"):
            files[0].append(recipe + b"\n")
            continue
        writer = recipe[0] >> 7
        seconds += recipe[1] % 32 - 4
        body = event(recipe, number, len(files[writer]) + 1, seconds)[:-1]
        digests[writer] = link(digests[writer] + body)
        files[writer].append(body + b"}\n" if data[:1] == b"u" else chain.join_line(body, digests[writer]))
    return [b"".join(files[0]).removesuffix(b"\n"), b"".join(files[1])]


def read_everything(folder, key):
    result = hansard.verify(folder, key=key)
    assert all(map(str, (result.summary, *result.problems, *result.caveats)))
    try:
        view = hansard.load(folder)
        for _, verdict in view.walk():
            if verdict:
                assert 0 <= verdict.confidence <= 1
                str((verdict.evidence, verdict.candidates, verdict.markers, verdict.lead, verdict.sources))
        hansard.attribute(hansard.read_session(folder, on_damage=str))
        altered = any(event.altered for event in hansard.load(folder, key=key).events)
    except hansard.SchemaVersionError:
        assert not result.ok
        return
    assert not (result.intact and view.damage), "verify called a log intact that the reader found damaged"
    assert not (result.ok and altered)
    if key and (seal := hansard.seal(folder, force=True)).sessions:
        sealed = hansard.verify(folder, key=key, seal=seal)
        assert sealed.problem_count == result.problem_count, "a log differs from its own seal"


def main():
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "s1")
        folder.mkdir()

        def check(data):
            for writer, content in enumerate(segments(data)):
                path = folder / f"w_{writer}.jsonl"
                path.unlink(missing_ok=True)
                if content or not writer:
                    path.write_bytes(content)
            read_everything(folder, KEY if data[:1] == b"k" else None)

        seeds = Path(root, "seeds")
        seeds.mkdir()
        with hansard.session(root, agent="seed", session_id="s2") as sess, sess.turn() as turn:
            turn.action(kind="tool", name="ship", args={}, caused_by=[sess.message(user_id="priya", text="ship")])
        (seeds / "recorded").write_bytes(b"p" + sess.path.read_bytes())
        (seeds / "recipes").write_bytes(b"k" + b"\n".join(bytes([13 + n, 5, n, 1, 2, 13]) for n in range(len(TYPES))))
        atheris.Setup([*sys.argv, str(seeds)], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
