"""Where in a run a callback comes from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from zlib import crc32

from hansard.kit import Call, Cause

if TYPE_CHECKING:
    from hansard_langgraph._episode import Episode


class Place:
    """A chain, model or tool that is running. `launcher` is the innermost tool call that it runs inside."""

    __slots__ = ("episode", "input", "launcher", "metadata", "starts")

    def __init__(self, episode: Episode, launcher: Call | None, metadata: Mapping[str, Any]) -> None:
        self.episode, self.launcher, self.metadata = episode, launcher, metadata
        self.input: object = None
        """Under a launcher, what it was given, until its first child starts."""
        self.starts = 0
        """If it is an episode's outermost runnable, how many starts are not yet matched by an end."""

    @property
    def node(self) -> str:
        return str(self.metadata.get("langgraph_node") or "interrupt")

    def key(self, call_id: object) -> str:
        """Names a tool call. Parallel subagents can be given the same call id, so the branch is part of the name."""
        return f"{call_id}{self._branch()}"

    def owns(self, call: Call) -> bool:
        """Whether `call` was requested in this branch."""
        _, at, branch = (call.key or "").rpartition("@@")
        return call.key is not None and self._branch() == (at and at + branch)

    def causes(self) -> tuple[Cause, ...] | None:
        """What a call made here is caused by, or None for the run's own causes."""
        return (self.launcher, *self.episode.joined_since(self.launcher)) if self.launcher else None

    def _branch(self) -> str:
        graph = self.metadata.get("langgraph_checkpoint_ns", "").rpartition("|")[0]
        if not graph and not self.launcher:
            return ""
        return f"@@{crc32(ascii((graph, self.launcher and self.launcher.key)).encode()):08x}"
