"""One thread: who has spoken in it, and who is still unanswered."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from hansard._recorder.refs import CauseRef
from hansard._recorder.turn import Action
from hansard.kit._call import Call
from hansard.kit._causes import Cause, Voice
from hansard.kit._run import Run

if TYPE_CHECKING:
    from hansard.kit._kit import Kit
    from hansard.kit._unfinished import Unfinished

MAX_UNANSWERED = 200


class Conversation:
    """Made by `Kit.conversation`. `state` is the adapter's to use, and is forgotten with the conversation."""

    __slots__ = ("_at_rest", "_pause", "_sole", "_unanswered", "kit", "state", "thread")

    def __init__(self, kit: Kit, thread: str | None) -> None:
        self.kit, self.thread = kit, thread
        self.state: Any = None
        self._unanswered: dict[Voice, None] = {}
        self._at_rest = True
        self._sole: Run | None = None
        """The open run, if it holds all that is unfinished here."""
        self._pause: tuple[Unfinished, object] | None = None
        """Such a run once it has paused, and `Kit._others` then. Resuming it needs no look at the log."""

    @property
    def unanswered(self) -> list[Voice]:
        """The voices that caused a run here, and that no run has answered, as far as this process remembers."""
        return [voice for voice in self._unanswered if not voice.answered]

    def hear(
        self,
        user_id: object,
        text: str,
        *,
        key: str | None = None,
        meta: Mapping[str, Any] | None = None,
        again: bool = False,
    ) -> Voice:
        """Record a person's message, unless one with this `key` and author is remembered and it is not said `again`.

        A `user_id` that is None or unusable is UNKNOWN's, and so is a message that could not be written.
        """
        kit, user = self.kit, self.kit.user(user_id)
        voice = Voice.unknown("a message that could not be recorded")
        with kit.fence:
            if key is not None:
                if not again and (known := kit._voices.get((self.thread, key, user))):
                    return known
                kit._latest.put((self.thread, key), kit._voices.put((self.thread, key, user), voice))
            voice.key, voice._words = key, hash(text)
            kit._latest.put((self.thread, voice._words), voice)
            voice.ref = kit.session.message(user_id=user, text=text, thread=self.thread, external_id=key, meta=meta)
            voice.user_id, voice.why_unknown = user, ""
        return voice

    def recognise(
        self, *, user: str | None = None, key: str | None = None, text: str | None = None, recall: bool = True
    ) -> Voice | None:
        """The newest message that matches everything given, which must include `key` or `text`.

        It comes from memory or else, with `recall`, from the session's log.
        """
        kit, words = self.kit, None if text is None else hash(text)
        with kit.fence:
            theirs = kit._voices.get((self.thread, key, user)) if key is not None and user is not None else None
            known = theirs or kit._latest.get((self.thread, key or words or 0))
            # A message that could not be recorded is theirs all the same, though it counts as UNKNOWN's.
            if known and words in (None, known._words) and (theirs or user in (None, known.user_id)):
                return known
            if recall and (stored := kit._recall.message(self.thread, key, user, text)):
                voice = self._remembered(*stored)
                voice._words = words or voice._words
                return kit._latest.put((self.thread, key or words or 0), voice)
        return None

    def catch_up(self) -> None:
        """Learn from the log which of the `unanswered` voices another process has answered since."""
        with self.kit.fence:
            if waiting := {voice.ref.id: voice for voice in self.unanswered if voice.ref}:
                self._answer(waiting[id] for id in self.kit._recall.answered(self.thread, list(waiting)))

    def begin(self, causes: Iterable[Cause], *, unprompted: bool = False) -> Run:
        """Start a run. With no causes it is UNKNOWN's, unless the host says that it is `unprompted`."""
        found = tuple(dict.fromkeys(causes))
        if not found and not unprompted:
            found = (Voice.unknown("the adapter saw no message behind this run"),)
        run = self._new_run(found)
        with self.kit.fence:
            run.open_turn()
        return run

    def resume(self, causes: Iterable[Cause] = ()) -> Run:
        """Start a run that carries on what was paused or broken off, in this process or another.

        It has those runs' causes (UNKNOWN if the log does not show them) as well as `causes`, and their open calls.
        Its turn is written with its first event, so that causes added before then outlast it even if it does nothing.
        """
        unfinished = self._unfinished()
        earlier = self._causes_of(unfinished) if unfinished else [Voice.unknown("the paused run is not in this log")]
        added = [cause for cause in causes if not any(cause.ref and cause.ref == old.ref for old in earlier)]
        run = self._new_run(tuple(dict.fromkeys([*earlier, *added])))
        self._sole, run.left_off = run, unfinished and unfinished.ending
        for stored in unfinished.calls if unfinished else ():
            call = self._recorded_call(stored.id, stored.turn_id, run)
            call.name, call.args, call.key, call.status = stored.name, stored.args, stored.key, stored.status
            call.meta, call.edit = stored.meta, stored.edit
            run._adopt(call)
        return run

    def unfinished(self) -> list[Cause]:
        """The causes of the runs that the log shows as not finished, and that no later run has overtaken."""
        unfinished = self._unfinished()
        return self._causes_of(unfinished) if unfinished else []

    def _new_run(self, causes: tuple[Cause, ...]) -> Run:
        run = Run(self, causes)
        with self.kit.fence:
            self._sole, self._pause, self._at_rest = run if self._at_rest else None, None, False
            self._awaits(causes)
            self.kit._open_runs.put(run, run)
        return run

    def _awaits(self, causes: Iterable[Cause]) -> None:
        waiting = self._unanswered
        for cause in causes:
            if isinstance(cause, Voice) and not cause.answered:
                waiting[cause] = None
        if len(waiting) > MAX_UNANSWERED:
            kept = list(waiting)[-MAX_UNANSWERED // 2 :]
            self._unanswered = dict.fromkeys([Voice.unknown("older messages that were never answered"), *kept])

    def _answer(self, causes: Iterable[Cause]) -> None:
        for cause in causes:
            if isinstance(cause, Voice):
                cause.answered = True
                self._unanswered.pop(cause, None)

    def _ended(self, run: Run) -> None:
        paused = run._as_unfinished() if run is self._sole and run.status == "paused" else None
        self._sole, self._pause, self._at_rest = None, None, run.status == "ok"
        if paused and (others := self.kit._others()):
            self._pause = paused, others

    def _unfinished(self) -> Unfinished | None:
        with self.kit.fence:
            if self._pause and self._pause[1] == self.kit._others():
                return self._pause[0]
            found = self.kit._recall.unfinished(self.thread)
            self._at_rest = self._at_rest and not found
            return found
        return None

    def _causes_of(self, unfinished: Unfinished) -> list[Cause]:
        causes: list[Cause] = [self._remembered(*message) for message in unfinished.messages]
        causes += [self._recorded_call(id, "", Run(self, ())) for id in unfinished.other_causes]
        if unfinished.after_loss:
            causes.append(Voice.unknown("events were lost while this run was unfinished"))
        return causes

    def _remembered(self, id: str, user: str, key: str | None, answered: bool = False) -> Voice:
        """The one Voice that stands for a message in the log."""
        kit = self.kit
        held = [kit._voices.get((self.thread, key, user)) if key else None, *self._unanswered]
        voice = next((voice for voice in held if voice and voice.ref == id), None)
        voice = voice or Voice(user, CauseRef(kit.session.sid, id), key)
        if answered:
            self._answer([voice])
        return kit._voices.put((self.thread, key, user), voice) if key else voice

    def _recorded_call(self, id: str, turn_id: str, run: Run) -> Call:
        call = Call(run, "", {}, None, "tool", run.causes)
        call.ref = Action(self.kit.session._event_writer, id, turn_id)
        return call
