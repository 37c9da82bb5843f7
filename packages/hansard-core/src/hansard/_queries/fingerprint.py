"""This module tells, without reading a session, whether anything that its verdicts rest on has changed."""

from dataclasses import dataclass
from hashlib import sha256

from hansard._model.errors import HansardError
from hansard._model.version import __version__
from hansard._queries.view import View
from hansard._store.log import Log

MAX_CITED_SESSIONS = 64
_RULES = 4
"""Raise it with any change to the rules, or to what is kept beside a fingerprint."""


@dataclass(frozen=True)
class Fingerprint:
    """A Fingerprint stands for the files of a session and of those it cites, the keys, the people and the version."""

    cites: list[str]
    digest: str

    @classmethod
    def of(cls, view: View, cites: list[str]) -> "Fingerprint | None":
        """Return a view's fingerprint, or None if a file is so new that a change to it might not be noticed."""
        logs = [cited._log if (cited := view.sibling(sid)) else None for sid in cites]
        return cls(cites, _digest(view, logs)) if all(log.settled for log in (view._log, *logs) if log) else None

    def matches(self, view: View) -> bool:
        """Return whether all is as it was when the fingerprint was taken."""
        try:
            return self.digest == _digest(view, [view._cited.current_log(sid, view) for sid in self.cites])
        except (HansardError, OSError):
            return False


def cited_at_any_remove(view: View) -> list[str] | None:
    """Return the ids of the sessions that a view cites, and that those cite. None if they are too many to track."""
    sids = view._cited_sids()
    for sid in sids:
        if len(sids) > MAX_CITED_SESSIONS:
            return None
        if cited := view.sibling(sid):
            sids += [each for each in cited._cited_sids() if each not in sids]
    return sids


def _digest(view: View, cited: list[Log | None]) -> str:
    files = [
        log and (log.session.sid, [(str(path), state) for path, state in log.files.items()], len(log.unread))
        for log in (view._log, *cited)
    ]
    return sha256(ascii((__version__, _RULES, view._cited.keys, view._cited.people.digest, files)).encode()).hexdigest()
