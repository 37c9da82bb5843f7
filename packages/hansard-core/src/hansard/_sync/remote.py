"""An object store, reached through fsspec, as a source or a destination of `sync`.

Objects cannot grow, so a segment is stored as parts. A part is named after its content and never overwritten with
anything else, and it is deleted only once another holds its lines. That is why writers need no lock.
"""

import gzip
import logging
import re
import threading
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from importlib import import_module
from io import BytesIO
from posixpath import basename, dirname, splitext

from hansard._integrity.pruned import FOLDER as PRUNED
from hansard._model.errors import MissingExtraError, UsageError
from hansard._store.chain_check import WasErased
from hansard._store.reader import MAX_LINE_BYTES
from hansard._store.storage import COMPRESSIONS, plain_name
from hansard._sync.copies import (
    BATCH_BYTES,
    RECORD_TYPES,
    SEGMENT_NAME,
    ChangedError,
    Copy,
    Line,
    Receipt,
    Report,
    Stamp,
    batches,
    declares_key,
    parse_lines,
    refuse,
    unreported,
)
from hansard._sync.drivers import Entry, list_below, list_folder, read_object, upload_time
from hansard._sync.folders import is_visible
from hansard._sync.local import LocalCopy

_PART = re.compile(
    rf"(?P<name>{SEGMENT_NAME.pattern})\.(?P<first>\d{{9,16}})-(?P<last>\d{{9,16}})\.(?P<digest>[0-9a-f]{{20}})"
    r"\.(?P<size>\d{1,12})(?:\.(?P<file_size>\d{1,16})-(?P<file_time>\d{1,19}))?(?P<records>(?:\.erasure|\.hold)*)\.gz"
)
_MAX_OBJECT_BYTES = 16 * MAX_LINE_BYTES
_SLOW_ANSWER_S = 10
_OBJECTS_PER_REQUEST = 20
"""Listing this many objects among many takes about as long as a request for one folder."""
_OUTWEIGHED = 7
"""A part is joined with those after it once they have this many times its lines."""
_FULL_BYTES = BATCH_BYTES // 16
"""A part of this compressed size is not joined with others again."""


@dataclass(frozen=True, order=True)
class _Part:
    """One object. A whole segment that another tool uploaded is a part with no digest, whose lines are not known."""

    first: int
    last: int
    path: str
    size: int
    digest: str | None = None
    stamp: Stamp | None = None
    records: frozenset[str] = RECORD_TYPES
    whole: bool = True
    """False if it has not the size that its name gives, as when an upload to a file server was cut short."""
    uploaded: str = field(default="", compare=False)
    """When the store took it, in the store's own words, if it was listed."""


@dataclass(frozen=True)
class RemoteCopy:
    """The parts of one segment in one folder, in the order of their lines. They may overlap."""

    folder: str
    name: str
    parts: tuple[_Part, ...]
    store: "RemoteRoot" = field(compare=False, repr=False)

    @property
    def where(self) -> str:
        return f"{self.store.scheme}{self.folder}/{self.name}"

    @property
    def stamp(self) -> Stamp | None:
        lasts = [0, *(part.last for part in self.parts)]
        complete = all(part.whole and part.first == last + 1 for part, last in zip(self.parts, lasts, strict=False))
        return self.parts[-1].stamp if complete else None

    @property
    def version(self) -> str:
        return sha256(ascii([(part.path, part.size) for part in self.parts]).encode()).hexdigest()[:20]

    def record_types(self) -> frozenset[str]:
        return frozenset().union(*(part.records for part in self.parts))

    def lines(self, after: int, report: Report, like: Copy | None = None) -> Iterator[Line]:
        wanted = [part for part in self.parts if part.last > after]
        local = _Lookahead(
            like.lines(wanted[0].first - 1, unreported) if wanted and isinstance(like, LocalCopy) else iter(())
        )
        for group in _overlapping(wanted):
            known = local.between(group[0].first, group[0].last) if group[0].digest else []
            found: set[Line] = set()
            for part in group:
                if part.whole:
                    found.update(known if _digest(known) == part.digest else self.store.read(part, report))
                else:
                    report(f"{basename(part.path)} is damaged: it has not the size that its name gives")
            yield from sorted(line for line in found if line.seq > after)

    def continues(self, earlier: "RemoteCopy", seq: int) -> bool:
        return True


