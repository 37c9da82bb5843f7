"""Puts sessions on hold, and releases them."""

from pathlib import Path
from typing import NamedTuple

from hansard._integrity.holds import holds_in_force
from hansard._model.errors import UsageError
from hansard._model.ids import new_id
from hansard._queries.amending import new_segment, own_log, reason_given
from hansard._recorder import arguments
from hansard._store.chain import Key, find_keys
from hansard._store.layout import PathLike, StoredSession, find_sessions
from hansard._store.log import Log


class Held(NamedTuple):
    """A folder of a session that was put on hold or released, and the id of the event that records it."""

    folder: Path
    sid: str
    id: str


def hold(path: PathLike, *, by: str | int, reason: str, release: bool = False, key: Key = None) -> list[Held]:
    """Keep a session, or every session now under a root, from `prune` and `erase`. With `release`, end its holds.

    Either step is recorded in a new segment in each of the session's folders, and it may be live or damaged. If a keyed
    session's key is not given, or there is no hold to release, this raises UsageError and writes nothing.
    """
    user_id, reason, keys = arguments.user(by, "by"), reason_given(reason), find_keys(key)
    logs = [own_log(Log(session, keys), "release" if release else "hold") for session in find_sessions(path)]
    due = [(log, folder, _holds_in(log, folder) if release else []) for log in logs for folder in log.session.folders]
    if not (due := [(log, folder, ids) for log, folder, ids in due if ids or not release]):
        raise UsageError(f"no session in {path} is on hold")
    done = []
    for log, folder, ids in due:
        with new_segment(log, folder, "hansard hold") as session:
            id = new_id("e")
            session._event_writer.write(id, "hold", {"user_id": user_id, "releases": ids}, {"reason": reason})
        done.append(Held(folder, log.session.sid, id))
    return done


def _holds_in(log: Log, folder: Path) -> list[str]:
    """The ids of the holds that are in force when one of a session's folders is read alone."""
    return [each.id for each in holds_in_force(Log(StoredSession(log.session.sid, (folder,)), log.keys))]
