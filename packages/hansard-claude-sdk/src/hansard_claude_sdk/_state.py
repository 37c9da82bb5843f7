"""What one `HansardHooks` knows. It is used only under the kit's fence."""

from hansard.kit import Call, Kit, Recent, Run, Voice
from hansard_claude_sdk._calls import Calls
from hansard_claude_sdk._outbox import Outbox
from hansard_claude_sdk._records import Causes, Records
from hansard_claude_sdk._tasks import Task, Tasks
from hansard_claude_sdk._timeline import Timeline
from hansard_claude_sdk._transcript import is_notification, prompt_words
from hansard_claude_sdk._turns import Submission, Turn

MAX_SESSIONS = 256


class State:
    """One instance may serve several connections, so turns are kept apart by the CLI's session id."""

    def __init__(self, kit: Kit, thread: object) -> None:
        self.kit, self.conversation = kit, kit.conversation(thread)
        self.outbox, self.tasks, self.records = Outbox(), Tasks(), Records(kit)
        self.calls = Calls(self.records)
        self.timelines: Recent[str, Timeline] = Recent(MAX_SESSIONS)
        self.watched = False
        self.readers_waiting = 0

    def timeline(self, session_id: str) -> Timeline:
        return self.timelines.get(session_id) or self.timelines.put(session_id, Timeline(self.conversation))

    def run_for(self, task: Task, timeline: Timeline) -> Run:
        """A subagent's calls go in the turn that last set it to work, even if that has ended."""
        for cause in reversed(task.why()()):
            if isinstance(cause, Call):
                return cause.run
        return (timeline.latest or timeline.open(None, Submission(None))).run

    def end(self, turn: Turn, status: str, *, refused: bool = False) -> None:
        self.calls.close(turn, refused=refused)
        turn.end(status)

    def read_transcript(self, timeline: Timeline) -> None:
        """Learn from whatever the CLI has written since the last look."""
        self._inherit(timeline)
        with self.kit.fence:
            changed = False
            for row in timeline.tail.prompts() if timeline.tail else ():
                changed |= timeline.settle(row, self.outbox)
                if is_notification(row):
                    changed |= self.tasks.transcribed(prompt_words(row))
            if changed:
                self.revise(timeline)

    def _inherit(self, timeline: Timeline) -> None:
        """Carry into the first turn what the session's history left unanswered, as soon as that can be read."""
        if timeline.history is None:
            return
        found: Causes | None = (Voice.unknown("the history of this session could not be read"),)
        with self.kit.fence:
            found = timeline.history.unanswered(self.conversation)
        if found is not None:
            timeline.history = None
            if found != timeline.turns[0].carried:
                timeline.turns[0].carried = found
                self.revise(timeline)

    def revise(self, timeline: Timeline) -> None:
        timeline.carry_forward()
        self.records.revise()
