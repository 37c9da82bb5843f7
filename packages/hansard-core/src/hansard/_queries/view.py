"""The corrected and attributed view of one session."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

from hansard._attribution.engine import Verdicts
from hansard._attribution.facts import Step
from hansard._attribution.judge import judge
from hansard._attribution.ledger import Cause, Ledger
from hansard._attribution.verdict import Attribution
from hansard._model.errors import HansardError
from hansard._model.events import Correction, Event
from hansard._model.ids import is_session_id
from hansard._store.chain import Key, find_key
from hansard._store.corrections import corrected
from hansard._store.layout import PathLike, root_of
from hansard._store.log import Log, ignore
from hansard._store.reader import Damage

_HELD_BYTES = 2**20
_CACHED_SIBLINGS = 32
_CACHED_CAUSES = 20_000


class View:
    """A session as it stood when it was loaded. Nothing is read until it is asked for.

    `stream` and `walk` hold no text in memory, so they suit a log of any size.
    """

    def __init__(self, folder: PathLike, *, raw: bool = False, siblings: SiblingCache | None = None) -> None:
        self.folder = Path(folder).expanduser()
        self.raw = raw
        self._log = Log(folder)
        self._siblings = SiblingCache() if siblings is None else siblings
        self._ledger: Ledger | None = None
        self._damage: list[Damage] = []
        self._held: list[Event] | None = None

    @cached_property
    def sid(self) -> str:
        """The id that the events carry, which is the folder's name unless that was changed."""
        if self._ledger and self._ledger.sid:
            return self._ledger.sid
        return next((event.sid for event in self._log.events(ignore)), self.folder.absolute().name)

    @property
    def events(self) -> list[Event]:
        """Every event, in memory."""
        if self._held is None:
            self._held = list(self.stream())
        return self._held

    @property
    def verdicts(self) -> dict[str, Attribution]:
        """The verdict on each action and output, by id, in the order of the log."""
        return self._verdicts.by_id

    @property
    def damage(self) -> list[Damage]:
        """What could not be read."""
        self._read_ledger()
        return self._damage

    def stream(self) -> Iterator[Event]:
        """One pass over the events. The first whole pass also gathers all that `verdicts` and `damage` need."""
        if self._held is not None:
            return iter(self._held)
        if self._ledger is None:
            return self._first_pass()
        return corrected(self._log.events(ignore), self._corrections)

    def walk(self) -> Iterator[tuple[Event, Attribution | None]]:
        """Each event with its verdict, if it has one. Leads and sources are traced along the way."""
        verdicts = self.verdicts
        for event in self._verdicts.tracer.follow():
            yield event, verdicts.get(event.id) if event.type in ("agent.action", "agent.output") else None

    def sibling(self, sid: str) -> View | None:
        """The session `sid` under the same root, if it is there and can be read."""
        return self._siblings.open(self.folder, sid, raw=self.raw)

    def _first_pass(self) -> Iterator[Event]:
        damage: list[Damage] = []
        ledger = Ledger(siblings=partial(self._siblings.find, self.folder, raw=self.raw))
        events = corrected(self._log.events(damage.append), self._corrections)
        held = list(events) if sum(self._log.sizes.values()) <= _HELD_BYTES else None
        observe = ledger.observe
        for event in events if held is None else held:
            observe(event)
            yield event
        for flaw in damage:
            ledger.timeline.note_damage(flaw.path.stem, flaw.line, torn=flaw.torn)
        if self._ledger is None:
            self._ledger, self._damage, self._held = ledger, damage, held

    def _read_ledger(self) -> Ledger:
        while self._ledger is None:
            deque(self._first_pass(), maxlen=0)
        return self._ledger

    @cached_property
    def _corrections(self) -> list[Correction]:
        return [] if self.raw else self._log.corrections()

    @cached_property
    def _verdicts(self) -> Verdicts:
        verdicts = Verdicts(self._read_ledger(), self.stream)
        self._siblings.trim()
        return verdicts


class SiblingCache:
    """Sessions that others cite, so that a scan reads each of them once. It lives no longer than one query."""

    def __init__(self) -> None:
        self._views: OrderedDict[tuple[Path, bool], View | None] = OrderedDict()
        self._cited: OrderedDict[tuple[Path, str, str, bool], Cause | None] = OrderedDict()
        self._unsettled: list[tuple[Path, str, str, bool]] = []

    def open(self, beside: Path, sid: str, *, raw: bool) -> View | None:
        if not is_session_id(sid):
            return None
        key = (root_of(beside) / sid, raw)
        if key not in self._views:
            try:
                view = View(key[0], raw=raw, siblings=self)
                view._read_ledger()
                self._views[key] = view
            except (HansardError, OSError):  # whatever cites it then reads as citing a missing message
                self._views[key] = None
        self._views.move_to_end(key)
        return self._views[key]

    def find(self, beside: Path, sid: str, id: str, *, raw: bool) -> Cause | None:
        key = (root_of(beside), sid, id, raw)
        if key not in self._cited:
            view = self.open(beside, sid, raw=raw)
            self._cited[key] = view._read_ledger().find(id) if view else None
            self._unsettled.append(key)
        return self._cited[key]

    def trim(self) -> None:
        """Not while verdicts are being reached: a circle of causes must meet the same objects when it comes round."""
        for key in self._unsettled:  # a finding is small, and spares reading a long chain of sessions again
            if isinstance(step := self._cited[key], Step):
                self._cited[key] = judge(step)
        self._unsettled.clear()
        while len(self._cited) > _CACHED_CAUSES:
            self._cited.popitem(last=False)
        while len(self._views) > _CACHED_SIBLINGS:
            self._views.popitem(last=False)


def load(folder: PathLike, *, raw: bool = False) -> View:
    """The view of a session that the commands use. It follows references into sibling sessions.

    With `raw`, corrections are not applied.
    """
    return View(folder, raw=raw)


def unkeyed(folder: Path, key: Key) -> set[str]:
    """The corrections that are not chained with `key` or `HANSARD_KEY`. Without a key there are none."""
    if (secret := find_key(key)) is None:
        return set()
    from hansard._integrity.keys import unkeyed_corrections

    return unkeyed_corrections(folder, secret)


def flaws(view: View, key: bytes | None) -> list[Damage]:
    """What could not be read and, given a key, what was added without it."""
    if key is None:
        return view.damage
    from hansard._integrity.keys import forgeries

    return view.damage + forgeries(view.folder, key)
