"""Which lines the holder of a key wrote."""

from collections.abc import Iterator
from itertools import chain as flatten
from pathlib import Path

from hansard._model.events import Correction, WriterStart
from hansard._store import chain
from hansard._store.layout import PathLike, session_segments
from hansard._store.log import CORRECTION_NEEDLES, ignore
from hansard._store.reader import SegmentReader


def unkeyed_corrections(folder: PathLike, key: bytes) -> set[str]:
    """The ids of the corrections whose lines are not chained with `key`."""
    return {id for path in session_segments(folder) for id in _unkeyed(path, chain.linker(key))}


def opened_with(path: Path, key: bytes | None) -> bool | None:
    """Whether a keyed segment was started with `key`. None for a segment that is not keyed."""
    reader = SegmentReader(path, ignore, block=1024)
    first = next(flatten.from_iterable(reader.records()), None)
    for event in reader.decode([first] if first else []):
        if first and isinstance(event, WriterStart) and event.chain == chain.KEYED:
            return key is not None and _follows(b"", first[1], chain.linker(key))
    return None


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
