"""An agent at work on one task or one direct kickoff, which the log holds as a turn."""

from collections import Counter
from collections.abc import Iterable

from hansard.kit import Cause, Run, Voice
from hansard_crewai._memory import voices_of
from hansard_crewai._observer import Observer, Said
from hansard_crewai._scopes import Scope


class Work(Scope):
    """Call `begin` before entering it."""

    run: Run

    def __init__(self, observer: Observer, subject: object) -> None:
        super().__init__(observer, subject)
        self.failed_tools: Counter[str] = Counter()
        """Failures that are on record already, and that CrewAI has yet to announce."""

    def begin(self, causes: Iterable[Cause]) -> None:
        once = {_reason(cause) or cause: cause for cause in causes}  # one placeholder for each kind of doubt
        self.run = self.conversation.begin(once.values(), unprompted=self.unprompted)

    def catch_up(self) -> None:
        """Add whoever has come to bear on the work without an event to say so."""

    def standing(self) -> list[Cause]:
        self.catch_up()
        return list(self.run.causes)

    def absorb(self, causes: Iterable[Cause]) -> None:
        known = set(voices_of(self.run.causes))
        if new := [voice for voice in voices_of(causes) if voice not in known]:
            self.run.add(*new)

    def told(self, said: Said) -> None:
        self.absorb([said.voice])

    def doubt(self, why: str) -> None:
        """Someone who cannot be named may be behind what comes next."""
        if why not in map(_reason, self.run.causes):
            self.run.add(Voice.unknown(why))

    def agent_started(self, agent: object, *, delegated: bool) -> list[Cause]:
        """The causes behind the text of an agent that has been handed this work, or part of it."""
        return []

    def executor_started(self, executor: object) -> None:
        """The agent's loop has begun, for the first time or again."""

    def finish(self, status: str, output: object) -> None:
        self.catch_up()
        if text := text_of(output):
            self.run.say(text)
        self.run.end(status)
        if self.parent:
            self.parent.absorb(self.run.causes)


def _reason(cause: Cause) -> str:
    return cause.why_unknown if isinstance(cause, Voice) else ""


def text_of(output: object) -> str:
    """The words in the result of a task, an agent or a flow."""
    return "" if output is None else str(getattr(output, "raw", output))
