"""This module follows a flow's kickoff or resume.

A flow's methods are the host's code, so whatever has reached the flow may reach any later step.
"""

from __future__ import annotations

import threading
import weakref
from collections import Counter
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Final

from hansard import ThreadSessions
from hansard.kit import Cause, Conversation, Recent, Run, Voice
from hansard_crewai import _private
from hansard_crewai._inputs import InputAuthors
from hansard_crewai._recording import Recording, TaggedText
from hansard_crewai._saved import RESTORED, IdentityMap, SavedCauses
from hansard_crewai._scopes import Scope, current
from hansard_crewai._turns import is_final_reply, text_of

MAX_RESUMED = 1000
_LEFT_IN_STATE = "state that an earlier run may have left"
_QUESTION = "human_feedback"  # the kind of a pause's action, and the key by which a resume finds it

_held_feedback: ContextVar[tuple[TaggedText, Scope | None] | None] = ContextVar("hansard_crewai_feedback", default=None)
"""Feedback that was named outside any run, and the block that it was named in."""


@dataclass
class FlowMemory:
    """Holds what outlives one run of a flow object: the people in its state, and where that run was recorded."""

    people: SavedCauses | None = None
    recording: weakref.ref[Recording] | None = None


_memories: IdentityMap[FlowMemory] = IdentityMap()
_resumed: Recent[int, FlowScope] = Recent(MAX_RESUMED)
"""The resumed flows, by identity. A resume is noticed in one step, whose context the others do not share."""
_resumed_lock = threading.Lock()


def hold_for_resume(said: TaggedText) -> None:
    """Keep feedback that was named outside any run, for the next resume in this context."""
    _held_feedback.set((said, current()))


def resuming_words(flow: Any) -> object:
    """Return the feedback that `flow` is resuming with: tagged, if the host has just named who gave it."""
    words = getattr(flow.last_human_feedback, "feedback", None)
    held, block = _held_feedback.get() or (None, None)
    # Under another speaker, the same "ok" may be that person's own.
    if isinstance(words, TaggedText) or held is None or held != words or block is not current():
        return words
    return held if held.recording.earlier.is_unused(held.voice) else words


def resumed_run(flow: object) -> FlowScope | None:
    with _resumed_lock:
        run = _resumed.get(id(flow))
    return run if run and not run.ended else None


def last_recording(flow: object) -> Recording | None:
    reference = _memory_of(flow).recording
    return reference() if reference else None


def _memory_of(flow: object) -> FlowMemory:
    return _memories.get(flow) or _memories.put(flow, FlowMemory())


