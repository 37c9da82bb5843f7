"""Which lines the holder of a key wrote."""

from collections.abc import Iterable, Iterator
from itertools import chain as flatten
from pathlib import Path

from hansard._model.events import Correction, WriterStart
from hansard._store import chain
from hansard._store.layout import PathLike, session_segments
from hansard._store.log import CORRECTION_NEEDLES, first_event, ignore
from hansard._store.reader import Damage, SegmentReader


def unkeyed_corrections(folder: PathLike, key: bytes) -> set[str]:
    """The ids of the corrections whose lines are not chained with `key`."""
    return {id for path in session_segments(folder) for id in _unkeyed(path, chain.linker(key))}


def forgeries(folder: PathLike, key: bytes) -> list[Damage]:
    """What a quick look shows was added without `key`: corrections, and whole segments in a keyed session."""
    paths, link = session_segments(folder), chain.linker(key)
    foreign = [path for path in paths if not opened_with(path, key) and first_event(path)]
    foreign = foreign if len(foreign) < len(paths) else []
    found = [Damage(path, 0, "the segment was not written with the key") for path in foreign]
    for path in paths:
        found += [Damage(path, 0, f"correction {id} was not made with the key") for id in _unkeyed(path, link)]
    return found


def key_objection(segments: Iterable[Path], key: bytes | None) -> str | None:
    """Why `key` gives no right to change a session, or None if it is the session's key or the session has none."""
    keyed = [verdict for path in segments if (verdict := opened_with(path, key)) is not None]
    if not keyed or any(keyed):
        return None
    return "it was written with another key" if key else "it is chained with a key: set HANSARD_KEY"


def opened_with(path: Path, key: bytes | None) -> bool | None:
    """Whether a keyed segment was started with `key`. None for a segment that is not keyed."""
    first = first_event(path)
    if not isinstance(first, WriterStart) or first.chain != chain.KEYED:
        return None
    line = next(flatten.from_iterable(SegmentReader(path, ignore, block=1024).lines()))
    return key is not None and _follows(b"", line, chain.linker(key))


def _unkeyed(path: Path, link: chain.Link) -> Iterator[str]:
    reader = SegmentReader(path, ignore)
    above = b""
    for lines in reader.lines():
        block = b"\n".join(lines)
        if needles := [needle for needle in CORRECTION_NEEDLES if needle in block]:
            for before, line in zip([above, *lines], lines, strict=False):
                if any(map(line.__contains__, needles)) and not _follows(before, line, link):
                    yield from (event.id for event in reader.decode_lines([line]) if isinstance(event, Correction))
        above = lines[-1] if lines else above


def _follows(above: bytes, line: bytes, link: chain.Link) -> bool:
    parts = chain.split_line(line)
    _, previous = chain.split_line(above) or (b"", b"")
    return parts is not None and link(previous + parts[0]) == parts[1]
