"""This module holds every system call that Windows lacks, so that reading works there and recording is refused."""

import errno
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hansard._model.errors import WriterError

try:
    import fcntl
except ImportError:
    _HAS_LOCKS = False
else:
    _HAS_LOCKS = True

_HAS_FORK_HOOKS = hasattr(os, "register_at_fork")


def require_posix() -> None:
    """Raise `WriterError` unless this system has the calls that changing a log needs."""
    if not (_HAS_LOCKS and _HAS_FORK_HOOKS):
        raise WriterError("this system can read logs but not write them: record on Linux or macOS (on Windows, in WSL)")


def on_fork(callback: Callable[[], None]) -> None:
    """Call `callback` in each forked child."""
    if _HAS_FORK_HOOKS:
        os.register_at_fork(after_in_child=callback)


def host_name() -> str:
    return socket.gethostname()


def user_name() -> str:
    """Return the name under which this process changes a log."""
    require_posix()
    return os.environ.get("USER") or f"uid {os.getuid()}"


def may_be_running(pid: int) -> bool:
    """Return False if this host is known to have no process `pid`."""
    try:
        if hasattr(os, "getpgid"):
            os.getpgid(pid)
    except ProcessLookupError:
        return False
    return True


def lock(fd: int) -> None:
    """Hold an exclusive advisory lock on a file until it is closed."""
    with suppress(OSError):  # some network file systems have no locks
        fcntl.flock(fd, fcntl.LOCK_EX)


def is_locked(path: Path) -> bool:
    """Return whether some process is seen to hold an exclusive lock on the file. Windows sees none."""
    if not _HAS_LOCKS:
        return False
    with open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def sync_file(fd: int) -> None:
    """Wait until a file is on the disk. On macOS, `fsync` gets it only as far as the drive's cache."""
    if _HAS_LOCKS and hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):  # as some network file systems say
                raise
    os.fsync(fd)


def sync_folder(folder: Path) -> None:
    """Wait until a folder's list of names is on the disk."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        sync_file(fd)
    finally:
        os.close(fd)


@contextmanager
def open_folder(folder: Path) -> Iterator[int]:
    """Open a folder without following a symbolic link, and yield a descriptor for `os.scandir` and `remove_from`."""
    require_posix()
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield fd
    finally:
        os.close(fd)


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Hold an exclusive advisory lock on a folder for the length of a block."""
    with open_folder(folder.resolve()) as fd:
        lock(fd)
        yield


def remove_from(folder_fd: int, name: str) -> None:
    """Delete a file from a folder that `open_folder` opened."""
    os.unlink(name, dir_fd=folder_fd)
