"""The transcript of one session or many, as text or as JSON, a piece at a time."""

from collections.abc import Callable, Container, Iterator
from itertools import chain, islice, starmap
from typing import Any

from hansard._attribution.verdict import Attribution
from hansard._attribution.wording import quoted
from hansard._model.events import Event, as_dict
from hansard._model.phrases import counted
from hansard._queries.playback import Playback, playbacks
from hansard._queries.scan import Unreadable
from hansard._store.chain import Key
from hansard._store.layout import PathLike, is_session
from hansard._views.layout import Layout, speaker_columns
from hansard._views.narrator import Narrator
from hansard._views.spelling import to_json, word
from hansard._views.terminal import PLAIN, Style

OnProblem = Callable[[str], object] | None

EVENTS_A_PIECE = 256
_LISTED_PEOPLE = 12


def transcript(
    path: PathLike,
    *,
    user: str | None = None,
    raw: bool = False,
    key: Key = None,
    style: Style = PLAIN,
    on_problem: OnProblem = None,
) -> Iterator[str]:
    """What `hansard replay` prints for a session or a root, in pieces that each end a line.

    With `user`, only what concerns that person; with `raw`, corrections are not applied. Corrections made without
    `key` (by default `HANSARD_KEY`) are flagged. Damage and unreadable sessions are part of the text, and `on_problem`
    gets the folder of each session that has any.
    """
    told = False
    for playback in _reporting(playbacks(path, user=user, raw=raw, key=key), on_problem):
        if isinstance(playback, Unreadable):
            pieces = iter([Layout(style).heading(f"! cannot read {playback}", "red")])
        else:
            pieces = _session(playback, style)
        if first := next(pieces, ""):
            yield "\n" * told + first
            yield from pieces
            told = True
    if not told:
        yield Layout(style).heading(f"nothing in {path} concerns {quoted(str(user))}", "")


def transcript_json(
    path: PathLike, *, user: str | None = None, raw: bool = False, key: Key = None, on_problem: OnProblem = None
) -> Iterator[str]:
    """What `hansard replay --json` prints: pieces of one JSON document. The arguments are those of `transcript`."""
    found = _reporting(playbacks(path, user=user, raw=raw, key=key), on_problem)
    totals = {"sessions": 0, "events": 0, "damaged_sessions": 0}
    if is_session(path):
        yield from chain.from_iterable(_session_json(only, totals) for only in found if isinstance(only, Playback))
        yield "\n"
        return
    unreadable = []
    yield f'{{"hansard_replay_version": 1, "root": {to_json(str(path))}, "sessions": ['
    for playback in found:
        if isinstance(playback, Unreadable):
            unreadable.append(playback.to_json_dict())
        else:
            yield ",\n" if totals["sessions"] else "\n"
            yield from _session_json(playback, totals)
    yield f'\n], "unreadable": {to_json(unreadable)}, "totals": {to_json(totals)}}}\n'


def event_json(event: Event, verdict: Attribution | None, unkeyed: Container[str] = ()) -> dict[str, Any]:
    """An event as plain values, with its verdict and the corrections aimed at it."""
    record = as_dict(event)
    if verdict:
        record["attribution"] = verdict_json(verdict)
    if event.corrections:
        record["corrections"] = [
            change | {"unkeyed": True} if change["correction_id"] in unkeyed else change for change in event.corrections
        ]
    return record


def verdict_json(verdict: Attribution) -> dict[str, Any]:
    record, lead = verdict.to_json_dict(), verdict.lead
    record["lead"] = lead and lead.to_json_dict()
    return record


def _reporting(found: Iterator[Playback | Unreadable], on_problem: OnProblem) -> Iterator[Playback | Unreadable]:
    for playback in found:
        if on_problem and isinstance(playback, Unreadable):
            on_problem(str(playback.folder))
        elif on_problem and isinstance(playback, Playback) and playback.has_problems:
            on_problem(str(playback.view.folder))
        yield playback


def _session(playback: Playback, style: Style) -> Iterator[str]:
    census = playback.census
    layout = Layout(style, margin=playback.id_chars, speakers=speaker_columns(census.messages))
    narrator = Narrator(
        layout,
        playback.id_chars,
        unfinished=census.unfinished_actions,
        unkeyed=playback.unkeyed,
        sources=playback.traced,
    )
    entries = playback.entries()
    first = list(islice(entries, 1))
    if not first and playback.user is not None and not playback.has_problems:
        return
    yield _header(playback, layout)
    told = starmap(narrator.tell, chain(first, entries))
    while piece := list(islice(told, EVENTS_A_PIECE)):
        yield "".join(piece)
    yield _footer(playback, layout)


def _header(playback: Playback, layout: Layout) -> str:
    census = playback.census
    people = [quoted(user) for user in census.participants]
    if len(people) > _LISTED_PEOPLE:
        people[_LISTED_PEOPLE - 1 :] = [f"and {len(people) - _LISTED_PEOPLE + 1:,} more"]
    facts = [f"people: {', '.join(people)}" if people else "nobody spoke"]
    if playback.user is not None:
        facts.append(f"only what concerns {quoted(playback.user)}")
    if "correction" in census.types:
        facts.append("raw: corrections are not applied" if playback.view.raw else "corrections are applied")
    if not playback.traced:
        facts.append("a long session: for where an action's values came from, use hansard why")
    title = [f"session {word(playback.view.sid)}", *(f"agent {word(name)}" for name in islice(census.agents, 3))]
    return layout.heading(layout.dot.join(title)) + layout.heading(layout.dot.join(facts), "")


def _footer(playback: Playback, layout: Layout) -> str:
    text = "".join(map(layout.damage, playback.view.damage))
    if turns := len(playback.census.unfinished_turns):
        text += layout.heading(f"! {counted(turns, 'turn')} never ended: still running, or the writer died", "yellow")
    return text and "\n" + text


def _session_json(playback: Playback, totals: dict[str, int]) -> Iterator[str]:
    view, census = playback.view, playback.census
    session = {
        "sid": view.sid,
        "session_dir": str(view.folder),
        "writers": sorted(census.writers),
        "participants": census.participants,
        "view": "raw" if view.raw else "corrected",
        "user": playback.user,
        "damage": [damage.to_json_dict() for damage in view.damage],
        "unkeyed_corrections": sorted(playback.unkeyed),
    }
    totals["sessions"] += 1
    totals["damaged_sessions"] += playback.has_problems
    yield f'{{"hansard_replay_version": 1, "session": {to_json(session)}, "events": ['
    lines = (to_json(event_json(event, verdict, playback.unkeyed)) for event, verdict in playback.entries())
    separator = "\n"
    while piece := list(islice(lines, EVENTS_A_PIECE)):
        totals["events"] += len(piece)
        yield separator + ",\n".join(piece)
        separator = ",\n"
    yield "\n]}"
