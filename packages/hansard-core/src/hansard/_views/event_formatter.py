"""This module turns events into the lines of a transcript, one event at a time."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from sys import intern
from typing import Any

from hansard._attribution.tracing.records import Source
from hansard._attribution.verdict import Attribution
from hansard._model import events as ev
from hansard._model.events import ENVELOPE, Event
from hansard._model.people import with_names
from hansard._model.phrases import counted, quoted, series
from hansard._views.formatting import arguments, duration, result_notes, review_phrases, shortened, word
from hansard._views.layout import Layout

_ARGUMENT_CHARS = 100
_RESULT_CHARS = 70
_ERROR_CHARS = 200
_SOURCE_CHARS = 30
_REMEMBERED_VERDICTS = 512
_ALTERED = "fails the hash chain, so anyone may have written it"


class EventFormatter:
    """An EventFormatter remembers only what ties an event to earlier ones: names of actions, and threads.

    `names` says what people are called, and `unfinished` holds the actions that get no result.
    Values are cut at `limit` characters if that is given, and otherwise to what suits a glance. With `sources`, values
    that no person wrote are pointed out.
    """

    def __init__(
        self,
        layout: Layout,
        id_chars: int,
        *,
        names: Mapping[str, str],
        unfinished: Container[str] = (),
        limit: int | None = None,
        sources: bool = True,
    ) -> None:
        self.layout, self.id_chars, self.unfinished = layout, id_chars, unfinished
        self._limit, self.sources = limit, sources
        self._entry, self._name = layout.entry, with_names(names)
        self._actions: dict[str, str] = {}
        self._threads: dict[str, str] = {}
        self._timed_turns: set[str] = set()
        self._verdicts: dict[object, str] = {}
        self._thread: str | None = None
        self._day = ""
        self._title: list[str] = []
        self._last_action = ""
        self._previous: type[Event] = ev.Message

    def format(self, event: Event, verdict: Attribution | None = None) -> str:
        """The lines for an event, which may be none."""
        kind, thread, time = type(event), self._thread, self.layout.clock(event.at)
        text = _FORMATTERS[kind](self, event, time)
        if event.altered and not any(change["altered"] for change in event.corrections):
            text = (text or self._unknown(event, time)) + self._entry(
                "", "warning", f"altered: this line {_ALTERED}", "red"
            )
        if verdict:
            text += self.verdict(verdict)
        if event.corrections:
            text = (text or self._unknown(event, time)) + self._changes(event)
        if not text:
            return ""
        if kind is ev.AgentAction:
            self._last_action = event.id
            if event.id in self.unfinished:
                text += self._entry("", "other", "no result was recorded", "yellow")
        elif kind is not ev.AgentActionResult:
            self._last_action = ""
        previous, self._previous = self._previous, kind
        if self._day != self.layout.day or thread != self._thread:
            return self._divider(thread) + text
        return "\n" + text if kind is ev.Message and previous is not kind else text

    def verdict(self, verdict: Attribution) -> str:
        """Who caused it and how that is known; then the lead, reviews and warnings."""
        text = self._statement(verdict)
        if lead := verdict.lead:
            text += self._entry("", "detail", f"lead (a hint): {self._name(lead.user_id)}. {lead.evidence}", "cyan")
        if self.sources and (returned := [source for source in verdict.sources if source.tool_only]):
            text += self._entry("", "detail", self._from_a_tool(returned), "dim")
        return text + self._qualifications(verdict)

    def revise(self, verdict: Attribution, was: str) -> str:
        """The lines for a verdict that replaces one told earlier."""
        id, self._last_action = verdict.event_id, ""
        subject = self._action_named(id) if id in self._actions else f"output {self.short(id)}"
        notice = self._entry("", "problem", f"the verdict on {subject} has changed. It was: {was}", "magenta")
        divider = self._divider(self._thread) if self._title else ""
        return divider + notice + self._statement(verdict) + self._qualifications(verdict)

    def pass_over(self, event: Event) -> None:
        """Take note of an event that is not to be told, since a later one may refer to it."""
        thread = self._thread
        _FORMATTERS[type(event)](self, event, "")
        self._thread = thread

    def place(self, turn_id: str, thread: str | None) -> None:
        """Say which thread a turn is in, if its start is not to be told."""
        if thread is not None:
            self._threads[turn_id] = intern(thread)

    def announce(self, title: str) -> None:
        """Put a divider before the next event, because it is from another session than the last."""
        self._title, self._day, self._thread, self._last_action = [title], "", None, ""

    def short(self, id: str) -> str:
        short = id[: self.id_chars]
        return short if short.isidentifier() else word(short)

    def _statement(self, verdict: Attribution) -> str:
        key = (verdict.people, verdict.relation, verdict.missing, verdict.guessed, verdict.how)
        if (lines := self._verdicts.get(key)) is None:
            if len(self._verdicts) > _REMEMBERED_VERDICTS:
                self._verdicts.clear()
            colour = "red" if verdict.altered else "yellow" if verdict.uncertain else "green"
            lines = self._verdicts[key] = self._entry("", "verdict", verdict.statement(self._name), colour, verdict.how)
        return self.layout.tagged(lines, self.short(verdict.event_id))

    def _qualifications(self, verdict: Attribution) -> str:
        text = ""
        for phrase in review_phrases(verdict.reviews, verdict.markers, self._name) if verdict.reviews else ():
            text += self._entry("", "detail", phrase)
        for caution in verdict.cautions if verdict.markers else ():
            text += self._entry("", "warning", caution, "yellow")
        return text

    def _from_a_tool(self, sources: list[Source]) -> str:
        values = [*{shortened(source.value, _SOURCE_CHARS): None for source in sources}]
        named = series(values if len(values) <= 2 else [values[0], f"{len(values) - 1} more values"])
        tools = [*{word(link.name): None for source in sources for link in source.chain[:1]}]
        return f"no person wrote {named}: from the result of {series(tools or ['a tool'])}"

    def _divider(self, thread: str | None) -> str:
        parts = [*self._title, f"{self.layout.day} UTC"] if self._day != self.layout.day else []
        self._day, self._title = self.layout.day, []
        if thread != self._thread:
            parts.append("main thread" if self._thread is None else f"thread {word(self._thread)}")
        return "\n" + self.layout.heading(self.layout.style.glyph("── ", "-- ") + self.layout.dot.join(parts))

    def _changes(self, event: Event) -> str:
        text = ""
        for change in event.corrections:
            old, new = (self._value(change[side], _ERROR_CHARS) for side in ("from", "to"))
            verb = "corrected" if change["applied"] else "tried, to no effect, to correct"
            line = f"{quoted(change['by_user'])} {verb} {word(change['field'])} from {old} to {new}"
            text += self._entry("", "detail", line + _because(change["reason"]), "magenta")
            if change["altered"]:
                text += self._entry("", "warning", f"that correction {_ALTERED}", "red")
        return text

    def _value(self, value: object, limit: int) -> str:
        return shortened(value, self._limit or limit)

    def _arguments(self, args: dict[str, Any]) -> str:
        return arguments(args, self._limit or _ARGUMENT_CHARS)

    def _action_named(self, id: str) -> str:
        return f"{self._actions.get(id, 'action')} ({self.short(id)})"

    def _message(self, event: ev.Message, time: str) -> str:
        self._thread = event.thread
        if event.meta and event.meta.get("placeholder"):
            line = f"in place of a message from {quoted(event.user_id)} that was not recorded: {event.text}"
            return self._entry(time, "other", line, "yellow")
        tag = f"from history, {self.short(event.id)}" if event.history else self.short(event.id)
        return self.layout.speech(time, event.user_id, event.text, tag)

    def _turn_start(self, event: ev.TurnStart, time: str) -> str:
        self._thread = event.thread
        self.place(event.turn_id, event.thread)
        if event.context_message_ids is None:
            self._timed_turns.add(event.turn_id)
        return self._entry(time, "aside", "turn begins", "dim")

    def _turn_end(self, event: ev.TurnEnd, time: str) -> str:
        """An ordinary end matters only where verdicts are guessed from timing."""
        timed = event.turn_id in self._timed_turns
        self._timed_turns.discard(event.turn_id)
        if event.status == "ok" and not timed and not event.corrections:
            return ""
        self._thread = self._threads.get(event.turn_id)
        if event.status == "ok":
            return self._entry(time, "aside", "turn ends", "dim")
        return self._entry(time, "aside", f"turn ends: {word(event.status)}", _colour_of(event.status))

    def _action(self, event: ev.AgentAction, time: str) -> str:
        self._thread = self._threads.get(event.turn_id)
        if self._thread is not None:
            self._threads[event.id] = self._thread
        self._actions[event.id] = name = intern(word(event.name))
        kind = "" if event.kind == "tool" else f"{word(event.kind)}: "
        return self._entry(time, "action", f"{kind}{name}({self._arguments(event.args)})", "bold")

    def _result(self, event: ev.AgentActionResult, time: str) -> str:
        status = event.status
        line = word(status)
        if event.action_id != self._last_action:
            line, self._last_action = f"{self._action_named(event.action_id)}: {line}", ""
            self._thread = self._threads.get(event.action_id, self._threads.get(event.turn_id))
        if event.duration_ms is not None:
            line += f" in {duration(event.duration_ms)}"
        if event.meta and status != "paused":  # a pause holds an adapter's notes for resuming
            worded = result_notes(event.meta)
            notes = [
                worded.get(name) or (word(name) if value is True else self._arguments({name: value}))
                for name, value in event.meta.items()
            ]
            line += f" [{', '.join(notes)}]"
        if event.error is not None:
            line += f": {self._value(event.error, _ERROR_CHARS)}"
        if event.output is not None:
            line += f"{':' if event.error is None else ', output'} {self._value(event.output, _RESULT_CHARS)}"
        mark = "ok" if status == "ok" else "failed" if status == "error" else "other"
        text = self._entry(time, mark, line, _colour_of(status))
        if event.args is not None:
            text += self._entry("", "warning", f"what really ran: ({self._arguments(event.args)})", "yellow")
        return text

    def _output(self, event: ev.AgentOutput, time: str) -> str:
        self._thread = self._threads.get(event.turn_id)
        return self.layout.speech(time, None, event.text)

    def _review(self, event: ev.Review, time: str) -> str:
        self._thread = self._threads.get(event.action_id)
        line = f"{self._name(event.user_id)} reviewed {self._action_named(event.action_id)}: {word(event.decision)}"
        if event.args is not None:
            line += f" ({self._arguments(event.args)})"
        return self._entry(time, "decision", line, "cyan")

    def _correction(self, event: ev.Correction, time: str) -> str:
        change = f"{word(event.field)} of {self.short(event.target_id)} to {self._value(event.value, _ERROR_CHARS)}"
        line = f"correction by {quoted(event.user_id)}: set {change}{_because(event.reason)}"
        return self._entry(time, "decision", line, "magenta")

    def _join(self, event: ev.ParticipantJoin, time: str) -> str:
        self._verdicts.clear()  # they may now be called something else
        name = ev.ERASED if event.erased else event.display_name
        known_as = f" as {self._value(name, _ARGUMENT_CHARS)}" if name else ""
        return self._entry(time, "aside", f"{quoted(event.user_id)} joined{known_as}", "dim")

    def _leave(self, event: ev.ParticipantLeave, time: str) -> str:
        return self._entry(time, "aside", f"{quoted(event.user_id)} left", "dim")

    def _note(self, event: ev.Note, time: str) -> str:
        return self._entry(time, "aside", f"note: {event.text}")

    def _gap(self, event: ev.Gap, time: str) -> str:
        since = f" since {event.since}" if event.since else ""
        line = f"gap: {counted(event.lost, 'event')} could not be written{since}{_because(event.reason)}"
        return self._entry(time, "problem", line, "red")

    def _erasure(self, event: ev.Erasure, time: str) -> str:
        line = f"{quoted(event.user_id)} erased the content of {counted(len(event.event_ids), 'event')}"
        return self._entry(time, "decision", line + _because(event.reason), "magenta") if event.event_ids else ""

    def _hold(self, event: ev.Hold, time: str) -> str:
        line = f"{quoted(event.user_id)} {'released the hold' if event.releases else 'put the session on hold'}"
        return self._entry(time, "decision", line + _because(event.reason), "magenta")

    def _silent(self, event: Event, time: str) -> str:
        return ""

    def _writer_end(self, event: ev.WriterEnd, time: str) -> str:
        if event.reason in ("complete", "idle"):
            return ""
        return self._entry(time, "aside", f"writer {word(event.w)} stopped: {word(event.reason)}", "dim")

    def _unknown(self, event: Event, time: str) -> str:
        fields = {name: value for name, value in vars(event).items() if name not in (*ENVELOPE, *ev.CHAIN_FIELDS)}
        return self._entry(time, "other", f"event of type {word(event.type)}: {self._arguments(fields)}", "dim")


def _because(reason: str) -> str:
    return f", reason: {shortened(reason, len(reason))}" if reason else ""


def _colour_of(status: str) -> str:
    return "dim" if status == "ok" else "red" if status == "error" else "yellow"


_FORMATTERS: dict[type[Event], Callable[[EventFormatter, Any, str], str]] = {
    ev.Message: EventFormatter._message,
    ev.TurnStart: EventFormatter._turn_start,
    ev.TurnEnd: EventFormatter._turn_end,
    ev.AgentAction: EventFormatter._action,
    ev.AgentActionResult: EventFormatter._result,
    ev.AgentOutput: EventFormatter._output,
    ev.Review: EventFormatter._review,
    ev.Correction: EventFormatter._correction,
    ev.ParticipantJoin: EventFormatter._join,
    ev.ParticipantLeave: EventFormatter._leave,
    ev.Note: EventFormatter._note,
    ev.Gap: EventFormatter._gap,
    ev.Erasure: EventFormatter._erasure,
    ev.Hold: EventFormatter._hold,
    ev.WriterStart: EventFormatter._silent,
    ev.Restatement: EventFormatter._silent,
    ev.WriterEnd: EventFormatter._writer_end,
    ev.UnknownEvent: EventFormatter._unknown,
}
