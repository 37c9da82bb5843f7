"""Cuts text in any script into terms that can be compared."""

import json
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import filterfalse
from typing import Any

from hansard._model.events import AgentActionResult

_JOINERS = "._-@"
_LONGEST_TERM = 256
_NEAR_MISSES = 64
_MARK = re.compile(r"\[(?:REDACTED(?::[^\[\]]{1,64})?|CUT: [^\[\]]{1,160}|HIDDEN)\]")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
# Normalising a run of combining marks takes quadratic time, so one that no language needs is broken up.
_LONG_RUN = r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){64}"
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no space between words. Hangul attaches its particles to them.
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_UNSPACED_RUN = f"([{_UNSPACED}]+)"
_PART = re.compile(r"[^._@-]+(?:(?<=\d)[.-]\d[^._@-]*)*")


class _Table(dict[int, str]):
    """For `str.translate`: keeps what words are made of, and makes the rest spaces."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        kept = self[code] = char if char in _JOINERS or unicodedata.category(char)[0] in "LNM" else " "
        return kept


_WORD_CHARS = _Table()
_ASCII_WORD_CHARS = "".join(map(chr, range(128))).translate(_WORD_CHARS).encode().ljust(256)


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
    text = re.sub("[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]", "", text)
    if not unicodedata.is_normalized("NFKC", text):
        text = unicodedata.normalize("NFKC", re.sub(_LONG_RUN, "\\g<0>\u034f", text))
    return text.casefold().replace("i\u0307", "i").replace("\u0131", "i").replace("\u2010", "-")  # Turkish has four i's


def terms(folded: str, *, whole: bool = True) -> set[str]:
    """The words of a folded text, and the parts of those that have parts: `release-4.2.7`, `release` and `4.2.7`.

    Text that is written without spaces gives each pair of neighbouring characters. Without `whole`, a word that has
    parts gives those alone.
    """
    if folded.isascii():
        spaced = folded.encode().translate(_ASCII_WORD_CHARS).decode()
    else:
        spaced = folded.translate(_WORD_CHARS)
    pairs: list[str] = []
    if not spaced.isascii():
        pieces = re.split(_UNSPACED_RUN, spaced)
        spaced = " ".join(pieces[::2])
        pairs = [run[at : at + 2] for run in pieces[1::2] for at in range(len(run) - 1)]
    found = set(spaced.split())
    for word in [*filterfalse(str.isalnum, found)]:
        found.remove(word)
        if len(word) <= _LONGEST_TERM:
            pairs += _with_parts(word)[not whole :]
    found.update(pairs)
    return found


@lru_cache(maxsize=4096)
def _with_parts(word: str) -> tuple[str, ...]:
    word = word.strip(_JOINERS)
    return (word, *_PART.findall(word)) if word else ()


def is_identifier(term: str) -> bool:
    """Whether a term is shaped like the name of one thing, so that two people would hardly write it by chance."""
    return len(term) > 3 and not term.isalpha() and re.search(r"\d|[_@]|\..\w", term) is not None


def is_unspaced(text: str) -> bool:
    """Whether `text` begins in a script that is written without spaces."""
    return not text.isascii() and re.match(_UNSPACED_RUN, text) is not None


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
            yield path, str(value).removesuffix(".0")


def texts(args: dict[str, Any]) -> list[str]:
    """The texts of `leaves`. Most calls have only strings, which need no walk."""
    flat = [value for value in args.values() if type(value) is str]
    return flat if len(flat) == len(args) else [text for _, text in leaves(args)]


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
