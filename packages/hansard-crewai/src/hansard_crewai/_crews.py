"""A crew's kickoff, and the causes of each of its tasks."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any
from weakref import ref

from crewai.tasks.conditional_task import ConditionalTask

from hansard.kit import Cause, Voice
from hansard_crewai import _internals
from hansard_crewai._memory import RESTORED, Attached, Kept
from hansard_crewai._observer import Observer, Said, leaves, tagged_in
from hansard_crewai._origin import Origin
from hansard_crewai._scopes import Scope, current
from hansard_crewai._wording import (
    AGENT_FIELDS,
    TASK_FIELDS,
    Wording,
    has_placeholders,
    holds_inputs,
    left_over,
    was_filled,
)
from hansard_crewai._work import Work

_CHAT, _TRIGGER = "crew_chat_messages", "crewai_trigger_payload"  # inputs that need no placeholder

_authors: Attached[Kept] = Attached()
"""For a task: who was behind its own wording when it was first seen."""
_results: Attached[Kept] = Attached()
"""For a task's output: who fed the task."""
_users: Attached[list[ref[CrewRun]]] = Attached()
"""For a task, or an agent with placeholders: the kickoffs that are using it."""
_users_lock = threading.Lock()


class CrewRun(Scope):
    """A kickoff of `crew`, which is None for a task that runs by itself.

    `replayed` runs use stored inputs, which whoever started them need not have written.
    """

    def __init__(
        self, observer: Observer, crew: Any, tasks: list[Any], inputs: Mapping[str, Any], *, replayed: bool = False
    ) -> None:
        super().__init__(observer, crew)
        self.tasks = list(tasks)
        self.rivals: list[Kept] = []
        """Who gave the inputs of each kickoff that has overlapped this one."""
        self._restored = replayed or getattr(crew, "checkpoint_kickoff_event_id", None) is not None
        self._origin = Origin(self, inputs)
        self._always: list[Cause] = [Voice.unknown(RESTORED)] if self._restored else []
        templated = _is_templated(crew, tasks, inputs)
        if replayed:
            inputs = {name: value for name, value in inputs.items() if isinstance(value, Said)}
        self.wording = Wording(self.kit, dict(inputs), self._origin.hear_inputs(inputs))
        copied = any(self._is_used_copy(task) for task in tasks)
        self._written = {id(task): self._written_by(task, templated, copied) for task in tasks}
        self._descriptions = [task.description for task in tasks]
        self._old_outputs = {} if self._restored else {id(task): task.output for task in tasks}
        self._meet_rivals()

    def inputs_settled(self, inputs: Mapping[str, Any]) -> None:
        """Callbacks and hooks have had their say. A value or a task that they changed may have come of any input."""
        given, heard = self.wording.inputs, self.wording.heard
        settled: dict[str, list[Cause]] = {}
        for name, value in inputs.items():
            if name in given and value is given[name]:
                settled[name] = [*heard[name], *map(self.observer.spend, tagged_in(value))]
            elif isinstance(value, Said):
                settled[name] = [self.observer.spend(value)]
            else:
                spent = map(self.observer.spend, tagged_in(value))
                settled[name] = [*self.authors(), *self.observer.echoes(str(value)), *spent]
        for task, description in zip(self.tasks, self._descriptions, strict=True):
            if task.description != description:
                self._written[id(task)] = self.authors()
                _authors.put(task, Kept(self.kit, self._written[id(task)]))
        self.wording = Wording(self.kit, inputs, settled)

    def standing(self) -> list[Cause]:
        return [*self._origin.standing(), *self._always]

    def authors(self) -> list[Cause]:
        found = [cause for causes in (*self.wording.heard.values(), *self._written.values()) for cause in causes]
        return [*self.standing(), *(found or self.starter())]

    def starter(self) -> list[Cause]:
        return [] if self._restored else self._origin.starter

    def told(self, said: Said) -> None:
        self._always.append(said.voice)

    def fed(self, task: Any, agent: Any, context: str | None) -> list[Cause]:
        """Whose words reach the model that does `task`."""
        wording, planned = self.wording, getattr(self.subject, "planning", False)
        causes = [*self._always, *self._written[id(task)], *self._without_placeholder(task)]
        causes += wording.behind(task, TASK_FIELDS, extended=planned or _CHAT in wording.inputs)
        causes += wording.behind_agent(agent)
        if agent.allow_delegation:  # its delegation tools list the others' roles
            for coworker in getattr(self.subject, "agents", ()):
                causes += wording.behind(coworker, ("role",))
        if planned:  # the plan for each task is drawn from all of them
            causes += self.authors()
        if context or isinstance(task, ConditionalTask):
            causes += self._upstream(task)
        return causes

    def _written_by(self, task: Any, templated: bool, copied: bool) -> list[Cause]:
        """Who is behind the task's own wording. In a crew with placeholders that is the host, and so nobody."""
        if (first := _authors.get(task)) is not None:
            earlier = first.recall(self.kit)
            if templated or (self.wording.inputs and was_filled(task, "description")):
                return earlier
            now = self.starter()  # running a fixed text again is asking for it again
            return [*earlier, *(now if now or not earlier else [Voice.unknown("the crew was written for another run")])]
        if copied or (self._was_used(task) and not (templated and has_placeholders(task, TASK_FIELDS))):
            causes = left_over(self.kit, task, "description")
        elif templated:
            causes = [*self.observer.echoes(task.description)]
        elif self._restored or self._origin.carries_others_words:
            causes = self.starter()
        else:
            causes = self._origin.untagged(task.description, {"task": task.name})
        _authors.put(task, Kept(self.kit, causes))
        return causes

    def _is_used_copy(self, task: Any) -> bool:
        """A copy of a task that has had inputs takes the filled text as its template, and ignores new ones."""
        try:
            never_filled = _internals.template(task, "description") is None
        except LookupError:
            return True
        return never_filled and _authors.get(task) is None and self._was_used(task)

    def _was_used(self, task: Any) -> bool:
        return _internals.was_used(task, starting=self.subject is None)

    def _without_placeholder(self, task: Any) -> Iterator[Cause]:
        inputs, heard = self.wording.inputs, self.wording.heard
        if inputs.get(_CHAT):
            yield from [*heard[_CHAT], Voice.unknown("a chat history that names nobody")]
        if task.allow_crewai_trigger_context and _TRIGGER in inputs:
            yield from heard[_TRIGGER]
        elif task.allow_crewai_trigger_context and not inputs:
            yield Voice.unknown("a trigger payload may be left from another kickoff")
        for name, value in inputs.items():
            if not isinstance(next(leaves(value), None), str | int | float | None):  # a file
                yield from heard[name]

    def _upstream(self, task: Any) -> Iterator[Cause]:
        sources = list(task.context) if isinstance(task.context, list) else []
        if not sources or isinstance(task, ConditionalTask):
            sources += self._handed_down_to(task)
        outputs = [source.output for source in sources if source.output is not None and source.output.raw]
        if not outputs:
            yield Voice.unknown("the task was given context from elsewhere")
        for output in outputs:
            kept = _results.get(output)
            yield from kept.recall(self.kit) if kept else [Voice.unknown("an earlier task that is not in this log")]

    def _handed_down_to(self, task: Any) -> Iterator[Any]:
        """The earlier tasks whose output `task` may get unasked. One that was skipped still holds an older run's."""
        for earlier in takewhile(lambda each: each is not task, self.tasks):
            if earlier.output is not self._old_outputs.get(id(earlier)):
                yield earlier

    def _meet_rivals(self) -> None:
        """Kickoffs that share a task rewrite it under one another, so each has the other's people as candidates."""
        agents = getattr(self.subject, "agents", ())
        shared = [*self.tasks, *(agent for agent in agents if has_placeholders(agent, AGENT_FIELDS))]
        heard = [cause for causes in self.wording.heard.values() for cause in causes]
        self.writes = Kept(self.kit, heard) if self.wording.inputs else None
        with _users_lock:
            rivals: set[CrewRun] = set()
            for thing in shared:
                running = [run for user in _users.get(thing) or () if (run := user()) and not run.ended]
                _users.put(thing, [ref(run) for run in {*running, self}])
                rivals.update(running)
            rivals.discard(self)
            for rival in rivals:
                rival.rivals += filter(None, [self.writes])
                self.rivals += filter(None, [rival.writes])