class FlowScope(Scope):
    """The scope of one kickoff or resume of a flow. Call `start` or `resume` before entering it."""

    passes_on_inputs = True

    def __init__(self, recording: Recording, flow: Any, given: object) -> None:
        super().__init__(recording, flow)
        self._flow, self._memory = flow, _memory_of(flow)
        self._input_authors = InputAuthors(self, given)
        self._conversational = bool(getattr(flow, "conversational", False))
        self._asked: list[Cause] = []
        self._added: list[Cause] = []
        self._named: list[str] = []
        self._feedback_seen = len(flow.human_feedback_history)
        self._id: object = None
        self.under_way = self._model_replied = self._reply_added = False
        self.history = self.history or self._conversational
        if self._conversational:  # earlier turns are history, and count only while they are unanswered
            self._memory = FlowMemory()
        _memory_of(flow).recording = weakref.ref(recording)

    def start(self, inputs: Mapping[str, Any]) -> None:
        flow = self._flow
        self._id = inputs.get("id") or flow.flow_id
        self.metadata = {**self.metadata, **inputs}
        self._move_into_thread()
        restored = ("id" in inputs and flow.persistence) or (flow.method_outputs and self._memory.people is None)
        if restored and not self._conversational:
            self.add_causes([Voice.unknown(_LEFT_IN_STATE)])
        if flow.checkpoint_state is not None:
            self._added.append(Voice.unknown(RESTORED))
        heard = self._input_authors.hear_inputs({name: value for name, value in inputs.items() if name != "id"})
        self._asked = [cause for causes in heard.values() for cause in causes]
        self._added += self._input_authors.hear_files(flow)
        self._remember(self._asked)

    def resume(self, words: object) -> None:
        self._id, self.under_way = self._flow.flow_id, True
        thread = self._thread()
        self._move_into_thread()
        state = self._flow.state  # which has the inputs of the kickoff
        self.metadata = {**self.metadata, **(state if isinstance(state, dict) else vars(state))}
        if isinstance(words, str) and words.strip():
            self._added = self._input_authors.hear(words)
        position = self._pause_position(self._flow.last_human_feedback.method_name, resumed=True)
        run = thread.resume(history=self._conversational, after=position, **self.links)
        self._asked = list(run.causes)
        self._review(run, words)
        run.end(answered=True)  # the question is settled, and the flow's end cites these people again
        with _resumed_lock:
            _resumed.put(id(self._flow), self)

    def step(self, name: str) -> None:
        """Note that a method of the flow is about to run."""
        if name == "converse_turn":  # CrewAI's own step, which raises unless its model replies
            self._model_replied = True
        if not self.under_way and self._flow.flow_id != self._id:
            self.add_causes([Voice.unknown(_LEFT_IN_STATE)])
        self.under_way = True

    def note_reply(self, *, finished: bool) -> None:
        self._model_replied = finished

    def message_added(self, role: str, content: object, index: int) -> None:
        """Take in a message that a conversational flow has added to its history."""
        if role == "assistant":
            self._reply_added = bool(str(content or "").strip())
        elif role == "user" and self.under_way:
            self.answered(content)
        elif role == "user":
            self._asked += [*self._left_waiting(index), *self._input_authors.hear(content)]

    def _left_waiting(self, index: int) -> list[Cause]:
        """Return the unanswered messages of the thread, and any others that have no reply in the flow's own history.

        The history differs from the log when it was rolled back, or added to between turns.
        """
        thread = self._thread()
        waiting: list[Cause] = [*thread.unanswered]
        unknown = Voice.unknown("an earlier message that has no reply in the history")
        history = (vars(self._flow.state.messages[position]) for position in reversed(range(index)))
        unreplied = takewhile(lambda message: not is_final_reply(message), history)
        texts = Counter(str(message["content"]) for message in unreplied if message["role"] == "user")
        for text, voices in thread.unanswered_with(texts).items():
            if len(voices) < texts[text]:
                waiting += filter(None, [thread.recognise(text=text), self.kit.conversation().recognise(text=text)])
                waiting.append(unknown)
        if thread.is_behind(position := self._turn_position(index)):
            thread.note_unlogged(None)  # a flow's history does not say who spoke
            return [*waiting, thread.placeholder(position, waiting)]
        return waiting

    def add_feedback(self, said: TaggedText) -> None:
        self._named.append(said.strip())
        self._added.append(said.voice)

    def answered(self, words: object) -> None:
        """Record an answer to the running flow, which need not come from whoever started it."""
        text = str(words or "").strip()
        if text in self._named:
            self._named.remove(text)
        elif isinstance(words, TaggedText):
            self._added.append(self.recording.mark_used(words))
        elif text:
            self._added += [
                self.conversation.hear(None, text, meta={"feedback": True}),
                *self.recording.earlier.messages_in(text),
            ]

    def base_causes(self) -> list[Cause]:
        history = self._flow.human_feedback_history
        new, self._feedback_seen = history[self._feedback_seen :], len(history)
        for result in new:
            self.answered(result.feedback)
        return [*self._input_authors.base_causes(), *self._asked, *self._added]

    def authors(self) -> list[Cause]:
        own = [*self.base_causes(), *([] if self._asked else self._input_authors.starter)]
        self._remember(own)
        return [*own, *self._in_state()]

    def add_causes(self, causes: Iterable[Cause]) -> None:
        self._remember(causes)

    def finish(self, status: str, output: Any) -> None:
        """Record the end as a turn in the flow's own thread, where a resume in any process finds its causes.

        The `output` of a pause is CrewAI's event for it.
        """
        with _resumed_lock:
            _resumed.pop(id(self._flow))
        causes = self.authors()
        run = self._thread().begin(
            causes, unprompted=self.unprompted, history=self._conversational, carry=False, **self.links
        )
        text = "" if status == "paused" else text_of(output)
        if status == "paused":
            run.call(output.method_name, {"message": output.message}, key=_QUESTION, kind=_QUESTION)
        elif text:
            run.say(text)
        # A reply that no model gave may be an apology for an outage, and then the request still stands.
        replied = self._model_replied and (self._reply_added or bool(text.strip()))
        position = self._pause_position(output.method_name) if status == "paused" else self._turn_position()
        meta = self.recording.earlier.add_output(text, causes, host_text="")
        run.end(status, answered=replied or not self._conversational, position=position, meta=meta)
        super().add_causes(causes)
        super().note_reply(finished=replied and status == "ok")

    def _review(self, run: Run, words: object) -> None:
        """Record who resumed the flow, and how, on the question that paused it."""
        answer = self._flow.last_human_feedback
        question = run.open_call(_QUESTION) or run.restate_call(answer.method_name, {}, key=_QUESTION, kind=_QUESTION)
        # Silence accepts the result, unless the flow routes it to an outcome of its own, which may be a refusal.
        decision: Final = "responded" if answer.feedback.strip() or answer.outcome else "approved"
        if isinstance(words, TaggedText):
            question.review(self.recording.mark_used(words).user_id, decision)
        elif not self.unprompted:
            question.review(self._input_authors.author, decision)
        question.finish(output={"feedback": answer.feedback, "outcome": answer.outcome})

    def _pause_position(self, method: str, *, resumed: bool = False) -> str | None:
        """Return an id for a pause. A resume has the same execution id, and has given `method` one more output."""
        times = _private.times_completed(self._flow, method)
        return None if times is None else f"{self.execution} {method} {times - resumed}"

    def _turn_position(self, before: int | None = None) -> int | None:
        """Return how many turns a conversational flow has had, up to the message at `before`."""
        history = self._flow.state.messages[:before] if self._conversational else ()
        return sum(message.role == "user" for message in history) or None

    def _move_into_thread(self) -> None:
        """Record the flow's own work in its thread, where that is a conversation or has a session to itself."""
        if self._conversational or isinstance(self.kit.sessions, ThreadSessions):
            self.conversation = self._thread()

    def _thread(self) -> Conversation:
        return self.kit.conversation(self._flow.flow_id if self.under_way else self._id)

    def _in_state(self) -> list[Cause]:
        return self._memory.people.load(self.kit) if self._memory.people else []

    def _remember(self, causes: Iterable[Cause]) -> None:
        self._memory.people = SavedCauses.of(self.kit, [*self._in_state(), *causes])
