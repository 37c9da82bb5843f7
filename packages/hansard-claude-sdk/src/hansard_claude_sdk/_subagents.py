"""Tracks subagents and background commands, which the CLI calls tasks, and from whom they inherit their people."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from hansard.kit import Call, Cause, Recent, Voice, capped
from hansard_claude_sdk._causes import Causes, GetCauses, distinct

MAX_TASKS = 2000
NOTIFICATION_TAGS = ("<task-notification>", "<agent-message ")
LAUNCHERS = frozenset({"Agent", "Task", "Skill"})
_NOTIFICATION = re.compile(
    r"\s*(?:<task-notification>\s*<task-id>(?P<ended>[\w-]+)</task-id>.*?</task-notification>"
    r'|<agent-message from="(?P<sender>[^"]+)".*?</agent-message>)\s*',
    re.DOTALL,
)
_STATUS = re.compile(r"<status>(\w+)</status>(?:\s*<summary>(.*?)</summary>)?", re.DOTALL)


@dataclass(frozen=True)
class Notification:
    """A prompt that reads as a task's notification or message. Anyone can type one, so it has to be `confirmed`."""

    get_causes: GetCauses
    confirmed: Callable[[], bool]
    doubt: Voice = field(default_factory=lambda: Voice.unknown("a notification that anyone may have typed"))

    def causes(self) -> Causes:
        return self.get_causes() if self.confirmed() else (*self.get_causes(), self.doubt)


@dataclass(eq=False)
class Task:
    """A subagent or a background command."""

    id: str
    name: object = None
    launches: Causes = field(default_factory=lambda: (Voice.unknown("the call that launched this work was not seen"),))
    """This is the one launching call once that is `linked`, and until then whatever it might be."""
    linked: bool = False
    command: GetCauses = tuple
    """This gives the senders of the slash command that runs in this task, if one does."""
    steering: Causes = ()
    ends: Counter[str] = field(default_factory=Counter)
    """The "hook", the "stream" and the "transcript" each count how often it has ended."""
    notifications: int = 0
    unread_messages: int = 0

    def note_end(self, source: str) -> bool:
        """Count an end of this task, and return whether that confirms a notification that has already come."""
        known = max(self.ends.values(), default=0)
        self.ends[source] += 1
        return known < self.ends[source] <= self.notifications

    def steer(self, cause: Cause) -> None:
        self.steering = tuple(capped((*self.steering, cause)))

    def causes_from_now(self) -> GetCauses:
        """Return the causes of what this task does now. Whoever steers it later is no part of them."""
        steering = self.steering
        return lambda: distinct((*self.launches, *self.command(), *steering))

    def notification(self) -> Notification:
        """Return its next notification. Each end of the task confirms one, even if that end is learned of later."""
        number = self.notifications = self.notifications + 1
        return Notification(self.causes_from_now(), lambda: number <= max(self.ends.values(), default=0))

    def message(self) -> Notification:
        """Return its next message to the main agent. Each message that it was seen to send confirms one."""
        sent, self.unread_messages = self.unread_messages > 0, max(0, self.unread_messages - 1)
        return Notification(self.causes_from_now(), lambda: sent)


def task_in(tool: str, response: object) -> str | None:
    """Return the id of the task that a built-in tool says it started or revived."""
    if tool not in (*LAUNCHERS, "SendMessage", "Bash") or not isinstance(response, Mapping):
        return None
    task_id = response.get("agentId") or response.get("resumedAgentId") or response.get("backgroundTaskId")
    return task_id if isinstance(task_id, str) else None


def endings_in(notifications: str) -> list[tuple[str, str, str]]:
    """Return the id, status and summary of each task whose end these words report."""
    endings = []
    for match in _NOTIFICATION.finditer(notifications):
        if match["ended"]:
            status = _STATUS.search(match[0])
            endings.append((match["ended"], status[1] if status else "", status[2] or "" if status else ""))
    return endings


class Tasks:
    """The recent tasks, by the CLI's ids for them."""

    def __init__(self) -> None:
        self._tasks: Recent[str, Task] = Recent(MAX_TASKS)
        self._by_launch: Recent[Call, Task] = Recent(MAX_TASKS)
        self._workflow: Voice | None = None

    def __getitem__(self, id: str) -> Task:
        return self._tasks.get(id) or self._tasks.put(id, Task(id))

    def launched_by(self, calls: list[Call]) -> Task:
        """Return the task that one of `calls` launched, or else a stand-in that has them all as its causes."""
        if len(calls) == 1 and (task := self._by_launch.get(calls[0])):
            return task
        tasks = [task for call in calls if (task := self._by_launch.get(call))]
        causes = distinct([*calls, *(cause for task in tasks for cause in task.steering)])
        return Task("", launches=causes) if causes else Task("")

    def note_call(self, call: Call, caller: object) -> None:
        """Note what a call that is about to run may do to tasks."""
        to = call.args.get("to")
        if call.name == "SendMessage" and to == "main" and isinstance(caller, Task):
            caller.unread_messages += 1
        elif call.name == "SendMessage":
            tasks = self._tasks.values()
            for task in [task for task in tasks if to in (task.id, task.name)] or [*tasks, self[str(to)]]:
                task.steer(call)
        elif call.name == "Workflow":  # it starts agents at any time, with no call of their own
            self._workflow = self._workflow or Voice.unknown("an agent that a workflow may have started")

    def note_start(self, agent_id: str, running: Iterable[Call], command: GetCauses | None) -> Task | None:
        """Give a subagent everything that may have started it, since the hook does not say, and return it if it is new.

        That is a call which is still `running`, or the slash `command` that has just opened a turn.
        """
        if agent_id in self._tasks:
            return None
        task = self[agent_id]
        calls = [call for call in running if call.name in LAUNCHERS and call not in self._by_launch]
        if calls or command:
            task.launches = (*calls, self._workflow) if self._workflow else tuple(calls)
            task.command = command or tuple
        return task

    def link(self, task_id: str, call: Call) -> bool:
        """Note the CLI's word that `call` started or revived a task, and return whether that changes its causes."""
        task = self[task_id]
        if call.name == "SendMessage" or (task.linked and call not in task.launches):
            task.steer(call)
        elif not task.linked:
            guess = (*task.launches, *task.command())
            task.launches, task.command, task.linked, task.name = (call,), tuple, True, call.args.get("name")
            self._by_launch.put(call, task)
            return any(cause is not call and cause.ref is not None for cause in guess)
        return False

    def split_notifications(self, prompt: str) -> tuple[list[Notification], str]:
        """Return the notifications that `prompt` starts with, and the rest of it."""
        found, position = [], 0
        while match := _NOTIFICATION.match(prompt, position):
            found.append(self[match["ended"]].notification() if match["ended"] else self[match["sender"]].message())
            position = match.end()
        return found, prompt[position:]
