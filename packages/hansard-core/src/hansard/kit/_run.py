"""One run of an agent, which the log holds as a turn."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from time import time
from typing import TYPE_CHECKING, Any

from hansard._recorder.turn import Turn
from hansard.kit._call import UNSETTLED, Call
from hansard.kit._causes import Cause, Voice, hints_for
from hansard.kit._unfinished import Ending, StoredCall, Unfinished

if TYPE_CHECKING:
    from hansard.kit._conversation import Conversation


class Run:
    """Made by `Conversation.begin` or `resume`. `status` is None until it ends.

    `left_off` is how the run that this one resumes ended, if that is known.
    """

    __slots__ = (
        "_all",
        "_calls",
        "_context",
        "_inherited",
        "_settled",
        "_turn",
        "causes",
        "conversation",
        "kit",
        "left_off",
        "status",
    )

    def __init__(self, conversation: Conversation, causes: tuple[Cause, ...]) -> None:
        self.conversation, self.kit, self.causes = conversation, conversation.kit, causes
        self.status: str | None = None
        self.left_off: Ending | None = None
        self._turn: Turn | None = None
        self._all: list[Call] = []
        self._context: object = None
        self._calls: dict[object, Call] = {}
        self._inherited: set[Call] = set()
        self._settled: dict[object, Call] = {}

    @property
    def open_calls(self) -> list[Call]:
        """The calls with no final result, including those that a resumed run took over."""
        return list(self._calls.values())

    def open_call(self, key: str) -> Call | None:
        return self._under(key, self._calls)

    def settled_call(self, key: str) -> Call | None:
        """The call with this key that had its final result in one of the runs that this one resumes."""
        return self._under(key, self._settled)

    def inherited(self, call: Call) -> bool:
        """Whether `call` was requested in one of the runs that this one resumes."""
        return call in self._inherited

    def add(self, *causes: Cause) -> None:
        """Someone cut in. They are a candidate for what is requested from now on."""
        with self.kit.fence:
            self.causes = tuple(dict.fromkeys((*self.causes, *causes)))
            self.conversation._awaits(causes)

    def call(
        self,
        name: str,
        args: Mapping[str, Any],
        *,
        key: str | None = None,
        kind: str = "tool",
        causes: Iterable[Cause] | None = None,
    ) -> Call:
        """Record that the model requested a tool. `causes` replaces the run's, as for a subagent's call.

        `key` finds the call again with `open_call`, also after a pause and a restart. The latest request wins it.
        """
        call = Call(self, name, args, key, kind, self._narrowed(causes))
        with self.kit.fence:
            self._hold(call)
            if key is not None and self.status is None:
                self._all.append(call)
            call._record()
        return call

    def say(self, text: str, *, causes: Iterable[Cause] | None = None) -> None:
        """Record the agent's words."""
        with self.kit.fence:
            turn, hints = self.prepare(self._narrowed(causes))
            turn.output(text=text, **hints)

    def end(self, status: str = "ok") -> None:
        """End the run, once. Only `ok` answers its voices. Calls that are left over get the result that fits."""
        with self.kit.fence:
            if self.status is not None:
                return
            self.status = status
            self.kit._open_runs.pop(self)
            for call in self.open_calls:
                if (outcome := self._leftover(call, status)) and outcome != call.status:
                    call.finish(outcome)
            if status == "ok":
                self.conversation._answer(self.causes)
            self.open_turn().end(status)
            self.conversation._ended(self)
            self._all = []

    def forget(self, call: Call) -> None:
        """Stop counting `call` as open, so that the end of the run gives it no result."""
        if self._calls.pop(call, None) is None and self._calls.get(call.key) is call:
            del self._calls[call.key]

    def open_turn(self) -> Turn:
        """The recorder's turn. Its start is written now if it is not in the log yet, which raises if it fails."""
        if self._turn is None:
            context = hints_for(self.causes, self.conversation).context
            self._turn = self.kit.session.turn(context, thread=self.conversation.thread)
            self._context = context
        return self._turn

    def prepare(self, causes: tuple[Cause, ...]) -> tuple[Turn, dict[str, Any]]:
        """The turn, and the keyword arguments that give `causes` to an action or output in it. May raise."""
        turn = self.open_turn()
        context, caused_by, basis = hints_for(causes, self.conversation)
        if caused_by:
            return turn, {"caused_by": caused_by, "basis": basis}
        return turn, {} if context == self._context else {"context": context}

    def _adopt(self, call: Call) -> None:
        """Take over a call of an earlier run."""
        if call.status in UNSETTLED:
            self._hold(call)
        else:
            self._settled[call.key] = call
        self._inherited.add(call)
        self._all.append(call)

    def _as_unfinished(self) -> Unfinished | None:
        """What the log shows of this run, provided that every one of its causes is a message there."""
        own = set(self._all)
        causes = dict.fromkeys([*self.causes, *(cause for call in self._all for cause in call.causes)])
        messages = [(each.ref.id, each.user_id, each.key) for each in causes if isinstance(each, Voice) and each.ref]
        if len(messages) < len(causes.keys() - own):
            return None
        calls = [
            StoredCall(call.ref.id, call.ref.turn_id, call.status, call.meta, call.edit, call.key, call.name, call.args)
            for call in self._all
            if call.ref
        ]
        return Unfinished(messages, [], calls, Ending(self.status, time()))

    def _hold(self, call: Call) -> None:
        if earlier := self._calls.pop(call.key, None):
            self._calls[earlier] = earlier
        self._calls[call if call.key is None else call.key] = call

    def _under(self, key: str, calls: dict[object, Call]) -> Call | None:
        found = calls.get(key)
        if found is None and self._inherited:  # the log holds a key that looks like a secret under another name
            return calls.get(self.kit.session._event_writer.label(key))
        return found

    def _narrowed(self, causes: Iterable[Cause] | None) -> tuple[Cause, ...]:
        if causes is None:
            return self.causes
        return tuple(causes) or (Voice.unknown("the adapter could not tell who asked for this"),)

    def _leftover(self, call: Call, status: str) -> str | None:
        if status == "paused":
            return None if call.status == "not_run" else "paused"
        if call.running:  # a background call outlives a run that went well
            return None if status == "ok" else "cancelled"
        if call in self._inherited and status != "ok":  # another attempt to resume may still run it
            return None
        return "not_run"
