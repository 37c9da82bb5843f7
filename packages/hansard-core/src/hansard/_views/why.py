"""What `hansard why` prints."""

from typing import Any

from hansard._attribution.verdict import Attribution
from hansard._model import events as ev
from hansard._model.damage import NEEDS_KEY
from hansard._model.people import with_names
from hansard._model.phrases import counted
from hansard._queries.lookup import short_length
from hansard._queries.why import ChainEntry, Explanation
from hansard._views.event_formatter import EventFormatter
from hansard._views.formatting import word
from hansard._views.layout import Layout, speaker_columns
from hansard._views.terminal import Style
from hansard._views.transcript import event_json, verdict_json

_VALUE_CHARS = 2000
_SHOWN_STEPS = 40
_NOTES = {
    "question": "shown because it is how the agent answered the earlier request",
    "source": "shown because a value came from here",
    "interruption": "shown because it came during the turn",
}


def explanation_text(found: Explanation, style: Style) -> str:
    events = [entry.event for entry in found.chain]
    id_chars = short_length(event.id for event in events)
    speakers = speaker_columns(event.user_id for event in events if isinstance(event, ev.Message))
    layout = Layout(style, margin=id_chars, speakers=speakers)
    answered = {event.action_id for event in events if isinstance(event, ev.AgentActionResult)}
    unfinished = {event.id for event in events} - answered
    formatter = EventFormatter(layout, id_chars, names=found.names, unfinished=unfinished, limit=_VALUE_CHARS)
    sources = [source.describe() for source in found.verdict.sources] if found.verdict else []
    sections = [
        _answer(found, layout) + _chain(found, formatter),
        layout.section("cited, and not in the log", [word(id) for id in found.missing]),
        layout.section("where its values came from", sources),
        layout.section("what would have made it certain", found.remedies),
        "".join(map(layout.damage, found.damage)),
        layout.heading(f"! {NEEDS_KEY}", "yellow") * found.needs_key,
    ]
    return "\n".join(filter(None, sections))


def explanation_json(found: Explanation) -> dict[str, Any]:
    return {
        "hansard_why_version": 1,
        "sid": found.sid,
        "event": event_json(found.event, None),
        "attribution": found.verdict and verdict_json(found.verdict),
        "chain": [
            {"sid": sid, "thread": thread, "role": role, "event": event_json(event, verdict)}
            for sid, thread, event, verdict, role in found.chain
        ],
        "sources": [source.to_json_dict() for source in found.verdict.sources] if found.verdict else [],
        "missing": found.missing,
        "remedies": found.remedies,
        "damage": [damage.to_json_dict() for damage in found.damage],
        "names": found.names,
        "needs_key": found.needs_key,
    }


def _answer(found: Explanation, layout: Layout) -> str:
    event = found.event
    what = (
        f"action {word(event.name)}" if isinstance(event, ev.AgentAction) else word(event.type.removeprefix("agent."))
    )
    text = layout.heading(layout.dot.join((what, word(event.id), f"session {word(found.sid)}")))
    if found.verdict:
        return text + _verdict(found.verdict, found.names, layout)
    if isinstance(event, ev.Message | ev.TurnStart):
        effects = counted(
            sum(entry.role == "effect" for entry in found.chain), "action or output", "actions and outputs"
        )
        link = "is named in the verdict on" if isinstance(event, ev.Message) else "holds"
        text += layout.heading(f"  In this session it {link} {effects}.", "")
    return text


def _verdict(verdict: Attribution, names: dict[str, str], layout: Layout) -> str:
    how = f"{verdict.how} ({verdict.method})"
    lines = [how, verdict.evidence, *([f"markers: {', '.join(verdict.markers)}"] if verdict.markers else [])]
    statement = layout.heading(f"  {verdict.statement(with_names(names))}", "yellow" if verdict.uncertain else "green")
    return statement + "".join(layout.heading(f"  {line}", "") for line in lines)


def _chain(found: Explanation, formatter: EventFormatter) -> str:
    layout, hidden = formatter.layout, _left_out(found.chain)
    several = len({entry.sid for entry in found.chain}) > 1
    text, sid, skipping = [], None, False
    for entry in found.chain:
        if entry.event.id in hidden or (entry.role == "result" and vars(entry.event)["action_id"] in hidden):
            if not skipping:
                text.append(
                    layout.entry("", "aside", f"{len(hidden):,} like these are left out; --json has all", "dim")
                )
            skipping = True
            continue
        if several and entry.sid != sid:
            formatter.announce(f"session {word(sid := entry.sid)}")
        if isinstance(entry.event, ev.AgentAction | ev.AgentOutput):
            formatter.place(entry.event.turn_id, entry.thread)
        text.append(formatter.format(entry.event, entry.verdict))
        if entry.role == "subject" and sum(other.verdict is not None for other in found.chain) > 1:
            text.append(layout.entry("", "detail", "this is the event in question", "bold"))
        elif entry.role in _NOTES:
            text.append(layout.entry("", "detail", _NOTES[entry.role], "dim"))
    return "".join(text)


def _left_out(chain: list[ChainEntry]) -> set[str]:
    """The middle of a long run of retries, delegations or effects. People's words and reviews always stay."""
    steps = [entry.event.id for entry in chain if entry.verdict and entry.role != "subject"]
    return set(steps[_SHOWN_STEPS // 2 : -_SHOWN_STEPS // 2]) if len(steps) > _SHOWN_STEPS + 2 else set()
