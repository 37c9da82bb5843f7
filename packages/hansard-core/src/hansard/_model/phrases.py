"""Pieces of sentences that every layer needs."""

import re
from collections.abc import Sequence
from functools import lru_cache

from hansard._model.ids import UNKNOWN

# Characters that count as printable and draw nothing, and Greek or Cyrillic ones that pose as Latin.
_DECEPTIVE = (
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0e\uffa0\U000e0100-\U000e01ef]|"
    "(?<=[ -~])\ufe0f|(?<=[A-Za-z])[\u0370-\u052f]|[\u0370-\u052f](?=[A-Za-z])"
)
_JOINER_IN_A_WORD = "(?<=[^ -\u05ff])[\u200c\u200d](?=[^ -\u05ff])"


def counted(number: int, one: str, many: str = "") -> str:
    return f"1 {one}" if number == 1 else f"{number:,} {many or one + 's'}"


def brief(text: str) -> str:
    """A value from a log, short enough to quote."""
    return text if len(text) <= 80 else f"{text[:77]}..."


def series(items: Sequence[str], conjunction: str = "and") -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {conjunction} {items[-1]}"


@lru_cache(maxsize=1024)
def quoted(user_id: str) -> str:
    """A user id that cannot pass for two people, for another person, or for part of the sentence around it."""
    spelled = _visible(user_id.replace("\\", "\\\\").replace('"', '\\"'))
    plain = spelled == user_id and user_id[:1].isalnum() and not any(mark in user_id for mark in " ,·│")
    return user_id if plain or user_id == UNKNOWN else f'"{spelled}"'


def _visible(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    deceptive = {found.start() for found in re.finditer(_DECEPTIVE, text)}
    joiners = {found.start() for found in re.finditer(_JOINER_IN_A_WORD, text)}
    return "".join(
        char if (char.isprintable() or at in joiners) and at not in deceptive else ascii(char)[1:-1]
        for at, char in enumerate(text)
    )
