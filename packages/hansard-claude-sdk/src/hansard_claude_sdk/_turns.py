"""Holds each CLI session's turns, and what the model had been told at each point in them."""

from collections import deque
from collections.abc import Iterable
from itertools import pairwise

from hansard.kit import Conversation, Run, Voice
from hansard_claude_sdk._causes import Causes, GetCauses, bounded, distinct
from hansard_claude_sdk._prompts import HostSchedule, PendingPrompts, PromptText, SentPrompt
from hansard_claude_sdk._subagents import Notification
from hansard_claude_sdk._transcript import History, Row, TranscriptTail, cut_in, prompt_ids, prompt_words

_NO_TEXT = PromptText("")


class ModelInput:
    """Words that the CLI put before the model: `prompts` may be in them, and so may the `strangers`' words."""

    __slots__ = ("after_calls", "blocked", "confirmed", "notices", "prompts", "text", "untagged")

    def __init__(
        self,
        text: PromptText | None,
        prompts: Iterable[SentPrompt] = (),
        untagged: Iterable[Voice] = (),
        notices: Iterable[Notification] = (),
    ) -> None:
        self.text = text
        """None unless the prompt hook showed it, and it is more than notifications."""
        self.prompts, self.untagged, self.notices = list(prompts), list(untagged), list(notices)
        self.after_calls, self.blocked = 0, False
        self.confirmed = False
        """Whether its senders are known by their uuids, and no longer only by their words."""

    @property
    def only_notices(self) -> bool:
        return bool(self.notices) and self.text is None

    def causes(self) -> Causes:
        if self.blocked:
            return ()
        inherited = (cause for notice in self.notices for cause in notice.causes())
        return (*(prompt.voice for prompt in self.prompts), *self.untagged, *inherited)

    def confirm(self, prompts: list[SentPrompt], *, stranger: bool) -> None:
        self.prompts, self.confirmed = prompts, True
        self.untagged = (self.untagged or [Voice.unknown("a prompt that nobody tagged")]) if stranger else []


class CliTurn:
    """`status` is None while it is open. `read` is whether the stream has been read past it."""

    def __init__(self, conversation: Conversation, prompt_id: object, opening: ModelInput) -> None:
        self.conversation, self.prompt_id, self.inputs = conversation, prompt_id, [opening]
        self.carried: Causes = ()
        self.status: str | None = None
        self.last_words: dict[str, str] = {}
        self.calls, self.read = 0, False
        self._run: Run | None = None
        self._nobody_seen = (Voice.unknown("the adapter saw no prompt behind this"),)

    @property
    def opening(self) -> ModelInput:
        return self.inputs[0]

    @property
    def run(self) -> Run:
        if self._run is None:
            causes = self.get_causes()()
            self._run = self.conversation.begin(causes, unprompted=not causes, carry=False)
        return self._run

    def add(self, given: ModelInput) -> None:
        given.after_calls = self.calls
        self.inputs.append(given)

    def absorb(self, prompt_id: object, given: ModelInput) -> bool:
        """Take in a notification that follows this turn's own before the model has done anything.

        The CLI gives each of such a batch a prompt id, but asks the model only once, under the last.
        """
        untouched = self.status is None and not self.calls and not self.last_words
        if not (untouched and self.opening.only_notices and given.only_notices):
            return False
        self.prompt_id = prompt_id
        self.opening.notices += given.notices
        return True

    def heard(self, count: int | None = None) -> Causes:
        return distinct((*self.carried, *(cause for each in self.inputs[:count] for cause in each.causes())))

    def get_causes(self, count: int | None = None) -> GetCauses:
        """The causes of what the model does after the first `count` submissions, or after those so far."""
        count = count or len(self.inputs)

        def causes() -> Causes:
            heard = self.heard(count) or self._nobody_seen
            return () if all(isinstance(cause, HostSchedule) for cause in heard) else heard

        return causes

    def is_repeat(self, text: str, source: str) -> bool:
        """Whether `source` just recorded these words. The Stop hook and the stream both show a final reply."""
        return self.last_words.get(source) == text and bool(self.last_words.pop(source))

    def unanswered(self) -> Causes:
        return () if self.status == "ok" else bounded(self.heard())

    def end(self, status: str) -> None:
        """Ending it again in another way appends a correction."""
        earlier, self.status = self.status, status
        if earlier is None:
            self.run.end(status, answered=True)
        elif earlier != status:
            self.run.open_turn().end(status)

    def reopen(self) -> None:
        """Another hook refused to let the turn stop."""
        if self.status is not None:
            self.status = self._run = None

    def retire(self) -> None:
        """Let go of what only the stream needs, and of the earlier runs that this one would keep alive."""
        self.last_words.clear()
        for given in self.inputs:
            given.text = None
        if self._run:
            self._run.causes = ()

    def confirm_opening(self, prompts: list[SentPrompt], *, others: bool) -> None:
        """These are the host's prompts that opened the turn. `others` is whether more are known to have."""
        text = self.opening.text
        if text or prompts:
            self.opening.confirm(prompts, stranger=others or (text or _NO_TEXT).exceeds(prompts))

    def confirm_cut_ins(self, prompts: list[SentPrompt], blocked: list[PromptText]) -> None:
        """The stream has named the host's prompts that cut in, in order, and shown the texts that a hook blocked."""
        alike: dict[str, list[ModelInput]] = {}
        for given in self.inputs[1:]:
            if given.text:
                alike.setdefault(given.text.joined, []).append(given)
        if any(prompt.text.joined not in alike for prompt in prompts):
            return  # the words were changed on the way, so nothing can be ruled out
        for words, inputs in alike.items():
            senders = [prompt for prompt in prompts if prompt.text.joined == words]
            refused = sum(notice.joined.endswith(f"\nOriginal prompt: {words[1:]}") for notice in blocked)
            untagged = len(inputs) - len(senders) - refused > 0
            for position, given in enumerate(inputs):
                paired = senders[position : position + 1] if len(senders) == len(inputs) else senders
                if not given.confirmed:
                    given.confirm(paired, stranger=untagged)


