"""Shows text from a log on a terminal, as text and nothing else."""

import re
from typing import NamedTuple
from unicodedata import bidirectional, category, east_asian_width

# Controls, line separators, bidirectional controls, annotations, lone surrogates and invisible tags. The first
# alternative is the flag of a region such as Wales, which is the one ordinary use of tags.
_UNSAFE = re.compile(
    "(\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f)|"
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u206f\ufff9-\ufffb\ud800-\udfff\U000e0000-\U000e007f]"
)
_NOT_ONE_CELL = re.compile("[^ -\u02ff\u0370-\u0482\u2010-\u2027\u2190-\u21ff\u2500-\u25fc\u2713-\u2727]")
_LEFT_TO_RIGHT_MARK = "\u200e"
_JOINER = "\u200d"
_COLOURS = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}


def safe(text: str) -> str:
    """`text` on one line, with every character that could steer a terminal spelled as an escape."""
    return text if text.isprintable() else _UNSAFE.sub(lambda found: found[1] or ascii(found[0])[1:-1], text)


def isolate_bidi(text: str) -> str:
    """Safe text that cannot change places with its neighbours, even if it runs from right to left."""
    if _is_narrow(text) or not any(bidirectional(char) in ("R", "AL", "AN") for char in set(text)):
        return text
    return f"{_LEFT_TO_RIGHT_MARK}{text}{_LEFT_TO_RIGHT_MARK}"


def cells(text: str) -> int:
    """The columns that safe text takes. Terminals disagree about joined emoji, and this is the most that any uses."""
    return len(text) if text.isascii() or _is_narrow(text) else sum(map(_cells, text))


def wrap(text: str, width: int) -> list[str]:
    """Safe text as lines that fit. It breaks at a space if it can, and never inside a letter or an emoji."""
    narrow = text.isascii() or _is_narrow(text)
    if narrow and len(text) <= width:
        return [text]
    lines, start = [], 0
    while (end := start + width if narrow else _fit(text, start, width)) < len(text):
        space = text.rfind(" ", start + (end - start) // 3 + 1, end + 1)
        lines.append(text[start : end if space < 0 else space])
        start = end if space < 0 else space + 1
    lines.append(text[start:])
    return lines if narrow else [isolate_bidi(line) for line in lines]


def _is_narrow(text: str) -> bool:
    return text.isascii() or not _NOT_ONE_CELL.search(text)


def _cells(char: str) -> int:
    if char < "\u0300" or char == "\ufe0f":  # the selector makes the character before it a wide emoji
        return 1
    if category(char) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if east_asian_width(char) in "WF" else 1


def _fit(text: str, start: int, width: int) -> int:
    """Where the line that begins at `start` must end."""
    for end in range(start, len(text)):
        width -= _cells(text[end])
        if width < 0:
            return next((at for at in range(end, start, -1) if _may_break(text, start, at)), max(end, start + 1))
    return len(text)


def _may_break(text: str, start: int, at: int) -> bool:
    char = text[at]
    if "\U0001f1e6" <= char <= "\U0001f1ff":  # a flag is a pair of these
        return sum("\U0001f1e6" <= earlier <= "\U0001f1ff" for earlier in text[start:at]) % 2 == 0
    skin_tone = "\U0001f3fb" <= char <= "\U0001f3ff"
    return not (skin_tone or text[at - 1] == _JOINER or category(char) in ("Mn", "Mc", "Me", "Cf"))


class Style(NamedTuple):
    """What the terminal can show: colour, characters beyond ASCII, and how many columns."""

    color: bool = False
    ascii: bool = False
    width: int = 80

    def paint(self, text: str, colour: str) -> str:
        return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m" if self.color and colour else text

    def glyph(self, fancy: str, plain: str) -> str:
        return plain if self.ascii else fancy


PLAIN = Style()
