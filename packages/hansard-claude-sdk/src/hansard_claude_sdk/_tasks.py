"""Subagents and background commands, and the calls that they inherit their people from."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hansard.kit import Call, Cause, Recent, Voice
from hansard_claude_sdk._records import Causes, Why, bounded, distinct

MAX_TASKS = 2000
NOTIFICATION = "<task-notification>"
_NOTICE = re.compile(rf"\s*{NOTIFICATION}\s*<task-id>([\w-]+)</task-id>.*?</task-notification>\s*", re.DOTALL)
_LAUNCHERS = frozenset({"Agent", "Task", "Skill"})


class Task:
    """`launches` is the one launching call once that is `linked`, and until then whatever it might be."""

    __slots__ = ("ends_reported", "ends_seen", "id", "launches", "linked", "name", "notices", "steering")

    def __init__(self, id: str) -> None:
        self.id = id
        self.name: object = None
        self.launches: Causes = (Voice.unknown("the call that launched this work was not seen"),)
        self.linked = False
        self.steering: Causes = ()
        self.ends_seen = self.ends_reported = self.notices = 0

    def steer(self, cause: Cause) -> None:
        self.steering = bounded(distinct((*self.steering, cause)))

    def why(self) -> Why:
        """The causes of what it does now. Who steers it later is no part of them."""
        steering = self.steering
        return lambda: distinct((*self.launches, *steering))


class Notice(NamedTuple):
    """A prompt that reads as a task's notification. Anyone can type one, so it counts only if the task really ended."""

    task: Task
    number: int
    why: Why
    doubt: Voice

    def causes(self) -> Causes:
        genuine = self.number <= max(self.task.ends_seen, self.task.ends_reported)
        return self.why() if genuine else (*self.why(), self.doubt)


class Tasks:
    def __init__(self) -> None:
        self._tasks: Recent[str, Task] = Recent(MAX_TASKS)
        self._by_launch: Recent[str, Task] = Recent(MAX_TASKS)
        self._workflow: Voice | None = None

    def __getitem__(self, id: str) -> Task:
        return self._tasks.get(id) or self._tasks.put(id, Task(id))

    def launched_by(self, tool_use_id: str) -> Task:
        return self._by_launch.get(tool_use_id) or Task("")

    def requested(self, call: Call) -> None:
        if call.name == "SendMessage" and (to := call.args.get("to")) != "main":
            tasks = self._tasks.values()
            for task in [task for task in tasks if to in (task.id, task.name)] or [*tasks, self[str(to)]]:
                task.steer(call)
        elif call.name == "Workflow":  # it starts agents at any time, with no call of their own
            self._workflow = self._workflow or Voice.unknown("an agent that a workflow may have started")

    def started(self, agent_id: str, running: Iterable[Call]) -> None:
        """The hook does not say which call started an agent, but that call is still running."""
        if agent_id in self._tasks:
            return
        task = self[agent_id]
        calls = [call for call in running if call.name in _LAUNCHERS and (call.key or "") not in self._by_launch]
        if calls:
            task.launches = (*calls, self._workflow) if self._workflow else tuple(calls)

    def link(self, task_id: str, call: Call) -> bool:
        """The CLI has said that `call` started or revived this task. Returns whether that changes its causes."""
        task = self[task_id]
        if call.name == "SendMessage":
            task.steer(call)
        elif not task.linked:
            guess, task.launches, task.linked, task.name = task.launches, (call,), True, call.args.get("name")
            self._by_launch.put(call.key or "", task)
            return guess != task.launches and (isinstance(guess[0], Call) or guess[0].ref is not None)
        return False

    def returned(self, call: Call, response: object) -> bool:
        """Take the link from a built-in tool's response. Returns whether that changes a task's causes."""
        if call.name.startswith("mcp__") or not isinstance(response, Mapping):
            return False
        task_id: Any = response.get("agentId") or response.get("resumedAgentId") or response.get("backgroundTaskId")
        if not isinstance(task_id, str) or call.name not in (*_LAUNCHERS, "SendMessage", "Bash"):
            return False
        if response.get("status") == "completed":  # it ran in the foreground, so no notification is owed
            self[task_id].notices += 1
        return self.link(task_id, call)

    def notices(self, prompt: str) -> tuple[list[Notice], str]:
        """The notifications that `prompt` starts with, and the rest of it."""
        found, position = [], 0
        while match := _NOTICE.match(prompt, position):
            task, position = self[match[1]], match.end()
            task.notices += 1
            found.append(Notice(task, task.notices, task.why(), Voice.unknown("a notification that is unconfirmed")))
        return found, prompt[position:]
