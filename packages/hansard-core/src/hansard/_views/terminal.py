"""Shows text from a log on a terminal, as text and nothing else."""

import re
from typing import NamedTuple

# Controls, line separators, bidirectional embeddings, overrides, isolates and marks, invisible tags, lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}


def safe(text: str) -> str:
    """`text` on one line, with every character that could steer a terminal spelled as an escape."""
    return text if text.isprintable() else _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


class Style(NamedTuple):
    """What the terminal can show."""

    color: bool = False
    ascii: bool = False
    width: int = 80

    def paint(self, text: str, colour: str) -> str:
        return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m" if self.color else text

    def glyph(self, fancy: str, plain: str) -> str:
        return plain if self.ascii else fancy