class RemoteRoot:
    """A remote root has a folder for each session. Its credentials come from where its fsspec driver looks."""

    is_remote = True

    def __init__(self, url: str) -> None:
        try:
            from fsspec.core import url_to_fs  # type: ignore[import-untyped,import-not-found,unused-ignore]
        except ModuleNotFoundError:
            raise MissingExtraError("a URL needs fsspec: pip install 'hansard-core[remote]'") from None
        self.scheme = f"{url.partition('://')[0]}://"
        try:
            self._fs, root = url_to_fs(url)
        except ImportError as error:
            raise MissingExtraError(f"{self.scheme} needs its fsspec driver: {error}") from None
        except ValueError as error:
            raise UsageError(f"a {self.scheme} URL cannot be used: {error}") from None
        self._root: str = root.rstrip("/")
        self._everything: dict[str, list[RemoteCopy]] | None = None
        """What the whole store held, by session id, if that has been listed in this round."""
        self._asked: set[str] = set()
        self._offered: dict[str, list[RemoteCopy]] = {}
        self._lock = threading.Lock()

    def changes(self, report: Report, *, everywhere: bool) -> dict[str, list[Copy]]:
        """Return the copies of each session that has changed since the last call. Only a listing of all can tell."""
        before, self._offered = self._offered, self._list_all(report) or {}
        gone: dict[str, list[Copy]] = {sid: [] for sid in before.keys() - self._offered.keys()}
        return gone | {sid: list(copies) for sid, copies in self._offered.items() if copies != before.get(sid)}

    def everything(self) -> dict[str, list[Copy]]:
        return {sid: list(copies) for sid, copies in self._offered.items()}

    def close(self) -> None:
        self._offered = {}

    def listed_again(self, copies: list[Copy]) -> list[Copy]:
        folders = {copy.folder for copy in copies if isinstance(copy, RemoteCopy)}
        return [copy for folder in sorted(folders) for copy in self._list(folder)]

    def prepare(self) -> list[Copy]:
        self._asked, self._everything = {PRUNED}, None
        return list(self._reach())

    def layout(self) -> str:
        return ""

    def expect(self, sessions: int) -> None:
        self._list_once(most=sessions * _OBJECTS_PER_REQUEST)

    def copies(self, sid: str, *, search: bool = False) -> list[Copy]:
        if search:
            return [copy for folder in self._folders_of(sid) for copy in self._list(folder)]
        folder, is_first = f"{self._root}/{sid}", sid not in self._asked
        self._asked.add(sid)
        if is_first and self._everything is not None:
            return [copy for copy in self._everything.get(sid, ()) if copy.folder == folder]
        return list(self._list(folder))

    def receipt(self, copies: Iterable[Copy]) -> Receipt:
        parts = {copy.name: copy.parts for copy in copies if isinstance(copy, RemoteCopy)}
        return {name: [max((part.last for part in each if part.whole), default=0)] for name, each in parts.items()}

    def still_has(self, sid: str, receipt: Receipt) -> bool:
        copies = [copy for copy in self._list(f"{self._root}/{sid}") if copy.name in receipt]
        for copy in copies:
            [last], noted = self.receipt([copy])[copy.name], receipt[copy.name]
            times = zlib.crc32(ascii([part.uploaded for part in copy.parts]).encode())
            if last < noted[0] or noted[1:] not in ([], [times]):
                return False
            noted[1:] = [times]
        return len(copies) == len(receipt)

    def finish(self) -> None:
        self._everything = None

    def add(self, sid: str, name: str, stored: Copy | None, lines: list[Line], stamp: Stamp | None) -> Copy:
        copy = stored if isinstance(stored, RemoteCopy) else RemoteCopy(f"{self._root}/{sid}", name, (), self)
        kept = [part for part in copy.parts if part.whole]
        joined = _to_join(kept, lines)
        together = sorted({*lines, *(line for part in joined for line in self.read(part, refuse))})
        *earlier, last = batches(together)
        new = [*(self._write(copy, each, None) for each in earlier), self._write(copy, last, stamp)]
        numbers = {line.seq for line in together}
        cut_short = [part for part in copy.parts if not part.whole and {part.first, part.last} <= numbers]
        gone = {*joined, *cut_short}
        self._delete(gone, but=new)
        return replace(copy, parts=tuple(sorted({*copy.parts, *new} - (gone - set(new)))))

    def erase(self, sid: str, was_erased: WasErased, *, apply: bool) -> int:
        found: set[str] = set()
        for copy in (copy for folder in self._folders_of(sid) for copy in self._list(folder)):
            keyed = None
            for part in copy.parts:
                lines = self.read(part, refuse if part.whole else unreported)
                keyed = declares_key(min(lines, default=None)) if keyed is None else keyed
                erased = [line.erased() if was_erased(line.id, keyed) else line for line in lines]
                found.update(line.id for line, now in zip(lines, erased, strict=True) if line != now)
                if apply and (erased != lines or not part.whole):
                    self._delete([part], but=[self._write(copy, batch, None) for batch in batches(sorted(erased))])
        return len(found)

    def read(self, part: _Part, report: Report) -> list[Line]:
        """The lines of one object. One that is not what its name says is reported, and gives what can be read."""
        with self._errors():
            try:
                packed = read_object(self._fs, part.path, part.size)
            except FileNotFoundError:
                raise ChangedError(f"{basename(part.path)} was removed while it was being read") from None
        raw, failure = _unpacked(packed, COMPRESSIONS.get(splitext(part.path)[1]))
        lines = list(parse_lines(raw, report))
        if failure or part.digest not in (None, _digest(lines)):
            report(f"{basename(part.path)} is damaged: {failure or 'it is not what its name says'}")
        return lines

    def _folders_of(self, sid: str) -> set[str]:
        """A session's folders at any depth, since sidecars may have been given a prefix each."""
        return {f"{self._root}/{sid}", *(copy.folder for copy in self._list_once().get(sid, ()))}

    def _list_once(self, most: int | None = None) -> dict[str, list[RemoteCopy]]:
        with self._lock:
            if self._everything is None:
                self._everything = self._list_all(unreported, most)
            return self._everything or {}

    def _write(self, copy: RemoteCopy, lines: list[Line], stamp: Stamp | None) -> _Part:
        packed = gzip.compress(b"".join(line.data for line in lines), compresslevel=6, mtime=0)
        words = [copy.name, f"{lines[0].seq:09}-{lines[-1].seq:09}", _digest(lines), str(len(packed))]
        words += [f"{stamp[0]}-{stamp[1]}"] if stamp and stamp[1] >= 0 else []
        records = RECORD_TYPES.intersection(line.type for line in lines)
        path = f"{copy.folder}/{'.'.join((*words, *sorted(records), 'gz'))}"
        with self._errors():
            if not self._fs.async_impl:  # an object store has no folders, and would make a bucket of a mistyped name
                self._fs.makedirs(copy.folder, exist_ok=True)
            self._fs.pipe_file(path, packed)
        return _Part(lines[0].seq, lines[-1].seq, path, len(packed), _digest(lines), stamp, records)

    def _delete(self, parts: Iterable[_Part], *, but: list[_Part]) -> None:
        """Delete parts that others have replaced. A new part with the same lines has the same name, and stays."""
        for path in {part.path for part in parts} - {part.path for part in but}:
            with self._errors(), suppress(FileNotFoundError):
                self._fs.rm_file(path)

    def _reach(self) -> list[RemoteCopy]:
        """List the record of pruning. A driver may take minutes to give up on a store, so a long wait is logged."""
        words = f"{self.scheme}{self._root} has not answered for {_SLOW_ANSWER_S} seconds, and sync is still waiting"
        timer = threading.Timer(_SLOW_ANSWER_S, logging.getLogger("hansard").warning, ["%s", words])
        timer.start()
        try:
            return self._list(f"{self._root}/{PRUNED}")
        finally:
            timer.cancel()

    def _list(self, folder: str) -> list[RemoteCopy]:
        with self._errors():
            entries = list_folder(self._fs, folder)
        return [copy for copy in self._copies(entries, unreported) if copy.folder == folder]

    def _list_all(self, report: Report, most: int | None = None) -> dict[str, list[RemoteCopy]] | None:
        """Return the copies of every session, or None if the listing was given up at `most` objects."""
        self._reach()  # `find` takes some failures for an empty store
        with self._errors():
            entries = list_below(self._fs, self._root, most)
        if entries is None:
            return None
        found: dict[str, list[RemoteCopy]] = {}
        for copy in self._copies(entries, report):
            below = copy.folder.removeprefix(self._root).split("/")
            if ".." in below or not f"{copy.folder}/".startswith(f"{self._root}/"):
                report(f"{copy.where} was not copied: its name leads out of the store")
            elif all(map(is_visible, below)):
                found.setdefault(basename(copy.folder), []).append(copy)
        return found

    def _copies(self, entries: Iterable[Entry], report: Report) -> Iterator[RemoteCopy]:
        found: dict[tuple[str, str], list[_Part]] = {}
        for entry in entries:
            path = entry["name"]
            if entry["type"] != "file":
                continue
            if named := _part(path, entry["size"], upload_time(entry)):
                found.setdefault((dirname(path), named[0]), []).append(named[1])
            elif basename(path).startswith("w_") and ".jsonl" in basename(path):
                report(f"{self.scheme}{path} was not copied: it is named neither as a segment nor as a part of one")
        return (RemoteCopy(*place, tuple(sorted(parts)), self) for place, parts in found.items())

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except ChangedError:
            raise
        except Exception as error:  # each driver has errors of its own
            raise OSError(f"{self.scheme}{self._root} failed: {str(error) or type(error).__name__}") from error


