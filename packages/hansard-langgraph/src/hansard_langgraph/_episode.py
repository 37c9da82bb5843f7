"""One invocation of a graph, a chain, a model or a tool, which the log holds as a turn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.constants import START
from langgraph.types import Command

from hansard.kit import Call, Cause, Kit, Run, Voice
from hansard_langgraph import _messages as messages
from hansard_langgraph import _pauses as pauses
from hansard_langgraph._answers import Answer, answers
from hansard_langgraph._calls import Calls
from hansard_langgraph._messages import USER_ID, Contents, contents
from hansard_langgraph._pauses import Pause
from hansard_langgraph._place import Place
from hansard_langgraph._voices import Listener

SCHEDULED = "hansard_scheduled"

_OLD_IDS = 4
"""How many of the last messages mark where a run began. Middleware may remove some of them."""
_CARRY_ON: Command[str] = Command()
_NO_CHECKPOINT = -2
"""What `Episode._previous_step` comes to on a new thread."""


class Thread:
    """What this process last saw of a checkpointed thread."""

    __slots__ = ("finished_at", "pausing")

    def __init__(self) -> None:
        self.finished_at: int | None = None
        """The last step of the last run that ended well."""
        self.pausing: Episode | None = None


class Episode:
    """The turn opens once the graph shows its state, or a model or tool starts. Until then nothing is written.

    `earlier` is the causes of whatever has already run in the same outer runnable, whose model may have written
    this episode's input.
    """

    def __init__(self, kit: Kit, input: object, metadata: Mapping[str, Any], *, is_graph: bool = False) -> None:
        self.input, self.is_graph = input, is_graph
        self.conversation = kit.conversation(metadata.get("thread_id"))
        self.calls: Calls | None = None
        self.pause: Pause | None = None
        self.resumed_at: str | None = None
        self.earlier: Sequence[Cause] = ()
        self.outer: Episode | None = None
        self.wraps = False
        """A graph has run inside it, so its own input is no message."""
        self._ended = False
        self._step, self._previous_step = 0, _NO_CHECKPOINT
        self._first_step: int | None = None
        self._first_state: object = None
        """The first node's step and input, once one has started."""
        self._doubts: dict[Call, Voice] = {}
        self._kit, self._metadata = kit, metadata
        # Inside a graph that this handler does not see, the config's speaker did not write the input.
        tag = None if "langgraph_node" in metadata else metadata.get(USER_ID)
        self.speaker = None if tag is None else kit.user(tag)
        self._scheduled = metadata.get(SCHEDULED) is True
        self._thread: Thread = self.conversation.state or Thread()
        self.conversation.state = self._thread
        self._listener = Listener(self.conversation, self.speaker, () if self._scheduled else None)
        self._first_causes = 0
        """How many causes the run began with."""
        self._old: set[str | None] | None = None
        """The ids of the last messages that were in the state before the run did anything."""
        self._pending: list[dict[str, Any]] = []
        self._has_replied = False

    @property
    def resumes(self) -> bool:
        return self.is_graph and (self.resumed_at is not None or self.input is None or isinstance(self.input, Command))

    def follow(self, outer: Episode) -> None:
        """This graph runs inside `outer`, a runnable that is no graph."""
        self.outer, outer.wraps = outer, True
        if (earlier := outer.heard()) and self.speaker == outer.speaker:
            doubt = [] if self.speaker else [Voice.unknown("untagged text, which a model may have written")]
            self._listener = Listener(self.conversation, self.speaker, [*earlier, *doubt])

    def heard(self) -> list[Cause]:
        return [*self.earlier, *(self.calls.run.causes if self.calls else ())]

    def enter_node(self, state: object, metadata: Mapping[str, Any]) -> None:
        """One of the graph's own nodes starts."""
        self._step = metadata.get("langgraph_step", 0)
        if self.calls is None:
            self._first_step, self._first_state = self._step, state
            # Storing the input takes a step, and so does START unless it is what triggered this node.
            self._previous_step = self._step - (2 if START in metadata.get("langgraph_triggers", ()) else 3)
        # A router at the start is shown the input, and not the state.
        if self._old is None and not self._has_replied and metadata.get("langgraph_node") != START:
            stored = contents(state).messages
            if self.calls is None:
                self._pending = messages.pending_calls(state, stored) if self.resumes else []
                self._open(stored)
            if stored:
                self._old = {message.id for message in islice(messages.newest_first(stored), _OLD_IDS)}

    def enter_subagent(self, launcher: Call, input: object, state: object) -> None:
        """A subagent with a checkpoint of its own starts. It may hold work that someone else left unfinished."""
        brought, held = (sum(map(messages.is_human, messages.tail(contents(each).messages))) for each in (input, state))
        if held > brought:
            self._doubts[launcher] = Voice.unknown("the subagent had unfinished work from an earlier run")

    def open(self) -> Calls:
        return self.calls or self._open(())

    def show(self, prompt: Sequence[object]) -> None:
        """A model starts."""
        if self.calls is None and not self.is_graph and not self.earlier:
            given = contents(self.input)
            tagged = any(USER_ID in message.additional_kwargs for message in messages.tail(prompt))
            if not given.messages and (given.rest is None or (tagged and not self.speaker)):
                self.input = prompt
        run = self.open().run
        self._listener.see_prompt(prompt)
        self._add_new(run)

    def reply(self, message: BaseMessage, place: Place) -> None:
        self._has_replied = self._has_replied or place.launcher is None
        self.open().request(message, place)

    def collide(self, input: object, metadata: Mapping[str, Any]) -> None:
        """Another run has begun under the same run id, so their callbacks cannot be told apart."""
        run, other = self.open().run, Episode(self._kit, input, metadata)
        other._listener.hear_input(contents(input))
        run.add(*other._listener.causes, Voice.unknown("two runs shared a run id"))

    def joined_since(self, launcher: Call) -> Sequence[Cause]:
        """Who may have had a say in a subagent's work, besides the people behind the call that launched it."""
        run, doubt = launcher.run, [self._doubts[launcher]] if launcher in self._doubts else []
        if not run.inherited(launcher):
            return [*run.causes[self._first_causes :], *doubt] if self.calls and run is self.calls.run else doubt
        people = {cause.user_id if isinstance(cause, Voice) else cause for cause in run.causes}
        return [*run.causes, *doubt] if len(people) > 1 else doubt

    def pausing(self) -> Pause:
        if self.pause is None:
            self.pause, self._thread.pausing = Pause(), self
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
                self.pause.record(calls.run, self._step)
        finally:
            calls.run.end(status)
        if self.is_graph:
            self._thread.finished_at = self._step if status == "ok" else None
        if self.outer:
            self.outer.earlier = list(dict.fromkeys([*self.outer.earlier, *calls.run.causes]))[-100:]

    def _worth_a_turn(self, status: str) -> bool:
        """Whether an invocation that ran no node, model or tool still brought something to record."""
        if self.wraps or self.input is None:
            return False
        given = contents(self.input)
        return bool(given.messages) or (given.rest is not None and (self.is_graph or status != "ok"))

    def _open(self, state: Sequence[object]) -> Calls:
        if (unclosed := self._thread.pausing) and unclosed is not self and self.conversation.thread is not None:
            unclosed.end("paused")  # the host stopped reading its stream at the interrupt
        if self.earlier:
            self._listener.add(self.earlier)
        elif not self.resumes or isinstance(self.input, Command):
            self._listener.hear_input(contents(self.input), state, is_graph=self.is_graph)
        self.calls = self._resume(state) if self.resumes else self._begin(state)
        self._first_causes = len(self.calls.run.causes)
        return self.calls

    def _begin(self, state: Sequence[object]) -> Calls:
        conversation, listener, own = self.conversation, self._listener, self._listener.causes.copy()
        follows_on = self._previous_step == self._thread.finished_at
        hidden = listener.see_state(state, strangers=not follows_on)
        if self._previous_step > _NO_CHECKPOINT:
            if not follows_on:
                # In a hand-built graph, a run may go on after its model has replied.
                is_agent = self._metadata.get("ls_integration") == "langchain_create_agent"
                self._catch_up(hidden=hidden, at_rest=is_agent and bool(state) and len(listener.causes) == len(own))
            listener.add(conversation.unanswered)
        earlier = [cause for cause in listener.causes if cause not in own]
        if earlier and not own:
            own = {Voice.unknown("no person's message started this run"): None}
        return Calls(conversation.begin([*earlier, *own], unprompted=self._scheduled))

    def _catch_up(self, *, hidden: bool, at_rest: bool) -> None:
        """The thread's last run is not one that this process saw finish, so the log may know of unanswered messages."""
        self.conversation.catch_up()
        unfinished = self.conversation.unfinished() if hidden or not at_rest else []
        self._listener.add(unfinished)
        if hidden and not unfinished:
            self._listener.doubt("a message that was never answered may have been summarised or removed")

    def _resume(self, state: Sequence[object]) -> Calls:
        listener, conversation = self._listener, self.conversation
        command = self.input if isinstance(self.input, Command) else _CARRY_ON
        if command.goto and not listener.causes:
            listener.add([conversation.hear(self.speaker, "[chose the next node]", meta={"placeholder": True})])
        if command.resume is None and listener.causes and not conversation.unfinished():
            return self._begin(state)  # a Command that brings a new message to a thread at rest
        given = answers(command.resume, self.speaker)
        every_answer = [answer for each in given.values() for answer in each]
        self._hear_resumer(every_answer, contents(command).rest)
        run = conversation.resume(listener.causes)
        moved = pauses.has_moved(run, self.resumed_at, self._step, "checkpoint_id" in self._metadata)
        self._hear_resumed(run, state, moved=moved)
        with self._kit.fence:
            run.open_turn()
        for call in pauses.overtaken(run, self.resumed_at):
            call.finish("not_run")
        calls = Calls(run)
        calls.resume(pauses.decided(run, given, self.speaker), every_answer, self._pending, moved=moved)
        return calls

    def _hear_resumer(self, given: list[Answer], fields: object) -> None:
        """Record what a resume brings besides decisions and messages."""
        listener = self._listener
        if fields is not None and self.speaker and not listener.has_spoken(self.speaker):
            listener.hear_words(fields)  # they came beside someone else's message
        said = dict.fromkeys((self._kit.user(answer.user), answer.words) for answer in given)
        listener.add([self.conversation.hear(user, words) for user, words in said if words])

    def _hear_resumed(self, run: Run, state: Sequence[object], *, moved: bool) -> None:
        """Add whoever the state shows, beyond the causes that `run` took over."""
        listener = self._listener
        lost = any(isinstance(cause, Voice) and cause.why_unknown for cause in run.causes)
        listener.add(run.causes)
        listener.see_state(state, strangers=lost or moved, replayed=lost or moved)
        if moved and not lost:
            listener.doubt("the thread's state was changed or rewound before this run")
        self._add_new(run)

    def _add_new(self, run: Run) -> None:
        if new := self._listener.causes.keys() - run.causes:
            cited = {cause.ref for cause in run.causes} - {None}
            run.add(*[cause for cause in self._listener.causes if cause in new and cause.ref not in cited])

    def _replies(self, output: object, *, finished: bool) -> list[str]:
        """What the agent said in this run, as it stands in the output, which middleware may have rewritten."""
        found = contents(output)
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


def _changes(output: Contents, input: object) -> list[str]:
    value, before = output.rest, contents(input).rest
    if isinstance(value, dict) and isinstance(before, dict):
        value = {key: item for key, item in value.items() if item is not before.get(key)} or None
    return [text] if value is not None and (text := messages.describe(value)) else []
