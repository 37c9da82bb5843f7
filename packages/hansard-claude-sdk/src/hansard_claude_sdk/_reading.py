"""Finds which of the hooks' turns the stream has reached. The two share no turn id."""

from hansard.kit import Voice
from hansard_claude_sdk._outbox import Text
from hansard_claude_sdk._records import Why, distinct
from hansard_claude_sdk._state import State
from hansard_claude_sdk._turns import Submission, Turn

MAX_LISTED = 64
"""The CLI lists no more of a turn's prompts than this."""


class Reading:
    """One turn on the stream. `openers` is the uuids that opened it, or None if its start was not watched.

    While several turns fit, whatever the stream shows has the causes of them all, and no candidate is ruled out.
    """

    def __init__(self, state: State, session_id: str, openers: list[str] | None) -> None:
        self._state, self._timeline, self._openers = state, state.timeline(session_id), openers
        self._prompts = state.outbox.sent(openers or ())
        self.blocked: list[Text] = []
        self._fits: list[Turn] = []
        self._messages: dict[str | None, None] = {}
        self._requests: list[str] = []
        self._calls_before = 0
        self._whole = openers is not None
        if self._prompts:
            state.outbox.delivered(self._prompts)
            self._narrow([turn for turn in self._timeline.unread() if self._opened_by_prompts(turn)])

    @property
    def located(self) -> bool:
        return bool(self._fits)

    @property
    def turn(self) -> Turn:
        """The earliest that fits."""
        if not self._fits:
            self._narrow([turn for turn in self._timeline.unread() if self._may_be(turn)])
        if not self._fits:  # no hook saw it
            opening = Submission(None, self._prompts, [Voice.unknown("a turn that the hooks did not see")])
            self._fits = [Turn(self._state.conversation, None, opening)]
        return self._fits[0]

    def rejoin(self) -> None:
        """The host may have read messages unwatched, so the stream may now be anywhere up to the latest turn."""
        self._whole = False
        if self._fits != [self._timeline.latest]:
            self._openers, self._prompts, self._fits = None, [], []
            self._requests.clear()

    def enter(self, message_id: str | None) -> None:
        """At a new reply from the model, the calls in its last one are over, and prompts may have cut in."""
        if message_id not in self._messages:
            for id in self._requests:
                self._locate(id)
            entries = filter(None, map(self._state.calls.find, self._requests))
            self._calls_before = max([self._calls_before, *(entry.number for entry in entries)])
            self._requests.clear()
            self._messages = dict.fromkeys([*list(self._messages)[:1], message_id])

    def requested(self, tool_use_id: str) -> None:
        self._requests.append(tool_use_id)
        self._locate(tool_use_id)

    def why(self) -> Why:
        whys = [turn.why(self._submissions_seen(turn)) for turn in self._fits or [self.turn]]
        return whys[0] if len(whys) == 1 else lambda: distinct(cause for why in whys for cause in why())

    def said(self, text: str) -> None:
        turn = self.turn
        if not any(each.is_repeat(text, "hook") for each in self._fits):
            self._fits[-1].last_words["stream"] = text  # only the latest can still have its Stop hook to come
            self._state.records.say(turn.run, text, self.why())

    def finish(self, uuids: list[str], status: str, *, blocked: bool) -> None:
        self.enter(None)
        state, turn = self._state, self.turn
        before = self._causes(turn)
        sure = len(self._fits) == 1
        if sure and blocked:
            turn.opening.blocked = True
        elif sure and self._openers is not None and len(uuids) < MAX_LISTED:
            turn.settle_injected(state.outbox.sent(id for id in uuids if id not in self._openers), self.blocked)
        if sure:
            state.end(turn, status, refused=status == "ok")
        self._timeline.read_through(turn)
        if self._causes(turn) != before:
            state.revise(self._timeline)

    def _locate(self, tool_use_id: str) -> None:
        """A call that a hook has seen tells for certain which turn this is."""
        entry = self._state.calls.find(tool_use_id)
        if entry and entry.number and isinstance(entry.owner, Turn) and self._fits != [entry.owner]:
            self._narrow([entry.owner])

    def _may_be(self, turn: Turn) -> bool:
        """For a turn on the stream whose prompts' words match no opening."""
        opening = turn.opening
        if self._prompts:
            return bool(opening.strangers)
        return self._openers is None or not (opening.settled and opening.prompts)

    def _opened_by_prompts(self, turn: Turn) -> bool:
        text = turn.opening.text
        return text is not None and all(prompt.text in text for prompt in self._prompts)

    def _narrow(self, fits: list[Turn]) -> None:
        self._fits = fits
        if len(fits) == 1 and self._openers is not None and len(self._openers) < MAX_LISTED:
            before = self._causes(fits[0])
            fits[0].settle_opening(self._prompts, others=len(self._prompts) < len(self._openers))
            if self._causes(fits[0]) != before:
                self._state.revise(self._timeline)

    def _submissions_seen(self, turn: Turn) -> int | None:
        if not self._whole:
            return None
        if len(self._messages) == 1:
            return 1
        return sum(submission.after_calls <= self._calls_before for submission in turn.submissions)

    def _causes(self, turn: Turn) -> object:
        """All that recorded events take from a turn. Its outcome matters only to the turns after it."""
        answered = turn is not self._timeline.latest and turn.status == "ok"
        return [submission.causes() for submission in turn.submissions], answered
