"""Gives the arguments that really ran, which the log holds only after the action."""

from dataclasses import dataclass
from typing import Any

from hansard._attribution.facts import SessionFacts
from hansard._attribution.tracing.text import texts
from hansard._model.events import AgentAction, Review


@dataclass(slots=True)
class Call:
    """An action's arguments as they ran, and each review that edited them, with the values that it brought in."""

    args: dict[str, Any]
    edits: list[tuple[Review, str]]


@dataclass(frozen=True)
class Calls:
    """Looks up what became of an action, in facts that have been gathered ahead of the tracer."""

    facts: SessionFacts

    def of(self, action: AgentAction) -> Call:
        step, args = self.facts.steps[action.id], action.args
        edits = []
        for review, _ in step.reviews:
            if review.decision == "edited":
                before = set(texts(args))
                args = args if review.args is None else review.args
                edits.append((review, "\n".join([text for text in texts(args) if text not in before])))
        return Call(action.args if (changed := step.changed_args) is None else changed, edits)
