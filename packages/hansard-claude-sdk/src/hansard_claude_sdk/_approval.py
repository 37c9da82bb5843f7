"""Tells a reviewer's edit from a hook's.

`can_use_tool` may change its `args` in place, and a hook may have changed them before it. The PermissionRequest hook
has its own copy of what the reviewer was shown. It carries no call id, and may come before the answer or after it.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from hansard.kit import Call

Args = Mapping[str, Any]


class Approval:
    """Writes the review of one allowed call, as soon as it is known whether the reviewer changed it."""

    __slots__ = ("_call", "_shown", "_undecided")

    def __init__(self, call: Call) -> None:
        self._call = call
        self._shown: list[Args] = []
        self._undecided: tuple[object, Args] | None = None

    def asked(self, args: Args) -> None:
        """A reviewer was shown `args`, for this call or for another of the same tool."""
        self._shown.append(args)
        self._decide()

    def allow(self, user_id: object, args: Args, updated: Args | None) -> None:
        """`args` is the callback's own, as it is now."""
        if updated is not None and updated != args:
            self._call.review(user_id, "edited", updated)
        else:
            self._undecided = user_id, deepcopy(args)
            self._decide()

    def close(self) -> None:
        """The call is over, so whatever its reviewer was shown has come by now."""
        if self._undecided:
            user_id, args = self._undecided
            if not self._shown:  # somebody changed them, and nothing says who
                self._call.review(user_id, "approved")
            self._call.review(user_id if self._shown else None, "edited", args)
        self._undecided, self._shown = None, []

    def _decide(self) -> None:
        if self._undecided is None:
            return
        user_id, args = self._undecided
        if args == self._call.args or args in self._shown:
            self._call.review(user_id, "approved")
        elif self._call.args in self._shown:
            self._call.review(user_id, "edited", args)
        else:
            return
        self._undecided = None
