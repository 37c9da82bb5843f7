"""One thread: who has spoken in it, and who is still unanswered."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from hansard._model.ids import UNKNOWN, prompt_checksum, split_reference
from hansard._recorder.turn import Action
from hansard._store.segment import Fields
from hansard.kit._call import UNSETTLED, Call, Cause
from hansard.kit._causes import Voice, capped, has_doubt
from hansard.kit._history import StoredCall, StoredMessage, StoredTurn, ThreadHistory, Version, histories_of
from hansard.kit._run import Ending, Run
from hansard.kit._thread import MAX_UNLOGGED, ThreadState
from hansard.kit._values import as_logged, usable_key

_PLAIN_ID = re.compile(r"[\w-]+", re.ASCII)
_LOST = "events of this thread may have been lost"
_ELSEWHERE = "the thread's last run is not in this log"
_UNREADABLE = "the thread's history could not be read"


class Conversation(ThreadState):
    """A conversation records one thread, and is made by `Kit.conversation`.

    `state` is the adapter's to use, and is forgotten with the conversation.
    """

    @property
    def unanswered(self) -> list[Voice]:
        """The voices that caused a run on this thread, in any process, and that no run has answered."""
        self.catch_up()
        return [voice for voice in self._unanswered if not voice.answered]

    def hear(
        self,
        user_id: object,
        text: str,
        *,
        key: object = None,
        meta: Mapping[str, Any] | None = None,
        again: bool = False,
        answered: bool = False,
        restated: bool = False,
    ) -> Voice:
        """Record a person's message, unless one with this `key` and author is remembered and it is not said `again`.

        A `user_id` that is None or unusable is UNKNOWN's, and so is a message that could not be written. An `answered`
        message is an old one, which arrived together with its reply. A `restated` one was read from the framework's
        state, and may have been recorded elsewhere. So may an `answered` one.
        """
        voices, user = self.kit._voices, self.kit.user(user_id)
        voice = Voice.unknown("a message that could not be recorded")
        with self.kit.fence:
            key = usable_key(key)
            if key is not None and not again and (known := voices.find(self.thread, key, user, hash(text))):
                return known
            voice.key, voice._words, voice.answered = key, hash(text), answered
            voices.add(self.thread, user, voice)
            self.kit._texts.add_message(self.thread, user, text)
            meta = {**(meta or {}), "history": True} if answered else meta
            ids: Fields | None = {"restated": True} if restated or answered else None
            voice.ref = self.session.message(
                user_id=user, text=text, thread=self.thread, external_id=key, meta=meta, _ids=ids
            )
            voice.user_id, voice.why_unknown = user, ""
            voice._restated, voice.from_history = restated, answered
            voices.note_recorded(voice)
        self._note_heard(user, written=voice.ref is not None)
        return voice

    def note_unlogged(self, *user_ids: object) -> None:
        """Note who wrote earlier messages that the model sees and this log lacks. None is UNKNOWN.

        A live verdict lists them too, wherever a reading with those words could find an earlier request. The next
        run records them. If this log is behind and none were noted, it records UNKNOWN.
        """
        with self.kit.fence:
            users, self._just_noted = map(self.kit.user, user_ids), True
            self._unlogged.update((user if len(self._unlogged) < MAX_UNLOGGED else UNKNOWN, None) for user in users)

    def note_prompt(self, text: str) -> None:
        """Note the host's own prompt for the next run, so that a copy in a later history is known as nobody's."""
        with self.kit.fence:
            self._prompts.append(prompt_checksum(as_logged(self.session, "text", text)))

    def recognise(
        self, *, user: str | None = None, key: object = None, text: str | None = None, recall: bool = True
    ) -> Voice | None:
        """Return the newest message that matches everything given, which must include `key` or `text`.

        It comes from memory or else, with `recall`, from the session's log.
        """
        voices, words = self.kit._voices, None if text is None else hash(text)
        with self.kit.fence:
            key = usable_key(key)
            if (known := voices.find(self.thread, key, user, words)) or not recall:
                return known
            logged_words = None if text is None else hash(as_logged(self.session, "text", text))
            for whole in (False, True):
                with self._histories.read(self.thread, whole=whole) as history:
                    if message := history.find(key and self.session._event_writer.label(key), user, logged_words):
                        return voices.remember_match(self.thread, key, words, self._voice(message, history))
                    if history.is_whole:
                        break
        return None

    def times_said(self, user: str, text: str) -> int:
        """Return how many of the thread's messages in the log have this author and text."""
        with self.kit.fence, self._histories.read(self.thread, whole=True) as history:
            return history.count(user, hash(as_logged(self.session, "text", text)))
        return 0

    def unanswered_with(self, texts: Iterable[str]) -> dict[str, list[Voice]]:
        """Return the `unanswered` voices that have each of `texts`, for a history whose messages have no ids."""
        found: dict[str, list[Voice]] = {text: [] for text in texts}
        with self.kit.fence:
            by_words: dict[int | None, list[Voice]] = {}
            for voice in self.unanswered if found else ():
                by_words.setdefault(voice._words, []).append(voice)
            for text in found if by_words else ():
                for words in {hash(text), hash(as_logged(self.session, "text", text))}:
                    found[text] += by_words.get(words, ())
        return found

    def catch_up(self) -> None:
        """Bring each voice's `answered` up to date with the log, unless the thread is known to be at rest."""
        with self.kit.fence:
            version = self._histories.version(self._bucket)
            if self._unanswered or (version.changes and version != self._version):
                self._read_unanswered(version)
            else:
                self._version = version
            return
        self._doubt(_UNREADABLE)

    def begin(
        self,
        causes: Iterable[Cause],
        *,
        unprompted: bool = False,
        history: bool = True,
        carry: bool = True,
        after: object = None,
        at_rest: bool = False,
        abandons: bool = False,
        run_id: object = None,
        metadata: Mapping[str, Any] | None = None,
        span: Mapping[str, object] | None = None,
    ) -> Run:
        """Start a run, whose causes are the thread's unanswered messages and `causes`.

        Without `history`, the model sees nothing earlier in the thread: nothing is carried, and the log says so.
        Without `carry`, the adapter has found the unanswered messages in the model's own history, among `causes`.
        A run with no `causes` is UNKNOWN's, unless the host says that it is `unprompted` and nothing is carried.

        `after` is the position of the framework's thread. If this log is behind it, UNKNOWN stands for whoever is
        unanswered there, unless the framework's state shows that the thread is `at_rest`.
        A run that `abandons` the thread's pause, here or elsewhere, makes its calls `not_run`.
        """
        own, elsewhere = dict.fromkeys(causes), []
        with self.kit.fence:
            carried = [voice for voice in self.unanswered if voice not in own] if history and carry else []
            if history and carry and self.is_behind(after):
                if at_rest:
                    self._set_answered(carried, True)
                    elsewhere, carried = self._ids_of(carried), []
                    if UNKNOWN in self._unlogged or not self._just_noted:  # so a reader knows that replies are missing
                        self.note_behind(after)
                else:
                    carried.append(self.placeholder(after, [*carried, *_restated_unknown(own)]))
                    carried[-1]._abandons = abandons
            elif abandons and self._unanswered:
                self._abandon_pause()
            if not own and (carried or not unprompted):
                own = {Voice.unknown("the adapter saw no message behind this run"): None}
            own = dict.fromkeys([*carried, *own])
        run = self._new_run(tuple(own), history, after, run_id, metadata, span)
        run._answered_elsewhere = elsewhere
        with self.kit.fence:
            run.open_turn()
        return run

    def resume(
        self,
        causes: Iterable[Cause] = (),
        *,
        history: bool = True,
        after: object = None,
        behind: bool = False,
        waiting: Iterable[object] | None = None,
        run_id: object = None,
        metadata: Mapping[str, Any] | None = None,
        span: Mapping[str, object] | None = None,
    ) -> Run:
        """Start a run that carries on what was paused or broken off, in this process or another.

        It has those runs' causes (UNKNOWN if the log does not show them) as well as `causes`, and their open calls.
        Its turn is written with its first event, so that causes added before then outlast it even if it does nothing.

        If this log is behind `after`, the position of the framework's thread, the run takes over no calls. The adapter
        restates those that the framework's state shows waiting. It may also know otherwise that the log is `behind`.

        `waiting` has the keys of the calls in a state that the host saved, and may resume after later runs. The run
        then carries on only what was paused at `after` with those calls. If nothing was, the log is behind.
        """
        saved = None if waiting is None else self._read_pause(after, waiting)
        turns, earlier = saved or self._read_unfinished()
        causes, behind = list(causes), behind or waiting is not None
        if not saved and ((behind and after is not None) or self.is_behind(after)):
            turns, earlier = [], [*earlier, self.placeholder(after, [*earlier, *_restated_unknown(causes)])]
        elif not turns:
            earlier = [Voice.unknown("the paused run is not in this log")]
        added = [cause for cause in causes if not any(cause.ref and cause.ref == old.ref for old in earlier)]
        after = None if saved else after  # its model sees nothing of the runs since
        run = self._new_run(tuple(dict.fromkeys([*earlier, *added])), history, after, run_id, metadata, span)
        run.restating = not turns
        if turns:
            last = max(turns, key=lambda turn: turn.last)
            run.left_off = Ending(last.status, last.at, last.meta)
        with self.kit.fence:
            calls = {call.request.id: call for turn in turns for call in turn.calls}
            for stored in sorted(calls.values(), key=lambda call: call.request.at):
                self._hand_over(stored, run)
        return run

    def is_behind(self, position: object) -> bool:
        """Return whether the framework's thread stands somewhere other than where this log's last run left it."""
        if position is None:
            return False
        with self.kit.fence:
            label = self._position_label(position)
            if label is None or label == self._position:
                return False
            with self._histories.read(self.thread) as history:
                return label != history.position
        return True

    def placeholder(self, position: object, replaces: Iterable[Cause] = ()) -> Voice:
        """Return UNKNOWN for whoever was unanswered when a run elsewhere left the thread at `position`.

        A reader that has that run's log puts those people in its place, and in the place of what it `replaces`.
        """
        voice = Voice.unknown(_ELSEWHERE)
        with self.kit.fence:
            if label := self._position_label(position):
                voice._stands_for = label, tuple(replaces)
        return voice

    def note_behind(self, position: object) -> None:
        """Record that the runs up to `position` are not in this log, and so may hold an earlier request."""
        self._record_placeholder(self.placeholder(position))

    def may_have_stopped_at(self, position: object) -> bool:
        """Return whether an unfinished run in this log ended at `position`, or gave none, as when it was killed."""
        label = self._position_label(position)
        return any(turn.position in (label, None) or label is None for turn in self._read_unfinished()[0])

    def has_unended_run(self) -> bool:
        """Return whether the log shows a run that never ended, and so could not say where it left the thread."""
        return any(turn.status is None for turn in self._read_unfinished()[0])

    def unfinished(self) -> list[Cause]:
        """Return the causes of the runs that the log shows as not finished, and that no later run has overtaken."""
        return self._read_unfinished()[1]

    def last_meta(self) -> Mapping[str, Any] | None:
        """Return the latest `meta` that a run on this thread ended with, unless a later run has not ended."""
        with self.kit.fence, self._histories.read(self.thread) as history:
            meta, place = history.last_meta
            outdated = any(turn.status is None and turn.first > place for turn in history.unfinished.values())
            return None if outdated else meta
        return None

    def reopen(self, *voices: Voice) -> None:
        """Record that these messages are unanswered again, as when their reply was removed from the history."""
        with self.kit.fence:
            if answered := [voice for voice in voices if voice.answered]:
                self._set_answered(answered, False)
                self._record_unanswered(answered)

    def _new_run(
        self,
        causes: tuple[Cause, ...],
        history: bool,
        after: object,
        run_id: object,
        metadata: Mapping[str, Any] | None,
        span: Mapping[str, object] | None,
    ) -> Run:
        run = Run(self, causes, history=history)
        if self._prompts:
            run._prompts, self._prompts = self._prompts, []
        noted, self._just_noted = self._just_noted, False
        if noted or (history and self.is_behind(after)):
            run._unlogged = list(self._unlogged) if noted else [UNKNOWN]
        with self.kit.fence:
            run._link(run_id, metadata, span)
        with self.kit.fence:
            self._await_answer(causes)
            self.kit._open_runs.put(run, run.end)
        return run

    def _abandon_pause(self) -> None:
        """Each call keeps its `meta`, because a host may yet go back to the pause."""
        paused = Run(self, ())
        for turn in self._read_unfinished()[0]:
            for stored in turn.calls:
                self._hand_over(stored, paused)
        with self.kit.fence:
            for call in paused.open_calls:
                if call.ref and call.status == "paused":
                    call.ref.result(status="not_run", meta=call.meta)

    def _doubt(self, why: str) -> None:
        if not has_doubt(self._unanswered, why):
            self._unanswered[Voice.unknown(why)] = None

    def _read_unanswered(self, version: Version) -> None:
        with self._histories.read(self.thread) as history:
            cite = self.session._event_writer.cite
            for voice in self._unanswered:
                voice.answered = voice.answered or (voice.ref is not None and cite(voice.ref) in history.answered)
            # A run that is under way, or whose writes failed, has causes that the log does not show.
            held = [voice for voice in self._unanswered if not voice.answered]
            logged = [self._voice(self._message(id, history), history) for id in history.unanswered]
            self._unanswered = dict.fromkeys(capped([*logged, *held]))
            if self._lost_events(history) and (logged or history.damaged_at is not None):
                self._doubt(_LOST)
            # The steps of a turn that is still open elsewhere do not name the thread, so they change no version.
            self._version = None if any(turn.status is None for turn in history.unfinished.values()) else version

    def _read_unfinished(self) -> tuple[list[StoredTurn], list[Cause]]:
        with self.kit.fence:
            self.session._event_writer.writer.flush()  # a gap that is still owed bears on the answer
            with self._histories.read(self.thread) as history:
                return self._with_causes(list(history.unfinished.values()), history)
        return [], []

    def _read_pause(self, position: object, keys: Iterable[object]) -> tuple[list[StoredTurn], list[Cause]] | None:
        with self.kit.fence:
            self.session._event_writer.writer.flush()
            label, wanted = self._position_label(position), set(map(self._position_label, keys))
            for whole in (False, True):
                with self._histories.read(self.thread, whole=whole) as history:
                    turns = [turn for turn in history.pauses.get(label or "", ()) if wanted <= _waiting_keys(turn)]
                    if turns:
                        return self._with_causes(turns, history)
        return None

    def _with_causes(self, turns: list[StoredTurn], history: ThreadHistory) -> tuple[list[StoredTurn], list[Cause]]:
        launched = {call.request.id for turn in turns for call in turn.calls}  # their people are cited already
        cited = dict.fromkeys(id for turn in turns for id in turn.causes if id not in launched)
        causes = [self._cause(id, history) for id in cited]
        lost = self._lost_events(history) or any(turn.began < self._histories.last_gap for turn in turns)
        return turns, [*causes, Voice.unknown(_LOST)] if turns and lost else causes

    def _lost_events(self, history: ThreadHistory) -> bool:
        after_gap = any(turn.began < self._histories.last_gap for turn in history.unfinished.values())
        return after_gap or history.damaged_at is not None

    def _cause(self, id: str, history: ThreadHistory) -> Cause:
        if message := self._find_message(id, history):
            return self._voice(message, history)
        call = Call(Run(self, ()), "", {}, None, "tool", ())
        call.ref = Action(self.session._event_writer, id, "")
        return call

    def _message(self, id: str, history: ThreadHistory) -> StoredMessage:
        return self._find_message(id, history) or StoredMessage(id, UNKNOWN)

    def _find_message(self, id: str, history: ThreadHistory) -> StoredMessage | None:
        if id in history.messages or id in history.places or self.thread is None:
            return history.messages.get(id)
        sid, local_id = split_reference(id)
        if (sid or self.session.sid) != self.kit.session.sid:
            return None
        with histories_of(self.kit.session).read(
            None, whole=True
        ) as unthreaded:  # it may be heard before its thread is known
            message = unthreaded.messages.get(local_id)
            return message and replace(message, id=id)

    def _voice(self, message: StoredMessage, history: ThreadHistory) -> Voice:
        voice = self.kit._voices.for_message(self.thread, self.session.sid, message)
        if message.id in history.unanswered:
            voice.answered = False
        elif message.id in history.answered:
            voice.answered = True
        return voice

    def _hand_over(self, stored: StoredCall, run: Run) -> None:
        request = stored.request
        # The two ids are written back into the log as they are.
        if (request.external_id or stored.status == "paused") and _PLAIN_ID.fullmatch(request.id + request.turn_id):
            call = Call(run, request.name, request.args, request.external_id, request.kind, run.causes)
            call.ref = Action(self.session._event_writer, request.id, request.turn_id)
            call.status, call.meta, call.edit = stored.status, stored.meta, stored.edit
            run._inherit(call)


def _restated_unknown(causes: Iterable[Cause]) -> list[Voice]:
    """Return the restated messages with no known author, which the run that recorded them may know to be nobody's."""
    return [cause for cause in causes if isinstance(cause, Voice) and cause._restated and cause.user_id == UNKNOWN]


def _waiting_keys(turn: StoredTurn) -> set[str | None]:
    return {call.request.external_id for call in turn.calls if call.status in UNSETTLED}
