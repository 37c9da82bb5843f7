"""The lead under a verdict that names one person: someone else, whose earlier message supplied the values."""

from itertools import islice
from typing import Any

from hansard._attribution.tracing.content import IDENTIFIER, shape, size, spellings
from hansard._attribution.tracing.memory import Memory, Words
from hansard._attribution.tracing.records import Lead, listed
from hansard._attribution.tracing.terms import fold, holds, is_unspaced, terms, texts
from hansard._attribution.tracing.values import opening, parts, values
from hansard._attribution.wording import quoted
from hansard._model.patterns import lazy

RECENT_SPEAKERS = 64
LONGEST_MESSAGE = 20_000
PLAIN_LETTERS = 12
_NUMBERED_WORD = lazy(r"[a-z]{1,6}-?\d|\d\d?[a-z]{1,2}")


def supplier(named: str, thread: Memory, args: dict[str, Any]) -> Lead | None:
    """The one other person who wrote an identifier in the arguments, or several plain values in one message."""
    own = thread.people.get(named)
    if own is None or not args:
        return None
    thread.read()
    spread = thread.spread
    alone = {term for term in terms(fold("\n".join(texts(args)))) if spread.get(term) == 1}
    foreign = alone.difference(own)
    if not foreign or IDENTIFIER in map(shape, alone - foreign) or not _tells(foreign):
        return None
    supplied: dict[Words, dict[str, set[str]]] = {}
    for value in {piece: None for _, whole in values(args) for piece in (opening(whole), *parts(whole))}:
        found = terms(folded := fold(value))
        if (words := _author(folded, found & foreign, thread)) and not _had_it(named, found, words, thread):
            supplied.setdefault(words, {})[value] = found & foreign
    telling = [words for words, written in supplied.items() if _tells(set().union(*written.values()))]
    if len({words.user for words in telling}) != 1:
        return None
    words = max(telling, key=lambda words: words.position)
    evidence = f"{quoted(words.user)} wrote {listed([*supplied[words]])} in {words.id}, and {quoted(named)} did not."
    return Lead(words.user, evidence)


def _tells(foreign: set[str]) -> bool:
    """Any one word may be commonplace, even a numbered one like `utf-8` or `10am`. So may any number of short ones."""
    if any(shape(term) == IDENTIFIER and not _NUMBERED_WORD.fullmatch(term) for term in foreign):
        return True
    long = [term for term in foreign if (len(term) > 4 and "-" not in term) or is_unspaced(term)]
    return sum(map(size, long)) >= PLAIN_LETTERS


def _author(value: str, foreign: set[str], thread: Memory) -> Words | None:
    """The message that holds a value, some of whose terms only one person has written."""
    if not foreign:
        return None
    term = max(foreign, key=lambda term: (len(term), term))
    for written in islice(reversed(thread.people.values()), RECENT_SPEAKERS):
        if words := written.get(term):
            return words if len(words.text) <= LONGEST_MESSAGE and holds(fold(words.text), value) else None
    return None


def _had_it(named: str, found: set[str], words: Words, thread: Memory) -> bool:
    """Whether the agent may have had a value for the named person without that message."""
    own = thread.people[named]
    if words.position < thread.forgotten or all(any(each in own for each in spellings(term)) for term in found):
        return True
    holding = [result for result in thread.results if found <= result.terms]
    # A look-up for them takes nothing from a message that brought the value up and has not yet been acted on.
    return any(named in result.people for result in holding) and any(
        result.position < words.position or result.people == (words.user,) for result in holding
    )
