"""What people lately said, or had a tool called with, by which a job from a shared queue is known as theirs."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from hansard._model.ids import UNKNOWN
from hansard.kit._causes import Launcher, Voice

_KEPT_CHARS = 256
_VALUES_OF_A_CALL = 256
_PHRASE_WORDS = 3
_SHORT_JOB_WORDS = 8
_SHORTEST_ID = 4


class _Source(NamedTuple):
    """A source is the message or the call that a text comes from."""

    thread: str | None
    people: set[str]
    words: int | None = None
    """The hash of a message's whole text."""


class RecentTexts:
    """This holds the start of a kit's latest messages and arguments. They are searched only when a subagent begins."""

    def __init__(self, limit: int) -> None:
        self._texts: deque[tuple[str, _Source]] = deque(maxlen=limit)

    def add_message(self, thread: str | None, user: str, text: str) -> None:
        self._texts.append((text[:_KEPT_CHARS], _Source(thread, {user}, hash(text))))

    def add_call(self, thread: str | None, call: Launcher, args: object, briefs: str) -> None:
        """Remember a call's arguments. Those that a subagent took from `briefs` may be a template's, and are not."""
        source = _Source(thread, _people_behind(call))
        for text in strings_in(args):
            if (kept := text[:_KEPT_CHARS]) not in briefs:
                self._texts.append((kept, source))

    def has_someone_elses(self, job: str, thread: str | None, call: Launcher, args: object) -> bool:
        """Return whether a job holds the words of anyone who is not behind `call`, which its own do not account for."""
        people, heard = _people_behind(call), {voice._words for voice in _voices_behind(call)}
        found = [(text, source) for text, source in self._texts if text in job and _is_in(text, job)]
        messages = [(text, source) for text, source in found if source.words is not None]
        own = strings_in(args)
        if any(source.words in heard for _, source in messages):  # the tool may have passed on its whole conversation
            own += [text for text, source in messages if source.thread == thread]
        has_own = any(_is_in(text, job) for text in own)
        theirs = {text for text, source in found if not source.people <= people}
        return any(_is_telling(text, job, has_own=has_own) and not any(text in each for each in own) for text in theirs)


def _is_telling(text: str, job: str, *, has_own: bool) -> bool:
    """Return whether a text in a job is more than a word that a template may have by chance."""
    if text == job or len(text.split()) >= _PHRASE_WORDS or len(text) == _KEPT_CHARS:
        return True
    is_id = len(text) >= _SHORTEST_ID and not text.isalpha()
    return not has_own and (is_id or (len(text) > 1 and len(job.split()) <= _SHORT_JOB_WORDS))


def _is_in(text: str, job: str) -> bool:
    """Return whether a job holds a text other than as part of a longer word. Only ASCII is sure to have spaces."""
    if not text.strip() or text not in job:
        return False
    return len(text) >= _KEPT_CHARS or re.search(rf"(?<!\w){re.escape(text)}(?!\w)", job, re.ASCII) is not None


def _voices_behind(call: Launcher) -> Iterator[Voice]:
    for cause in call.causes:
        if isinstance(cause, Voice):
            yield cause
        else:
            yield from _voices_behind(cause)


def _people_behind(call: Launcher) -> set[str]:
    return {voice.user_id for voice in _voices_behind(call)} or {UNKNOWN}


def strings_in(value: object) -> list[str]:
    """Return the strings among the outermost few hundred values of a call's arguments."""
    found, pending = [], [value]
    for each in islice(pending, _VALUES_OF_A_CALL):  # they may contain themselves
        if isinstance(each, str):
            found.append(each)
        elif isinstance(each, Mapping):
            pending += each.values()
        elif isinstance(each, list | tuple):
            pending += each
    return found
