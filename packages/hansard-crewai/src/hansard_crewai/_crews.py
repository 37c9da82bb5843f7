"""This module follows a crew's kickoff, and works out the causes of each of its tasks."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any
from weakref import ref

from crewai.tasks.conditional_task import ConditionalTask

from hansard.kit import Cause, Voice
from hansard_crewai import _private
from hansard_crewai._inputs import InputAuthors
from hansard_crewai._recording import Recording, TaggedText, leaves, tagged_in
from hansard_crewai._saved import RESTORED, IdentityMap, SavedCauses
from hansard_crewai._scopes import Scope, current
from hansard_crewai._templates import (
    AGENT_FIELDS,
    TASK_FIELDS,
    TemplateAuthors,
    has_placeholders,
    holds_inputs,
    left_over,
    own_texts,
    was_filled,
)
from hansard_crewai._turns import AgentTurn

_CHAT, _TRIGGER = "crew_chat_messages", "crewai_trigger_payload"  # inputs that need no placeholder

_task_authors: IdentityMap[SavedCauses] = IdentityMap()
"""The people behind each task's own text when it was first seen."""
_output_causes: IdentityMap[SavedCauses] = IdentityMap()
"""The causes of the task that gave each output."""
_running_kickoffs: IdentityMap[list[ref[CrewScope]]] = IdentityMap()
"""The kickoffs that are using each task, and each agent with placeholders."""
_running_lock = threading.Lock()


