"""How the commands that list things report what they could not read or trust."""

from hansard._cli.output import complain
from hansard._model.damage import NEEDS_KEY, Damage
from hansard._queries.scan import Unreadable


class Problems:
    """Problems go to standard error as they come, and decide the exit status. A missing key is mentioned once."""

    def __init__(self) -> None:
        self.status = 0
        self.needs_key = False

    def report(self, problem: Damage | Unreadable) -> None:
        self.status |= problem.is_problem
        if not (isinstance(problem, Damage) and problem.needs_key):
            complain(problem)
        elif not self.needs_key:
            self.needs_key = True
            complain(f"part of the log is {NEEDS_KEY}")
