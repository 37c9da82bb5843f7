"""The filters of a search, checked and normalised."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any

from hansard._attribution.tracing.text import normalised, plain
from hansard._attribution.verdict import Marker
from hansard._model.errors import UsageError
from hansard._model.ids import UNKNOWN
from hansard._model.people import People
from hansard._model.times import parse_moment
from hansard._queries.find.prefilter import Prefilter

NO_RESULT = "none"
_INDEX = re.compile(r"\[\d+\]")

When = str | date | timedelta | None
AnyOf = str | int | Iterable[str | int] | None
"""A filter's value, or several, of which any will do."""


@dataclass(frozen=True)
class Filters:
    """What an action must have. An empty tuple asks for nothing, and any member of a longer one will do."""

    tools: tuple[str, ...]
    users: tuple[str, ...]
    """All the ids of the people who are looked for."""
    threads: tuple[str, ...]
    texts: tuple[str, ...]
    statuses: tuple[str, ...]
    markers: tuple[str, ...]
    args: tuple[tuple[str, str], ...]
    meta: tuple[tuple[str, str], ...]
    since: datetime | None
    until: datetime | None
    uncertain: bool
    from_tool: bool

    @classmethod
    def of(cls, given: Mapping[str, Any], people: People) -> "Filters":
        """Check the keyword arguments of `find`. Raises UsageError for one that cannot be used."""
        return cls(
            tuple(map(squeezed, any_of("tool", given["tool"]))),
            tuple(id for user in any_of("user", given["user"]) for id in people.ids_of(user)),
            any_of("thread", given["thread"]),
            tuple(map(squeezed, any_of("text", given["text"]))),
            tuple(map(squeezed, any_of("status", given["status"]))),
            tuple(map(_marker, any_of("marker", given["marker"]))),
            _pairs("arg", given["arg"]),
            _pairs("meta", given["meta"]),
            *_span(given["since"], given["until"]),
            given["uncertain"],
            given["from_tool"],
        )

    def prefilter(self) -> Prefilter:
        """What a session's bytes must hold if it has a hit."""
        tools = [re.sub(r"(?s)\[.*\]", "*", tool) for tool in self.tools]
        statuses = ["" if status == NO_RESULT else status for status in self.statuses]
        users = ["" if user == UNKNOWN else user for user in self.users]  # a gap makes UNKNOWN a candidate
        ids, span = [*self.threads, *users], (self.since, self.until)
        return Prefilter.of([tools, statuses, self.threads], [self.texts, users], ids, span)

    def fits_name(self, name: str) -> bool:
        return any(_fits(name, glob) for glob in self.tools)

    def fits_status(self, status: str | None) -> bool:
        return (NO_RESULT if status is None else squeezed(status)) in self.statuses

    def fits_args(self, args: dict[str, Any]) -> bool:
        """Whether a value under one of the names fits its glob."""
        return any(_fits(plain(value), glob) for name, glob in self.args for value in _values_at(args, name))

    def fits_meta(self, meta: object) -> bool:
        """Whether a dictionary has one of the values under its name."""
        pairs = self.meta if isinstance(meta, dict) else ()
        return any(squeezed(plain(value)) == wanted for name, wanted in pairs for value in _values_at(meta, name))

    def is_in(self, text: str) -> bool:
        """Whether `text` holds one of the texts that are looked for, whatever the case and the line breaks."""
        text = normalised(text)
        near = [wanted for wanted in self.texts if wanted.partition(" ")[0] in text]
        return any(" " not in wanted or wanted in " ".join(text.split()) for wanted in near)


def squeezed(text: str) -> str:
    """Text without differences of case, Unicode form or spacing."""
    return " ".join(normalised(text).split())


def _fits(text: str, glob: str) -> bool:
    return fnmatchcase(text := squeezed(text), glob) or text == glob


def _values_at(root: object, name: str) -> Iterator[object]:
    """The values at a path such as `flights[0].date`. Without its indexes, the path takes every item of a list."""
    pending: list[tuple[str, object]] = [("", root)]
    for path, value in pending:
        if name in (path, _INDEX.sub("", path)) and not isinstance(value, list):
            yield "null" if value is None else value
        elif isinstance(value, dict):
            pending += [(f"{path}.{key}" if path else key, item) for key, item in value.items() if key in name]
        elif isinstance(value, list):
            pending += [(f"{path}[{index}]", item) for index, item in enumerate(value)]


def any_of(what: str, given: AnyOf) -> tuple[str, ...]:
    """The values of a filter. Raises UsageError if one is empty."""
    values = tuple(map(str, () if given is None else [given] if isinstance(given, str | int) else given))
    if not all(value.strip() for value in values):
        raise UsageError(f"the {what} to look for is empty")
    return values


def _pairs(what: str, given: AnyOf | Mapping[str, object]) -> tuple[tuple[str, str], ...]:
    if isinstance(given, Mapping):
        return tuple((name, squeezed(plain(value))) for name, value in given.items())
    parts = [text.partition("=") for text in any_of(what, given)]
    if not all(name.strip() and equals for name, equals, _ in parts):
        raise UsageError(f"--{what} takes a name, = and a value, such as env=prod")
    return tuple((name.strip(), squeezed(value)) for name, _, value in parts)


def _marker(typed: str) -> str:
    if (name := typed.strip().lower().replace("-", "_")) not in list(Marker):
        raise UsageError(f"no marker {typed!r}: choose from {', '.join(sorted(Marker))}")
    return name


def _span(since: When, until: When) -> tuple[datetime | None, datetime | None]:
    now = datetime.now(UTC)
    first = None if since is None else parse_moment(since, now=now)
    last = None if until is None else parse_moment(until, end=True, now=now)
    if last and not last.microsecond:  # times are shown to the second, and one that was shown must find its action
        last = last.replace(microsecond=999_999)
    if first and last and first > last:
        raise UsageError(f"since ({first:%Y-%m-%d %H:%M:%S} UTC) is after until ({last:%Y-%m-%d %H:%M:%S} UTC)")
    return first, last
