"""The transcript of one session or many, as text or as JSON, a piece at a time."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice, starmap
from typing import Any

from hansard._attribution.verdict import Attribution
from hansard._model.damage import NEEDS_KEY
from hansard._model.events import Event, as_dict
from hansard._model.people import PeopleSource, find_people, with_names
from hansard._model.phrases import counted
from hansard._queries.find.filters import AnyOf
from hansard._queries.replay import Replay, Selection, replays
from hansard._queries.scan import Unreadable
from hansard._store.chain import Key
from hansard._store.layout import PathLike, is_session
from hansard._views.event_formatter import EventFormatter
from hansard._views.formatting import to_json, word
from hansard._views.layout import Layout, speaker_columns
from hansard._views.terminal import PLAIN, Style

OnProblem = Callable[[str], object] | None

EVENTS_A_PIECE = 256
_LISTED_PEOPLE = 12


def transcript(
    path: PathLike,
    *,
    user: AnyOf = None,
    thread: AnyOf = None,
    raw: bool = False,
    key: Key = None,
    people: PeopleSource = None,
    style: Style = PLAIN,
    on_problem: OnProblem = None,
) -> Iterator[str]:
    """What `hansard replay` prints for a session or a root, in pieces that each end a line.

    With `user` or `thread`, only what concerns any of those. `raw`, `key` and `people` are as for `load`.
    Damage and unreadable sessions are part of the text, and `on_problem`
    gets the folder of each session that has any.
    """
    told, left_unchecked, known = False, False, find_people(people)
    selection = Selection.of(user, thread, known)
    for replay in _reporting(replays(path, selection, raw=raw, key=key, people=known), on_problem):
        if isinstance(replay, Unreadable):
            pieces = iter([Layout(style).heading(f"! cannot read {replay}", "red")])
        else:
            pieces = _session(replay, style)
        if first := next(pieces, ""):
            yield "\n" * told + first
            yield from pieces
            told = True
        elif isinstance(replay, Replay):
            left_unchecked |= replay.view.needs_key
    if not told:
        yield Layout(style).heading(f"nothing in {path} concerns {selection}", "")
    if left_unchecked:
        yield Layout(style).heading(f"! part of the log is {NEEDS_KEY}", "yellow")


def transcript_json(
    path: PathLike,
    *,
    user: AnyOf = None,
    thread: AnyOf = None,
    raw: bool = False,
    key: Key = None,
    people: PeopleSource = None,
    on_problem: OnProblem = None,
) -> Iterator[str]:
    """What `hansard replay --json` prints: pieces of one JSON document. The arguments are those of `transcript`."""
    known = find_people(people)
    found = _reporting(replays(path, Selection.of(user, thread, known), raw=raw, key=key, people=known), on_problem)
    totals = {"sessions": 0, "events": 0, "damaged_sessions": 0}
    if is_session(path):
        yield from chain.from_iterable(_session_json(only, totals) for only in found if isinstance(only, Replay))
        yield "\n"
        return
    unreadable = []
    yield f'{{"hansard_replay_version": 1, "root": {to_json(str(path))}, "sessions": ['
    for replay in found:
        if isinstance(replay, Unreadable):
            unreadable.append(replay.to_json_dict())
        else:
            yield ",\n" if totals["sessions"] else "\n"
            yield from _session_json(replay, totals)
    yield f'\n], "unreadable": {to_json(unreadable)}, "totals": {to_json(totals)}}}\n'


def event_json(event: Event, verdict: Attribution | None) -> dict[str, Any]:
    """An event as plain values, with its verdict and the corrections aimed at it."""
    record = as_dict(event)
    if verdict:
        record["attribution"] = verdict_json(verdict)
    if event.corrections:
        record["corrections"] = event.corrections
    if event.altered:
        record["altered"] = True
    return record


def verdict_json(verdict: Attribution) -> dict[str, Any]:
    record, lead = verdict.to_json_dict(), verdict.lead
    record["lead"] = lead and lead.to_json_dict()
    return record


def names_in(event: Event, verdict: Attribution | None, names: Mapping[str, str]) -> dict[str, str]:
    """Return the known names of an event's author, candidates and reviewers, by user id."""
    ids = [author] if type(author := vars(event).get("user_id")) is str else []
    if verdict:
        ids += [*verdict.people, *(review.user_id for review in verdict.reviews)]
    return {id: name for id in ids if (name := names.get(id))}


