"""Holds each CLI session's turns, and what the model had been told at each point in them."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from time import monotonic

from hansard.kit import Cause, Conversation, Run, Voice, capped
from hansard_claude_sdk._causes import Causes, GetCauses, HostSchedule, Unconfirmed, distinct
from hansard_claude_sdk._prompts import PromptText, SentPrompt
from hansard_claude_sdk._subagents import Notification, Task

MAX_TURNS = 128
"""This is more than the hooks can get ahead of the stream, since the SDK stops at 100 unread messages."""


@dataclass(eq=False)
class ModelInput:
    """Words that the CLI put before the model. The `prompts` may be in them, and so may `untagged` people's words."""

    text: PromptText | None = None
    """This is None unless the prompt hook showed it, and it is more than notifications."""
    prompts: list[SentPrompt] = field(default_factory=list)
    untagged: list[Voice] = field(default_factory=list)
    notifications: list[Notification] = field(default_factory=list)
    attachments: int = 0
    """The hook or the transcript showed this many images and other blocks without words."""
    after_calls: int = 0
    blocked: bool = False
    confirmed: bool = False
    """Its senders are known by their uuids, and no longer only by their words."""
    _doubt: Voice = field(
        default_factory=lambda: Unconfirmed.unknown("a prompt that may not be only its tagged senders'")
    )

    @property
    def only_notifications(self) -> bool:
        return bool(self.notifications) and self.text is None

    def causes(self) -> Causes:
        """Return who may have sent it. Words alone name nobody for sure, since an untagged prompt may repeat them."""
        if self.blocked:
            return ()
        inherited = (cause for each in self.notifications for cause in each.causes())
        accounted_for = self.confirmed and self.attachments <= sum(prompt.attachments for prompt in self.prompts)
        others = self.untagged or ([self._doubt] if self.prompts and not accounted_for else [])
        return (*(prompt.voice for prompt in self.prompts), *others, *inherited)

    def confirm(self, prompts: list[SentPrompt], *, untagged: bool) -> None:
        self.prompts, self.confirmed = prompts, True
        self.untagged = (self.untagged or [Voice.unknown("a prompt that nobody tagged")]) if untagged else []


