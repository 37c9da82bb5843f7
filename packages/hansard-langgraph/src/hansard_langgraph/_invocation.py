"""Follows one invocation of a graph, a chain, a model or a tool, which the log holds as a turn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.constants import START
from langgraph.types import Command

from hansard.kit import Call, Cause, Kit, Run, Voice
from hansard_langgraph import _interrupts as interrupts
from hansard_langgraph import _messages as messages
from hansard_langgraph import _private as private
from hansard_langgraph._branch import Branch
from hansard_langgraph._interrupts import Interrupts, ResumeDecision, read_decisions
from hansard_langgraph._messages import USER_ID, Payload, payload
from hansard_langgraph._new_messages import NewMessages
from hansard_langgraph._tool_calls import ToolCalls

SCHEDULED = "hansard_scheduled"

_OLD_IDS = 4
"""How many of the last messages mark where a run began. Middleware may remove some of them."""
_CARRY_ON: Command[str] = Command()


@dataclass
class ThreadMemory:
    """Holds what this process last saw of a checkpointed thread."""

    finished_at: int | None = None
    """The last step of the last run that ended well."""
    pausing: Invocation | None = None
    """The invocation that has raised an interrupt and has not ended yet."""


@dataclass(eq=False)
class RunNode(Branch):
    """A run node is one chain, model or tool in LangChain's tree of runs."""

    invocation: Invocation
    input: object = None
    """Under a launcher, what it was given, until its first child starts."""
    starts: int = 0
    """If it is an invocation's outermost runnable, how many starts are not yet matched by an end."""


