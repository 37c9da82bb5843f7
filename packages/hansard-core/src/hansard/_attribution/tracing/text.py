"""Functions that cut text in any script into comparable terms, and pick the values out of a call's arguments."""

import json
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import filterfalse, islice
from typing import Any

from hansard._model.events import AgentActionResult

IDENTIFIER, NUMBER, WORD = 3.0, 1.0, 0.3
FULL_WORD = 8
LONGEST_VALUE = 200
LONGEST_TEXT = 100_000
MAX_VALUES = 64
MAX_PARTS = 16
_SEARCHED_CHARS = 20_000
_JOINERS = "._-@"
_LONGEST_TERM = 256
_NEAR_MISSES = 64
_STEM = 6
_CLAUSES = 4
_MARK = re.compile(r"\[(?:REDACTED(?::[^\[\]]{1,64})?|CUT: [^\[\]]{1,160}|HIDDEN|erased)\]")
_INVISIBLE = re.compile("[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
# Normalising a run of combining marks takes quadratic time, so one that no language needs is broken up.
_LONG_RUN = re.compile(r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){64}")
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no space between words. Hangul attaches its particles to them.
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")
_CLAUSE_END = re.compile(r"[,.;!](?!\S)|[\n\u060c\u0964\u3001\u3002\uff01\uff0c]")
_NAMING = re.compile(r"\d|[_@]|\..\w")
_PART = re.compile(r"[^._@-]+(?:(?<=\d)[.-]\d[^._@-]*)*")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_NUMBER_OR_DATE = re.compile(r"\d+(?:\.\d+)?|\d{4}-\d\d-\d\d")
_DAY_OF_DATE = re.compile(r"\d{4}-\d\d-0?(\d\d?)")
_RUN = re.compile(r"""[^\s"'`<>(){}\[\],;=|\u0e00-\u0fff\u3000-\u9fff\uff00-\uffef]+""")


class _WordCharacters(dict[int, str]):
    """A table for `str.translate` that keeps what words are made of, and makes the rest spaces."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        kept = self[code] = char if char in _JOINERS or unicodedata.category(char)[0] in "LNM" else " "
        return kept


_WORD_CHARS = _WordCharacters()
_ASCII_WORD_CHARS = "".join(map(chr, range(128))).translate(_WORD_CHARS).encode() + bytes(range(128, 256))


def unmarked(text: str) -> list[str]:
    """The stretches of `text` between the marks that stand for redacted, cut or erased content."""
    return _MARK.split(text) if "[" in text else [text]


def fold(text: str) -> str:
    """`text` as it is traced: normalised, and without marks, which look alike whatever they stand for."""
    return normalised(_MARK.sub("\0", text) if "[" in text else text)


def normalised(text: str) -> str:
    """`text` without what makes equal words differ: case, Unicode form and invisible characters."""
    if text.isascii() or (text := text.replace("\u2019", "'")).isascii():
        return text.lower()
    text = _INVISIBLE.sub("", text)
    if not unicodedata.is_normalized("NFKC", text):
        text = unicodedata.normalize("NFKC", _LONG_RUN.sub("\\g<0>\u034f", text))
    return text.casefold().replace("i\u0307", "i").replace("\u0131", "i").replace("\u2010", "-")  # Turkish has four i's


def terms(folded: str) -> set[str]:
    """The words of a folded text, and the parts of those that have parts: `release-4.2.7`, `release` and `4.2.7`.

    Text that is written without spaces gives each pair of neighbouring characters.
    """
    if folded.isascii() and folded.isalnum():  # one plain word, as many values are
        return {folded}
    # Bytes translate many times faster than text, so only the words that go beyond ASCII are looked at again.
    spaced = folded.encode("utf-8", "surrogatepass").translate(_ASCII_WORD_CHARS).decode("utf-8", "surrogatepass")
    found = set(spaced.split())
    pieces: list[str] = []
    if not spaced.isascii():
        found.difference_update(beyond := [*filterfalse(str.isascii, found)])
        runs = _UNSPACED_RUN.split(" ".join(beyond).translate(_WORD_CHARS))
        found.update(" ".join(runs[::2]).split())
        pieces = [run[at : at + 2] for run in runs[1::2] for at in range(len(run) - 1)]
    for word in [*filterfalse(str.isalnum, found)]:
        found.remove(word)
        if len(word) <= _LONGEST_TERM:
            pieces += _with_parts(word)
    found.update(pieces)
    return found


@lru_cache(maxsize=4096)
def _with_parts(word: str) -> tuple[str, ...]:
    word = word.strip(_JOINERS)
    return (word, *_PART.findall(word)) if word else ()


def is_identifier(term: str) -> bool:
    """Whether a term is shaped like the name of one thing, so that two people would hardly write it by chance."""
    return len(term) > 3 and not term.isalpha() and _NAMING.search(term) is not None


def is_unspaced(text: str) -> bool:
    """Whether `text` begins in a script that is written without spaces."""
    return text >= _UNSPACED[0] and _UNSPACED_RUN.match(text) is not None


def holds(folded: str, value: str, start: int = 0, stop: int | None = None) -> bool:
    """Whether a folded value stands in a folded text as itself, and not as a piece of a longer word or number."""
    at = start - 1
    for _ in range(_NEAR_MISSES):
        at = folded.find(value, at + 1, stop)
        if at < 0:
            break
        end = at + len(value)
        before, after = folded[max(at - 2, 0) : at], folded[end : end + 2]
        if not _continues(value[0], before[::-1]) and not _continues(value[-1], after):
            return True
    return False


def _continues(edge: str, beyond: str) -> bool:
    """Whether the word that ends in `edge` goes on, given the next two characters outwards."""
    if not _is_letter(edge):
        return False
    if beyond[:1] == "." or (beyond[:1] == "-" and edge.isdigit() and beyond[1:].isdigit()):
        return _is_letter(beyond[1:])
    return _is_letter(beyond[:1])


def _is_letter(char: str) -> bool:
    return bool(char) and _WORD_CHARS[ord(char)] not in " ._-@" and not is_unspaced(char)


def leaves(args: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each string and number in some arguments, as text, after its path."""
    stack: list[tuple[str, Any]] = [*reversed(args.items())]
    while stack:
        path, value = stack.pop()
        kind = type(value)
        if kind is str:
            yield path, value
        elif kind is dict:
            stack += [(f"{path[-_LONGEST_TERM:]}.{key}", item) for key, item in reversed(value.items())]
        elif kind is list:
            stack += reversed([(f"{path[-_LONGEST_TERM:]}[{index}]", item) for index, item in enumerate(value)])
        elif kind is int or kind is float:
            yield path, _numeral(value)


def texts(args: dict[str, Any]) -> list[str]:
    """Each string and number in some arguments, as text. It is `leaves` without the work of spelling paths."""
    found, stack = [], [*args.values()]
    while stack:  # from the last to the first
        kind = type(value := stack.pop())
        if kind is str:
            found.append(value)
        elif kind is dict or kind is list:
            stack += value.values() if kind is dict else value
        elif kind is int or kind is float:
            found.append(_numeral(value))
    return found[::-1]


def _numeral(number: float) -> str:
    return str(number).removesuffix(".0")


def result_text(event: AgentActionResult) -> str:
    """What a tool returned or raised."""
    return plain(event.output) if event.error is None else f"{plain(event.output)}\n{plain(event.error)}"


def plain(value: object) -> str:
    """A JSON value as text. Escapes are undone, also in a string of JSON, which is what many tools return."""
    if not isinstance(value, str):
        value = "" if value is None else json.dumps(value, ensure_ascii=False)
    if "\\" in value and value.lstrip()[:1] in '{["':
        return unescaped(value)
    return value


def unescaped(text: str) -> str:
    """`text` with JSON's escapes undone."""
    return _ESCAPES.sub(lambda found: str(json.loads(f'"{found[0]}"')), text)


def values(args: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The distinctive strings and numbers in some arguments, each after its path."""
    pieces = ((path, piece.strip()) for path, text in leaves(args) for piece in unmarked(text))
    return (pair for pair in pieces if is_distinctive(pair[1]))


def is_distinctive(value: str) -> bool:
    """Whether finding it in a text says anything, which is not so of `2`, `yes` or `----`. A code like `JFK` counts."""
    if len(value) < 4 and not (is_unspaced(value) and len(value) > 1) and (len(value) < 3 or value.islower()):
        return False
    return value.isalnum() or _LETTER_OR_DIGIT.search(value) is not None


def opening(value: str) -> str:
    """The start of a value, which is as much of it as is looked for."""
    return value if len(value) <= LONGEST_VALUE else value[:LONGEST_VALUE].rsplit(None, 1)[0]


def parts(value: str) -> tuple[list[str], bool]:
    """The first addresses, paths and ids inside a longer value such as a command, and whether it may have more."""
    runs = dict.fromkeys(run.strip(".:!?*#") for run in _RUN.findall(value, 0, _SEARCHED_CHARS))
    named = (run for run in runs if run != value and is_address(run))
    found = [opening(run) for run in islice(named, MAX_PARTS + 1)]
    return found[:MAX_PARTS], len(found) > MAX_PARTS or len(value) > _SEARCHED_CHARS


def is_address(text: str) -> bool:
    """Whether some text without spaces is an identifier or a path."""
    return (is_identifier(text) or "/" in text[:-3]) and is_distinctive(text)


def terms_in(text: str) -> set[str]:
    """The terms in the first `LONGEST_TEXT` characters of a text that is not yet folded."""
    return terms(fold(text[:LONGEST_TEXT]))


@lru_cache(maxsize=256)  # every action of a turn is weighed against the same few texts
def stems_in(written: str) -> frozenset[str]:
    """The stem of each term in a text."""
    return frozenset(map(stem_of, terms_in(written)))


@lru_cache(maxsize=256)
def long_stems(written: str) -> frozenset[str]:
    """The stems of a text without those of one or two letters, which say little in any language."""
    return frozenset([stem for stem in stems_in(written) if size(stem) > 2])


def clauses(written: str) -> list[str]:
    """The stretches of a text between its commas and stops. Past the first few, the rest is one."""
    return [clause for clause in _CLAUSE_END.split(written, _CLAUSES) if clause.strip()]


@lru_cache(maxsize=4096)
def stem_of(term: str) -> str:
    """The start of a plain word, so that "tests" matches "test". Any other term is its own stem."""
    return term[:_STEM].removesuffix("s") if len(term) > 3 and term.isalpha() else term


def words_in(text: str) -> frozenset[str]:
    """The terms of a text that are longer than one character."""
    return frozenset([term for term in terms_in(text) if len(term) > 1])


@lru_cache(maxsize=256)
def words_of_name(tool: str) -> tuple[str, ...]:
    """The words of a tool's name in their order, however they are joined."""
    spaced = _CAMEL_CASE.sub(" ", tool[:LONGEST_VALUE]).replace("_", " ").replace("-", " ")
    return tuple(word for part in spaced.split() for word in sorted(words_in(part)))


def main_word(tool: str) -> str:
    """The word that says most of what a tool does: `deploy` in `deploy_service`, and `logs` in `get_logs`."""
    words = words_of_name(tool) or ("",)
    return next((word for word in words if size(word) > 3), words[0])


def weight_of(term: str) -> float:
    """A term's weight as evidence. People seldom share an id by chance, now and then a number, and often a word."""
    if term.isalpha():
        return WORD
    if _NUMBER_OR_DATE.fullmatch(term):
        return NUMBER
    return IDENTIFIER if is_identifier(term) else WORD


@lru_cache(maxsize=4096)
def size(term: str) -> int:
    """A term's length, up to that of a word too long to be common. Two Han characters make a short word."""
    return 4 if is_unspaced(term) else min(len(term), FULL_WORD)


def spellings(term: str) -> list[str]:
    """The terms that may stand for `term` in a message. A model turns "May 20th" into a date, so its day does."""
    if len(term) != len("2027-01-31") or not (date := _DAY_OF_DATE.fullmatch(term)):
        return [term]
    return [term, *[date[1] + ending for ending in ("", "st", "nd", "rd", "th")]]


def shown(value: str, limit: int = 60) -> str:
    """A value in quotes, on one line and cut short."""
    line = " ".join(value[: 2 * limit].split())
    return f'"{line}"' if len(line) <= limit else f'"{line[: limit - 3]}..."'
