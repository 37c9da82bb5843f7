"""Learns from Linux's inotify which folders have changed, so that a sidecar need not look at them all."""

import os
import struct
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from hansard._sync.folders import is_visible

_MODIFY, _ATTRIB, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE, _MOVE_SELF = 0x2, 0x4, 0x40, 0x80, 0x100, 0x200, 0x800
_IS_FOLDER = 0x40000000
_WANTED = _MODIFY | _ATTRIB | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE | _MOVE_SELF
_EVENT = struct.Struct("iIII")


@dataclass
class Changes:
    """What has happened under a root since the system was last asked."""

    folders: set[str] = field(default_factory=set)
    """The folders in which a file has changed."""
    new: set[str] = field(default_factory=set)
    """The folders that were made."""
    incomplete: bool = False
    """Whether something else happened, as when a folder was moved or the system dropped events."""


class Watch:
    """A watch collects the changes to the folders that it is given. It raises OSError where the system has none."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("only Linux has inotify")
        try:
            import ctypes  # some builds of Python lack it
        except ImportError as error:
            raise OSError(error) from None
        self._libc = ctypes.CDLL(None)
        self._fd: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._fd < 0:
            raise OSError("inotify is not available")
        self._paths: dict[int, str] = {}
        self.close = weakref.finalize(self, os.close, self._fd)

    def add(self, path: str) -> bool:
        """Watch a folder. Return False if the system will not, as when the user's limit has been reached."""
        number: int = self._libc.inotify_add_watch(self._fd, os.fsencode(path), _WANTED)
        if number >= 0:
            self._paths[number] = path
        return number >= 0

    def changes(self) -> Changes:
        found = Changes()
        for number, mask, name in self._events():
            folder = self._paths.get(number)
            if not is_visible(name):
                continue
            if folder and name and not mask & _IS_FOLDER:
                found.folders.add(folder)
            elif folder and mask & _CREATE:
                found.new.add(os.path.join(folder, name))
            else:
                found.incomplete = True
                if not mask & _WANTED:  # the system has ended this watch
                    self._paths.pop(number, None)
        return found

    def _events(self) -> Iterator[tuple[int, int, str]]:
        """Yield the events that are waiting. One read holds more than the system queues by default."""
        data, at = b"", 0
        with suppress(BlockingIOError):
            data = os.read(self._fd, 2**21)
        while at < len(data):
            number, mask, _, size = _EVENT.unpack_from(data, at)
            at += _EVENT.size + size
            yield number, mask, os.fsdecode(data[at - size : at].rstrip(b"\0"))
