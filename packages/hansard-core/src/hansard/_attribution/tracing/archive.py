"""Finds the first of many texts that holds a value, at a cost that does not grow with their number."""

from collections import defaultdict
from typing import Generic, NamedTuple, TypeVar

from hansard._attribution.tracing.terms import fold, holds, terms
from hansard._attribution.tracing.values import LONGEST_VALUE

T = TypeVar("T")

_PAGE = 4000
_OVERLAP = 2 * LONGEST_VALUE
_PAGES_SEARCHED = 64


class Commonplace(Exception):
    """Each word of a value is in so many texts that the search was given up."""


class _Page(NamedTuple):
    text: str
    number: int
    starts: bool
    ends: bool


class Archive(Generic[T]):
    """Texts in order, each with a label. A few are searched directly, and more through an index of their words."""

    def __init__(self) -> None:
        self._labels: list[T] = []
        self._pages: list[_Page] = []
        self._indexed = 0
        self._index: defaultdict[str, list[_Page]] = defaultdict(list)
        self._found: dict[str, T] = {}

    def add(self, text: str, label: T) -> None:
        folded, number = fold(text), len(self._labels)
        self._labels.append(label)
        for at in range(0, len(folded), _PAGE):
            end = at + _PAGE + _OVERLAP
            self._pages.append(_Page(folded[at:end], number, not at, end >= len(folded)))

    def first(self, value: str) -> T | None:
        """The label of the first text that holds a folded value."""
        if value in self._found:
            return self._found[value]
        pages = self._pages if len(self._pages) <= _PAGES_SEARCHED else self._narrowed(value)
        for text, number, starts, ends in pages[:_PAGES_SEARCHED]:
            # What lies past a page's cut edge is unknown, so a value that touches one is left to the next page.
            if value in text and holds(text, value, 0 if starts else 2, len(text) - (0 if ends else 2)):
                return self._found.setdefault(value, self._labels[number])
        if len(pages) > _PAGES_SEARCHED:
            raise Commonplace
        return None

    def _narrowed(self, value: str) -> list[_Page]:
        index = self._index
        for page in self._pages[self._indexed :]:
            for term in terms(page.text, whole=False):
                index[term].append(page)
        self._indexed = len(self._pages)
        return min((index.get(term, []) for term in terms(value, whole=False)), key=len, default=self._pages)
