"""Follows one invocation of a graph, a chain, a model or a tool, which the log holds as a turn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.constants import START
from langgraph.types import Command

from hansard.kit import Call, Cause, Kit, Recent, Run, Voice, capped
from hansard_langgraph import _interrupts as interrupts
from hansard_langgraph import _messages as messages
from hansard_langgraph import _private as private
from hansard_langgraph import _provider as provider
from hansard_langgraph._branch import Branch
from hansard_langgraph._elsewhere import Restater, Unlogged, ran_elsewhere, restate_answers, updated_elsewhere
from hansard_langgraph._interrupts import Interrupts, ResumeDecision, read_decisions
from hansard_langgraph._messages import USER_ID, payload
from hansard_langgraph._new_messages import NewMessages
from hansard_langgraph._replies import Replies
from hansard_langgraph._senders import Sender
from hansard_langgraph._tool_calls import ToolCalls

_MAX_AWAITED = 200
_NO_STOP = private.Stop()
_CARRY_ON: Command[str] = Command()


@dataclass
class ThreadMemory:
    """Holds what this process last saw of a thread."""

    position: Mapping[str, Any] = field(default_factory=dict)
    """Where the last run left the checkpoint: its `step`, and the id of its last `message`. The log has it too."""
    latest: Invocation | None = None
    """The last invocation to open a turn, until it ends."""
    awaited: Recent[str, list[Call]] = field(default_factory=lambda: Recent(_MAX_AWAITED))


class Invocation:
    """An invocation is one call by the host of a graph or other runnable, and everything that runs inside it.

    Its turn opens once the graph shows its state, or a model or tool starts. Until then nothing is written.
    `earlier` is the causes of whatever has already run in the same outer runnable, whose model may have written
    this invocation's input.
    """

    def __init__(
        self,
        kit: Kit,
        input: object,
        metadata: Mapping[str, Any],
        sender: Sender,
        *,
        is_graph: bool = False,
        run_id: object = None,
    ) -> None:
        self.input, self.is_graph = input, is_graph
        self.conversation = kit.conversation(metadata.get("thread_id"))
        self.calls: ToolCalls | None = None
        self.pause: Interrupts | None = None
        self.resumes = is_graph and (input is None or isinstance(input, Command))
        self.resumed_at: str | None = None
        self.earlier: Sequence[Cause] = ()
        self.outer: Invocation | None = None
        self.wraps = False
        """Whether a graph has run inside it, so that its own input is no message."""
        self.owns_chains = is_graph
        """Whether every chain that starts inside it is part of it, even one that looks like a graph."""
        self.replies = Replies()
        self.frame: FrameType | None = None
        """The frame of a graph that has a thread or is resumed, until its turn opens."""
        self.restater: Restater | None = None
        self._stop = _NO_STOP
        self._run_id, self.metadata = run_id, metadata
        self._given = messages.as_sent(payload(input)) if is_graph else None
        self._ended = False
        self._step, self._previous_step = 0, private.NO_CHECKPOINT
        self._first_step: int | None = None
        self._first_state: object = None
        self._unfinished_nodes: set[str] = set()
        """The nodes of the latest step that have started and not ended well."""
        self._last_replies: dict[tuple[str, Call | None], BaseMessage] = {}
        """The reply in each node and launching call, until another model starts there."""
        self._sender, self.speaker = sender, sender.speaker
        self._thread: ThreadMemory = self.conversation.state or ThreadMemory()
        self.conversation.state = self._thread
        self._new = NewMessages(self.conversation, sender, () if sender.scheduled else None)
        self._sees_history = self._approves = False

    @property
    def texts(self) -> set[str]:
        """The words of the messages that the run has heard."""
        return self._new.texts

    @property
    def _resume_key(self) -> str:
        """The key of the words that resumes give at this step, by which a reader joins them across replicas."""
        return f"resume:{self._first_step}"

    def follow(self, outer: Invocation) -> None:
        """Note that this graph runs inside `outer`, a runnable that is no graph."""
        self.outer, outer.wraps = outer, True
        earlier = [*outer.earlier, *(outer.calls.run.causes if outer.calls else ())]
        if earlier and self.speaker == outer.speaker:
            doubt = [] if self.speaker else [Voice.unknown("untagged text, which a model may have written")]
            self._new = NewMessages(self.conversation, self._sender, [*earlier, *doubt])

    def open(self) -> ToolCalls:
        """Return the run's calls, opening its turn if need be."""
        return self.calls or self._open(())

    def node_started(self, state: object, branch: Branch) -> None:
        """Read the state as one of the graph's own nodes starts."""
        metadata = branch.metadata
        if (step := metadata.get("langgraph_step", 0)) != self._step:
            self._step, self._unfinished_nodes = step, set()
        self._unfinished_nodes.add(branch.path)
        if self.calls is None:
            self._first_step, self._first_state = step, state
            if self.frame and self.resumes:
                self._stop = private.stop_of(self.frame, metadata.get("langgraph_node", ""), step, self.input)
            if (previous := private.previous_step(metadata)) is not None:
                self._previous_step = previous
            elif self.conversation.thread is not None:
                self._new.doubt("the thread's earlier runs could not be told from this one")
        # A router at the start is shown the input, and not the state.
        if not self.replies.has_state and metadata.get("langgraph_node") != START:
            stored = payload(state).messages
            if self.calls is None:
                self._open(stored)
            self.replies.see_state(stored)

    def resumed_node_started(self, state: object, branch: Branch) -> None:
        """Record what a node of a resumed run, at any depth, brings from runs that this log may lack."""
        if not self.calls:
            return
        answered = 0
        if self._step == self._first_step and not self._sender.nested:
            if left := private.earlier_answers(self.input.resume if isinstance(self.input, Command) else None):
                answered = len(left[0])
                self._new.add(restate_answers(self.conversation, self._resume_key, *left))
                self.calls.drop_decisions(private.passed_interrupts(branch.metadata, answered))
            else:
                self._new.doubt("the answers of earlier resumes could not be read")
            self._add_new(self.calls.run)
        if self.restater:
            held = self.restater.node_started(state, branch, self.calls.causes_in(branch), answered)
            self.calls.add_decisions(interrupts.decided(held, self.restater.decisions, self.speaker))

    def node_ended(self, state: object, output: object, branch: Branch) -> None:
        """Note what one of the graph's own nodes wrote."""
        self._unfinished_nodes.discard(branch.path)
        self.replies.node_ended(state, output)

    def see_unobserved_node(self, state: object, output: object, branch: Branch) -> bool:
        """Record the calls in the output of a node in which nothing was seen to run. Return whether it had any."""
        remote, returned = branch.kind == "remote", payload(output).messages
        if remote and not returned:
            self.open().run.unseen_calls(branch.node_name, causes=self.open().causes_in(branch))
        if not returned or (self.resumes and self._step == self._first_step and not remote):
            return False  # a resumed node may return work that was recorded before the pause
        work, follows_input, strangers = messages.work_since(payload(state).messages, returned)
        has_calls = follows_input and any(each.type == "tool" or provider.has_calls(each) for each in work)
        if remote or has_calls:
            if branch.launcher is None:
                self._hear_remote_thread(payload(state).messages, returned[: len(returned) - len(work)])
            doubt = "the remote thread held someone else's unanswered message" if strangers else None
            self.open().see_unobserved(work, branch, doubt=doubt)
        if remote and work and branch.launcher is None:
            self.replies.model_replied(branch.node_name, work[-1])
        return has_calls

    def _hear_remote_thread(self, given: Sequence[object], held: Sequence[object]) -> None:
        """Record the earlier exchanges that a model out of sight was shown, since the run may be a yes to one."""
        if messages.last_reply_id(held) != messages.last_reply_id(given) or len(held) > len(given):
            run = self.open().run
            run.saw_history()
            run.check_opening(messages.roles_and_texts(held))
            self._new.hear_history(held, skip=sum(1 for _ in messages.tail(held)))
            self._add_new(run)

    def subagent_started(self, launcher: Call, input: object, state: object) -> None:
        """Check whether a subagent with a checkpoint of its own holds work that someone else left unfinished."""
        brought, held = (sum(map(messages.is_human, messages.tail(payload(each).messages))) for each in (input, state))
        if held > brought:
            self.open().doubts[launcher] = Voice.unknown("the subagent had unfinished work from an earlier run")

    def model_started(self, prompt: Sequence[object], branch: Branch) -> None:
        """Read a model's prompt as it starts."""
        if self.calls is None and not self.is_graph and not self.earlier:
            given = payload(self.input)
            tagged = any(USER_ID in message.additional_kwargs for message in messages.tail(prompt))
            if not given.messages and (given.rest is None or (tagged and not self.speaker)):
                self.input = prompt
        brings_history = not (self._sees_history or branch.launcher) and self._new.has_history(prompt, self.replies.ids)
        if self.calls and brings_history:  # a node loaded it from elsewhere
            self.calls.run.saw_history()
        self._sees_history = self._sees_history or brings_history
        calls = self.open()
        if brings_history:
            calls.run.check_opening(messages.roles_and_texts(prompt))
        if brings_history and self.conversation.thread is not None and not self.resumes:
            self._new.add(self.conversation.unanswered)
        self._new.see_prompt(prompt)
        self._add_new(calls.run)
        if self._new.has_blocks or self._thread.awaited:
            calls.provider.see_prompt(messages.newest_first(prompt), calls.causes_in(branch), self._approver)
        self._last_replies.pop((branch.path, branch.launcher), None)
        if branch.launcher is None:
            self.replies.model_started(branch.node_name)

    def model_replied(self, reply: BaseMessage, branch: Branch) -> None:
        """Record the calls in a model's reply."""
        if branch.launcher is None:
            self.replies.model_replied(branch.node_name, reply)
        if self.restater:
            self.restater.note_request(branch)
        place = branch.path, branch.launcher
        last, self._last_replies[place] = self._last_replies.get(place), reply
        # A model that wraps another reports the same reply again.
        if last is None or not messages.is_same_reply(last, reply):
            self.open().request(reply, branch)

    def collide(self, other: Invocation) -> None:
        """Add the people of another run with the same run id, whose callbacks cannot be told from this one's."""
        run = self.open().run
        other._new.hear_input(payload(other.input))
        run.add(*other._new.causes)
        run.doubt("two runs shared a run id")

    def pausing(self) -> Interrupts:
        """Return the run's interrupts, which makes it end as `paused`."""
        self.pause = self.pause or Interrupts()
        return self.pause

    def end(self, status: str, output: object = None) -> None:
        """End the turn, once. A run that is cancelled after its final reply, with nothing left to do, ended well."""
        if self._ended or (self.calls is None and self.pause is None and not self._worth_a_turn(status)):
            return
        self._ended = True
        calls, answered = self.open(), False
        if self._thread.latest is self:
            self._thread.latest = None
        try:
            if status == "cancelled" and not calls.run.open_calls and (state := self.replies.state_at_answer()):
                status, output = "ok", state
            if (status != "error" and self.pause) or (status == "ok" and calls.provider.waits_for_approval):
                status = "paused"
            self._conclude(calls, status, output)
            answered = status == "ok" and self.replies.answers(output, calls.ran_tools)
        finally:
            left = self._position(output)
            calls.run.end(status, answered=answered, meta=left, position=left and left["step"])
        if self.outer:
            self.outer.earlier = capped(dict.fromkeys([*self.outer.earlier, *calls.run.causes]))

    def _conclude(self, calls: ToolCalls, status: str, output: object) -> None:
        failed = status not in ("ok", "paused")
        if self._first_step is not None or not failed:
            calls.conclude(self.pause, failed=failed and self._step == self._first_step)
        if not failed:
            before = (self.input, self._first_state)
            for text in self.replies.texts(output, before, ended=status == "ok", is_graph=self.is_graph):
                calls.run.say(text)
        if status == "paused" and self.pause:
            self.pause.record(calls.run, self._step, calls.causes_in)

    def _position(self, output: object) -> Mapping[str, Any] | None:
        """Remember and return where the run leaves its thread, so that the next can tell what happened in between."""
        if self._first_step is None or self._sender.nested or self.conversation.thread is None:
            return None
        last = next(messages.newest_first(payload(output).messages), None)
        position = {"step": self._step - bool(self._unfinished_nodes), "message": last and last.id}
        if self._stop.updates and position["step"] == self._first_step - 1:
            position["updates"] = self._stop.updates
        self._thread.position = {**position, "interrupts": self.pause.ids} if self.pause else position
        return self._thread.position

    def _worth_a_turn(self, status: str) -> bool:
        """Return whether an invocation that ran no node, model or tool still brought something to record."""
        if self.wraps or self.input is None:
            return False
        given = payload(self.input)
        return bool(given.messages) or (given.rest is not None and (self.is_graph or status != "ok"))

    def _approver(self, call: Call, message: BaseMessage) -> object:
        resumer = self.open().take_decider(call)
        if self._sender.authenticated and not self._sender.relay:
            return resumer or (self.speaker if self._approves else None)
        return self._new.author(message, given=self._approves) or resumer or (self.speaker if self._approves else None)

    def _open(self, state: Sequence[object]) -> ToolCalls:
        self._end_unread_stream(state)
        given = self._given or payload(self.input)
        if self.earlier:
            self._new.add(self.earlier)
        elif not self.resumes or isinstance(self.input, Command):
            self._new.hear_input(given, state, is_graph=self.is_graph)
        self._approves = self._new.has_blocks and any(map(provider.has_approval, messages.tail(given.messages)))
        if self.resumes:
            self.calls = self._resume(state)
        elif self._approves and self.conversation.thread is not None:
            run = self.conversation.resume(self._new.causes, run_id=self._run_id, metadata=self.metadata)
            self._sees_history = True
            self._hear_resumed(run, state, moved=False)
            self.calls = ToolCalls(run, self._thread.awaited)
        else:
            self._sees_history = self._sees_history or bool(self.earlier) or self._new.resent
            self.calls = self._begin(state)
        self.frame = None
        if not (self._sender.nested or self._ended) and self.conversation.thread is not None:
            self._thread.latest = self
        return self.calls

    def _end_unread_stream(self, state: Sequence[object]) -> None:
        """End the thread's last run if its host left the stream open at an interrupt or at the answer."""
        if (unread := self._thread.latest) is None or self._sender.nested:
            return
        if unread.pause:
            unread.end("paused")
        elif not unread._unfinished_nodes and (left := unread.replies.state_at_answer()):
            reply = next(messages.newest_first(left["messages"]))
            if unread._step == self._previous_step and reply.id == messages.last_reply_id(state):
                unread.end("cancelled")

    def _begin(self, state: Sequence[object]) -> ToolCalls:
        new, conversation = self._new, self.conversation
        own, after, at_rest, abandons = dict(new.causes), None, False, False
        checkpointed = self._previous_step > private.NO_CHECKPOINT and conversation.thread is not None
        if checkpointed:
            after, at_rest, abandons = self._see_checkpoint(state)
        else:
            new.see_state(state, strangers=True)
        earlier = [cause for cause in new.causes if cause not in own]
        if earlier and not own:
            own = {Voice.unknown("no person's message started this run"): None}
        self._sees_history = self._sees_history or checkpointed or bool(earlier)
        history = self._sees_history
        run = conversation.begin(
            [*earlier, *own],
            unprompted=self._sender.scheduled,
            history=history,
            carry=checkpointed,
            after=after,
            at_rest=at_rest,
            abandons=abandons,
            run_id=self._run_id,
            metadata=self.metadata,
        )
        if new.resent and not checkpointed:
            run.check_opening(messages.roles_and_texts((self._given or payload(self.input)).messages))
        new.add(run.causes)
        return ToolCalls(run, self._thread.awaited)

    def _see_checkpoint(self, state: Sequence[object]) -> tuple[int | None, bool, bool]:
        """Add whoever has had a say since this log's last run. Return `after`, `at_rest` and `abandons` for the kit."""
        step, position = self._previous_step, self._thread.position
        last = position if position.get("step") == step else self.conversation.last_meta()
        behind, at_rest = self._new.see_checkpoint(state, step, last)
        left_here = last if last and last.get("step") == step else {}
        if "interrupts" in left_here and not private.was_left_alone(self.frame, paused=True):
            self._new.doubt("a resume that is not in this log changed the thread's state")
        if self._new.behind:
            unlogged = self._unlogged(state, step)
            unlogged.note_authors()
            unlogged.restate_requests()
            at_rest = at_rest and private.was_left_alone(self.frame, paused=False)
        return step if behind else None, at_rest, behind or bool(left_here)

    def _resume(self, state: Sequence[object]) -> ToolCalls:
        new, conversation = self._new, self.conversation
        self._sees_history = True
        command = self.input if isinstance(self.input, Command) else _CARRY_ON
        if command.goto and not new.causes:
            new.add([conversation.hear(self.speaker, "[chose the next node]", meta={"placeholder": True})])
        if command.resume is None and new.causes and not conversation.unfinished():
            self._previous_step = self._step - 1  # a Command that brings a message to a thread at rest takes no step
            return self._begin(state)
        given = read_decisions(command.resume, self.speaker)
        decisions = [decision for each in given.values() for decision in each]
        self._hear_resumer(decisions, payload(command).rest)
        step = self._step - 1
        has_state = self._first_step is not None and conversation.thread is not None and not self._sender.nested
        new.behind = has_state and ran_elsewhere(conversation, step, state, self._stop)
        if self._stop.earlier_updates > 0 and updated_elsewhere(conversation, step, self._stop):
            new.doubt("a resume that is not in this log changed the thread's state")
        if new.behind:
            new.see_state(state, strangers=True, replayed=True)
            self._unlogged(state, step).note_authors()
        run = conversation.resume(
            new.causes,
            after=step if new.behind else None,
            behind=new.behind,
            run_id=self._run_id,
            metadata=self.metadata,
        )
        if new.behind and (self._stop.interrupts or not given):  # otherwise decisions are placed as tools start
            self.restater = Restater(run, self._stop, given)
        moved = interrupts.has_moved(run, self.resumed_at, self._step, "checkpoint_id" in self.metadata)
        self._hear_resumed(run, state, moved=moved)
        with self.conversation.kit.fence:
            run.open_turn()
        for call in interrupts.overtaken(run, self.resumed_at, self._step):
            if call.status == "paused":
                call.finish("not_run")
            call.meta = None
        calls = ToolCalls(run, self._thread.awaited)
        pending = messages.pending_calls(self._first_state, state)
        calls.resume(interrupts.decided(run.open_calls, given, self.speaker), decisions, pending, moved=moved)
        return calls

    def _unlogged(self, state: Sequence[object], step: int) -> Unlogged:
        return Unlogged(self.conversation, self._new, state, step, private.steps_of_hooks(self.frame))

    def _hear_resumer(self, given: list[ResumeDecision], fields: object) -> None:
        """Record what a resume brings besides decisions and messages."""
        if fields is not None and self.speaker and not self._new.has_spoken(self.speaker):
            self._new.hear_words(fields)  # they came beside someone else's message
        said = dict.fromkeys((self.conversation.kit.user(decision.user), decision.words) for decision in given)
        self._new.add(
            [self.conversation.hear(user, words, key=self._resume_key, again=True) for user, words in said if words]
        )

    def _hear_resumed(self, run: Run, state: Sequence[object], *, moved: bool) -> None:
        """Add whoever the state shows, beyond the causes that `run` took over."""
        lost = any(isinstance(cause, Voice) and cause.why_unknown and not cause.ref for cause in run.causes)
        self._new.add(run.causes)
        if not self._new.behind:
            self._new.see_state(state, strangers=lost or moved, replayed=lost or moved)
        if moved:
            self._new.doubt("the thread's state was changed or rewound before this run")
        self._add_new(run)

    def _add_new(self, run: Run) -> None:
        if tuple(self._new.causes) != run.causes and (added := self._new.causes.keys() - run.causes):
            cited = {cause.ref for cause in run.causes} - {None}
            run.add(*[cause for cause in self._new.causes if cause in added and cause.ref not in cited])
