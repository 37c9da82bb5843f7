"""One run of an agent, which the log holds as a turn."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from concurrent.futures import Future, wait
from typing import Any, NamedTuple
from uuid import UUID

from hansard._model.events import AgentAction
from hansard._model.ids import RECORDER
from hansard._recorder.turn import Turn
from hansard._store.segment import Fields
from hansard.kit._call import UNSETTLED, Call, Cause, Reply
from hansard.kit._causes import Voice, has_doubt
from hansard.kit._links import active_span, listed
from hansard.kit._opening import Opening, opening_of
from hansard.kit._thread import ThreadState
from hansard.kit._values import as_logged, usable_key

UNANSWERED = "unanswered"
"""The status of a run that came to its end without a finished reply."""
_INDISTINCT = "several open calls had the same id, and nothing told them apart"


class Ending(NamedTuple):
    """An ending says how a run left off."""

    status: str | None
    """None if it never ended, as when its process was killed."""
    at: float
    """When it was last heard from, in seconds since the epoch."""
    meta: Mapping[str, Any] | None = None


class Run:
    """A run is made by `Conversation.begin` or `resume`. `status` is None until it ends.

    `left_off` is how the run that this one resumes ended, if that is known. It is `restating` if that one is not in
    this log.
    """

    def __init__(self, conversation: ThreadState, causes: tuple[Cause, ...], *, history: bool = True) -> None:
        self.conversation, self.kit, self.causes = conversation, conversation.kit, causes
        self.status: str | None = None
        self.left_off: Ending | None = None
        self.restating = False
        self._history = history
        self._opening: Opening | None = None
        self._span: Fields = {}
        self._span_is_fixed = False
        self._links: Fields = {}
        """The ids that its turn and each of its actions carry, besides those of a span."""
        self._metadata: Mapping[str, Any] | None = None
        self._answered_elsewhere: list[str] = []
        self._unlogged: list[str] = []
        self._prompts: list[str] = []
        self._position: object = None
        self._turn: Turn | None = None
        self._context: object = None
        self._end_meta: Mapping[str, Any] | None = None
        self._replied = False
        """Whether the last thing to happen was a reply with words in it."""
        self._open: dict[str | None, dict[Call, None]] = {}
        """The open calls with each key, oldest first."""
        self._inherited: set[Call] = set()
        self._latest_inherited: dict[str | None, Call] = {}
        self._writing: dict[Call, Future[object]] = {}

    @property
    def open_calls(self) -> list[Call]:
        """The calls with no final result, including those that a resumed run took over."""
        return [call for calls in self._open.values() for call in calls]

    def open_call(self, key: object, *, name: str | None = None, args: Mapping[str, Any] | None = None) -> Call | None:
        """Return the open call with this key. A blank key finds the calls that have none.

        Where calls share a key, `name` and `args` choose among them, and then the latest request. If the calls that
        remain have different causes, each is revised to have them all.
        """
        with self.kit.fence:
            key = self._known_key(key)
            calls = list(self._open.get(key, ()))
            if name is None and args is None:  # an older run's call is not the one meant once its key was used again
                latest = self._latest_inherited.get(key)
                calls = [call for call in calls if call not in self._inherited or call is latest]
            if len(calls) > 1:
                calls = [call for call in calls if call.name == name] or calls
                calls = [call for call in calls if args is not None and not call.unreviewed(args)] or calls
                self._share_causes([call for call in calls if call not in self._inherited])
            return calls[-1] if calls else None
        return None

    def settled_call(self, key: object) -> Call | None:
        """Return the call with this key that had its final result in one of the runs that this one resumes."""
        call = self._latest_inherited.get(self._known_key(key))
        return call if call and call.status not in UNSETTLED else None

    def inherited(self, call: Call) -> bool:
        """Return whether `call` was requested in one of the runs that this one resumes."""
        return call in self._inherited

    def add(self, *causes: Cause) -> None:
        """Make someone who cut in a candidate for what is requested from now on."""
        self.revise((*self.causes, *causes))

    def doubt(self, why: str) -> None:
        """Make UNKNOWN a candidate from now on, once for each reason."""
        with self.kit.fence:
            if not has_doubt(self.causes, why):
                self.add(Voice.unknown(why))

    def saw_history(self) -> None:
        """Record that the model saw earlier messages after all, in a run that began without `history`."""
        with self.kit.fence:
            if not self._history and self._turn:
                reason = "the model's prompt held earlier messages"
                self.conversation.session.correct(
                    target_id=self._turn, field="history", value=True, user_id=RECORDER, reason=reason
                )
            self._history = True

    def check_opening(self, history: Iterable[tuple[str, str]]) -> None:
        """Doubt the calls that may answer a reply which opens the model's history, if the log lacks that reply.

        `history` has each message's role and text, oldest first. Roles other than `user` and `assistant` are skipped.
        """
        with self.kit.fence:
            self._opening = opening_of(history) if self.causes else None

    def _weigh_opening(self, opening: Opening, name: str, args: Mapping[str, Any]) -> None:
        with self.kit.fence:
            action = AgentAction()
            action.name, action.args = name, as_logged(self.conversation.session, "args", dict(args))
            if not opening.may_have_led_to(action):
                return
        self._opening = None
        if not self.conversation._has_reply(opening.reply, within=opening.exchanges):
            self.doubt("the history opens with a reply to a request that this log lacks")

    def revise(self, causes: Iterable[Cause]) -> None:
        """Replace the causes of what is requested from now on. No causes means no person."""
        with self.kit.fence:
            before, self.causes = set(self.causes), tuple(dict.fromkeys(causes))
            if (new := [cause for cause in self.causes if cause not in before]) and self.status is None:
                self._replied = False
                self.conversation._await_answer(new)

    def call(
        self,
        name: str,
        args: Mapping[str, Any],
        *,
        key: object = None,
        kind: str = "tool",
        causes: Iterable[Cause] | None = None,
    ) -> Call:
        """Record that the model requested a tool. `causes` replaces the run's, as for a subagent's call.

        `key` finds the call again with `open_call`, also after a pause and a restart. It may be blank or repeated.
        """
        if self._opening and causes is None:
            self._weigh_opening(self._opening, name or "?", args)
        return self._request(Call(self, name or "?", args, None, kind, self._narrowed(causes)), key)

    def restate_call(
        self,
        name: str,
        args: Mapping[str, Any],
        *,
        key: object = None,
        kind: str = "tool",
        causes: Iterable[Cause] | None = None,
    ) -> Call:
        """Record a waiting call that was requested in a run elsewhere. The run takes it over, as from its own log."""
        call = Call(self, name or "?", args, None, kind, self._narrowed(causes))
        call._links["restated"] = True
        with self.kit.fence:
            self._inherit(self._request(call, key))
        return call

    def _request(self, call: Call, key: object) -> Call:
        with self.kit.fence:
            call.key = usable_key(key)
            call._links |= self._links | (self._span if self._span_is_fixed else active_span() or self._span)
            call._metadata = self._metadata
            self._replied = self._replied and call.causes is not self.causes
            if self._latest_inherited:
                self._latest_inherited.pop(self._known_key(key), None)
            self._open.setdefault(call.key, {})[call] = None
            call._tell_launchers()
            call._record()
            briefs = "".join([cause._briefs for cause in call.causes if isinstance(cause, Call)])
            self.kit._texts.add_call(self.conversation.thread, call, call.args, briefs)
        return call

    def unseen_calls(self, where: str, *, causes: Iterable[Cause] | None = None) -> Call:
        """Record that `where`, such as a remote agent, may call tools out of the adapter's sight."""
        call = self.call(where, {}, kind="unseen_calls", causes=causes)
        call.finish("unknown")
        return call

    def say(self, text: str, *, causes: Iterable[Cause] | None = None) -> Reply:
        """Record the agent's words. `causes` replaces the run's, as for a subagent's words, which answer nobody."""
        reply = Reply(self, self._narrowed(causes))
        with self.kit.fence:
            if causes is None or set(self.causes) <= set(reply.causes):
                self._replied = bool(text.strip())
            reply._tell_launchers()
            turn, reply._hints = self.prepare(reply.causes)
            reply.ref = turn.output(text=text, **reply._hints)
        return reply

    def end(
        self,
        status: str = "ok",
        *,
        answered: bool | None = None,
        meta: Mapping[str, Any] | None = None,
        position: object = None,
    ) -> None:
        """End the run, once. Calls that are left over get the result that fits.

        Only `ok` answers the run's voices, and it needs evidence: a reply as the run's last step, or the adapter's
        word that the run was `answered`. Without either, `ok` is recorded as `unanswered`. `position` is where the
        run leaves the framework's thread, as the next run's `after` will give it.
        """
        with self.kit.fence:
            if self.status is not None:
                return
            if status == "ok" and not (self._replied if answered is None else answered):
                status = UNANSWERED
            self.status = status
            self.kit._open_runs.pop(self)
            if self._writing:
                wait(self._writing.values())
            for call in self.open_calls:
                if (outcome := self._leftover(call, status)) and outcome != call.status:
                    call.finish(outcome)
            self._end_meta, self._position = meta, position
            self.revise_status(status)

    def revise_status(self, status: str) -> None:
        """Record that a run which has ended really ended as `status`, which answers or reopens its voices."""
        with self.kit.fence:
            self.status = status
            self.conversation._set_answered(self.causes, status == "ok")
            try:
                turn, ok = self.open_turn(), status == "ok"
                left = self.conversation._leave_at(self._position, () if ok else self.causes, self.open_calls)
                turn.end(status, meta=self._end_meta, _ids=left)
            finally:
                if self._turn is None and status != "ok":
                    self.kit._unrecorded.put(self.conversation, self.conversation._record_late)

    def forget(self, call: Call) -> None:
        """Stop counting `call` as open, so that the end of the run gives it no result."""
        calls = self._open.get(call.key, {})
        calls.pop(call, None)
        if not calls:
            self._open.pop(call.key, None)

    def open_turn(self) -> Turn:
        """Return the recorder's turn. Its start is written now if it is not in the log yet, which may raise."""
        self.conversation._in_use()
        if self._turn is None:
            conversation = self.conversation
            context = conversation._hints(self.causes).context
            ids = self._links | self._span
            if self._answered_elsewhere:
                ids["answered_elsewhere"] = self._answered_elsewhere
            if self._unlogged:
                ids["unlogged"] = self._unlogged
            if self._prompts:
                ids["prompts"] = self._prompts
            session, thread = conversation.session, conversation.thread
            self._turn = session.turn(context, thread=thread, history=self._history, meta=self._metadata, _ids=ids)
            self._context = context
        return self._turn

    def prepare(self, causes: tuple[Cause, ...]) -> tuple[Turn, dict[str, Any]]:
        """Return the turn, and the keyword arguments that give `causes` to an action or output in it. May raise."""
        turn = self.open_turn()
        hints = self.conversation._hints(causes)
        if hints.caused_by:
            return turn, {"caused_by": hints.caused_by, "basis": hints.basis}
        return turn, {} if hints.context == self._context else {"context": hints.context}

    def _link(self, run_id: object, metadata: Mapping[str, Any] | None, span: Mapping[str, object] | None) -> None:
        self._span, self._span_is_fixed = active_span() if span is None else dict(span), span is not None
        self._metadata = listed(metadata, self.kit._metadata_keys)
        if isinstance(run_id, UUID):
            self._links["run_id"] = str(run_id)
        elif key := usable_key(run_id):
            self._links["run_id"] = self.conversation.session._event_writer.label(key)

    def _inherit(self, call: Call) -> None:
        self._inherited.add(call)
        self._latest_inherited[call.key] = call
        if call.status in UNSETTLED and not (call.meta or {}).get("answered_by"):
            self._open.setdefault(call.key, {})[call] = None

    def _known_key(self, key: object) -> str | None:
        """The log holds a key that looks like a secret under another name, and so do the calls read from it."""
        usable = usable_key(key)
        if usable is None or usable in self._open or not self._inherited:
            return usable
        return self.conversation.session._event_writer.label(usable)

    def _share_causes(self, calls: list[Call]) -> None:
        everyone = dict.fromkeys(cause for call in calls for cause in call.causes)
        for call in calls:
            if everyone.keys() - {call} - set(call.causes):
                call.revise([cause for cause in everyone if cause is not call], _INDISTINCT)

    def _narrowed(self, causes: Iterable[Cause] | None) -> tuple[Cause, ...]:
        if causes is None:
            return self.causes
        return tuple(causes) or (Voice.unknown("the adapter could not tell who asked for this"),)

    def _leftover(self, call: Call, status: str) -> str | None:
        if status == "paused":
            return None if call.status == "not_run" else "paused"
        broke_off = status not in ("ok", UNANSWERED)
        if call.running:  # a background call outlives a run that reached its end
            return "cancelled" if broke_off else None
        if call in self._inherited and broke_off:  # another attempt to resume may still run it
            return None
        return "not_run"
