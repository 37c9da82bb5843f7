"""How each action ended, which the tabular formats put beside the action."""

from typing import Any, NamedTuple

from hansard._model.events import AgentActionResult
from hansard._queries.view import View


class Outcome(NamedTuple):
    status: str | None = None
    args: dict[str, Any] | None = None
    """What ran, if that was not what was requested."""


NO_RESULT = Outcome()


def outcomes(view: View) -> dict[str, Outcome]:
    """The last result of each action. This pass also gives the view its verdicts."""
    results = (event for event in view.stream() if isinstance(event, AgentActionResult))
    return {result.action_id: Outcome(result.status, result.args) for result in results}
