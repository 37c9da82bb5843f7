"""Everything that the adapter reads from LangGraph or LangChain that they do not promise to keep.

Where a detail is missing, the reader here warns once and returns the value that leads to doubt in the log.
"""

import logging
from collections.abc import Mapping
from functools import cache
from math import inf
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage, HumanMessage, merge_message_runs
from langgraph.constants import START

NO_CHECKPOINT = -2
"""What `previous_step` returns on a thread with no earlier run."""

_UUID_EPOCH = -12_219_292_800
"""The start of the Gregorian calendar, from which a UUID counts tenths of a microsecond."""
_COPIED_BY_A_MERGE = {"content", "additional_kwargs", "response_metadata", "name", "id"}


@cache
def warn(lost: str, effect: str) -> None:
    """Log, once in a process, that a detail of the framework is not where the adapter expects it."""
    message = "This version of LangGraph or LangChain does not show %s, so %s. Upgrade hansard-langgraph."
    logging.getLogger("hansard").warning(message, lost, effect)


def is_graph(metadata: Mapping[str, Any]) -> bool:
    """Return whether a runnable is a graph or runs in one. Every graph puts this key in its own metadata."""
    return "ls_integration" in metadata


def is_agent(metadata: Mapping[str, Any]) -> bool:
    """Return whether the innermost graph was made by `create_agent`."""
    return metadata.get("ls_integration") == "langchain_create_agent"


def is_state_update(name: object, metadata: Mapping[str, Any]) -> bool:
    """Return whether a run is `update_state`. One that is missed here is later noticed as an unseen update."""
    return str(name).endswith("UpdateState") and "thread_id" in metadata


def is_internal_call(metadata: Mapping[str, Any]) -> bool:
    """Return whether middleware calls a model for its own purposes, as a summariser does."""
    return "lc_internal_call" in metadata


def task_path(metadata: Mapping[str, Any]) -> str:
    """Return the graph nodes that a runnable is inside, outermost first and joined by `|`."""
    return str(metadata.get("langgraph_checkpoint_ns", ""))


def previous_step(metadata: Mapping[str, Any]) -> int | None:
    """Return the step at which a thread stood before this run, given the metadata of the run's first node."""
    step, triggers = metadata.get("langgraph_step"), metadata.get("langgraph_triggers")
    if not isinstance(step, int) or triggers is None:
        warn("a node's step", "runs on a thread also list UNKNOWN")
        return None
    return step - (2 if START in triggers else 3)  # storing the input takes a step, and so does START


def checkpoint_time(checkpoint: str | None) -> float:
    """Return the time in a checkpoint's id, a version 6 UUID, or infinity if the id is missing or holds no time."""
    if checkpoint is None:
        return inf
    try:
        id = UUID(checkpoint)
    except ValueError:
        id = UUID(int=0)
    if id.version != 6:
        warn("when a checkpoint was made", "retried runs also list UNKNOWN")
        return inf
    return ((id.int >> 80 << 12) | (id.int >> 64 & 0xFFF)) / 1e7 + _UUID_EPOCH


def was_merged(message: BaseMessage) -> bool:
    """Return whether `merge_message_runs` may have made a message. It fuses tags: priya and sam become "priyasam"."""
    if _merges_leave_a_trace():
        return _has_merge_trace(message)
    warn("which messages were merged", "a message of several lines is UNKNOWN's")
    return not isinstance(message.content, str) or "\n" in message.content


def _has_merge_trace(message: BaseMessage) -> bool:
    """A merge passes every field but `type` to the constructor, with no name. Loading a message does not."""
    return message.model_fields_set == _COPIED_BY_A_MERGE and message.name is None


@cache
def _merges_leave_a_trace() -> bool:
    return _has_merge_trace(merge_message_runs([HumanMessage("a"), HumanMessage("b")])[0])
