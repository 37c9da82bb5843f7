"""What an action or an output says, and how much each of its terms tells."""

from itertools import filterfalse
from typing import Any

from hansard._attribution.tracing.terms import fold, is_identifier, is_unspaced, terms, texts
from hansard._attribution.tracing.values import is_distinctive
from hansard._model.patterns import lazy

IDENTIFIER, NUMBER, WORD = 3.0, 1.0, 0.3
_NUMBER_OR_DATE = lazy(r"\d+(?:\.\d+)?|\d{4}-\d\d-\d\d")
_DAY_OF_DATE = lazy(r"\d{4}-\d\d-0?(\d\d?)")
_SHORT_VALUE = 40
FULL_WORD = 8


class Content:
    """An action's arguments and its name, or an output's text."""

    __slots__ = ("args", "text")

    def __init__(self, args: dict[str, Any] | None, text: str) -> None:
        self.args, self.text = args, text

    def weigh(self) -> tuple[set[str], dict[str, float]]:
        """All of its terms, and the weights of those that are values. In an output, these count as plain words do."""
        written = [self.text] if self.args is None else texts(self.args)
        found = terms(fold("\n".join(written)))
        if self.args is None:
            return found, dict.fromkeys(filter(is_identifier, filterfalse(str.isalpha, found)), WORD)
        short = [text for text in written if len(text) <= _SHORT_VALUE and text.count(" ") < 2 and is_distinctive(text)]
        values = dict.fromkeys([term for term in terms(fold("\n".join(short))) if size(term) > 2], WORD)
        for term in filterfalse(str.isalpha, found):
            if len(term) > 2 and (weight := shape(term)) > WORD:
                values[term] = weight
        return found | terms(fold(self.text)), values


def shape(term: str) -> float:
    """People seldom share an id by chance, now and then a number or a date, and often a word."""
    if term.isalpha():
        return WORD
    if _NUMBER_OR_DATE.fullmatch(term):
        return NUMBER
    return IDENTIFIER if is_identifier(term) else WORD


def size(term: str) -> int:
    """A term's length, up to that of a word too long to be commonplace. Two Han characters make a short word."""
    return 4 if is_unspaced(term) else min(len(term), FULL_WORD)


def spellings(term: str) -> list[str]:
    """The terms that may stand for `term` in a message. A model turns "May 20th" into a date, so its day does."""
    if len(term) != len("2027-01-31") or not (date := _DAY_OF_DATE.fullmatch(term)):
        return [term]
    return [term, *[date[1] + ending for ending in ("", "st", "nd", "rd", "th")]]
