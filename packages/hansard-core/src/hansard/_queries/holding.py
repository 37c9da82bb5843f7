"""Puts sessions on hold, and releases them."""

from pathlib import Path
from typing import NamedTuple

from hansard._integrity.holds import holds_in_force
from hansard._model.errors import UsageError
from hansard._model.ids import new_id
from hansard._queries.amending import new_segment, own_log, reason_given
from hansard._recorder import arguments
from hansard._store.chain import Key, find_keys
from hansard._store.layout import PathLike, find_sessions
from hansard._store.log import Log


class Held(NamedTuple):
    """A session that was put on hold or released, and the id of the event that records it."""

    folder: Path
    sid: str
    id: str


def hold(path: PathLike, *, by: str | int, reason: str, release: bool = False, key: Key = None) -> list[Held]:
    """Keep a session, or every session now under a root, from `prune` and `erase`. With `release`, end its holds.

    Either step is recorded in a new segment of the session, which may be live or damaged. If a keyed session's key
    is not given, or there is no hold to release, this raises UsageError and writes nothing.
    """
    user_id, reason, keys = arguments.user(by, "by"), reason_given(reason), find_keys(key)
    logs = [own_log(Log(session, keys), "release" if release else "hold") for session in find_sessions(path)]
    due = [(log, [each.id for each in holds_in_force(log)] if release else []) for log in logs]
    if not (due := [(log, ids) for log, ids in due if ids or not release]):
        raise UsageError(f"no session in {path} is on hold")
    done = []
    for log, ids in due:
        with new_segment(log, "hansard hold") as session:
            id = new_id("e")
            session._event_writer.write(id, "hold", {"user_id": user_id, "releases": ids}, {"reason": reason})
        done.append(Held(log.session.folder, log.session.sid, id))
    return done
