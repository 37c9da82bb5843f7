"""This module works out whose inputs are in the text of a task or an agent.

CrewAI fills templates in place, so a task may hold the words of an earlier or a concurrent kickoff. A text is put down
to this kickoff's inputs only if filling its template with them gives that very text.
"""

import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.utilities.string_utils import interpolate_only

from hansard.kit import Cause, Kit, Recent, Voice
from hansard_crewai import _private
from hansard_crewai._saved import HashSet, SavedCauses

TASK_FIELDS = ("description", "expected_output")
AGENT_FIELDS = ("role", "goal", "backstory")
MAX_REMEMBERED = 4000

_placeholders = re.compile(r"\{([A-Za-z_][A-Za-z0-9_\-]*)}").findall
_lock = threading.Lock()
_filled: Recent[int, SavedCauses] = Recent(MAX_REMEMBERED)
"""Who gave the inputs in a field's text. It is found by the text, which is all that a copy keeps."""
_ever_filled = HashSet()


class TemplateAuthors:
    """Holds one kickoff's inputs with the causes behind each, and finds them in the templates that they fill."""

    def __init__(self, kit: Kit, inputs: Mapping[str, Any], heard: Mapping[str, list[Cause]]) -> None:
        self._kit, self.inputs, self.heard = kit, inputs, heard

    def of_fields(self, owner: object, fields: tuple[str, ...], *, extended: bool = False) -> list[Cause]:
        """Return the causes behind the inputs in these fields. `extended` allows for text that CrewAI appends."""
        causes: list[Cause] = []
        for field in fields:
            text = getattr(owner, field)
            try:
                template = _private.template(owner, field)
            except LookupError:
                return [Voice.unknown("this CrewAI does not show which inputs reached the model")]
            if template is None or template == text:
                continue
            names = _placeholders(template)
            filled = self._fill(template, names)
            if filled is None or not (text.startswith(filled) if extended else text == filled):
                causes += left_over(self._kit, owner, field)
            elif found := [cause for name in names for cause in self.heard[name]]:
                causes += found
                with _lock:
                    _filled.put(hash((field, text)), SavedCauses.of(self._kit, found))
                    _ever_filled.add((field, text))
        return causes

    def of_agent(self, agent: object) -> list[Cause]:
        """Return the causes behind an agent's text. A copy of a used agent takes the filled text as its template."""
        fillable = isinstance(agent, BaseAgent)
        causes = self.of_fields(agent, AGENT_FIELDS) if fillable else []
        for field in AGENT_FIELDS:
            if was_filled(agent, field) and not (fillable and has_placeholders(agent, (field,))):
                causes += left_over(self._kit, agent, field)
        return causes

    def _fill(self, template: str, names: list[str]) -> str | None:
        if not names:
            return template
        try:
            return interpolate_only(template, {name: self.inputs[name] for name in names})
        except (KeyError, ValueError):
            return None


def own_texts(task: object, agent: object) -> list[str]:
    """Return the texts of a task and an agent as the host wrote them, without inputs. Either may be None."""
    texts = []
    for owner, fields in ((task, TASK_FIELDS), (agent, AGENT_FIELDS)):
        for field in fields if owner is not None else ():
            with suppress(LookupError):
                fillable = owner is task or isinstance(owner, BaseAgent)
                texts.append((fillable and _private.template(owner, field)) or getattr(owner, field))
    return texts


def has_placeholders(owner: object, fields: tuple[str, ...]) -> bool:
    try:
        return any(_placeholders(_private.template(owner, field) or getattr(owner, field)) for field in fields)
    except LookupError:
        return True


def holds_inputs(owner: object, fields: tuple[str, ...]) -> bool:
    """Return whether an earlier kickoff has put its inputs into these fields."""
    try:
        return any(_private.template(owner, field) not in (None, getattr(owner, field)) for field in fields)
    except LookupError:
        return True


def was_filled(owner: object, field: str) -> bool:
    """Return whether this field's text is known to have come of someone's inputs."""
    return (field, getattr(owner, field)) in _ever_filled


def left_over(kit: Kit, owner: object, field: str) -> list[Cause]:
    """Return who may be behind text from another kickoff, with UNKNOWN, since others may have given the same words."""
    with _lock:
        kept = _filled.get(hash((field, getattr(owner, field))))
    return [*(kept.load(kit) if kept else ()), Voice.unknown("the text was left by another kickoff")]
