"""Tells a reviewer's edit from a hook's.

`can_use_tool` may change its `args` in place, and a hook may have changed them before it. The PermissionRequest hook
has its own copy of what the reviewer was shown. It carries no call id, and may come before the answer or after it.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from hansard.kit import Call

Args = Mapping[str, Any]


@dataclass
class Approval:
    """The review of one allowed call, which is written as soon as it is known whether the reviewer changed it."""

    call: Call
    shown: list[Args] = field(default_factory=list)
    _undecided: tuple[object, Args] | None = None

    def note_shown(self, args: Args) -> None:
        """Note that a reviewer was shown `args`, for this call or for another of the same tool."""
        self.shown.append(args)
        self._decide()

    def allow(self, user_id: object, args: Args, updated: Args | None) -> None:
        """Note who allowed the call. `args` is the callback's own, as it is now."""
        if updated is not None and updated != args:
            self.call.review(user_id, "edited", updated)
        else:
            self._undecided = user_id, deepcopy(args)
            self._decide()

    def close(self) -> None:
        """Write the review if it is still owed. The call is over, so whatever its reviewer was shown has come."""
        if self._undecided:
            user_id, args = self._undecided
            if not self.shown:  # somebody changed them, and nothing says who
                self.call.review(user_id, "approved")
            self.call.review(user_id if self.shown else None, "edited", args)
        self._undecided, self.shown = None, []

    def _decide(self) -> None:
        if self._undecided is None:
            return
        user_id, args = self._undecided
        if args == self.call.args or args in self.shown:
            self.call.review(user_id, "approved")
        elif self.call.args in self.shown:
            self.call.review(user_id, "edited", args)
        else:
            return
        self._undecided = None
