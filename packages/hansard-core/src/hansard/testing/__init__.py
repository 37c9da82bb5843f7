"""The conformance suite: situations that every adapter must attribute in the same way.

Supply a `Driver` for your framework, and call `check` with each of `SCENARIOS`. docs/kit.md has an example.
"""

from hansard.testing._check import check
from hansard.testing._random import random_scenario, with_guards
from hansard.testing._replicas import check_replicas
from hansard.testing._scenarios import SCENARIOS, scenarios
from hansard.testing._script import Driver, Exchange, Execution, Expect, Feature, Job, Said, Scenario

__all__ = [
    "SCENARIOS",
    "Driver",
    "Exchange",
    "Execution",
    "Expect",
    "Feature",
    "Job",
    "Said",
    "Scenario",
    "check",
    "check_replicas",
    "random_scenario",
    "scenarios",
    "with_guards",
]
