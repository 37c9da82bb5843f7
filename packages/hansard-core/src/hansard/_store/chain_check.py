"""Follows the hash chain down one segment, and says which lines fail it."""

import json
from dataclasses import dataclass

from hansard._store import chain


@dataclass(frozen=True)
class Break:
    """Why a line fails the chain. `kind` is `chain` or `key`."""

    kind: str
    reason: str


_MISMATCH = Break("chain", "the chain breaks: this line was edited or moved, or the one above it was removed")
_NO_HASH = Break("chain", "the line has no hash: it was added, or its hash was removed")
_STRIPPED = Break("chain", "the segment declares a chain, but its hashes were removed")
_UNKNOWN_KIND = Break("chain", f"the kind of chain is neither {chain.PLAIN} nor {chain.KEYED}")


class ChainCheck:
    """Checks a segment's lines as they are given to `failures`, in order. With a key, all must be chained with it."""

    def __init__(self, key: bytes | None) -> None:
        self.kind: str | None = None
        """The kind of chain that the lines are checked against. None if there is none, or it needs a key."""
        self.needs_key = False
        """Whether the segment is chained with a key that was not given, so that edits cannot be seen."""
        self._key, self._link = key, chain.linker(key)
        self._started = False
        self._previous = b""
        self._fallbacks: tuple[bytes, ...] = ()
        """After a line that fails: other hashes that the next line may follow, so that one fault counts once."""

    def failures(self, lines: list[bytes]) -> dict[int, Break | None]:
        """The index of each line that fails, with the reason, or None where an earlier reason covers it."""
        if self._started or not lines:
            return self._follow(lines)
        self._started = True
        declared = _declared_kind(lines[0])
        hashed = any(map(chain.split_line, lines))
        # A plain chain that was relabelled as keyed must not escape the check.
        self.needs_key = self._key is None and declared == chain.KEYED and hashed and not self._any_follows(lines)
        if self._key is not None:
            self.kind = chain.KEYED
        elif (declared or hashed) and not self.needs_key:
            self.kind = chain.PLAIN
        failures = self._follow(lines)
        if len(failures) == len(lines) and (self._key is not None or not hashed):
            whole = _not_with_the_key(declared, hashed) if self._key is not None else _STRIPPED
            return dict.fromkeys(failures) | {0: whole}
        return failures if declared in (None, chain.PLAIN, chain.KEYED) else failures | {0: _UNKNOWN_KIND}

    def _follow(self, lines: list[bytes]) -> dict[int, Break | None]:
        split, link = chain.split_line, self._link
        if self.needs_key:
            return {index: _NO_HASH for index, line in enumerate(lines) if not split(line)}
        if self.kind is None:
            if not any(map(split, lines)):
                return {}
            self.kind = chain.PLAIN
        if (last := chain.last_hash(lines, self._previous, link)) is not None:
            self._previous, self._fallbacks = last, ()
            return {}
        failures: dict[int, Break | None] = {}
        previous, fallbacks = self._previous, self._fallbacks
        for index, line in enumerate(lines):
            body, digest = split(line) or (line, b"")
            expected = link(previous + body)
            if expected == digest or any(link(other + body) == digest for other in fallbacks):
                fallbacks = ()
            else:
                failures[index] = _MISMATCH if digest else _NO_HASH
                last_good = fallbacks[0] if fallbacks else previous
                fallbacks = (last_good, expected if digest else link(previous + line.rstrip()[:-1]))
            previous = digest
        self._previous, self._fallbacks = previous, fallbacks
        return failures

    def _any_follows(self, lines: list[bytes]) -> bool:
        parts = [found for line in lines if (found := chain.split_line(line))]
        above = [b"", *(digest for _, digest in parts)]
        return any(
            self._link(previous + body) == digest for previous, (body, digest) in zip(above, parts, strict=False)
        )


def _declared_kind(first_line: bytes) -> object:
    try:
        record = json.loads(first_line)
    except (ValueError, RecursionError):
        return None
    return record.get("chain") if isinstance(record, dict) else None


def _not_with_the_key(declared: object, hashed: bool) -> Break:
    if not hashed:
        why = "it has no chain at all"
    elif declared == chain.KEYED:
        why = "it was written with another key, or its chain was recomputed"
    else:
        why = "it has a plain chain, which anyone can compute"
    return Break("key", f"not chained with the key: {why}")
