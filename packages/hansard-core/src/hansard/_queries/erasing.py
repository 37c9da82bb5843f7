"""Lists the content that an erasure is for, and erases it if asked to."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from hansard._integrity.holds import why_held
from hansard._integrity.keys import why_broken
from hansard._model.errors import HansardError, UsageError, WriterError
from hansard._model.events import Erasure, Event
from hansard._model.ids import new_id
from hansard._model.people import NOBODY_LISTED, People, PeopleSource, find_people
from hansard._queries.amending import new_segment, own_log, reason_given
from hansard._queries.lookup import locate
from hansard._queries.scan import Unreadable
from hansard._queries.selecting import OfEvent, OfUser, Selector, WithText, content_of
from hansard._queries.view import CitedSessions, View
from hansard._recorder import arguments
from hansard._store.chain import Key, Keys, find_keys
from hansard._store.layout import PathLike, StoredSession, find_sessions
from hansard._store.log import Log
from hansard._store.rewriting import erase_from, files_with_lines, remove_unfinished, survey
from hansard._store.segment import Fields, has_live_writer

T = TypeVar("T")

_IDS_PER_RECORD = 10_000
_HIDING = ("unreadable", "envelope", "version", "hidden")
"""The kinds of damage behind which content may lie unseen."""


class ListedEvent(NamedTuple):
    """An event that `erase` names. It holds none of the event's content."""

    folder: Path
    sid: str
    id: str
    type: str


@dataclass(frozen=True)
class Erasing:
    """What `erase` found, and with `applied` did."""

    applied: bool
    events: list[ListedEvent] = field(default_factory=list)
    """The events whose content goes."""
    fragments: list[Path] = field(default_factory=list)
    """The files whose last line a crash cut short. That line's content goes too, since it cannot be judged."""
    repeats: list[ListedEvent] = field(default_factory=list)
    """The events that stay, and still hold the string or the person's distinctive values."""
    obstacles: list[str] = field(default_factory=list)
    """Why nothing can be erased as things stand."""
    unreadable: list[Unreadable] = field(default_factory=list)
    """The sessions that could not be searched in full."""

    @property
    def ok(self) -> bool:
        """Everything was searched, and nothing stands in the way."""
        return not self.obstacles and not self.unreadable


@dataclass(frozen=True)
class _Plan:
    """What is to go from one session, the files that hold it, and the decisions that its verdicts need."""

    log: Log
    ids: dict[str, None]
    files: dict[Path, set[str]]
    """Each file that changes, with those of the ids that have content in it."""
    decisions: dict[str, Fields]


def erase(
    path: PathLike,
    *,
    user: str | int | None = None,
    event: str | None = None,
    text: str | None = None,
    by: str | int,
    reason: str,
    apply: bool = False,
    key: Key = None,
    people: PeopleSource = None,
    force: bool = False,
) -> Erasing:
    """Find the content of a `user` and their work, of one `event`, or that holds `text`. With `apply`, erase it.

    A `user` has all the ids that `people` gives them.
    `path` is a session or a root. Each session that changes first gets a record of who erased which events and why. If
    any of them is live, on hold, short of its key, damaged (unless `force`), or has the content in format 3, `apply`
    raises UsageError and changes nothing. An erasure that was interrupted is finished by the next.
    """
    user_id, reason, keys = arguments.user(by, "by"), reason_given(reason), find_keys(key)
    selector = _selector(path, user, event, text, keys, find_people(people))
    if isinstance(selector, WithText) and selector.is_in([reason, user_id]):
        raise UsageError("the record would hold the very text that is to be erased: word the reason without it")
    sessions, result = find_sessions(path), Erasing(apply)
    plans = _plans(Path(path).expanduser(), sessions, selector, keys, result, force=force)
    if apply and result.obstacles:
        others = f" (and {len(result.obstacles) - 1:,} more, which a dry run lists)" if result.obstacles[1:] else ""
        raise UsageError(f"nothing was erased: {result.obstacles[0]}{others}")
    for session in () if isinstance(selector, OfEvent) else sessions:
        result.repeats.extend(_repeats(session, selector, plans.get(session.sid)))
    try:
        for session in sessions if apply else ():
            remove_unfinished(session)
            if plan := plans.get(session.sid):
                _carry_out(plan, user_id, reason)
    except OSError as error:
        raise WriterError(f"the erasure stopped part way, and running it again will finish it: {error}") from error
    return result


def _selector(
    path: PathLike, user: object, event: str | None, text: str | None, keys: Keys, people: People
) -> Selector:
    if [user, event, text].count(None) != 2:
        raise UsageError("say what to erase with just one of user, event and text")
    if event is not None:
        view, found = locate(path, arguments.text("event", event), key=keys)
        return OfEvent(view.sid, found.id)
    if text is None:
        return OfUser(people.ids_of(arguments.user(user, "user")))
    if not arguments.text("text", text).strip():
        raise UsageError("the text to erase is empty")
    return WithText(text)


