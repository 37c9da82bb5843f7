"""Holds what one `HansardHooks` knows, which the handlers of its three sources share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from hansard.kit import Call, Kit, Recent, Run
from hansard_claude_sdk._causes import Corrector
from hansard_claude_sdk._prompts import PendingPrompts
from hansard_claude_sdk._subagents import Task, Tasks
from hansard_claude_sdk._tool_calls import ToolCalls
from hansard_claude_sdk._turns import CliSession, CliTurn, ModelInput

MAX_SESSIONS = 256


class AdapterState:
    """The prompts, turns, calls and tasks of every connection. It is used only under the kit's fence."""

    def __init__(self, kit: Kit, thread: object) -> None:
        self.kit, self.conversation = kit, kit.conversation(thread)
        self.pending, self.tasks, self.corrector = PendingPrompts(), Tasks(), Corrector()
        self.calls = ToolCalls(self.corrector)
        self.cli_sessions: Recent[str, CliSession] = Recent(MAX_SESSIONS)
        self.watched = False
        self.readers_waiting = 0

    def cli_session(self, id: str) -> CliSession:
        return self.cli_sessions.get(id) or self.cli_sessions.put(id, CliSession(id, self.conversation))

    def run_for(self, task: Task, cli_session: CliSession) -> Run:
        """Return the run for a subagent's calls: the one that last set it to work, even if that has ended."""
        for cause in reversed(task.causes_from_now()()):
            if isinstance(cause, Call):
                return cast(Run, cause.run)
        return (cli_session.latest or cli_session.open(None, ModelInput())).run

    def link(self, task_id: str, call: Call) -> None:
        """Note that `call` started or revived a task, and correct whatever was recorded on a guess."""
        if self.tasks.link(task_id, call):
            self.corrector.revise()

    def end_turn(self, turn: CliTurn, status: str, *, refused: bool = False) -> None:
        self.calls.close_started(turn, refused=refused)
        turn.end(status)

    def leave_turn(self, turn: CliTurn | None, status: str) -> None:
        """Record the last word on a turn that nothing more will be added to.

        If no hook showed its end, that is `status`, unless the transcript has its finished reply.
        """
        if turn:
            self.end_turn(turn, turn.status or ("ok" if turn.finished else status))

    @contextmanager
    def learning_about(self, turn: CliTurn, cli_session: CliSession) -> Iterator[None]:
        """Correct the log after the block, if what the block learned about `turn` changes any causes."""
        before = cli_session.bearing(turn)
        yield
        if cli_session.bearing(turn) != before:
            self.revise(cli_session)

    def revise(self, cli_session: CliSession) -> None:
        cli_session.carry_forward()
        self.corrector.revise()
