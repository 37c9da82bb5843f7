"""Tracks subagents and background commands, and the calls from which they inherit their people."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from hansard.kit import Call, Cause, Recent, Voice
from hansard_claude_sdk._causes import Causes, GetCauses, bounded, distinct

MAX_TASKS = 2000
TAGS = ("<task-notification>", "<agent-message ")
_NOTICE = re.compile(
    r"\s*(?:<task-notification>\s*<task-id>(?P<ended>[\w-]+)</task-id>.*?</task-notification>"
    r'|<agent-message from="(?P<sender>[^"]+)".*?</agent-message>)\s*',
    re.DOTALL,
)
_UNSURE = "a notification that anyone may have typed"
_LAUNCHERS = frozenset({"Agent", "Task", "Skill"})


class Task:
    """`launches` is the one launching call once that is `linked`, and until then whatever it might be.

    `ends` is how often it has ended, as counted by each of the "hook", the "stream" and the "transcript".
    """

    __slots__ = ("ends", "id", "launches", "linked", "name", "notices", "steering", "unread_messages")

    def __init__(self, id: str) -> None:
        self.id = id
        self.name: object = None
        self.launches: Causes = (Voice.unknown("the call that launched this work was not seen"),)
        self.linked = False
        self.steering: Causes = ()
        self.ends = {"hook": 0, "stream": 0, "transcript": 0}
        self.notices = self.unread_messages = 0

    def ended(self, source: str) -> bool:
        """Returns whether that confirms a notification that has already come."""
        known = max(self.ends.values())
        self.ends[source] += 1
        return known < self.ends[source] <= self.notices

    def steer(self, cause: Cause) -> None:
        self.steering = bounded(distinct((*self.steering, cause)))

    def get_causes(self) -> GetCauses:
        """The causes of what it does now. Who steers it later is no part of them."""
        steering = self.steering
        return lambda: distinct((*self.launches, *steering))

    def notice(self) -> "Notification":
        """Each end of the task confirms one notification, even if that end is learned of later."""
        number = self.notices = self.notices + 1
        return Notification(self.get_causes(), lambda: number <= max(self.ends.values()), Voice.unknown(_UNSURE))

    def message(self) -> "Notification":
        """Each message that it sent to the main agent confirms one."""
        sent, self.unread_messages = self.unread_messages > 0, max(0, self.unread_messages - 1)
        return Notification(self.get_causes(), lambda: sent, Voice.unknown(_UNSURE))


class Notification(NamedTuple):
    """A prompt that reads as a task's notification or message. Anyone can type one, so it has to be `confirmed`."""

    get_causes: GetCauses
    confirmed: Callable[[], bool]
    doubt: Voice

    def causes(self) -> Causes:
        return self.get_causes() if self.confirmed() else (*self.get_causes(), self.doubt)


class Tasks:
    def __init__(self) -> None:
        self._tasks: Recent[str, Task] = Recent(MAX_TASKS)
        self._by_launch: Recent[str, Task] = Recent(MAX_TASKS)
        self._workflow: Voice | None = None

    def __getitem__(self, id: str) -> Task:
        return self._tasks.get(id) or self._tasks.put(id, Task(id))

    def launched_by(self, tool_use_id: str) -> Task:
        return self._by_launch.get(tool_use_id) or Task("")

    def requested(self, call: Call, caller: object) -> None:
        to = call.args.get("to")
        if call.name == "SendMessage" and to == "main" and isinstance(caller, Task):
            caller.unread_messages += 1
        elif call.name == "SendMessage":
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
        if call.name == "SendMessage" or (task.linked and call not in task.launches):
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

    def transcribed(self, notification: str) -> bool:
        """The transcript shows that the CLI wrote these words. Returns whether that confirms anything."""
        ids = [match["ended"] for match in _NOTICE.finditer(notification) if match["ended"]]
        return sum(self[id].ended("transcript") for id in ids) > 0

    def notices(self, prompt: str) -> tuple[list[Notification], str]:
        """The notifications that `prompt` starts with, and the rest of it."""
        found, position = [], 0
        while match := _NOTICE.match(prompt, position):
            found.append(self[match["ended"]].notice() if match["ended"] else self[match["sender"]].message())
            position = match.end()
        return found, prompt[position:]