def _plans(
    root: Path, sessions: list[StoredSession], selector: Selector, keys: Keys, result: Erasing, *, force: bool
) -> dict[str, _Plan]:
    """The plan for each session that has something to erase. What is found on the way is entered in `result`."""
    # Keys are checked only where something is to be erased. Elsewhere a wrong one would cloud verdicts for nothing.
    cited, plans = CitedSessions(root, None, NOBODY_LISTED, sessions), {}
    for session in sessions:
        cited.trim()
        try:
            view = View(session, cited)
            if plan := _plan(view, selector, keys, result, force=force):
                plans[session.sid] = plan
            by_verdict = isinstance(selector, OfUser)  # any damage may have cut the link from a person to their work
            if hiding := [each for each in view.damage if each.kind in _HIDING or (by_verdict and each.is_problem)]:
                result.unreadable.append(Unreadable(session.folder, str(hiding[0])))
        except (HansardError, OSError) as error:
            result.unreadable.append(Unreadable(session.folder, str(error)))
    return plans


def _plan(view: View, selector: Selector, keys: Keys, result: Erasing, *, force: bool) -> _Plan | None:
    log = Log(view._log.session, keys)
    chosen = selector.chosen(view)
    if chosen and (joins := view._state.joins):
        chosen = joins.with_copies(chosen)
    recorded = {id for record, _ in view._log.records(Erasure) if not record.altered for id in record.event_ids}
    events = view._log.events() if chosen or recorded else ()
    types = {each.id: each.type for each in events if each.id in recorded or (each.id in chosen and _has_any(each))}
    if not types and not any(each.torn for each in view.damage):
        return None
    surveys = {path: survey(path, types) for path in files_with_lines(log.session)}
    present = {id for each in surveys.values() for id in each.ids}
    if not present and not any(selector.is_in_fragment(line) for each in surveys.values() for line in each.fragments):
        return None
    ids = {id: None for id in types if id in present}
    result.events.extend(ListedEvent(view.folder, view.sid, id, types[id]) for id in ids)
    result.fragments.extend(path for path, each in surveys.items() if each.fragments)
    result.obstacles.extend(each.obstacle for each in surveys.values() if each.obstacle)
    try:
        log = own_log(log, "erase from")
        _check(log, force=force)
    except UsageError as error:
        result.obstacles.append(str(error))
    files = {path: each.ids for path, each in surveys.items() if each.ids or each.fragments}
    return _Plan(log, ids, files, _decisions(view))


def _decisions(view: View) -> dict[str, Fields]:
    """All that reading decided from content, by the id of the event that it was decided of."""
    decisions = {id: decision.to_json_dict() for id, decision in view._attributor.decisions().items()}
    for id, originals in view._state.joins.decisions().items() if view._state.joins else ():
        decisions.setdefault(id, {})["original_ids"] = originals
    return decisions


def _has_any(event: Event) -> bool:
    """Whether an event has content, or is erased here and so may have some in a copy."""
    return bool(event.erased or content_of(event))


def _check(log: Log, *, force: bool) -> None:
    """Raise UsageError if a session must not be changed now."""
    where = f"the session in {log.session.folder}"
    if held := why_held(log):
        raise UsageError(f"{where} must be released first, since {held}")
    if live := next(filter(has_live_writer, log.files), None):
        raise UsageError(f"{where} is live: a writer has {live.name} open, and must close it first")
    if not force and (broken := why_broken(log, "erase from it as it is")):
        raise UsageError(f"{where} {broken}")


def _repeats(session: StoredSession, selector: Selector, plan: _Plan | None) -> list[ListedEvent]:
    found = []
    with suppress(HansardError, OSError):  # the session is listed as unreadable already
        for event in Log(session, None).events():
            if plan and event.id in plan.ids:
                event.__dict__ = {name: value for name, value in vars(event).items() if name not in content_of(event)}
            if selector.is_repeated_in(event):
                found.append(ListedEvent(session.folder, session.sid, event.id, event.type))
    return found


def _carry_out(plan: _Plan, user_id: str, reason: str) -> None:
    """Give each folder its record before any line changes, so that every moment verifies."""
    for folder in dict.fromkeys(path.parent for path in plan.files):
        _write_record(plan, folder, user_id, reason)
    for path in plan.files:
        erase_from(path, plan.ids)


def _write_record(plan: _Plan, folder: Path, user_id: str, reason: str) -> None:
    """List what goes from one folder. The decisions come first, since verdicts need them once an id is listed."""
    here = {id for path, held in plan.files.items() if path.parent == folder for id in held}
    decisions, ids = _in_parts([*plan.decisions.items()]), _in_parts([id for id in plan.ids if id in here])
    records: list[Fields] = [{"event_ids": [], "decisions": dict(part)} for part in decisions[:-1]]
    records.append({"event_ids": ids[0], "decisions": dict(decisions[-1])})
    records += [{"event_ids": part} for part in ids[1:]]
    with new_segment(plan.log, folder, "hansard erase") as session:
        for record in records:
            session._event_writer.write(new_id("e"), Erasure.type, {"user_id": user_id, **record}, {"reason": reason})


def _in_parts(items: list[T]) -> list[list[T]]:
    """At least one list, and none so long that its line could pass the limit."""
    return [items[start : start + _IDS_PER_RECORD] for start in range(0, len(items) or 1, _IDS_PER_RECORD)]
