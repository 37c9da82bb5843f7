"""Who is behind the untagged text that starts a run."""

import json
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any
from weakref import WeakSet

from hansard import UNKNOWN, Redactor
from hansard.kit import Cause, Voice
from hansard_crewai import _internals
from hansard_crewai._observer import Observer, Said, leaves, tagged_in
from hansard_crewai._scopes import Scope, sinks

_handed_on: WeakSet[Callable[..., Any]] = WeakSet()
"""The streams that a block made and left for someone else to read."""


class Block(Scope):
    """A `with` block of the host's: a speaker's, the schedule's, or the one around the hooks, which names nobody."""

    def __init__(self, observer: Observer, user: str | None = None, *, scheduled: bool = False) -> None:
        super().__init__(observer)
        self.user, self.unprompted = user, scheduled
        self.execution = None  # the host ends it
        self.vouches = scheduled or user is not None
        self._started_a_run = False
        self._sinks = {*sinks.get(), Scope.sink}
        self._stream_ids, self._older_streams = _internals.stream_ids(), _internals.stream_handlers()

    def started_this_run(self) -> bool:
        """Whether the kickoff that is beginning was certainly called in this block.

        A stream begins in the context of whoever reads it, and a background task keeps the context of a block that is
        long over.
        """
        self._started_a_run = True
        if self.ended or not self._sinks.issuperset(sinks.get()):  # a streamed flow adds a sink, and leaves no trace
            return False
        ids = _internals.stream_ids()
        if ids is None or self._stream_ids is None:
            return False
        if not (new := set(ids).difference(self._stream_ids)):
            return True
        if self._older_streams is None:
            return False
        made_here = (_internals.stream_handlers() or frozenset()) - self._older_streams
        return new <= {_internals.stream_of(handler) for handler in made_here if handler not in _handed_on}

    def finish(self, status: str, output: object) -> None:
        if self.vouches and not self._started_a_run:
            _handed_on.update((_internals.stream_handlers() or frozenset()) - (self._older_streams or frozenset()))


class Origin:
    """Turns what a run was given into its causes. `scope` is the run's own, and `given` is all that it was given."""

    def __init__(self, scope: Scope, given: object) -> None:
        self._scope, self._observer, self._given = scope, scope.observer, given
        parent = scope.parent
        self._block = parent if isinstance(parent, Block) else None
        self._launcher = None if self._block else parent
        self._vouched = bool(self._block and self._block.vouches and self._block.started_this_run())
        if self._block and not self._vouched:
            scope.unprompted = False
        self._outlived = [Voice.unknown("started after the run around it had ended")] if parent and parent.ended else []

    def standing(self) -> list[Cause]:
        """The causes that the run has whatever it was given."""
        return [*self._launcher.standing(), *self._outlived] if self._launcher else []

    def hear_inputs(self, inputs: Mapping[str, object]) -> dict[str, list[Cause]]:
        """The causes behind each input."""
        heard = {name: self._untagged_part(value, name) for name, value in inputs.items()}
        for name, value in inputs.items():  # second, since words that have been spent no longer echo
            heard[name] += map(self._observer.spend, tagged_in(value))
        return heard

    def hear(self, value: object) -> list[Cause]:
        """The causes behind one message."""
        return [*self._untagged_part(value, None), *map(self._observer.spend, tagged_in(value))]

    def hear_backlog(self, value: object) -> list[Cause]:
        """The causes behind an unanswered message before the request. A speaker vouches for the request alone."""
        if self._launcher or isinstance(value, Said):
            return self.hear(value)
        return [self._scope.conversation.hear(None, self._as_text(value, None))]

    def untagged(self, text: str, meta: Mapping[str, Any] | None = None) -> list[Cause]:
        """Record text that carries no tag, if it is a person's, and return who may be behind it."""
        echoes = self._observer.echoes(text)
        if self._launcher:
            return [*self._launcher.authors(), *self._outlived, *echoes]
        if self._vouched and self._scope.unprompted:
            return [*echoes]
        return [self._scope.conversation.hear(self.author, text, meta=meta), *self._suspect, *echoes]

    @cached_property
    def starter(self) -> list[Cause]:
        """Whose the work is that no input accounts for. Whoever started a run on others' words is not its author."""
        if self.carries_others_words:
            return [Voice.unknown("no input reached this work")]
        return self.untagged("[started the run]", {"kickoff": True})

    @property
    def carries_others_words(self) -> bool:
        return not self._launcher and any(said.voice.user_id != self.author for said in tagged_in(self._given))

    @cached_property
    def author(self) -> str:
        """The user id that untagged text is recorded under."""
        if self._block and self._block.vouches:
            return (self._vouched and self._block.user) or UNKNOWN
        return self._observer.kit.resolve_user("crewai", self._given)

    @cached_property
    def _suspect(self) -> list[Cause]:
        if self._vouched or not self._block or self._block.user is None:
            return []
        text = "[was the speaker where this run began, but may not have started it]"
        return [self._scope.conversation.hear(self._block.user, text, meta={"kickoff": True})]

    def _untagged_part(self, value: object, name: str | None) -> list[Cause]:
        if all(
            isinstance(leaf, Said) or leaf is None or (isinstance(leaf, str) and not leaf) for leaf in leaves(value)
        ):
            return []
        return self.untagged(self._as_text(value, name), None if name is None else {"input": name})

    def _as_text(self, value: object, name: str | None) -> str:
        """The name is kept beside any value but ordinary text, since the name may be all that marks it as a secret."""
        redactor = self._observer.kit.session.redactor
        if isinstance(value, str) and not (name and redactor and _names_a_secret(redactor, name)):
            return value
        try:
            return json.dumps(value if name is None else {name: value}, ensure_ascii=False, default=_type_name)
        except (TypeError, ValueError):  # keys that JSON cannot hold, or a cycle
            return _type_name(value)


def _type_name(value: object) -> str:
    return f"<{type(value).__name__}>"


@lru_cache(maxsize=256)
def _names_a_secret(redactor: Redactor, name: str) -> bool:
    return bool(redactor.redact_value({name: "k3Qz8wLm2xTb"})[1])
