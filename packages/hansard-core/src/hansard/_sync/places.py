"""Says where a destination root keeps each session, without looking through the root each time.

The notes are in the root itself, so that a run on a new machine has them, and all runs share them. They are used only
while every folder that has subfolders is as they say. Anything else makes a run look through the whole root.
"""

import os
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from hansard._model import platform
from hansard._store.layout import PLACES
from hansard._store.segment import make_folders
from hansard._sync.copies import unreported
from hansard._sync.folders import folder_version
from hansard._sync.listing import Listing
from hansard._sync.notes import FEW, read_notes, write_notes

TRUSTED_S = 3600.0
"""The notes last this long, since they do not show what is put inside the folder of a session."""
_MOST_PARENTS = 16


@dataclass
class _Found:
    """What a look through the root found. Paths are relative to the root."""

    at: float = 0.0
    versions: dict[str, str] = field(default_factory=dict)
    """The version of each folder below the root that has subfolders, or no session."""
    parents: list[str] = field(default_factory=list)
    """The folders that hold most sessions. Each session is looked for in each, under its id."""
    others: dict[str, list[str]] = field(default_factory=dict)
    """The folders that would not be found in that way, by their sessions' ids."""
    layout: str = ""
    """A checksum of `parents` and `others`."""


class Places:
    """Places knows the folders of a root in which a session may be, at any depth and under any name."""

    def __init__(self, root: Path) -> None:
        self._root, self._notes = root, root / PLACES
        self._listing = Listing(root, self._notes / "folders")
        self._found = _Found()
        self._version: str | None = None
        """The version that the root has if only `sync` has changed it."""
        self._has_notes = False
        self._made = 0
        self.has_looked = False
        """Whether it has looked through the root since `update` was last called."""

    @property
    def layout(self) -> str:
        return self._found.layout

    def of(self, sid: str) -> list[str]:
        """Return the paths at which a session may be, besides the folder of its name directly under the root."""
        below = (*(os.path.join(parent, sid) for parent in self._found.parents), *self._found.others.get(sid, ()))
        return [self._path(path) for path in below]

    def update(self) -> None:
        """Look through the root unless it is as this run or another last saw it."""
        self.has_looked = False
        if self._is_current():
            return
        with self._locked() as locked:
            if locked and (head := read_notes(self._notes / "root")):
                if head["at"] != self._found.at and (below := read_notes(self._notes / "below")):
                    self._found = _Found(**below)
                self._version, self._has_notes = head["version"], head["at"] == self._found.at
                if self._is_current():
                    return
        self.look()

    def look(self) -> None:
        """Look through the whole root, and leave notes if it is large."""
        with self._locked() as locked:  # or another run's new session would outdate what is found
            started, version = time.time(), self._root_version()
            self._listing.look(unreported)
            self._found, self._version, self._made = self._summary(started), version, 0
            self._has_notes, self.has_looked = len(self._listing.folders) > FEW, True
            if locked:
                self._save()
        if self._has_notes and not locked:
            with suppress(OSError), self._changing_root():
                self._notes.mkdir(0o700, exist_ok=True)
            with self._locked() as locked:
                if locked:
                    self._save()

    def make(self, folder: Path) -> list[Path]:
        """Make a session's folder if it is missing, and return the folders that were made."""
        if folder.is_dir():
            return []
        self._made += 1
        with self._locked() as locked, self._changing_root():
            before = self._root_version()
            made = make_folders(folder)
            if locked and (head := read_notes(self._notes / "root")) and head["version"] == before:
                write_notes(self._notes / "root", head | {"version": self._root_version()})
        return made

    def finish(self) -> None:
        """Leave notes in a root that this run has made large."""
        if not self._has_notes and self._made + len(self._listing.folders) > FEW:
            with suppress(OSError):
                self.look()

    def _summary(self, at: float) -> _Found:
        top = len(os.path.join(self._root, ""))
        folders = [(path[top:], each) for path, each in self._listing.folders.items()]
        versions = {path: each.version or "" for path, each in folders if path and (each.subfolders or not each.sid)}
        places = [(each.sid, *os.path.split(path)) for path, each in folders if each.sid and each.sid != path]
        sizes = Counter(parent for sid, parent, name in places if name == sid)
        found = _Found(at, versions, [parent for parent, _ in sizes.most_common(_MOST_PARENTS)])
        for sid, parent, name in places:
            if (name != sid or parent not in found.parents) and self._listing.is_log(self._path(parent, name)):
                found.others.setdefault(sid, []).append(os.path.join(parent, name))
        others = sorted((sid, path) for sid, paths in found.others.items() for path in paths)
        found.layout = str(zlib.crc32(ascii((sorted(found.parents), others)).encode()))
        return found

    def _path(self, *names: str) -> str:
        return os.path.join(self._root, *filter(None, names))

    def _save(self) -> None:
        self._listing.save()
        # The root's version is kept apart, since each new session changes it.
        write_notes(self._notes / "below", vars(self._found))
        write_notes(self._notes / "root", {"at": self._found.at, "version": self._version})

    def _is_current(self) -> bool:
        if not (self._has_notes and 0 <= time.time() - self._found.at < TRUSTED_S):
            return False
        try:
            return self._version == self._root_version() and all(
                folder_version(os.stat(self._path(path))) == version for path, version in self._found.versions.items()
            )
        except OSError:
            return False

    def _root_version(self) -> str:
        return folder_version(os.stat(self._root))

    @contextmanager
    def _changing_root(self) -> Iterator[None]:
        """Take the root's version anew after a change of this run's own, unless someone else had changed it."""
        was_current = self._version == self._root_version()
        yield
        if was_current:
            self._version = self._root_version()

    @contextmanager
    def _locked(self) -> Iterator[bool]:
        """Lock the notes for the length of a block, and yield False if their folder cannot be used."""
        with ExitStack() as stack:
            try:
                platform.lock(stack.enter_context(platform.open_folder(self._notes)))
            except OSError:
                locked = False
            else:
                locked = True
            yield locked
