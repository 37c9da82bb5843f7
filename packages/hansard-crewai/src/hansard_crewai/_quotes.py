"""This module recognises earlier outputs and tagged messages in the text that a host passes to a run.

The host's word on who is speaking stands. Whoever is found here is listed beside the speaker.
"""

import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from time import time
from weakref import WeakKeyDictionary, WeakSet

import hansard
from hansard.kit import Cause, Kit, Recent, Voice, capped
from hansard_crewai._saved import HashSet, voices_of

MAX_LINES = 20_000
MAX_UNUSED = 256
MAX_OPEN_TURNS = 4000
TAGGED, FEEDBACK, HOST_LINES = "tagged", "feedback", "host_lines"
"""The keys in `meta` that mark a message from `said` or `feedback`, and the lines of an output that are the host's."""
_FEWEST_WORDS, _MOST_WORDS = 3, 8
_DISTINCTIVE_WORDS = 5
"""Two people may well each write the same request in fewer words than this."""
_WORD = re.compile(r"\w+")
_JSON_BREAK = re.compile(r'\n|\\n|"')

Start = tuple[str, ...]
"""The first words of a line, by which it is known."""


class LineAuthors:
    """Holds the people behind the latest lines. Of any other line it keeps a hash, and then answers UNKNOWN.

    A message that `is_used` stays behind only its distinctive lines.
    """

    def __init__(self, why_unknown: str, is_used: Callable[[Voice], bool] = lambda voice: False) -> None:
        self._authors: OrderedDict[Start, dict[str, Voice]] = OrderedDict()
        self._others, self._why_unknown, self._is_used = HashSet(), why_unknown, is_used
        self._heads = HashSet()
        """The fewest words of each line, which spare a search at most places in a text."""

    def add(self, starts: Iterable[Start], voices: Iterable[Voice]) -> None:
        """Remember who was behind some lines: each person's latest message."""
        people = {voice.user_id: voice for voice in voices}
        for start in starts:
            self._heads.add(start[:_FEWEST_WORDS])
            authors = self._authors.pop(start, {}) | people
            self._authors[start] = {voice.user_id: voice for voice in capped(authors.values())}
        while len(self._authors) > MAX_LINES:
            start, authors = self._authors.popitem(last=False)
            if len(start) >= _DISTINCTIVE_WORDS or not all(map(self._is_used, authors.values())):
                self._others.add(start)

    def add_unnamed(self, starts: Iterable[Start]) -> None:
        """Remember lines whose people are not known here."""
        for start in starts:
            self._heads.add(start[:_FEWEST_WORDS])
            self._others.add(start)

    def behind(self, texts: Iterable[str], *, used_too: bool = False) -> list[Voice]:
        """Return who is behind the lines that any of `texts` quotes."""
        runs = dict.fromkeys(run for text in texts for run in self._runs_in(text))
        quoted = filter(self._authors.__contains__, runs)
        found = [
            voice
            for start in quoted
            for voice in self._authors[start].values()
            if not self._is_used(voice) or (used_too and len(start) >= _DISTINCTIVE_WORDS)
        ]
        if any(map(self._others.__contains__, runs)):
            found.append(Voice.unknown(self._why_unknown))
        return found

    def _runs_in(self, text: str) -> Iterator[Start]:
        """Yield the runs of words that may start a known line. One too short to search for must be the whole text."""
        words = tuple(map(str.casefold, _WORD.findall(text))) if self._heads else ()
        for place in range(len(words) - _FEWEST_WORDS + 1):
            if words[place : place + _FEWEST_WORDS] in self._heads:
                yield from (words[place : place + length] for length in range(_FEWEST_WORDS, _MOST_WORDS + 1))
        if len(words) < _FEWEST_WORDS:
            yield words


