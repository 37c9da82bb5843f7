"""A flow's kickoff or resume. Its methods are the host's code, so whatever has reached it may reach any later step."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from typing import Any, Final

from hansard.kit import Cause, Conversation, Recent, Run, Voice
from hansard_crewai._memory import RESTORED, Attached, Kept
from hansard_crewai._observer import Observer, Said
from hansard_crewai._origin import Origin
from hansard_crewai._scopes import Scope, current
from hansard_crewai._work import text_of

MAX_RESUMED = 1000
_LEFT_IN_STATE = "state that an earlier run may have left"
_QUESTION = "human_feedback"  # the kind of a pause's action, and the key by which a resume finds it

_held: ContextVar[tuple[Said, Scope | None] | None] = ContextVar("hansard_crewai_feedback", default=None)
"""Feedback that was named outside any run, and the block that it was named in."""


class Past:
    """What outlives one run of a flow object: the people in its state, and where that run was recorded."""

    def __init__(self) -> None:
        self.people: Kept | None = None
        self.observer: weakref.ref[Observer] | None = None


_pasts: Attached[Past] = Attached()
_resumed: Recent[int, FlowRun] = Recent(MAX_RESUMED)
"""By the flow's identity. A resume is noticed inside one step, whose context the other steps do not share."""
_resumed_lock = threading.Lock()


def hold_for_resume(said: Said) -> None:
    _held.set((said, current()))


def resuming_words(flow: Any) -> object:
    """The feedback that `flow` is resuming with: tagged, if the host has just named who gave it."""
    words = getattr(flow.last_human_feedback, "feedback", None)
    held, block = _held.get() or (None, None)
    # Under another speaker, the same "ok" may be that person's own.
    if isinstance(words, Said) or held is None or held != words or block is not current():
        return words
    return held if held.observer.is_unspent(held) else words


def resumed_run(flow: object) -> FlowRun | None:
    with _resumed_lock:
        run = _resumed.get(id(flow))
    return run if run and not run.ended else None


def last_observer(flow: object) -> Observer | None:
    reference = _past_of(flow).observer
    return reference() if reference else None


def _past_of(flow: object) -> Past:
    return _pasts.get(flow) or _pasts.put(flow, Past())


class FlowRun(Scope):
    """Call `start` or `resume` before entering it."""

    def __init__(self, observer: Observer, flow: Any, given: object) -> None:
        super().__init__(observer, flow)
        self._flow, self._past = flow, _past_of(flow)
        self._origin = Origin(self, given)
        self._conversational = bool(getattr(flow, "conversational", False))
        self._asked: list[Cause] = []
        self._added: list[Cause] = []
        self._named: list[str] = []
        self._feedback_seen = len(flow.human_feedback_history)
        self._id: object = None
        self.under_way = False
        if self._conversational:  # earlier turns are history, and count only while they are unanswered
            self._past = Past()
        _past_of(flow).observer = weakref.ref(observer)

    def start(self, inputs: Mapping[str, Any]) -> None:
        flow = self._flow
        self._id = inputs.get("id") or flow.flow_id
        if self._conversational:
            self.conversation = self._thread()
        elif ("id" in inputs and flow.persistence) or (flow.method_outputs and self._past.people is None):
            self.absorb([Voice.unknown(_LEFT_IN_STATE)])
        if flow.checkpoint_state is not None:
            self._added.append(Voice.unknown(RESTORED))
        heard = self._origin.hear_inputs({name: value for name, value in inputs.items() if name != "id"})
        self._asked = [cause for causes in heard.values() for cause in causes]
        self._remember(self._asked)

    def resume(self, words: object) -> None:
        self._id, self.under_way = self._flow.flow_id, True
        thread = self._thread()
        if self._conversational:
            self.conversation = thread
        if isinstance(words, str) and words.strip():
            self._added = self._origin.hear(words)
        run = thread.resume()
        self._asked = list(run.causes)
        self._review(run, words)
        run.end()
        with _resumed_lock:
            _resumed.put(id(self._flow), self)

    def step(self) -> None:
        if not self.under_way and self._flow.flow_id != self._id:
            self.absorb([Voice.unknown(_LEFT_IN_STATE)])
        self.under_way = True

    def message_added(self, content: object, index: int) -> None:
        """A person's message in a conversational flow."""
        if self.under_way:
            self.answered(content)
            return
        thread = self._thread()
        waiting: list[Cause] = [*thread.unanswered]
        if index and not waiting and self._flow.state.messages[index - 1].role == "user":
            waiting = thread.unfinished() or [Voice.unknown("an earlier message that got no reply")]
        self._asked += [*waiting, *self._origin.hear(content)]

    def told(self, said: Said) -> None:
        self._named.append(said.strip())
        self._added.append(said.voice)

    def answered(self, words: object) -> None:
        """Someone answered the running flow. It need not be whoever started it."""
        text = str(words or "").strip()
        if text in self._named:
            self._named.remove(text)
        elif isinstance(words, Said):
            self._added.append(self.observer.spend(words))
        elif text:
            self._added += [self.conversation.hear(None, text, meta={"feedback": True}), *self.observer.echoes(text)]

    def standing(self) -> list[Cause]:
        history = self._flow.human_feedback_history
        new, self._feedback_seen = history[self._feedback_seen :], len(history)
        for result in new:
            self.answered(result.feedback)
        return [*self._origin.standing(), *self._asked, *self._added]

    def authors(self) -> list[Cause]:
        own = [*self.standing(), *([] if self._asked else self._origin.starter)]
        self._remember(own)
        return [*own, *self._in_state()]

    def absorb(self, causes: Iterable[Cause]) -> None:
        self._remember(causes)

    def finish(self, status: str, output: Any) -> None:
        """The end is a turn in the flow's own thread, where a resume in any process finds its causes.

        The `output` of a pause is CrewAI's event for it.
        """
        with _resumed_lock:
            _resumed.pop(id(self._flow))
        causes = self.authors()
        if status != "ok":  # a step that went well has not answered for the whole
            for cause in causes:
                if isinstance(cause, Voice):
                    cause.answered = False
        run = self._thread().begin(causes, unprompted=self.unprompted)
        if status == "paused":
            run.call(output.method_name, {"message": output.message}, key=_QUESTION, kind=_QUESTION)
        elif text := text_of(output):
            run.say(text)
        run.end(status)
        super().absorb(causes)

    def _review(self, run: Run, words: object) -> None:
        """Record who resumed the flow, and how, on the question that paused it."""
        answer = self._flow.last_human_feedback
        question = run.open_call(_QUESTION) or run.call(answer.method_name, {}, kind=_QUESTION)
        # Silence accepts the result, unless the flow routes it to an outcome of its own, which may be a refusal.
        decision: Final = "responded" if answer.feedback.strip() or answer.outcome else "approved"
        if isinstance(words, Said):
            question.review(self.observer.spend(words).user_id, decision)
        elif not self.unprompted:
            question.review(self._origin.author, decision)
        question.finish(output={"feedback": answer.feedback, "outcome": answer.outcome})

    def _thread(self) -> Conversation:
        return self.kit.conversation(self._flow.flow_id if self.under_way else self._id)

    def _in_state(self) -> list[Cause]:
        return self._past.people.recall(self.kit) if self._past.people else []

    def _remember(self, causes: Iterable[Cause]) -> None:
        self._past.people = Kept(self.kit, [*self._in_state(), *causes])
