"""This module finds the first of a thread's texts that holds a value."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Generic, TypeVar

from hansard._attribution.tracing import text

T = TypeVar("T")

MAX_MISSES = 1000
_PAGE = 4000
_OVERLAP = 2 * text.LONGEST_VALUE
_GROUP = 1024
_FEW_PAGES = 32
_SCANS_PER_INDEXING = 80
"""Cutting a page into terms costs about as much as this many searches through it."""
_BETWEEN_WORDS = re.compile(r"[._@-](?!(?<=\d[.-])\d)")


class TooManyMatches(Exception):
    """So many pages have all the words of a value, and not the value, that the search was given up."""


class TextIndex(Generic[T]):
    """A TextIndex finds the first of many labelled texts that holds a value.

    It scans their pages until that has cost as much as indexing them would, and from then on reads only those that
    have all of the value's terms. The answers are the same either way, so they do not depend on what was asked before.
    """

    def __init__(self) -> None:
        self._pages: list[bytes] = []
        self._positions: list[int] = []
        self._about: list[tuple[T, bool, bool]] = []
        """For each page, the label of its text, and whether it is the first and the last page of that."""
        self._found: dict[str, int] = {}
        self._groups: list[dict[str, int]] = []
        """For each group of pages, those that have each term, as the bits of a number."""
        self._indexed = self._scanned = 0

    def add(self, folded: str, position: int, label: T) -> None:
        """Take a folded text. Positions must not go down."""
        for at in range(0, len(folded), _PAGE):
            end = at + _PAGE + _OVERLAP
            self._pages.append(_encoded(folded[at:end]))
            self._positions.append(position)
            self._about.append((label, not at, end >= len(folded)))

    def first(self, value: str, position: int) -> T | None:
        """Return the label of the first text, up to `position`, that holds a folded value."""
        if (number := self._found.get(value)) is None:
            stop = bisect_right(self._positions, position)
            is_worth_indexing = self._indexed or self._scanned > _SCANS_PER_INDEXING * len(self._pages)
            number = self._look_up(value, stop) if stop > _FEW_PAGES and is_worth_indexing else self._scan(value, stop)
            if number is None:
                return None
            self._found[value] = number
        return self._about[number][0] if self._positions[number] <= position else None

    def _scan(self, value: str, stop: int) -> int | None:
        needle, pages, found = _encoded(value), self._pages, None
        for number in range(stop):
            if pages[number].find(needle) >= 0 and self._holds(number, value):
                found = stop = number
                break
        self._scanned += stop
        if stop > MAX_MISSES:  # it must give up where a look-up would
            terms, misses = _terms(value), pages[:stop]
            for term in map(_encoded, sorted(terms, key=len, reverse=True)):
                self._scanned += len(misses)
                misses = [page for page in misses if page.find(term) >= 0]
            if len(misses) > MAX_MISSES:
                self._scanned += _SCANS_PER_INDEXING * len(misses)
                if any(islice((True for page in misses if terms <= _terms(_decoded(page))), MAX_MISSES, None)):
                    raise TooManyMatches
        return found

    def _look_up(self, value: str, stop: int) -> int | None:
        self._index_pages(stop)
        needle = _encoded(value)
        for misses, number in enumerate(self._pages_with(_terms_of_value(value), stop)):
            if self._pages[number].find(needle) >= 0 and self._holds(number, value):
                return number
            if misses == MAX_MISSES:
                raise TooManyMatches
        return None

    def _pages_with(self, terms: set[str], stop: int) -> Iterator[int]:
        for start, group in zip(range(0, stop, _GROUP), self._groups, strict=False):
            bits = (1 << min(stop - start, _GROUP)) - 1
            for term in terms:
                if not (bits := bits & group.get(term, 0)):
                    break
            while bits:
                yield start + (lowest := bits & -bits).bit_length() - 1
                bits ^= lowest

    def _index_pages(self, stop: int) -> None:
        for number in range(self._indexed, stop):
            if number % _GROUP == 0:
                self._groups.append({})
            group, bit = self._groups[-1], 1 << number % _GROUP
            for term in _terms(_decoded(self._pages[number])):
                group[term] = group[term] | bit if term in group else bit
            self._indexed += 1

    def _holds(self, number: int, value: str) -> bool:
        content, (_, starts, ends) = _decoded(self._pages[number]), self._about[number]
        # What lies past a page's cut edge is unknown, so a value that touches one is left to the next page.
        span = 0 if starts else 2, len(content) - (0 if ends else 2)
        # `-500` is no more in `1-500` than `500` is.
        core = value.strip(".-") or value
        return text.holds(content, value, *span) and (core == value or text.holds(content, core, *span))


def _terms(folded: str) -> set[str]:
    """The smallest pieces that `text.holds` takes for words, so that a page has all those of a value that it holds."""
    return text.terms(_BETWEEN_WORDS.sub(" ", folded))


_terms_of_value = lru_cache(maxsize=16)(_terms)  # each is looked for in messages, and then in results


def _encoded(content: str) -> bytes:
    """Pages are kept as UTF-8, since one character beyond Latin-1 would double the size of a string."""
    return content.encode("utf-8", "surrogatepass")


def _decoded(page: bytes) -> str:
    return page.decode("utf-8", "surrogatepass")