MAX_TURNS = 128
"""More than the hooks can get ahead of the stream, since the SDK stops at 100 unread messages."""


class CliSession:
    """The recent turns. `history` is what came before the first of them, until that has been read."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self.turns: deque[CliTurn] = deque()
        self.history: History | None = None
        self.tail: TranscriptTail | None = None
        self.handler: object = None
        self._transcribed: CliTurn | None = None

    @property
    def latest(self) -> CliTurn | None:
        return self.turns[-1] if self.turns else None

    def open(self, prompt_id: object, opening: ModelInput) -> CliTurn:
        turn = CliTurn(self._conversation, prompt_id, opening)
        if self.turns:
            turn.carried = self.turns[-1].unanswered()
        self.turns.append(turn)
        if len(self.turns) > MAX_TURNS:
            self.turns.popleft().retire()
            self.history = None
        return turn

    def dispute(self, new: ModelInput) -> bool:
        """Untagged words that repeat a tagged prompt's may be that prompt, and what passed for it the untagged one.

        Returns whether that casts doubt on an earlier submission.
        """
        if not (new.text and new.untagged):
            return False
        doubted = False
        for old in (each for turn in self.turns for each in turn.inputs if not each.confirmed):
            if rivals := [prompt for prompt in old.prompts if prompt.text in new.text]:
                new.prompts = list(dict.fromkeys([*new.prompts, *rivals]))
                old.untagged = old.untagged or [Voice.unknown("an untagged prompt with the same words")]
                doubted = True
        return doubted

    def confirm(self, row: Row, pending: PendingPrompts) -> bool:
        """Name a submission's senders from its row in the transcript. Returns whether that changed its causes."""
        prompts = pending.sent(prompt_ids(row))
        pending.delivered(prompts)
        given = self._input_in(row)
        if not (given and given.text):
            return False
        before = given.causes()
        if not prompts:  # so whatever was taken for it has yet to come
            pending.doubt(given.prompts)
        given.confirm(prompts, stranger=given.text.exceeds(prompts))
        return given.causes() != before

    def _input_in(self, row: Row) -> ModelInput | None:
        """A row that opens a turn has its id. Those that cut in follow it, in the order that the hook showed them."""
        if not cut_in(row):
            self._transcribed = next((turn for turn in self.turns if turn.prompt_id == row.get("turnPromptId")), None)
            return self._transcribed.opening if self._transcribed else None
        words = PromptText(prompt_words(row)).joined
        injected = self._transcribed.inputs[1:] if self._transcribed else []
        return next((each for each in injected if not each.confirmed and each.text and each.text.joined == words), None)

    def carry_forward(self) -> None:
        """Pass on again what each turn left unanswered, after something new was learned about one."""
        for earlier, later in pairwise(self.turns):
            later.carried = earlier.unanswered()

    def unread(self) -> list[CliTurn]:
        return [turn for turn in self.turns if not turn.read]

    def read_through(self, last: CliTurn) -> None:
        if last in self.turns:
            for turn in self.turns:
                turn.read = True
                if turn is last:
                    break