class _Lookahead:
    """This hands out the lines of an iterator in ranges that go upwards."""

    def __init__(self, lines: Iterator[Line]) -> None:
        self._lines = lines
        self._next = next(lines, None)

    def between(self, first: int, last: int) -> list[Line]:
        found = []
        while self._next and self._next.seq <= last:
            found.append(self._next)
            self._next = next(self._lines, None)
        return [line for line in found if line.seq >= first]


def _part(path: str, size: int, uploaded: str) -> tuple[str, _Part] | None:
    """The name of the segment that an object belongs to, and the part that it is."""
    if found := _PART.fullmatch(basename(path)):
        stamp = (int(found["file_size"]), int(found["file_time"])) if found["file_size"] else None
        records = RECORD_TYPES.intersection(found["records"].split("."))
        first, last, whole = int(found["first"]), int(found["last"]), size == int(found["size"])
        return found["name"], _Part(first, last, path, size, found["digest"], stamp, records, whole, uploaded)
    name = plain_name(basename(path))
    return (name, _Part(1, 2**53, path, size, uploaded=uploaded)) if SEGMENT_NAME.fullmatch(name) else None


def _overlapping(parts: list[_Part]) -> Iterator[list[_Part]]:
    """The parts in groups, such that no two groups have a line's number in common."""
    group: list[_Part] = []
    for part in parts:
        if group and part.first > max(each.last for each in group):
            yield group
            group = []
        group.append(part)
    if group:
        yield group


