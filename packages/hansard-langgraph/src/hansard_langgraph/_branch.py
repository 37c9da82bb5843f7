"""Says which part of a run a callback comes from, which tells apart tool calls that share an id."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from zlib import crc32

from hansard.kit import Call, Voice
from hansard_langgraph import _private as private

_NO_ID = "no-id"


@dataclass(eq=False, slots=True)
class Branch:
    """A branch is the subgraph named in a callback's `metadata`, and the innermost tool call that it runs inside."""

    metadata: Mapping[str, Any]
    launcher: Call | None
    path: str
    """The graph nodes that it is inside, outermost first and joined by `|`."""
    kind: private.NodeKind
    """What the innermost graph node runs."""
    doubt: Voice | None
    """Why the work inside it may be another run's."""
    parent: Branch | None

    @property
    def node_name(self) -> str:
        return str(self.metadata.get("langgraph_node") or "interrupt")

    def find_doubt(self) -> Voice | None:
        """Return why the work here may not be the run's own, if there is a reason."""
        branch: Branch | None = self
        while branch and not branch.doubt:
            branch = branch.parent
        return branch.doubt if branch else None

    def key(self, call_id: object) -> str:
        """Return a tool call's key. Parallel subagents can be given the same call id, so it includes the branch."""
        return f"{str(call_id or '').strip() or _NO_ID}{self._suffix()}"

    def owns(self, call: Call) -> bool:
        """Return whether `call` was requested in this branch."""
        _, at, suffix = (call.key or "").rpartition("@@")
        return call.key is not None and self._suffix() == (at and at + suffix)

    def _suffix(self) -> str:
        graph = self.path.rpartition("|")[0]
        if not graph and not self.launcher:
            return ""
        return f"@@{crc32(ascii((graph, self.launcher and self.launcher.key)).encode()):08x}"


def has_id(call: Call, call_id: str) -> bool:
    """Return whether `call` was requested with this id, in any branch."""
    return str(call.key).partition("@@")[0] == call_id
