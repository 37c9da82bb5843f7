"""Follows the hash chain down one segment, and says which lines fail it."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from hansard._model.phrases import brief
from hansard._store import chain


@dataclass(frozen=True)
class Break:
    """Why a line fails the chain. `kind` is `chain`, `key` or `erasure`."""

    kind: str
    reason: str


_MISMATCH = Break("chain", "the chain breaks: this line was edited or moved, or the one above it was removed")
_NO_HASH = Break("chain", "the line has no hash: it was added, or its hash was removed")
_STRIPPED = Break("chain", "the segment declares a chain, but its hashes were removed")
_UNKNOWN_KIND = Break("chain", f"the kind of chain is neither {chain.PLAIN} nor {chain.KEYED}")
_UNRECORDED = Break("erasure", "the line's content was removed, and no valid record of an erasure lists it")

WasErased = Callable[[str, bool], bool]
"""Given an event's id and whether its segment is keyed, says whether a record of erasure accounts for it."""


class ChainCheck:
    """Checks a segment's lines as they are given to `failures`, in order. With keys, all must be chained with one.

    An erased line fails unless `was_erased` accounts for it. Without `was_erased`, that is not checked.
    """

    def __init__(self, keys: chain.Keys, was_erased: WasErased | None = None) -> None:
        self.kind: str | None = None
        """The kind of chain that the lines are checked against. None if there is none, or it needs a key."""
        self.needs_key = False
        """Whether the segment is chained with a key that was not given, so that edits cannot be seen."""
        self.key = keys[0] if keys else None
        """The key that the lines are checked with."""
        self._keys, self._link, self._was_erased = keys, chain.linker(self.key), was_erased
        self._started = False
        self._previous = b""
        self._fallbacks: tuple[bytes, ...] = ()
        """After a line that fails: other hashes that the next line may follow, so that one fault counts once."""

    def failures(self, lines: list[bytes]) -> dict[int, Break | None]:
        """The index of each line that fails, with the reason, or None where an earlier reason covers it."""
        if self._started or not lines:
            return self._follow(lines)
        self._started = True
        start = _fields(lines[0])
        declared = start.get("chain")
        if self._keys and self._keys[1:]:
            self.key = next((key for key in self._keys if _any_follows(lines, chain.linker(key))), self.key)
            self._link = chain.linker(self.key)
        hashed = any(map(chain.split_line, lines))
        # A plain chain that was relabelled as keyed must not escape the check.
        self.needs_key = self.key is None and declared == chain.KEYED and hashed and not _any_follows(lines, self._link)
        if self.key is not None:
            self.kind = chain.KEYED
        elif (declared or hashed) and not self.needs_key:
            self.kind = chain.PLAIN
        failures = self._follow(lines)
        none_follows = len(failures) == len(lines) and _UNRECORDED not in failures.values()
        if none_follows and (self.key is not None or not hashed):
            whole = _not_with_the_key(start, hashed) if self.key is not None else _STRIPPED
            return dict.fromkeys(failures) | {0: whole}
        return failures if declared in (None, chain.PLAIN, chain.KEYED) else failures | {0: _UNKNOWN_KIND}

    def continue_after(self, digest: bytes) -> None:
        """Pass over lines that need no check, the last of which has this `h`."""
        self._previous, self._fallbacks = digest, ()

    def _follow(self, lines: list[bytes]) -> dict[int, Break | None]:
        split, link = chain.split_line, self._link
        if self.needs_key:
            return self._unrecorded(lines) | {index: _NO_HASH for index, line in enumerate(lines) if not split(line)}
        if self.kind is None:
            if not any(map(split, lines)):
                return self._unrecorded(lines)
            self.kind = chain.PLAIN
        if (last := chain.last_hash(lines, self._previous, link)) is not None:
            self._previous, self._fallbacks = last, ()
            return {}
        failures = self._unrecorded(lines)
        previous, fallbacks = self._previous, self._fallbacks
        for index, line in enumerate(lines):
            body, digest = split(line) or (line, b"")
            body = chain.erased_body(body)
            expected = link(previous + body)
            if expected == digest or any(link(other + body) == digest for other in fallbacks):
                fallbacks = ()
            else:
                failures[index] = _MISMATCH if digest else _NO_HASH
                last_good = fallbacks[0] if fallbacks else previous
                fallbacks = (last_good, expected if digest else link(previous + chain.erased_body(line.rstrip()[:-1])))
            previous = digest
        self._previous, self._fallbacks = previous, fallbacks
        return failures

    def _unrecorded(self, lines: list[bytes]) -> dict[int, Break | None]:
        """The erased lines that no record accounts for."""
        if (was_erased := self._was_erased) is None:
            return {}
        keyed = self.needs_key or self.kind == chain.KEYED
        ids = {index: str(_fields(line).get("id")) for index, line in enumerate(lines) if chain.is_erased(line)}
        return {index: _UNRECORDED for index, id in ids.items() if not was_erased(id, keyed)}


def _any_follows(lines: list[bytes], link: chain.Link) -> bool:
    parts = [found for line in lines if (found := chain.split_line(line))]
    above = [b"", *(digest for _, digest in parts)]
    return any(
        link(previous + chain.erased_body(body)) == digest
        for previous, (body, digest) in zip(above, parts, strict=False)
    )


def _fields(line: bytes) -> dict[str, object]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}


def _not_with_the_key(start: dict[str, object], hashed: bool) -> Break:
    if not hashed:
        why = "it has no chain at all"
    elif start.get("chain") == chain.KEYED:
        named = f" (key_id {brief(name)})" if isinstance(name := start.get("key_id"), str) else ""
        why = f"it was written with another key{named}, or its chain was recomputed"
    else:
        why = "it has a plain chain, which anyone can compute"
    return Break("key", f"not chained with the key: {why}")