class Invocation:
    """An invocation is one call by the host of a graph or other runnable, and everything that runs inside it.

    Its turn opens once the graph shows its state, or a model or tool starts. Until then nothing is written.
    `earlier` is the causes of whatever has already run in the same outer runnable, whose model may have written
    this invocation's input.
    """

    def __init__(self, kit: Kit, input: object, metadata: Mapping[str, Any], *, is_graph: bool = False) -> None:
        self.input, self.is_graph = input, is_graph
        self.conversation = kit.conversation(metadata.get("thread_id"))
        self.calls: ToolCalls | None = None
        self.pause: Interrupts | None = None
        self.resumed_at: str | None = None
        self.earlier: Sequence[Cause] = ()
        self.outer: Invocation | None = None
        self.wraps = False
        """A graph has run inside it, so its own input is no message."""
        self._ended = False
        self._step, self._previous_step = 0, private.NO_CHECKPOINT
        self._first_step: int | None = None
        self._first_state: object = None
        """The first node's step and input, once one has started."""
        self._kit, self._metadata = kit, metadata
        # Inside a graph that this handler does not see, the config's speaker did not write the input.
        tag = None if "langgraph_node" in metadata else metadata.get(USER_ID)
        self.speaker = None if tag is None else kit.user(tag)
        self._scheduled = metadata.get(SCHEDULED) is True
        self._thread: ThreadMemory = self.conversation.state or ThreadMemory()
        self.conversation.state = self._thread
        self._new = NewMessages(self.conversation, self.speaker, () if self._scheduled else None)
        self._old: set[str | None] | None = None
        """The ids of the last messages that were in the state before the run did anything."""
        self._pending: list[dict[str, Any]] = []
        self._has_replied = False

    @property
    def resumes(self) -> bool:
        return self.is_graph and (self.resumed_at is not None or self.input is None or isinstance(self.input, Command))

    def follow(self, outer: Invocation) -> None:
        """Note that this graph runs inside `outer`, a runnable that is no graph."""
        self.outer, outer.wraps = outer, True
        if (earlier := outer.heard()) and self.speaker == outer.speaker:
            doubt = [] if self.speaker else [Voice.unknown("untagged text, which a model may have written")]
            self._new = NewMessages(self.conversation, self.speaker, [*earlier, *doubt])

    def heard(self) -> list[Cause]:
        return [*self.earlier, *(self.calls.run.causes if self.calls else ())]

    def enter_node(self, state: object, metadata: Mapping[str, Any]) -> None:
        """Read the state as one of the graph's own nodes starts."""
        self._step = metadata.get("langgraph_step", 0)
        if self.calls is None:
            self._first_step, self._first_state = self._step, state
            previous = private.previous_step(metadata)
            self._previous_step = private.NO_CHECKPOINT if previous is None else previous
            if previous is None and self.conversation.thread is not None:
                self._new.doubt("the thread's earlier runs could not be told from this one")
        # A router at the start is shown the input, and not the state.
        if self._old is None and not self._has_replied and metadata.get("langgraph_node") != START:
            stored = payload(state).messages
            if self.calls is None:
                self._pending = messages.pending_calls(state, stored) if self.resumes else []
                self._open(stored)
            if stored:
                self._old = {message.id for message in islice(messages.newest_first(stored), _OLD_IDS)}

    def enter_subagent(self, launcher: Call, input: object, state: object) -> None:
        """Check whether a subagent with a checkpoint of its own holds work that someone else left unfinished."""
        brought, held = (sum(map(messages.is_human, messages.tail(payload(each).messages))) for each in (input, state))
        if held > brought:
            self.open().doubts[launcher] = Voice.unknown("the subagent had unfinished work from an earlier run")

    def open(self) -> ToolCalls:
        return self.calls or self._open(())

    def model_started(self, prompt: Sequence[object]) -> None:
        """Read a model's prompt as it starts."""
        if self.calls is None and not self.is_graph and not self.earlier:
            given = payload(self.input)
            tagged = any(USER_ID in message.additional_kwargs for message in messages.tail(prompt))
            if not given.messages and (given.rest is None or (tagged and not self.speaker)):
                self.input = prompt
        run = self.open().run
        self._new.see_prompt(prompt)
        self._add_new(run)

    def model_replied(self, message: BaseMessage, branch: Branch) -> None:
        self._has_replied = self._has_replied or branch.launcher is None
        self.open().request(message, branch)

    def collide(self, input: object, metadata: Mapping[str, Any]) -> None:
        """Add the people of another run with the same run id, whose callbacks cannot be told from this one's."""
        run, other = self.open().run, Invocation(self._kit, input, metadata)
        other._new.hear_input(payload(input))
        run.add(*other._new.causes, Voice.unknown("two runs shared a run id"))

    def pausing(self) -> Interrupts:
        if self.pause is None:
            self.pause, self._thread.pausing = Interrupts(), self
        return self.pause

    def end(self, status: str, output: object = None) -> None:
        if self._ended or (self.calls is None and self.pause is None and not self._worth_a_turn(status)):
            return
        self._ended = True
        if self._thread.pausing is self:
            self._thread.pausing = None
        calls = self.open()
        try:
            if status != "error" and self.pause:
                status = "paused"
            failed = status not in ("ok", "paused")
            if self._first_step is not None or not failed:
                calls.conclude(self.pause, failed=failed and self._step == self._first_step)
            if not failed:
                for text in self._replies(output, finished=status == "ok"):
                    calls.run.say(text)
            if status == "paused" and self.pause:
                self.pause.record(calls.run, self._step, calls.causes_in)
        finally:
            calls.run.end(status, answered=True)
        if self.is_graph:
            self._thread.finished_at = self._step if status == "ok" else None
        if self.outer:
            self.outer.earlier = list(dict.fromkeys([*self.outer.earlier, *calls.run.causes]))[-100:]

    def _worth_a_turn(self, status: str) -> bool:
        """Whether an invocation that ran no node, model or tool still brought something to record."""
        if self.wraps or self.input is None:
            return False
        given = payload(self.input)
        return bool(given.messages) or (given.rest is not None and (self.is_graph or status != "ok"))

    def _open(self, state: Sequence[object]) -> ToolCalls:
        if (unclosed := self._thread.pausing) and unclosed is not self and self.conversation.thread is not None:
            unclosed.end("paused")  # the host stopped reading its stream at the interrupt
        if self.earlier:
            self._new.add(self.earlier)
        elif not self.resumes or isinstance(self.input, Command):
            self._new.hear_input(payload(self.input), state, is_graph=self.is_graph)
        self.calls = self._resume(state) if self.resumes else self._begin(state)
        self.calls.first_causes = len(self.calls.run.causes)
        return self.calls

    def _begin(self, state: Sequence[object]) -> ToolCalls:
        conversation, new, own = self.conversation, self._new, self._new.causes.copy()
        follows_on = self._previous_step == self._thread.finished_at
        hidden = new.see_state(state, strangers=not follows_on)
        if self._previous_step > private.NO_CHECKPOINT:
            if not follows_on:
                # In a hand-built graph, a run may go on after its model has replied.
                is_agent = private.is_agent(self._metadata)
                self._catch_up(hidden=hidden, at_rest=is_agent and bool(state) and len(new.causes) == len(own))
            new.add(conversation.unanswered)
        earlier = [cause for cause in new.causes if cause not in own]
        if earlier and not own:
            own = {Voice.unknown("no person's message started this run"): None}
        return ToolCalls(conversation.begin([*earlier, *own], unprompted=self._scheduled, carry=False))

    def _catch_up(self, *, hidden: bool, at_rest: bool) -> None:
        """The thread's last run is not one that this process saw finish, so the log may know of unanswered messages."""
        self.conversation.catch_up()
        unfinished = self.conversation.unfinished() if hidden or not at_rest else []
        self._new.add(unfinished)
        if hidden and not unfinished:
            self._new.doubt("a message that was never answered may have been summarised or removed")

    def _resume(self, state: Sequence[object]) -> ToolCalls:
        new, conversation = self._new, self.conversation
        command = self.input if isinstance(self.input, Command) else _CARRY_ON
        if command.goto and not new.causes:
            new.add([conversation.hear(self.speaker, "[chose the next node]", meta={"placeholder": True})])
        if command.resume is None and new.causes and not conversation.unfinished():
            return self._begin(state)  # a Command that brings a new message to a thread at rest
        given = read_decisions(command.resume, self.speaker)
        every_decision = [answer for each in given.values() for answer in each]
        self._hear_resumer(every_decision, payload(command).rest)
        run = conversation.resume(new.causes)
        moved = interrupts.has_moved(run, self.resumed_at, self._step, "checkpoint_id" in self._metadata)
        self._hear_resumed(run, state, moved=moved)
        with self._kit.fence:
            run.open_turn()
        for call in interrupts.overtaken(run, self.resumed_at):
            call.finish("not_run")
        calls = ToolCalls(run)
        calls.resume(interrupts.decided(run, given, self.speaker), every_decision, self._pending, moved=moved)
        return calls

    def _hear_resumer(self, given: list[ResumeDecision], fields: object) -> None:
        """Record what a resume brings besides decisions and messages."""
        new = self._new
        if fields is not None and self.speaker and not new.has_spoken(self.speaker):
            new.hear_words(fields)  # they came beside someone else's message
        said = dict.fromkeys((self._kit.user(answer.user), answer.words) for answer in given)
        new.add([self.conversation.hear(user, words) for user, words in said if words])

    def _hear_resumed(self, run: Run, state: Sequence[object], *, moved: bool) -> None:
        """Add whoever the state shows, beyond the causes that `run` took over."""
        new = self._new
        lost = any(isinstance(cause, Voice) and cause.why_unknown for cause in run.causes)
        new.add(run.causes)
        new.see_state(state, strangers=lost or moved, replayed=lost or moved)
        if moved and not lost:
            new.doubt("the thread's state was changed or rewound before this run")
        self._add_new(run)

    def _add_new(self, run: Run) -> None:
        if added := self._new.causes.keys() - run.causes:
            cited = {cause.ref for cause in run.causes} - {None}
            run.add(*[cause for cause in self._new.causes if cause in added and cause.ref not in cited])

    def _replies(self, output: object, *, finished: bool) -> list[str]:
        """Return what the agent said in this run, as it stands in the output, which middleware may have rewritten."""
        found = payload(output)
        if not found.messages:
            return _changes(found, self._first_state if self.resumes else self.input) if finished else []
        texts = []
        for index, message in enumerate(messages.newest_first(found.messages)):
            if (index and self._old is None) or (message.id in (self._old or ()) and message.id):
                break
            if messages.is_reply(message) or (finished and not index and message.type == "tool"):
                texts.append(message.content if isinstance(message.content, str) else str(message.text))
            elif messages.is_human(message) and not message.id:
                break
        return [text for text in reversed(texts) if text]


def _changes(output: Payload, input: object) -> list[str]:
    value, before = output.rest, payload(input).rest
    if isinstance(value, dict) and isinstance(before, dict):
        value = {key: item for key, item in value.items() if item is not before.get(key)} or None
    return [text] if value is not None and (text := messages.describe(value)) else []
