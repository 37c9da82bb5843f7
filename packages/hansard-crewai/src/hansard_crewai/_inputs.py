"""This module records what a run was given, and works out who wrote it."""

import json
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

from hansard import UNKNOWN, Redactor
from hansard.kit import Cause, Voice
from hansard_crewai import _private
from hansard_crewai._recording import TaggedText, leaves, tagged_in
from hansard_crewai._scopes import HostBlock, Scope


class InputAuthors:
    """Turns the inputs of one run into causes. `scope` is the run's own, and `given` is all that it was given."""

    def __init__(self, scope: Scope, given: object) -> None:
        self._scope, self._recording, self._given = scope, scope.recording, given
        parent = scope.parent
        self._block = parent if isinstance(parent, HostBlock) else None
        self._launcher = None if self._block else parent
        self._author_named = bool(self._block and self._block.names_author and self._block.started_this_run())
        if self._block and not self._author_named:
            scope.unprompted = False
        if self._launcher:
            self._launcher.begin_job(given)
        self._outlived = [Voice.unknown("started after the run around it had ended")] if parent and parent.ended else []

    def base_causes(self) -> list[Cause]:
        """Return the causes that the run has whatever it was given."""
        return [*self._launcher.base_causes(), *self._outlived] if self._launcher else []

    def hear_inputs(self, inputs: Mapping[str, object]) -> dict[str, list[Cause]]:
        """Record the untagged inputs, and return the causes behind each input."""
        heard = {name: self._untagged_part(value, name) for name, value in inputs.items()}
        for name, value in inputs.items():  # second, since words that are marked as used are no longer looked for
            heard[name] += self._tagged_part(value)
        return heard

    def hear(self, value: object) -> list[Cause]:
        """Record one message unless it is tagged, and return the causes behind it."""
        return [*self._untagged_part(value, None), *self._tagged_part(value)]

    def hear_files(self, subject: object) -> list[Cause]:
        """Record the names of the `input_files` of the kickoff of `subject`, and return who gave them."""
        names = _private.kickoff_files(subject)
        if names is None:
            return [Voice.unknown("the kickoff may have been given files")]
        return self.untagged(f"[gave the files: {', '.join(names)}]", {"input_files": names}) if names else []

    def hear_unanswered(self, value: object) -> list[Cause]:
        """Return the causes behind a message between the last reply and the request, which a speaker does not cover."""
        if self._launcher or isinstance(value, TaggedText):
            return self.hear(value)
        conversation, text = self._scope.conversation, self._as_text(value, None)
        if known := conversation.unanswered_with([text])[text]:
            return [*known, Voice.unknown("an untagged message that someone else may have repeated")]
        return [conversation.hear(None, text), *self._recording.earlier.quoted_in(text)]

    def hear_history(self, values: list[object]) -> list[Cause]:
        """Return the messages before the last reply that no run has answered. The reply may only be an apology.

        One that the log lacks is recorded, once, so that a later "yes" can be traced to it.
        """
        if self._launcher:
            return []
        conversation = self._scope.conversation
        texts = [self._as_text(value, None) for value in values if not tagged_in(value)]
        for text in texts:
            if not conversation.recognise(text=text):
                conversation.hear(None, text, answered=True)
        tagged = {said.voice.ref for said in tagged_in(values) if said.voice.ref}
        waiting: list[Cause] = [voice for voice in conversation.unanswered if voice.ref in tagged]
        return waiting + [voice for voices in conversation.unanswered_with(texts).values() for voice in voices]

    def untagged(self, text: str, meta: Mapping[str, Any] | None = None, *, is_input: bool = False) -> list[Cause]:
        """Record text that carries no tag, if it is a person's, and return who may be behind it."""
        quoted = self._recording.earlier.messages_in(text, used_too=is_input and not self._launcher)
        if self._launcher:
            return [*self._launcher.authors(), *self._outlived, *quoted]
        if self._author_named and self._scope.unprompted:
            self._scope.conversation.note_prompt(text)
            return [*quoted]
        return [self._scope.conversation.hear(self.author, text, meta=meta), *self._possible_starter, *quoted]

    @cached_property
    def starter(self) -> list[Cause]:
        """The causes of work that no input accounts for. Starting a run on others' words makes nobody its author."""
        if self.carries_others_words:
            return [Voice.unknown("no input reached this work")]
        return self.untagged("[started the run]", {"kickoff": True})

    @property
    def carries_others_words(self) -> bool:
        return not self._launcher and any(said.voice.user_id != self.author for said in tagged_in(self._given))

    @cached_property
    def author(self) -> str:
        """The user id that untagged text is recorded under."""
        if self._block and self._block.names_author:
            return (self._author_named and self._block.user) or UNKNOWN
        return self._recording.kit.resolve_user("crewai", self._given)

    @cached_property
    def _possible_starter(self) -> list[Cause]:
        if self._author_named or not self._block or self._block.user is None:
            return []
        text = "[was the speaker where this run began, but may not have started it]"
        return [self._scope.conversation.hear(self._block.user, text, meta={"kickoff": True})]

    def _tagged_part(self, value: object) -> list[Cause]:
        """Return the authors of the tagged text in `value`, and of any earlier output in it."""
        texts = [leaf for leaf in leaves(value) if isinstance(leaf, str)]
        reused = [cause for text in texts for cause in self._recording.earlier.outputs_in(text)]
        return [*map(self._recording.mark_used, tagged_in(value)), *reused]

    def _untagged_part(self, value: object, name: str | None) -> list[Cause]:
        if all(
            isinstance(leaf, TaggedText) or leaf is None or (isinstance(leaf, str) and not leaf)
            for leaf in leaves(value)
        ):
            return []
        return self.untagged(self._as_text(value, name), None if name is None else {"input": name}, is_input=True)

    def _as_text(self, value: object, name: str | None) -> str:
        """Return `value` as a message's text. The name may be all that marks a secret, so it is then kept beside it."""
        redactor = self._recording.kit.session.redactor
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