class TaskWork(Work):
    """One task of `crew`."""

    def __init__(self, crew: CrewRun, task: Any, agent: Any, context: str | None) -> None:
        super().__init__(crew.observer, task)
        self.unprompted = crew.unprompted
        self._crew, self._crew_task, self._description = crew, task, task.description
        self._rivals_met = self._rounds = 0
        self._named_feedback = False
        fed = [*crew.fed(task, agent, context), *self._new_rivals()]
        # A task that nobody fed falls to whoever started the run, who is not thereby behind the tasks after it.
        self._unfed = [] if fed else crew.starter()
        self.begin([*crew.standing(), *fed, *self._unfed])

    def catch_up(self) -> None:
        self.absorb(self._new_rivals())
        if self._crew_task.description != self._description:
            self.doubt("the task was rewritten while it ran")

    def told(self, said: Said) -> None:
        super().told(said)
        self._named_feedback = True

    def agent_started(self, agent: object, *, delegated: bool) -> list[Cause]:
        if delegated:
            return self._crew.wording.behind_agent(agent)
        self._rounds = 0
        return []

    def executor_started(self, executor: Any) -> None:
        """CrewAI has no event for a person's feedback on a task, but it starts the agent's loop again for each."""
        self._rounds += 1
        if self._rounds > 1 and not self._named_feedback:
            self.doubt("feedback from someone whom nobody named")
            self.absorb(self.observer.echoes(str(executor.messages[-1]["content"])))
        self._named_feedback = False

    def finish(self, status: str, output: object) -> None:
        super().finish(status, output)
        if output is not None:
            fed = [cause for cause in self.run.causes if cause not in self._unfed]
            _results.put(self._crew_task.output, Kept(self.kit, fed))

    def _new_rivals(self) -> list[Cause]:
        new = self._crew.rivals[self._rivals_met :]
        self._rivals_met += len(new)
        nobody = Voice.unknown("another kickoff rewrote this crew")
        return [cause for rival in new for cause in rival.recall(self.kit) or [nobody]]


def _is_templated(crew: Any, tasks: list[Any], inputs: Mapping[str, Any]) -> bool:
    """Whether the tasks are the host's templates. Braces that no input fills are just part of someone's words."""
    if inputs or getattr(crew, "before_kickoff_callbacks", None):
        return any(has_placeholders(task, TASK_FIELDS) for task in tasks)
    return any(has_placeholders(task, TASK_FIELDS) and holds_inputs(task, TASK_FIELDS) for task in tasks)


def start_task(observer: Observer, task: Any, agent: Any, context: str | None) -> None:
    scope = current()
    if isinstance(scope, CrewRun) and any(each is task for each in scope.tasks):
        TaskWork(scope, task, agent, context).enter(ends_with_task=True)
        return
    alone = CrewRun(observer, None, [task], {})
    alone.ended = True  # with no inputs, it rewrites nothing
    TaskWork(alone, task, agent, context).enter(ends_with_task=True)
