"""Tells from a session's bytes, without parsing them, that a search can find nothing in it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

from hansard._attribution.tracing.text import normalised, unescaped
from hansard._store.log import Log, cited_session_ids
from hansard._store.reader import CORRECTION

# JSON may spell the letters and digits of a name as escapes.
_OBSCURE = re.compile(rb"\\u00(?:3\d|[4-7])")
_DAY = re.compile(rb'"ts"\s*:\s*"([^"]{0,10})')

_Groups = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Prefilter:
    """What a session with a hit must hold: a word from each group, and an event near the days that are searched."""

    here: _Groups
    anywhere: _Groups
    """Groups whose word may be in another session instead, if this one cites a cause there."""
    exact: tuple[str, ...]
    """The words from ids, which are matched as they are spelled, and so need no search through other spellings."""
    first_day: date | None
    last_day: date | None

    @classmethod
    def of(
        cls,
        here: list[Sequence[str]],
        anywhere: list[Sequence[str]],
        ids: Sequence[str],
        span: tuple[datetime | None, datetime | None],
    ) -> "Prefilter":
        """A prefilter for groups of texts, some of which are `ids`. A text with no word lets its group pass."""
        first, last = (moment and moment.astimezone(UTC).date() for moment in span)
        uses = Counter(_word(text) for group in (*here, *anywhere) for text in group)
        exact = uses.keys() - (uses - Counter(_word(id) for id in ids if id.isascii())).keys()
        return cls(_words(here), _words(anywhere), tuple(sorted(exact)), first, last)

    def may_match(self, log: Log) -> bool:
        """Whether a session may hold a hit. It is False only if the bytes that can be read certainly hold none."""
        here, anywhere = self.here, self.anywhere
        timely = self.first_day is None and self.last_day is None
        for data in log.blocks():
            if wanted := {word for group in (*here, *anywhere) for word in group}:
                found = self._present(wanted, data)
                here, anywhere = (tuple(filter(found.isdisjoint, groups)) for groups in (here, anywhere))
            timely = timely or any(map(self._is_near, set(_DAY.findall(data))))
            if timely and not here and not anywhere:
                return True
        lacks_only_causes = timely and not here
        return any(
            _OBSCURE.search(data) or (lacks_only_causes and (CORRECTION in data or cited_session_ids(data)))
            for data in log.blocks()
        )

    def _present(self, words: set[str], data: bytes) -> set[str]:
        lowered = data.lower()
        found = {word for word in words if word.encode() in lowered}
        if found.union(self.exact) >= words or (data.isascii() and b"\\u" not in data):
            return found
        lines = b"\n".join([line for line in data.split(b"\n") if not line.isascii() or b"\\u" in line])
        once = unescaped(lines.decode(errors="replace"))
        text = normalised(f"{once}\n{unescaped(once)}" if "\\u" in once else once)  # a result may be JSON in a string
        return found | {word for word in words if word in text}

    def _is_near(self, spelled: bytes) -> bool:
        """Whether a moment of that day, in some time zone, is within the days that are searched."""
        try:
            day = date.fromisoformat(spelled.decode())
        except ValueError:
            return True
        return ((self.first_day or day) - day).days <= 1 and (day - (self.last_day or day)).days <= 1


def _words(groups: Iterable[Sequence[str]]) -> _Groups:
    found = [tuple(map(_word, group)) for group in groups]
    return tuple(words for words in found if words and all(words))


def _word(text: str) -> str:
    """A text's longest stretch of letters and digits, which JSON's punctuation and spacing cannot break up."""
    return max(re.findall(r"[^\W_]+", normalised(text)), key=len, default="")