def _to_join(parts: list[_Part], new: list[Line]) -> list[_Part]:
    """The parts to send again with new lines. Their number, and the times a line is sent, both grow as a logarithm."""
    later, start = len(new), len(parts)
    for index, part in reversed(list(enumerate(parts))):
        if part.digest is None or part.size >= _FULL_BYTES:
            break
        count = part.last - part.first + 1
        if later >= _OUTWEIGHED * count and len(parts) - index > 1:
            start = index
        later += count
    return parts[start:]


def _unpacked(packed: bytes, compression: str | None) -> tuple[list[bytes], str | None]:
    """The whole lines in an object's bytes, and why the rest cannot be read if there is any."""
    lines: list[bytes] = []
    size = 0
    try:
        with import_module(compression).open(BytesIO(packed)) if compression else BytesIO(packed) as file:
            while line := file.readline(MAX_LINE_BYTES + 1):
                if (size := size + len(line)) > _MAX_OBJECT_BYTES or len(line) > MAX_LINE_BYTES:
                    return lines, "it is past the limits of size"
                if line.endswith((b"\n", b"}")):
                    lines.append(line.removeprefix(BOM_UTF8))
    except Exception as error:  # each module has its own errors for a file that is cut short or corrupt
        return lines, str(error)
    return lines, None


def _digest(lines: list[Line]) -> str:
    return sha256(b"".join(line.data for line in lines)).hexdigest()[:20]
