"""The built-in guards, which also serve as examples. docs/guards.md says how to use them and write others."""

import inspect
import json
import re
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping
from functools import wraps
from typing import Any, cast
from unicodedata import east_asian_width

from hansard._attribution.tracing.text import texts, unmarked
from hansard._model import payload
from hansard._model.errors import UsageError
from hansard._model.phrases import quoted, series
from hansard._plugins import serialize
from hansard._queries.guarding import Guard, Request, name_of

__all__ = ["Guard", "for_tools", "only", "second_person", "written_by_a_person"]

Tools = str | Iterable[str]
Permission = Callable[[str], bool | Awaitable[bool]]

_OPENING = "([{<\"'`*\u2018\u201c\u201e\xab\xbf\xa1"
_CLOSING = ")]}>\"'`*\u2019\u201d\u201c\xbb.:!?"
_SEPARATOR = re.compile(r"[\s;|]|(?<!\d),|,(?!\d)")
"""What stands between two values. The comma in 1,000 does not. Slack sends an address as `<mailto:a@b|a@b>`."""
_MOST_PUNCTUATION = 8


def for_tools(tools: Tools, name: str | None = None) -> Callable[[Guard], Guard]:
    """Return a decorator that confines a guard to the tools whose names match a glob, or any of several."""
    globs = (tools,) if isinstance(tools, str) else tuple(tools)
    if not globs or not all(isinstance(glob, str) and glob.strip() for glob in globs):
        raise UsageError(f"tools must be a name or a glob such as 'deploy*', or a list of them, not {tools!r}")

    def confine(guard: Guard) -> Guard:
        @wraps(guard)
        def confined(request: Request) -> str | Awaitable[str | None] | None:
            return guard(request)

        confined.__name__ = name or name_of(guard)
        cast(Any, confined).hansard_tools = tuple(glob.strip() for glob in globs)
        return confined

    return confine


def only(tools: Tools, allowed: Container[object] | Permission, *, scheduled: bool = False) -> Guard:
    """Return a guard under which every candidate must be among `allowed`, or pass that function of a user id.

    A call that no person caused is refused, unless `scheduled` allows it.
    """
    # A mapping would let in every key, even one whose value is False.
    if isinstance(allowed, str | bytes | Mapping) or not (callable(allowed) or isinstance(allowed, Container)):
        raise TypeError("allowed must be a set of user ids, or a function that takes one")

    @for_tools(tools, "only")
    def guard(request: Request) -> str | Awaitable[str | None] | None:
        if not request.verdict.people:
            return None if scheduled else "no person asked for it"
        if not callable(allowed) and all(map(allowed.__contains__, request.verdict.people)):
            return None
        ids = {id for person in request.verdict.people for id in request.people.ids_of(person)}
        answers = {id: allowed(id) if callable(allowed) else _is_among(id, allowed) for id in sorted(ids)}
        if not any(map(inspect.isawaitable, answers.values())):
            return _outsiders(request, answers)

        async def later() -> str | None:
            waited = {id: await each if inspect.isawaitable(each) else each for id, each in answers.items()}
            return _outsiders(request, waited)

        return later()

    return guard


def second_person(tools: Tools) -> Guard:
    """Return a guard under which someone who is no candidate must have approved the very arguments about to run."""

    @for_tools(tools, "second_person")
    def guard(request: Request) -> str | None:
        people = request.verdict.people
        if any(not any(request.people.same(approver, each) for each in people) for approver in request.approvers):
            return None
        whom = f"someone other than {series([quoted(each) for each in people])}" if people else "a person"
        return f"it needs the approval of {whom}, for these very arguments"

    return guard


def written_by_a_person(tools: Tools, argument: str, *, optional: bool = False) -> Guard:
    """Return a guard under which a candidate must have written an argument, or each value in it, exactly and whole.

    A call that leaves the argument out or empty is refused, unless it is `optional`.
    """

    @for_tools(tools, "written_by_a_person")
    def guard(request: Request) -> str | None:
        values = _values_in(request.args.get(argument))
        if not values:
            return None if optional else f"a person must give its `{argument}`"
        for value in values:
            edited_in = value in request.edits.get(argument, ())
            # Marks for redacted text look alike, whatever they stand for.
            if len(unmarked(value)) > 1 or not (edited_in or any(_stands_in(text, value) for text in request.words)):
                return f"its `{argument}` holds a value that nobody who asked for it wrote"
        return None

    return guard


def _is_among(id: str, allowed: Container[object]) -> bool:
    """The log holds a whole number as text."""
    return id in allowed or (id.isdecimal() and id == str(int(id)) and int(id) in allowed)


def _outsiders(request: Request, answers: Mapping[str, object]) -> str | None:
    """Return the reason for refusing, if any candidate has no id that is allowed."""
    for answer in answers.values():
        if not isinstance(answer, bool | None):  # a policy engine's result is true even when it says no
            raise TypeError(f"the function given to only() must return True or False, not {type(answer).__name__}")
    people = request.verdict.people
    outsiders = [quoted(each) for each in people if not any(map(answers.get, request.people.ids_of(each)))]
    if not outsiders:
        return None
    asked = "may have asked" if request.verdict.uncertain else "asked"
    return f"{series(outsiders)} {asked} for it, and {'is' if len(outsiders) == 1 else 'are'} not allowed to"


def _values_in(argument: object) -> list[str]:
    """Return the strings and numbers in an argument, and any key that is not a plain name."""
    keys: list[str] = []

    def note_keys(members: dict[str, Any]) -> dict[str, Any]:
        keys.extend(key for key in members if not key.isidentifier())
        return members

    plain = json.loads(payload.encode({"value": argument}, None, serialize), object_hook=note_keys)
    return [value for value in (*texts(plain), *keys) if value]


def _stands_in(text: str, value: str) -> bool:
    """Return whether `value` is in `text` and is no part of a longer word, address, path or number."""
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        before, after = text[max(start - _MOST_PUNCTUATION, 0) : start], text[end : end + _MOST_PUNCTUATION]
        left = start - 1 - (len(before) - len(before.rstrip(_OPENING)))
        right = end + (len(after) - len(after.lstrip(_CLOSING)))
        if _divides(text, left, value[0]) and _divides(text, right, value[-1]):
            return True
        start = text.find(value, start + 1)
    return False


def _divides(text: str, at: int, edge: str) -> bool:
    """Return whether the character at `at` ends a value whose nearest character is `edge`."""
    if not 0 <= at < len(text) or _SEPARATOR.match(text, at):
        return True
    # Chinese and Japanese put no space around a Latin value, and have punctuation of their own.
    return east_asian_width(text[at]) in ("W", "F") and (edge.isascii() or not text[at].isalnum())