class CrewScope(Scope):
    """The scope of one kickoff of `crew`, which is None for a task that runs by itself.

    `replayed` runs use stored inputs, which whoever started them need not have written.
    """

    def __init__(
        self, recording: Recording, crew: Any, tasks: list[Any], inputs: Mapping[str, Any], *, replayed: bool = False
    ) -> None:
        super().__init__(recording, crew)
        self.tasks, self.metadata = list(tasks), {**self.metadata, **inputs}
        self.concurrent_inputs: list[SavedCauses] = []
        """The causes behind the inputs of each kickoff that has overlapped this one."""
        self._restored = replayed or getattr(crew, "checkpoint_kickoff_event_id", None) is not None
        self._input_authors = InputAuthors(self, inputs)
        self._always: list[Cause] = [Voice.unknown(RESTORED)] if self._restored else []
        if crew is not None and not replayed:
            self._always += self._input_authors.hear_files(crew)
        templated = _is_templated(crew, tasks, inputs)
        if replayed:
            inputs = {name: value for name, value in inputs.items() if isinstance(value, TaggedText)}
        self.templates = TemplateAuthors(self.kit, dict(inputs), self._input_authors.hear_inputs(inputs))
        copied = any(self._is_used_copy(task) for task in tasks)
        self._written = {id(task): self._written_by(task, templated, copied) for task in tasks}
        self._descriptions = [task.description for task in tasks]
        self._old_outputs = {} if self._restored else {id(task): task.output for task in tasks}
        self._find_concurrent_runs()

    def inputs_settled(self, inputs: Mapping[str, Any]) -> None:
        """Take in the inputs as callbacks and hooks left them. What they changed may have come of any input."""
        given, heard = self.templates.inputs, self.templates.heard
        settled: dict[str, list[Cause]] = {}
        for name, value in inputs.items():
            if name in given and value is given[name]:
                settled[name] = [*heard[name], *map(self.recording.mark_used, tagged_in(value))]
            elif isinstance(value, TaggedText):
                settled[name] = [self.recording.mark_used(value)]
            else:
                quoted = self.recording.earlier.quoted_in(str(value))
                settled[name] = [*self.authors(), *quoted, *map(self.recording.mark_used, tagged_in(value))]
        for task, description in zip(self.tasks, self._descriptions, strict=True):
            if task.description != description:
                self._written[id(task)] = [*self.authors(), *self._quoted_by(task)]
                _task_authors.put(task, SavedCauses.of(self.kit, self._written[id(task)]))
        self.templates = TemplateAuthors(self.kit, inputs, settled)

    def base_causes(self) -> list[Cause]:
        return [*self._input_authors.base_causes(), *self._always]

    def authors(self) -> list[Cause]:
        found = [cause for causes in (*self.templates.heard.values(), *self._written.values()) for cause in causes]
        return [*self.base_causes(), *(found or self.starter())]

    def starter(self) -> list[Cause]:
        return [] if self._restored else self._input_authors.starter

    def add_feedback(self, said: TaggedText) -> None:
        self._always.append(said.voice)

    def causes_of(self, task: Any, agent: Any, context: str | None) -> list[Cause]:
        """Return the causes whose words reach the model that does `task`."""
        templates, planned = self.templates, getattr(self.subject, "planning", False)
        causes = [*self._always, *self._written[id(task)], *self._without_placeholder(task)]
        causes += templates.of_fields(task, TASK_FIELDS, extended=planned or _CHAT in templates.inputs)
        causes += templates.of_agent(agent)
        if agent.allow_delegation:  # its delegation tools list the others' roles
            for coworker in getattr(self.subject, "agents", ()):
                causes += templates.of_fields(coworker, ("role",))
        if planned:  # the plan for each task is drawn from all of them
            causes += self.authors()
        if context or isinstance(task, ConditionalTask):
            causes += self._upstream(task)
        return causes

    def _written_by(self, task: Any, templated: bool, copied: bool) -> list[Cause]:
        """Return who wrote the task's own text. In a crew with placeholders that is the host, and so nobody."""
        if (first := _task_authors.get(task)) is not None:
            earlier = first.load(self.kit)
            if templated or (self.templates.inputs and was_filled(task, "description")):
                return earlier
            now = self.starter()  # running a fixed text again is asking for it again
            return [*earlier, *(now if now or not earlier else [Voice.unknown("the crew was written for another run")])]
        if copied or (self._was_used(task) and not (templated and has_placeholders(task, TASK_FIELDS))):
            causes = left_over(self.kit, task, "description")
        elif templated:
            causes = self._quoted_by(task)
        elif self._restored or self._input_authors.carries_others_words:
            causes = [*self.starter(), *self._quoted_by(task)]
        else:
            heard = self._input_authors.untagged(task.description, {"task": task.name}, is_input=True)
            causes = [*heard, *self._quoted_by(task)]
        _task_authors.put(task, SavedCauses.of(self.kit, causes))
        return causes

    def _quoted_by(self, task: Any) -> list[Cause]:
        """Return the causes behind tagged words and earlier outputs that the host wrote into a task or its agent."""
        earlier, agents = self.recording.earlier, [task.agent] if task.agent else getattr(self.subject, "agents", ())
        texts = [*own_texts(task, None), *(text for agent in agents for text in own_texts(None, agent))]
        return [*earlier.quoted_in(task.description), *earlier.lines_in(texts[1:])]

    def _is_used_copy(self, task: Any) -> bool:
        """Return whether `task` copies one that has had inputs. Such a copy keeps the old text and ignores new ones."""
        try:
            never_filled = _private.template(task, "description") is None
        except LookupError:
            return True
        return never_filled and _task_authors.get(task) is None and self._was_used(task)

    def _was_used(self, task: Any) -> bool:
        return _private.was_used(task, starting=self.subject is None)

    def _without_placeholder(self, task: Any) -> Iterator[Cause]:
        inputs, heard = self.templates.inputs, self.templates.heard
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
            sources += self._implicit_context(task)
        outputs = [source.output for source in sources if source.output is not None and source.output.raw]
        if not outputs:
            yield Voice.unknown("the task was given context from elsewhere")
        for output in outputs:
            kept = _output_causes.get(output)
            yield from kept.load(self.kit) if kept else [Voice.unknown("an earlier task that is not in this log")]

    def _implicit_context(self, task: Any) -> Iterator[Any]:
        """Yield the earlier tasks whose output `task` may get unasked. A skipped one still holds an older run's."""
        for earlier in takewhile(lambda each: each is not task, self.tasks):
            if earlier.output is not self._old_outputs.get(id(earlier)):
                yield earlier

    def _find_concurrent_runs(self) -> None:
        """Make this kickoff and those that share its tasks candidates for one another, since each rewrites them."""
        agents = getattr(self.subject, "agents", ())
        shared = [*self.tasks, *(agent for agent in agents if has_placeholders(agent, AGENT_FIELDS))]
        heard = [cause for causes in self.templates.heard.values() for cause in causes]
        self.input_causes = SavedCauses.of(self.kit, heard) if self.templates.inputs else None
        with _running_lock:
            concurrent: set[CrewScope] = set()
            for thing in shared:
                running = [run for user in _running_kickoffs.get(thing) or () if (run := user()) and not run.ended]
                _running_kickoffs.put(thing, [ref(run) for run in {*running, self}])
                concurrent.update(running)
            concurrent.discard(self)
            for other in concurrent:
                other.concurrent_inputs += filter(None, [self.input_causes])
                self.concurrent_inputs += filter(None, [other.input_causes])