def _reporting(found: Iterator[Replay | Unreadable], on_problem: OnProblem) -> Iterator[Replay | Unreadable]:
    for replay in found:
        if on_problem and isinstance(replay, Unreadable):
            on_problem(str(replay.folder))
        elif on_problem and isinstance(replay, Replay) and replay.view.has_problems:
            on_problem(str(replay.view.folder))
        yield replay


def _session(replay: Replay, style: Style) -> Iterator[str]:
    counts = replay.counts
    layout = Layout(style, margin=replay.id_chars, speakers=speaker_columns(counts.messages))
    formatter = EventFormatter(
        layout, replay.id_chars, names=replay.view.names, unfinished=counts.unfinished_actions, sources=replay.traced
    )
    entries = replay.entries()
    first = list(islice(entries, 1))
    if not first and replay.selection and not replay.view.has_problems:
        return
    yield _header(replay, layout)
    told = starmap(formatter.format, chain(first, entries))
    while piece := list(islice(told, EVENTS_A_PIECE)):
        yield "".join(piece)
    yield _footer(replay, layout)


def _header(replay: Replay, layout: Layout) -> str:
    counts = replay.counts
    people = [*map(with_names(replay.view.names), counts.participants)]
    if len(people) > _LISTED_PEOPLE:
        people[_LISTED_PEOPLE - 1 :] = [f"and {len(people) - _LISTED_PEOPLE + 1:,} more"]
    facts = [f"people: {', '.join(people)}" if people else "nobody spoke"]
    if replay.selection:
        facts.append(f"only what concerns {replay.selection}")
    if "correction" in counts.types:
        facts.append("raw: corrections are not applied" if replay.view.raw else "corrections are applied")
    if not replay.traced:
        facts.append("a long session: for where an action's values came from, use hansard why")
    title = [f"session {word(replay.view.sid)}", *(f"agent {word(name)}" for name in islice(counts.agents, 3))]
    text = layout.heading(layout.dot.join(title)) + layout.heading(layout.dot.join(facts), "")
    if replay.view.has_problems:
        text += layout.heading("! part of this log is damaged or was altered, as listed at the end", "red")
    return text + (layout.heading(f"! {NEEDS_KEY}", "yellow") if replay.view.needs_key else "")


def _footer(replay: Replay, layout: Layout) -> str:
    text = "".join(map(layout.damage, replay.view.damage))
    if turns := len(replay.counts.unfinished_turns):
        text += layout.heading(f"! {counted(turns, 'turn')} never ended: still running, or the writer died", "yellow")
    return text and "\n" + text


def _session_json(replay: Replay, totals: dict[str, int]) -> Iterator[str]:
    view, counts, names = replay.view, replay.counts, replay.view.names
    session = {
        "sid": view.sid,
        "session_dir": str(view.folder),
        "writers": counts.writers,
        "participants": counts.participants,
        "view": "raw" if view.raw else "corrected",
        "user": ", ".join(replay.selection.users) or None,
        "threads": replay.selection.threads,
        "names": {user: name for user in counts.participants if (name := names.get(user))},
        "damage": [damage.to_json_dict() for damage in view.damage],
        "needs_key": view.needs_key,
    }
    totals["sessions"] += 1
    totals["damaged_sessions"] += replay.view.has_problems
    yield f'{{"hansard_replay_version": 1, "session": {to_json(session)}, "events": ['
    lines = (to_json(event_json(event, verdict)) for event, verdict in replay.entries())
    separator = "\n"
    while piece := list(islice(lines, EVENTS_A_PIECE)):
        totals["events"] += len(piece)
        yield separator + ",\n".join(piece)
        separator = ",\n"
    yield "\n]}"
