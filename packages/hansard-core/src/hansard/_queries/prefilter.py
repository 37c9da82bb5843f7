"""Tells from a session's bytes, without parsing them, that a search can find nothing in it."""

import re
from dataclasses import dataclass
from datetime import datetime

from hansard._attribution.tracing.text import normalised, unescaped
from hansard._store.log import Log, cited_session_ids

# JSON may spell the letters of a field's name as escapes.
_OBSCURE = re.compile(rb"\\u00[5-7]")
_DAY = re.compile(rb'"ts"\s*:\s*"([^"]{0,10})')
_DAY_S = 86400


def search_word(text: str | None) -> str:
    """The longest stretch of letters and digits in a text. JSON's punctuation and spacing cannot break it up."""
    return max(re.findall(r"[^\W_]+", normalised(text or "")), key=len, default="")


@dataclass(frozen=True)
class Prefilter:
    """What a session with a hit must hold. An empty word asks for nothing."""

    here: list[str]
    anywhere: list[str]
    """Words that may be in another session instead, if this one cites a cause there."""
    since: datetime | None
    until: datetime | None

    def may_match(self, log: Log) -> bool:
        """Whether a session may hold a hit. It is False only if the bytes that can be read certainly hold none."""
        here, anywhere = set(filter(None, self.here)), set(filter(None, self.anywhere))
        timely = self.since is None and self.until is None
        if timely and not here and not anywhere:
            return True
        for data in log.blocks():
            if _OBSCURE.search(data):
                return True
            if wanted := here | anywhere:
                found = _present(wanted, data)
                here, anywhere = here - found, anywhere - found
            if anywhere and (b'"correction"' in data or cited_session_ids(data)):
                anywhere = set()
            timely = timely or any(map(self._is_near, set(_DAY.findall(data))))
            if timely and not here and not anywhere:
                return True
        return False

    def _is_near(self, day: bytes) -> bool:
        """Whether a moment of that day, in some time zone, is within the span."""
        try:
            begins = datetime.fromisoformat(f"{day.decode()}T00:00Z").timestamp()
        except ValueError:
            return True
        if self.since and begins + 2 * _DAY_S < self.since.timestamp():
            return False
        return not (self.until and begins - _DAY_S > self.until.timestamp())


def _present(words: set[str], data: bytes) -> set[str]:
    lowered = data.lower()
    found = {word for word in words if word.encode() in lowered}
    if found == words or (data.isascii() and b"\\u" not in data):
        return found
    lines = b"\n".join([line for line in data.split(b"\n") if not line.isascii() or b"\\u" in line])
    once = unescaped(lines.decode(errors="replace"))
    text = normalised(f"{once}\n{unescaped(once)}" if "\\u" in once else once)  # a result may be JSON in a string
    return found | {word for word in words if word in text}
