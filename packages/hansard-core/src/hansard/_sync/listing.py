"""Keeps the list of a root's folders up to date, and says which sessions have changed.

`SessionFinder` gives the same sessions. It is not used here since a sidecar asks every second, and needs the files too.
"""

import os
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hansard._integrity.pruned import FOLDER as PRUNED
from hansard._sync.copies import Report
from hansard._sync.folders import Folder, entries_checksum, folder_version, read_folder
from hansard._sync.notes import FEW, read_notes, write_notes
from hansard._sync.watching import Watch

SWEEP_S = 60.0
"""A watched folder is looked at this often even so, since a network's file system does not announce every change."""


class Listing:
    """A listing reads a folder again only if its version or its names have changed, in this run or since another.

    A look lists each folder and takes each segment's status. With `watch`, later ones go where the system saw a change.
    """

    def __init__(self, root: Path, notes: Path | None, *, watch: bool = False) -> None:
        self.folders: dict[str, Folder] = {}
        """Each folder under the root, by its path."""
        self._root, self._notes = os.fspath(root), notes
        self._sessions: dict[str, dict[str, Folder]] = {}
        self._odd: dict[str, Folder] = {}
        """The folders that have strays, or whose files of events may be exports."""
        self._changed: dict[str, None] = {}
        self._identities: dict[tuple[int, int], str] = {}
        self._failures: dict[str, str] = {}
        self._noted: dict[str, tuple[str, int, dict[str, str]]] | None = None
        """For each folder that an earlier run found ordinary: its version, entries and names."""
        self._unnoted = 0
        self._watch: Watch | None = None
        self._unwatched: set[str] = set()
        self._unannounced: set[str] = set()
        self._sweep: deque[str] = deque()
        self._swept_at = 0.0
        if watch:
            with suppress(OSError):
                self._watch = Watch()

    def look(self, report: Report, *, everywhere: bool = True) -> list[str]:
        """Return the ids of the sessions that may have changed. Raises OSError if the root is not there."""
        status = os.stat(self._root)
        is_known = self._identities.get((status.st_dev, status.st_ino)) == self._root and self._root in self.folders
        was_enough = not everywhere and is_known and self._watch and self._look_where_told(self._watch)
        # A record of pruning that got ahead of the lines that it lists would keep them out of the destination.
        if not was_enough or PRUNED in self._changed:
            self._look_everywhere()
        for failure in self._failures.values():
            report(failure)
        for folder in self._odd.values():
            for path in folder.strays if self.is_log(folder.path) else ():
                report(f"{path} was not copied: a segment must be a plain, gzip or xz file, named after its writer")
        # Whether an odd folder counts depends on others.
        changed, self._changed = self._changed | {each.sid: None for each in self._odd.values() if each.sid}, {}
        return list(changed)

    def session_ids(self) -> list[str]:
        return list(self._sessions)

    def folders_of(self, sid: str) -> list[Folder]:
        return [folder for folder in self._sessions.get(sid, {}).values() if self.is_log(folder.path)]

    def is_log(self, path: str) -> bool:
        """Return False if a folder's files of events are under names that no writer gives, and lie beside sessions."""
        if self.folders[path].has_writers_files or not self.folders[path].subfolders:
            return True
        below = os.path.join(path, "")
        return not any(each.sid and other.startswith(below) for other, each in self.folders.items())

    def save(self) -> None:
        """Note the ordinary folders for a later run, once reading the new ones again would cost more than that."""
        if self._unnoted > max(FEW, len(self.folders) // 20):
            ordinary = (each for each in self.folders.values() if each.is_ordinary and each.version)
            write_notes(self._notes, {each.path: (each.version, each.entries, each.names) for each in ordinary})
            self._unnoted = 0

    def close(self) -> None:
        if self._watch:
            self._watch.close()
            self._watch = None

    def _look_everywhere(self) -> None:
        if self._noted is None:
            self._noted = read_notes(self._notes) or {}
        self._identities, self._failures, self._unwatched, self._unannounced = {}, {}, set(), set()
        self._sweep, self._swept_at = deque(), time.monotonic()
        for path in self.folders.keys() - self._walk([self._root], known_too=True):
            self._replace(path, None)
        self._noted = {}

    def _look_where_told(self, watch: Watch) -> bool:
        """Look at the folders that the watch names, and at a share of the others. False if that is not enough."""
        told = watch.changes()
        if told.incomplete:
            return False
        if self._unannounced - told.folders - told.new:
            self.close()
            return False
        for path in told.new - self.folders.keys():
            if parent := self.folders.get(os.path.dirname(path)):
                parent.subfolders.append(path)
        named, self._failures = told.folders | told.new | self._unwatched | self._failures.keys(), {}
        known = {path: self.folders.get(path) for path in named}
        self._walk(sorted(named))
        swept = {path: self.folders[path] for path in self._due() if path in self.folders and path not in named}
        before = {path: folder.states for path, folder in swept.items()}
        found = self._walk(swept)
        # A change made just now is announced by the next round. If it is not, the watch is of no use on this disk.
        self._unannounced = {path for path in found & swept.keys() if self.folders[path].states != before[path]}
        self._unannounced |= {path for path in found - swept.keys() if os.path.dirname(path) in swept}
        return not any(self._has_lost_folders(path, old) for path, old in (known | swept).items() if old)

    def _due(self) -> list[str]:
        """Return the folders whose turn it is, so that each has one in every `SWEEP_S`."""
        before, self._swept_at = self._swept_at, time.monotonic()
        count = min(FEW + int(len(self.folders) * (self._swept_at - before) / SWEEP_S), len(self.folders))
        if len(self._sweep) < count:
            self._sweep.extend(self.folders)
        return [self._sweep.popleft() for _ in range(count)]

    def _has_lost_folders(self, path: str, old: Folder) -> bool:
        now = self.folders.get(path)
        return now is not old and bool(set(old.subfolders).difference(now.subfolders if now else ()))

    def _walk(self, tops: Iterable[str], *, known_too: bool = False) -> set[str]:
        """Look at folders and at the new ones below them, and return those that are there."""
        waiting, found = list(tops), set()
        for path in waiting:
            old = self.folders.get(path)
            try:
                folder = self._look_at(path, old, watch=known_too or not old)
            except OSError as error:
                if path == self._root:
                    self._identities = {}
                    raise
                folder = None
                if not isinstance(error, FileNotFoundError):
                    self._failures[path] = f"{path} cannot be listed: {error.strerror or error}"
            if folder is not old:
                self._replace(path, folder)
            if folder:
                found.add(path)
                waiting += [each for each in folder.subfolders if known_too or each not in self.folders]
        return found

    def _look_at(self, path: str, old: Folder | None, *, watch: bool) -> Folder | None:
        """Return a folder as it is now, or None if a link has led to it already."""
        status = os.stat(path)
        if self._identities.setdefault((status.st_dev, status.st_ino), path) != path:
            return None
        if watch and self._watch:
            if not self._watch.add(path):
                self._unwatched.add(path)
            status = os.stat(path)  # only changes from here on are announced
        version, entries = folder_version(status), entries_checksum(os.listdir(path))
        if old and (old.version, old.entries) == (version, entries):
            folder = old
        elif self._noted and (noted := self._noted.get(path)) and (noted[0], noted[1]) == (version, entries):
            sid = path.rpartition(os.sep)[2]
            folder = Folder(path, version, entries, sid, noted[2], has_writers_files=True, is_ordinary=True)
        else:
            folder = read_folder(path, status)
            self._unnoted += folder.is_ordinary
        if (states := folder.file_states()) != folder.states and folder.sid:
            folder.states = states
            self._changed[folder.sid] = None
        return folder

    def _replace(self, path: str, new: Folder | None) -> None:
        self._odd.pop(path, None)
        if (old := self.folders.pop(path, None)) and old.sid:
            self._changed[old.sid] = None
            del self._sessions[old.sid][path]
            if not self._sessions[old.sid]:
                del self._sessions[old.sid]
        if new:
            self.folders[path] = new
        if new and new.sid:
            self._sessions.setdefault(new.sid, {})[path] = new
            if new.strays or not new.has_writers_files:
                self._odd[path] = new
