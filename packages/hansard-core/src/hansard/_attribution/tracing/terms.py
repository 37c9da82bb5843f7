"""Cuts text in any script into terms that can be compared."""

import json
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import filterfalse
from typing import Any

from hansard._model.events import AgentActionResult
from hansard._model.patterns import lazy

_JOINERS = "._-@"
_LONGEST_TERM = 256
_NEAR_MISSES = 64
_MARK = lazy(r"\[(?:REDACTED(?::[^\[\]]{1,64})?|CUT: [^\[\]]{1,160}|HIDDEN)\]")
_INVISIBLE = lazy("[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_ESCAPES = lazy(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
# Normalising a run of combining marks takes quadratic time, so one that no language needs is broken up.
_LONG_RUN = lazy(r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){64}")
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no space between words. Hangul attaches its particles to them.
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_UNSPACED_RUN = lazy(f"([{_UNSPACED}]+)")
_NAMING = lazy(r"\d|[_@]|\..\w")
_PART = lazy(r"[^._@-]+(?:(?<=\d)[.-]\d[^._@-]*)*")


class _Table(dict[int, str]):
    """For `str.translate`: keeps what words are made of, and makes the rest spaces."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        kept = self[code] = char if char in _JOINERS or unicodedata.category(char)[0] in "LNM" else " "
        return kept


_WORD_CHARS = _Table()
_ASCII_WORD_CHARS = "".join(map(chr, range(128))).translate(_WORD_CHARS).encode() + bytes(range(128, 256))


def unmarked(text: str) -> list[str]:
    """The stretches of `text` between the marks that stand for redacted or cut content."""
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


def terms(folded: str, *, whole: bool = True) -> set[str]:
    """The words of a folded text, and the parts of those that have parts: `release-4.2.7`, `release` and `4.2.7`.

    Text that is written without spaces gives each pair of neighbouring characters. Without `whole`, a word that has
    parts gives those alone.
    """
    # Bytes translate many times faster than text, so only the words that go beyond ASCII are looked at again.
    spaced = folded.encode("utf-8", "surrogatepass").translate(_ASCII_WORD_CHARS).decode("utf-8", "surrogatepass")
    found = set(spaced.split())
    pieces: list[str] = []
    if not spaced.isascii():
        found.difference_update(beyond := [*filterfalse(str.isascii, found)])
        runs = _between_unspaced(" ".join(beyond).translate(_WORD_CHARS))
        found.update(" ".join(runs[::2]).split())
        pieces = [run[at : at + 2] for run in runs[1::2] for at in range(len(run) - 1)]
    for word in [*filterfalse(str.isalnum, found)]:
        found.remove(word)
        if len(word) <= _LONGEST_TERM:
            pieces += _with_parts(word)[not whole :]
    found.update(pieces)
    return found


def _between_unspaced(text: str) -> list[str]:
    """Stretches of text with and without spaces, in turn. The pattern takes milliseconds to compile."""
    return _UNSPACED_RUN.split(text) if max(text, default="") >= _UNSPACED[0] else [text]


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
    """The texts of `leaves`, without the work of spelling their paths."""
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
    return _ESCAPES.sub(lambda found: str(json.loads(f'"{found[0]}"')), text)
