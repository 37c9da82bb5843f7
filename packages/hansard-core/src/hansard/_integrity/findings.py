"""What a verification found, and what it could not establish."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from hansard._model.phrases import counted, quoted, series
from hansard._store import chain

MAX_LISTED = 1000
UNVOUCHED = "; no key vouches for this record"
"""How the caveat of an erasure ends, unless the log's key or a signed seal shows who could have written its record."""


class Finding(NamedTuple):
    """One problem or caveat. `kind` is a stable name for programs, and `line` is 0 if it concerns all of `path`."""

    kind: str
    path: Path
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.text}" if self.line else f"{self.path}: {self.text}"


@dataclass(frozen=True)
class Verification:
    """The result for a session, or the sum of those under a root. It is true if `ok`.

    A problem is something wrong. A caveat is something that could not be established. The first thousand of each
    are listed, and all are counted.
    """

    path: Path
    sid: str | None = None
    problems: tuple[Finding, ...] = ()
    caveats: tuple[Finding, ...] = ()
    problem_count: int = 0
    caveat_count: int = 0
    sessions: int = 0
    segments: int = 0
    closed_segments: int = 0
    events: int = 0
    resolved_references: int = 0
    unresolved_references: int = 0
    chain: str | None = None
    """The kind of chain that lines were checked against, if any were."""
    sealed_lines: int | None = None
    """How many lines are as a seal lists them, or None if no seal was given."""
    signed_by: tuple[str, ...] = ()
    """Who signed the seals, if their signatures were checked and hold."""
    corrections_since_seal: int = 0
    """How many corrections the seal does not cover. Each changes what a sealed event may say."""
    sessions_needing_a_key: int = 0
    """How many sessions are chained with a key that was not given."""
    pruned_sessions: int = 0
    """How many sessions the root's record of pruning lists."""

    @property
    def ok(self) -> bool:
        """Nothing wrong was found."""
        return not self.problem_count

    @property
    def intact(self) -> bool:
        """Nothing wrong was found, and nothing was left unchecked."""
        return self.ok and not self.caveat_count

    @property
    def status(self) -> Literal["intact", "unproven", "failed"]:
        return "intact" if self.intact else "unproven" if self.ok else "failed"

    @property
    def summary(self) -> str:
        """The result in one sentence."""
        scope = self._scope()
        if not self.ok:
            return f"Failed: {counted(self.problem_count, 'problem')} in {scope}."
        if not self.intact:
            return f"Unproven: no problem found in {scope}, with {counted(self.caveat_count, 'caveat')}."
        if self.chain == chain.KEYED:
            return f"Intact: {scope}, all chained with the key."
        if self.sessions_needing_a_key:
            return f"Intact: {scope}."
        if self.sealed_lines is not None:
            return f"Intact: {scope}, with an unbroken chain."
        return f"Intact: {scope}, with an unbroken chain (only a key or a seal would expose a recomputed one)."

    def _scope(self) -> str:
        scope = f"{counted(self.events, 'event')} in {counted(self.segments, 'segment')}"
        if self.sessions != 1:
            scope = f"{scope} of {counted(self.sessions, 'session')}" if self.sessions else "a log with no session left"
        notes = []
        if self.ok and self.sealed_lines:
            notes.append(f"{self.sealed_lines:,} as sealed, {max(self.events - self.sealed_lines, 0):,} added since")
        if self.signed_by:
            notes.append(f"the seal is signed by {series([quoted(name) for name in self.signed_by])}")
        if self.corrections_since_seal:
            notes.append(f"{counted(self.corrections_since_seal, 'correction')} made since the seal")
        if self.pruned_sessions:
            notes.append(f"{counted(self.pruned_sessions, 'other session')} recorded as pruned")
        return f"{scope} ({'; '.join(notes)})" if notes else scope

    def __bool__(self) -> bool:
        return self.ok

    def noting(self, problems: Iterable[Finding] = (), caveats: Iterable[Finding] = ()) -> "Verification":
        """This result with more findings."""
        wrong, unknown = tuple(problems), tuple(caveats)
        return replace(
            self,
            problems=_listed(self.problems, wrong),
            caveats=_listed(self.caveats, unknown),
            problem_count=self.problem_count + len(wrong),
            caveat_count=self.caveat_count + len(unknown),
        )

    def without_caveat(self, kind: str, path: Path) -> "Verification":
        """This result without a caveat that has been cleared up."""
        kept = tuple(each for each in self.caveats if (each.kind, each.path) != (kind, path))
        return replace(self, caveats=kept, caveat_count=self.caveat_count - len(self.caveats) + len(kept))

    def vouching_for(self, path: Path, lines: int) -> "Verification":
        """This result without its doubt of the records in a segment's first `lines` lines, which are signed."""
        signed = (
            each._replace(text=each.text.removesuffix(UNVOUCHED)) if each.path == path and each.line <= lines else each
            for each in self.caveats
        )
        return replace(self, caveats=tuple(signed))

    def plus(self, other: "Verification") -> "Verification":
        """This result with another's findings and figures added."""
        sealed = [lines for lines in (self.sealed_lines, other.sealed_lines) if lines is not None]
        return replace(
            self,
            problems=_listed(self.problems, other.problems),
            caveats=_listed(self.caveats, other.caveats),
            chain=self.chain or other.chain,
            sealed_lines=sum(sealed) if sealed else None,
            **{name: getattr(self, name) + getattr(other, name) for name in _SUMMED},
        )


_SUMMED = (
    "problem_count",
    "caveat_count",
    "corrections_since_seal",
    "sessions_needing_a_key",
    "sessions",
    "segments",
    "closed_segments",
    "events",
    "resolved_references",
    "unresolved_references",
)


class Findings:
    """Gathers findings in bounded memory."""

    def __init__(self) -> None:
        self._problems: list[Finding] = []
        self._caveats: list[Finding] = []
        self._unlisted = 0

    def problem(self, kind: str, path: Path, line: int, text: str) -> None:
        if len(self._problems) < MAX_LISTED:
            self._problems.append(Finding(kind, path, line, text))
        else:
            self._unlisted += 1

    def caveat(self, kind: str, path: Path, line: int, text: str) -> None:
        self._caveats.append(Finding(kind, path, line, text))

    def added_to(self, result: Verification) -> Verification:
        if not (self._problems or self._caveats):
            return result
        problems, caveats = (sorted(found, key=lambda each: each[1:3]) for found in (self._problems, self._caveats))
        return replace(result, problem_count=result.problem_count + self._unlisted).noting(problems, caveats)


def _listed(held: tuple[Finding, ...], more: tuple[Finding, ...]) -> tuple[Finding, ...]:
    return held + more[: MAX_LISTED - len(held)]