@dataclass(eq=False)
class CliTurn:
    """One turn of the main agent, from the prompt that opens it until the CLI stops asking the model."""

    conversation: Conversation
    prompt_id: object
    inputs: list[ModelInput]
    carried: Causes = ()
    """Earlier turns left these causes unanswered."""
    status: str | None = None
    """This is how the CLI ended the turn, or None while it is open."""
    replied: bool = False
    """The hooks showed a last reply. They do not show whether it was finished."""
    finished: bool | None = None
    """The stream or the transcript showed that the last reply was finished, or was not. None: neither has said."""
    command_task: Task | None = None
    """This subagent ran the turn's slash command in place of the main agent, as a forked skill does."""
    calls: int = 0
    read: bool = False
    """The stream has been read past this turn."""
    cited: bool = False
    """Something that is recorded, or is about to be, takes its causes from this turn."""
    last_input_at: float = field(default_factory=monotonic)
    last_words: dict[str, str] = field(default_factory=dict)
    _run: Run | None = None
    _resumes: object = None
    _no_prompt: Voice = field(default_factory=lambda: Voice.unknown("the adapter saw no prompt behind this"))
    _doubt: Voice = field(default_factory=lambda: Unconfirmed.unknown("an earlier reply may not have been finished"))

    @property
    def opening(self) -> ModelInput:
        return self.inputs[0]

    @property
    def run(self) -> Run:
        """The kit's run. It carries nothing itself, since a thread may hold several CLI sessions, forks and rewinds."""
        if self._run is None:
            causes = self._causes(cause for cause in self.heard() if not isinstance(cause, Unconfirmed))
            prompts = self.opening.prompts
            meta, span = (prompts[0].meta, prompts[0].span) if len(prompts) == 1 else (None, {})
            self._run = self.conversation.begin(
                causes, unprompted=not causes, carry=False, run_id=self.prompt_id, metadata=meta, span=span
            )
        return self._run

    def take_over(self, run: Run, prompt_id: object) -> None:
        """Record this turn in a run that resumes the paused turn of `prompt_id`."""
        self._run, self._resumes = run, prompt_id

    def add(self, cut_in: ModelInput) -> None:
        cut_in.after_calls, self.last_input_at = self.calls, monotonic()
        self.inputs.append(cut_in)

    def absorb(self, prompt_id: object, later: ModelInput) -> bool:
        """Take in a notification that follows this turn's own before the model has done anything, if `later` is one.

        The CLI gives each of such a batch a prompt id, but asks the model only once, under the last.
        """
        untouched = self.status is None and not self.calls and not self.last_words
        if not (untouched and self.opening.only_notifications and later.only_notifications):
            return False
        self.prompt_id = prompt_id
        self.opening.notifications += later.notifications
        return True

    def heard(self, count: int | None = None) -> Causes:
        return distinct((*self.carried, *(cause for each in self.inputs[:count] for cause in each.causes())))

    def causes_after(self, count: int | None = None) -> GetCauses:
        """Return the causes of what the model does after the first `count` inputs, or after those so far."""
        count, self.cited = count or len(self.inputs), True
        return lambda: self._causes(self.heard(count))

    def command_senders(self) -> Causes:
        """Return the causes of a slash command's own subagent, which sees no history."""
        return self._causes(self.opening.causes())

    def unanswered(self) -> Causes:
        """Return what this turn leaves to the next. Only a reply that is known to be finished answers anyone."""
        if self.finished and self.status in (None, "ok"):
            return ()
        if self.status == "ok" and self.replied and self.finished is None:
            return self.carried if self.command_task and not self.calls else (self._doubt,)
        return tuple(capped(self.heard()))

    def is_repeat(self, text: str, source: str) -> bool:
        """Return whether `source` just recorded these words. The Stop hook and the stream both show a final reply."""
        return self.last_words.get(source) == text and bool(self.last_words.pop(source))

    def end(self, status: str) -> None:
        """Record how the turn ended. If that has been done, and more is known now, record the difference."""
        self.status, run = status, self.run
        answered = self.replied if self.finished is None else self.finished
        logged = "unanswered" if status == "ok" and not answered else status
        if run.status is None:
            run.revise(self._causes(cause for cause in self.heard() if not isinstance(cause, Unconfirmed)))
            # Another replica takes the causes at a position for all that there were.
            sure = not any(isinstance(cause, Unconfirmed) for cause in self.heard())
            run.end(status, answered=answered, position=(self.prompt_id or self._resumes) if sure else None)
        elif run.status != logged:
            run.revise_status(logged)

    def reopen(self) -> None:
        """Carry on after an end, as when another hook refuses to let the turn stop."""
        if self.status is not None:
            self.status = self._run = self.finished = None
            self.replied = False

    def release(self) -> None:
        """Let go of what only the stream needs, and of the earlier runs that this one would keep alive."""
        self.last_words.clear()
        for each in self.inputs:
            each.text = None
        if self._run:
            self._run.revise(())

    def confirm_opening(self, prompts: list[SentPrompt], *, others: bool) -> None:
        """Name the host's prompts that opened the turn. `others` is whether more are known to have."""
        text = self.opening.text
        if text or prompts:
            self.opening.confirm(prompts, untagged=others or (text or PromptText.of("")).exceeds(prompts))

    def confirm_cut_ins(self, prompts: list[SentPrompt], blocked: list[PromptText]) -> None:
        """Name the host's prompts that cut in, from the stream's list of them and of the texts that a hook blocked."""
        alike: dict[str, list[ModelInput]] = {}
        for cut_in in self.inputs[1:]:
            if cut_in.text:
                alike.setdefault(cut_in.text.joined, []).append(cut_in)
        if any(prompt.text.joined not in alike for prompt in prompts):
            return  # the words were changed on the way, so nothing can be ruled out
        for words, inputs in alike.items():
            senders = [prompt for prompt in prompts if prompt.text.joined == words]
            refused = sum(notice.joined.endswith(f"\nOriginal prompt: {words[1:]}") for notice in blocked)
            untagged = len(inputs) - len(senders) - refused > 0
            for position, cut_in in enumerate(inputs):
                paired = senders[position : position + 1] if len(senders) == len(inputs) else senders
                if not cut_in.confirmed:
                    cut_in.confirm(paired, untagged=untagged)

    def _causes(self, heard: Iterable[Cause]) -> Causes:
        causes = tuple(heard) or (self._no_prompt,)
        return () if all(isinstance(cause, HostSchedule) for cause in causes) else causes


@dataclass(eq=False)
class CliSession:
    """The recent turns of one of the CLI's sessions, in order, as one connection has seen them."""

    id: str
    conversation: Conversation
    turns: deque[CliTurn] = field(default_factory=deque)
    connection: object = None
    """This stands for the set of hooks that opened the latest turn."""

    @property
    def latest(self) -> CliTurn | None:
        return self.turns[-1] if self.turns else None

    def open(self, prompt_id: object, opening: ModelInput) -> CliTurn:
        turn = CliTurn(self.conversation, prompt_id, [opening], self.turns[-1].unanswered() if self.turns else ())
        self.turns.append(turn)
        if len(self.turns) > MAX_TURNS:
            self.turns.popleft().release()
        return turn

    def add_twins(self, new: ModelInput) -> None:
        """Add to untagged words the prompts that they repeat, if those were only guessed to have arrived earlier."""
        if new.text and new.untagged:
            guessed = [each for turn in self.turns for old in turn.inputs if not old.confirmed for each in old.prompts]
            new.prompts = list(dict.fromkeys([*new.prompts, *(each for each in guessed if each.text in new.text)]))

    def bearing(self, turn: CliTurn) -> object:
        """Return all that recorded events take from `turn`, so that a caller can tell whether they need revising."""
        if turn is self.latest:
            return turn.cited and (turn.carried, [each.causes() for each in turn.inputs])
        return turn.carried, [each.causes() for each in turn.inputs], turn.unanswered()

    def carry_forward(self) -> None:
        """Pass on again what each turn left unanswered, after something new was learned about one."""
        for earlier, later in pairwise(self.turns):
            later.carried = earlier.unanswered()

    def unread(self) -> list[CliTurn]:
        return [turn for turn in self.turns if not turn.read]

    def mark_read_through(self, last: CliTurn) -> None:
        if last in self.turns:
            for turn in self.turns:
                turn.read = True
                if turn is last:
                    break
