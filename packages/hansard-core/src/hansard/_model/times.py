"""This module writes timestamps, and reads ages and moments as people type them."""

import re
import time
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from math import ceil

from hansard._model.errors import UsageError

_DAY_S = 86400
_YEAR_S = 1461 * _DAY_S // 4
_SPELLINGS = {
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    _DAY_S: "d day days",
    7 * _DAY_S: "w wk wks week weeks",
    _YEAR_S: "y yr yrs year years",
}
_UNIT_SECONDS = {unit: seconds for seconds, units in _SPELLINGS.items() for unit in units.split()}
_LONGEST_TEXT = 64
_PART = r"(\d+(?:\.\d+)?) ?([A-Za-z]+) ?"
_YEAR_FIRST = r"(\d{4})([-/.])(\d\d?)\2(\d\d?)(?:(?:T| )(\d\d?)(:.*))?"
_AGES = "a number and a unit (s, m, h, d, w or y), such as 90m, 24h, 30d, 7y or '2 days'"
_MOMENTS = (
    "a date (2027-01-31), a date and time (2027-01-31T14:30, in UTC unless a zone such as +01:00 follows), "
    "or an age (90m, 24h, 2d, 2w)"
)


def timestamp() -> str:
    """Return the present moment as the log spells it."""
    now = time.time()
    return f"{_spell_second(int(now))}.{str(int(now % 1 * 1e6)).zfill(6)}Z"


@lru_cache(maxsize=1)  # formatting the date afresh would be a tenth of the cost of recording an event
def _spell_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


def parse_age(text: str) -> timedelta:
    """The length of time that `30d`, `1.5h`, `1h30m` or `2 days ago` stands for. Anything else is a UsageError."""
    age = _age(text)
    if age is None:
        raise UsageError(f"cannot read {text!r} as an age; give {_AGES}")
    return age


def parse_moment(when: str | date | timedelta, *, end: bool = False, now: datetime | None = None) -> datetime:
    """The moment, in UTC, of a date, a date and time, or an age before `now`. A time with no zone is in UTC.

    A bare date stands for its first moment, or with `end` for its last. Any other spelling is a UsageError.
    """
    read = _read(when) if isinstance(when, str) else when
    try:
        if isinstance(read, timedelta):
            read = (now or datetime.now(UTC)) - read
        if not isinstance(read, datetime):
            read = datetime.combine(read, (datetime.max if end else datetime.min).time())
        return read.astimezone(UTC) if read.tzinfo else read.replace(tzinfo=UTC)
    except OverflowError:
        raise UsageError(f"{str(when)!r} is outside the years 1 to 9999") from None


def _age(text: str) -> timedelta | None:
    words = re.sub("(?i) ago$", "", " ".join(text.split()))
    if len(words) > _LONGEST_TEXT or not re.fullmatch(f"(?:{_PART})+", words):
        return None
    parts = re.findall(_PART, words)
    if any(unit == "M" or unit.lower() not in _UNIT_SECONDS for _, unit in parts):  # 6M may mean months
        return None
    try:
        return timedelta(seconds=sum(_seconds(float(count), _UNIT_SECONDS[unit.lower()]) for count, unit in parts))
    except OverflowError:
        return None


def _seconds(count: float, unit: int) -> float:
    """Years are rounded up to whole days, so that wherever leap days fall, nothing is pruned before its time."""
    return ceil(count * unit / _DAY_S) * _DAY_S if unit == _YEAR_S else count * unit


def _read(text: str) -> date | timedelta:
    if (age := _age(text)) is not None:
        return age
    iso = re.sub(" ?(?:UTC|GMT|Z)$", "Z", " ".join(text.upper().split()))
    if found := re.fullmatch(_YEAR_FIRST, iso):
        year, _, month, day, hour, rest = found.groups()
        clock = f"T{hour:0>2}{re.sub(' (?=[-+])', '', rest)}" if hour else ""
        iso = f"{year}-{month:0>2}-{day:0>2}{clock}"
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d|\d{8}", iso):
            return date.fromisoformat(iso)
        if re.match(r"(?:\d{4}-\d\d-\d\d|\d{8})[T ]\d", iso):  # Python would take any character in place of the T
            return datetime.fromisoformat(iso)
    except ValueError:
        pass
    unclear = re.match(r"\d\d?[-/.]\d\d?[-/.]\d", iso)
    cause = ", since the day and the month could be either way round" if unclear else ""
    raise UsageError(f"cannot read {text!r} as a time{cause}; give {_MOMENTS}")
