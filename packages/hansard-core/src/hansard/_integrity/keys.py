"""Which keys a session was written with."""

from collections.abc import Iterable
from pathlib import Path

from hansard._model.damage import ignore
from hansard._model.errors import UsageError
from hansard._model.events import WriterStart
from hansard._store import chain
from hansard._store.chain_check import ChainCheck
from hansard._store.log import Log, first_event
from hansard._store.reader import SegmentReader


def own_keys(segments: Iterable[Path], keys: chain.Keys) -> chain.Keys:
    """Those of `keys` that the session is chained with, in their order. None if the session has no key.

    Raises UsageError if it has only others, since `keys` then give no right to change it.
    """
    keyed = [path for path in segments if isinstance(s := first_event(path), WriterStart) and s.chain == chain.KEYED]
    if not keyed:
        return None
    if keys is None:
        raise UsageError("it is chained with a key: give --key-file, or set HANSARD_KEY_FILE or HANSARD_KEY")
    if own := tuple(key for key in keys if any(_begins_with_key(path, key) for path in keyed)):
        return own
    raise UsageError("it was written with another key")


def why_broken(log: Log, doing: str) -> str | None:
    """The words that tell someone what `doing` a damaged or altered session takes, or None if it is neither."""
    if not (problems := log.problems()):
        return None
    if all(each.kind == "key" for each in problems):  # as after a change of key, which --force would leave unchecked
        return f"is not all chained with the keys given, so give each of its keys, or --force to {doing}: {problems[0]}"
    return f"is broken, so --force is needed to {doing}: {problems[0]}"


def _begins_with_key(path: Path, key: bytes) -> bool:
    lines = next(filter(None, SegmentReader(path, ignore, block=1024).lines()))
    return len(ChainCheck((key,)).failures(lines)) < len(lines)