class TaskTurn(AgentTurn):
    """The turn of one task of `crew`."""

    def __init__(self, crew: CrewScope, task: Any, agent: Any, context: str | None) -> None:
        super().__init__(crew.recording, task)
        self.unprompted = crew.unprompted
        self._crew, self._crew_task, self._agent = crew, task, agent
        self.prompt = task.description
        self._concurrent_seen = self._rounds = 0
        self._named_feedback = False
        fed = [*crew.causes_of(task, agent, context), *self._new_concurrent_causes()]
        # A task that nobody fed falls to whoever started the run, who is not thereby behind the tasks after it.
        self._starter_only = [] if fed else crew.starter()
        self.begin([*crew.base_causes(), *fed, *self._starter_only])

    def host_text(self) -> str:
        return "\n".join(own_texts(self._crew_task, self._agent))

    def refresh_causes(self) -> None:
        self.add_causes(self._new_concurrent_causes())
        if self._crew_task.description != self.prompt:
            self.doubt("the task was rewritten while it ran")

    def add_feedback(self, said: TaggedText) -> None:
        super().add_feedback(said)
        self._named_feedback = True

    def agent_started(self, agent: object, *, delegated: bool) -> list[Cause]:
        if delegated:
            return self._crew.templates.of_agent(agent)
        self._rounds = 0
        return []

    def executor_started(self, executor: Any) -> None:
        """Count a round of the agent's loop. A second round is CrewAI's only sign of a person's feedback."""
        self._rounds += 1
        if self._rounds > 1 and not self._named_feedback:
            self.doubt("feedback from someone whom nobody named")
            self.add_causes(self.recording.earlier.messages_in(str(executor.messages[-1]["content"])))
        self._named_feedback = False

    def finish(self, status: str, output: object) -> None:
        super().finish(status, output)
        if output is not None:
            fed = [cause for cause in self.run.causes if cause not in self._starter_only]
            _output_causes.put(self._crew_task.output, SavedCauses.of(self.kit, fed))

    def _new_concurrent_causes(self) -> list[Cause]:
        new = self._crew.concurrent_inputs[self._concurrent_seen :]
        self._concurrent_seen += len(new)
        nobody = Voice.unknown("another kickoff rewrote this crew")
        return [cause for other in new for cause in other.load(self.kit) or [nobody]]


def _is_templated(crew: Any, tasks: list[Any], inputs: Mapping[str, Any]) -> bool:
    """Return whether the tasks are the host's templates. Braces that no input fills are part of someone's words."""
    if inputs or getattr(crew, "before_kickoff_callbacks", None):
        return any(has_placeholders(task, TASK_FIELDS) for task in tasks)
    return any(has_placeholders(task, TASK_FIELDS) and holds_inputs(task, TASK_FIELDS) for task in tasks)


def start_task(recording: Recording, task: Any, agent: Any, context: str | None) -> None:
    """Begin and enter the turn of a task, in its crew's scope if it has one."""
    scope = current()
    if isinstance(scope, CrewScope) and any(each is task for each in scope.tasks):
        TaskTurn(scope, task, agent, context).enter(ends_with_task=True)
        return
    alone = CrewScope(recording, None, [task], {})
    alone.ended = True  # with no inputs, it rewrites nothing
    TaskTurn(alone, task, agent, context).enter(ends_with_task=True)