class EarlierWords:
    """Holds the outputs and the tagged messages of one session, whichever hooks or process recorded them."""

    def __init__(self, redactor: hansard.Redactor | None) -> None:
        self._redactor, self._has_read_log = redactor, False
        self._is_behind = False
        """Whether the last attempt to read the log failed."""
        self._lock = threading.RLock()
        self._outputs = LineAuthors("the text quotes an output that is old, or of another process")
        self._used: WeakSet[Voice] = WeakSet()
        self._messages = LineAuthors(
            "the text quotes an old message", lambda voice: voice.answered or voice in self._used
        )
        self._unused: Recent[Voice, tuple[str, Voice]] = Recent(MAX_UNUSED)
        """The latest tagged messages that have reached no run. These are found however few their words."""
        self._host_lines: Recent[str, bool] = Recent(MAX_UNUSED)
        self._open_turns: Recent[str, tuple[list[str], str]] = Recent(MAX_OPEN_TURNS)
        """What each of other processes' unended turns cites, and its last output."""
        self._elsewhere: Recent[str, Voice] = Recent(MAX_LINES)
        self._latest = 0.0, ""

    @property
    def last_output(self) -> str:
        return self._latest[1]

    def add_output(self, text: str, causes: Iterable[Cause], *, host_text: str) -> dict[str, list[int]] | None:
        """Remember an output. Return the `meta` for its turn's end, with the lines that it copied from `host_text`."""
        if not (lines := _lines(text)):
            return None
        with self._lock:
            self._latest = time(), text
            copied = []
            for number, line in enumerate(lines if len(lines) > 1 else ()):
                if line in host_text or line in self._host_lines:  # a flow's output may repeat its crew's
                    self._host_lines.put(line, True)
                    copied.append(number)
            if voices := voices_of(causes):
                self._outputs.add(_starts(lines, set(copied)), voices)
        return {HOST_LINES: copied} if copied else None

    def add_message(self, text: str, voice: Voice, *, is_request: bool) -> None:
        """Remember a tagged message. One that is only feedback is looked for until a run has had it."""
        with self._lock:
            self._unused.put(voice, (text.strip().casefold(), voice))
            if is_request:
                self._messages.add(_starts(_lines(text)), [voice])

    def mark_used(self, voice: Voice) -> None:
        with self._lock:
            self._unused.pop(voice)
            self._used.add(voice)

    def is_unused(self, voice: Voice) -> bool:
        return voice not in self._used

    def outputs_in(self, text: str) -> list[Voice]:
        """Return the causes of the earlier outputs that `text` quotes, or may quote."""
        with self._lock:
            unread = [Voice.unknown("the session's earlier words could not be read")] if self._is_behind else []
            return [*self._outputs.behind(self._forms(text)), *unread]

    def messages_in(self, text: str, *, used_too: bool = False) -> list[Voice]:
        """Return the unused messages that are inside `text` without their tag, as after an f-string.

        With `used_too`, so is any that two people would seldom both write.
        """
        folded = text.casefold()
        with self._lock:
            quoted, unused = self._messages.behind(self._forms(text), used_too=used_too), self._unused.values()
        for words, voice in unused:
            if words and not voice.answered and words in folded:
                quoted += [voice] if re.search(rf"(?<!\w){re.escape(words)}(?!\w)", folded) else []
        return quoted

    def quoted_in(self, text: str) -> list[Voice]:
        """Return who is behind the unused messages and the outputs that `text` quotes."""
        return [*self.messages_in(text), *self.outputs_in(text)]

    def lines_in(self, texts: Iterable[str]) -> list[Voice]:
        """Do as `quoted_in` does for the host's own texts, where a word or two, such as a role, is no quotation."""
        long = [self._forms(text) for text in texts if len(_start(text)) >= _FEWEST_WORDS]
        with self._lock:
            return [voice for text in long for voice in (*self._messages.behind(text), *self._outputs.behind(text))]

    def catch_up(self, kit: Kit) -> None:
        """Take in what other processes have added to the session."""
        with self._lock:
            self._is_behind = True
            for event in kit.written_by_others():
                self._has_read_log = True
                if isinstance(event, hansard.Message) and (meta := event.meta or {}).keys() & {TAGGED, FEEDBACK}:
                    voice = self._elsewhere.put(event.id, kit.voice_of(event))
                    self.add_message(event.text, voice, is_request=TAGGED in meta)
                elif isinstance(event, hansard.TurnStart) and (cited := event.context_message_ids) != []:
                    self._open_turns.put(event.turn_id, ([*(cited or ())], ""))
                elif isinstance(event, hansard.AgentOutput):
                    self._latest = max(self._latest, (event.at, event.text))
                    cited, _ = self._open_turns.pop(event.turn_id) or ([], "")
                    if cited := [*cited, *(event.caused_by or event.context_message_ids or ())]:
                        self._open_turns.put(event.turn_id, (cited, event.text))
                elif isinstance(event, hansard.TurnEnd) and (turn := self._open_turns.pop(event.turn_id)):
                    self._ended_elsewhere(event, *turn)
            self._is_behind = False

    def _forms(self, text: str) -> list[str]:
        """Return a text, and its redacted form too if some lines are known only as the log has them."""
        redacted = self._redactor.redact_value(text)[0] if self._redactor and self._has_read_log else text
        return [*dict.fromkeys([text, str(redacted)])]

    def _ended_elsewhere(self, end: hansard.TurnEnd, cited: list[str], output: str) -> None:
        self._outputs.add_unnamed(_starts(_lines(output), set((end.meta or {}).get(HOST_LINES, ()))))
        for voice in filter(None, map(self._elsewhere.get, cited)):
            self.mark_used(voice)


_earlier_words: WeakKeyDictionary[object, EarlierWords] = WeakKeyDictionary()


def earlier_words_of(session: hansard.Session) -> EarlierWords:
    """Return the earlier words of a session, which all of its hooks share."""
    return _earlier_words.get(session) or _earlier_words.setdefault(session, EarlierWords(session.redactor))


def _lines(text: str) -> list[str]:
    """Return a text's lines. Each string in JSON is one, since a host passes on the fields of a structured output."""
    text = text.strip()
    return [*filter(None, map(str.strip, _JSON_BREAK.split(text) if text[:1] in "{[" else text.split("\n")))]


def _start(line: str) -> Start:
    return tuple(match[0].casefold() for match in islice(_WORD.finditer(line), _MOST_WORDS))


def _starts(lines: list[str], skipped: Collection[int] = ()) -> list[Start]:
    """Return how a text is known: by each line that has enough words, or if none has, as a whole."""
    starts = [_start(line) for number, line in enumerate(lines) if number not in skipped]
    long = [start for start in starts if len(start) >= _FEWEST_WORDS]
    return long if long or skipped else [*filter(None, [_start("\n".join(lines))])]
