"""Tells from a session's bytes, without parsing them, that a search can find nothing in it."""

import re
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from hansard._attribution.tracing.text import normalised, unescaped
from hansard._model.events import FORMAT
from hansard._model.patterns import lazy
from hansard._store.layout import segments
from hansard._store.reader import Damage, SegmentReader

_OUR_FORMAT = lazy(rb'\s*\{[^\n]{0,400}?"v": ?%d[,}]' % FORMAT)
# JSON may spell the letters of a field's name as escapes.
_OBSCURE = lazy(rb"\\u00[5-7]")
_CITES_A_SIBLING = lazy(rb'_(?:by|ids)"\s*:\s*(?:\[(?:\s*"[^"\\/]*"\s*,)*\s*)?"[^"\\/]*[\\/]')
_DAY = lazy(rb'"ts"\s*:\s*"([^"]{0,10})')
_DAY_S = 86400


def needle(text: str | None) -> str:
    """The longest stretch of letters and digits in a text. JSON's punctuation and spacing cannot break it up."""
    return max(re.findall(r"[^\W_]+", normalised(text or "")), key=len, default="")


class Sieve(NamedTuple):
    """What a session with a hit must hold. An empty needle asks for nothing."""

    here: list[str]
    anywhere: list[str]
    """Needles that may be in another session instead, if this one cites a cause there."""
    since: datetime | None
    until: datetime | None

    def may_match(self, folder: Path) -> bool:
        """False only if it certainly does not. What cannot be read is left for the search to report."""
        here, anywhere = set(filter(None, self.here)), set(filter(None, self.anywhere))
        timely = self.since is None and self.until is None
        if timely and not here and not anywhere:
            return True
        damage: list[Damage] = []
        for path in segments(folder):
            for number, data in enumerate(SegmentReader(path, damage.append).blocks()):
                if (not number and not _OUR_FORMAT.match(data)) or _OBSCURE.search(data):
                    return True
                if wanted := here | anywhere:
                    found = _present(wanted, data)
                    here, anywhere = here - found, anywhere - found
                if anywhere and (b'"correction"' in data or _CITES_A_SIBLING.search(data)):
                    anywhere = set()
                timely = timely or any(map(self._is_near, set(_DAY.findall(data))))
                if timely and not here and not anywhere:
                    return True
        return bool(damage)

    def _is_near(self, day: bytes) -> bool:
        """Whether a moment of that day, in some time zone, is within the span."""
        try:
            begins = datetime.fromisoformat(f"{day.decode()}T00:00Z").timestamp()
        except ValueError:
            return True
        if self.since and begins + 2 * _DAY_S < self.since.timestamp():
            return False
        return not (self.until and begins - _DAY_S > self.until.timestamp())


def _present(needles: set[str], data: bytes) -> set[str]:
    lowered = data.lower()
    found = {needle for needle in needles if needle.encode() in lowered}
    if found == needles or (data.isascii() and b"\\u" not in data):
        return found
    lines = b"\n".join([line for line in data.split(b"\n") if not line.isascii() or b"\\u" in line])
    once = unescaped(lines.decode(errors="replace"))
    text = normalised(f"{once}\n{unescaped(once)}" if "\\u" in once else once)  # a result may be JSON in a string
    return found | {needle for needle in needles if needle in text}
