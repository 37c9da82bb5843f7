"""What one `HansardHooks` knows. It is used only under the kit's fence."""

from hansard.kit import Call, Kit, Recent, Run, Voice
from hansard_claude_sdk._causes import Causes, Corrector
from hansard_claude_sdk._prompts import PendingPrompts
from hansard_claude_sdk._subagents import Task, Tasks
from hansard_claude_sdk._tool_calls import ToolCalls
from hansard_claude_sdk._transcript import is_notification, prompt_words
from hansard_claude_sdk._turns import CliSession, CliTurn, ModelInput

MAX_SESSIONS = 256


class AdapterState:
    """One instance may serve several connections, so turns are kept apart by the CLI's session id."""

    def __init__(self, kit: Kit, thread: object) -> None:
        self.kit, self.conversation = kit, kit.conversation(thread)
        self.pending, self.tasks, self.corrector = PendingPrompts(), Tasks(), Corrector(kit)
        self.calls = ToolCalls(self.corrector)
        self.cli_sessions: Recent[str, CliSession] = Recent(MAX_SESSIONS)
        self.watched = False
        self.readers_waiting = 0

    def cli_session(self, session_id: str) -> CliSession:
        return self.cli_sessions.get(session_id) or self.cli_sessions.put(session_id, CliSession(self.conversation))

    def run_for(self, task: Task, cli_session: CliSession) -> Run:
        """A subagent's calls go in the turn that last set it to work, even if that has ended."""
        for cause in reversed(task.get_causes()()):
            if isinstance(cause, Call):
                return cause.run
        return (cli_session.latest or cli_session.open(None, ModelInput(None))).run

    def end(self, turn: CliTurn, status: str, *, refused: bool = False) -> None:
        self.calls.close(turn, refused=refused)
        turn.end(status)

    def read_transcript(self, cli_session: CliSession) -> None:
        """Learn from whatever the CLI has written since the last look."""
        self._inherit(cli_session)
        with self.kit.fence:
            changed = False
            for row in cli_session.tail.prompts() if cli_session.tail else ():
                changed |= cli_session.confirm(row, self.pending)
                if is_notification(row):
                    changed |= self.tasks.transcribed(prompt_words(row))
            if changed:
                self.revise(cli_session)

    def _inherit(self, cli_session: CliSession) -> None:
        """Carry into the first turn what the session's history left unanswered, as soon as that can be read."""
        if cli_session.history is None:
            return
        found: Causes | None = (Voice.unknown("the history of this session could not be read"),)
        with self.kit.fence:
            found = cli_session.history.unanswered(self.conversation)
        if found is not None:
            cli_session.history = None
            if found != cli_session.turns[0].carried:
                cli_session.turns[0].carried = found
                self.revise(cli_session)

    def revise(self, cli_session: CliSession) -> None:
        cli_session.carry_forward()
        self.corrector.revise()
