"""The redactor that a session applies to everything it records."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from hansard._model.errors import UsageError
from hansard._model.redaction import personal
from hansard._model.values import JsonWriter

if TYPE_CHECKING:
    from hansard._model.redaction.finder import Finder
    from hansard._model.redaction.screen import SecretScreen


class Redactor:
    """Replaces each secret with `[REDACTED:<kind>]`. It may be shared between sessions and threads.

    `optional` turns on any of "email", "ip_address" and "url". `patterns` maps kinds of your own to regular
    expressions; where one has a group named `secret`, only that group is removed. `keys` are more names whose values
    are secrets.
    """

    def __init__(
        self,
        optional: Iterable[str] = frozenset(),
        patterns: Mapping[str, str | re.Pattern[str]] | None = None,
        keys: Iterable[str] = (),
    ) -> None:
        self.optional = _names(optional)
        if unknown := self.optional.difference(personal.PATTERNS):
            choices = ", ".join(sorted(personal.PATTERNS))
            raise UsageError(f"cannot redact {', '.join(sorted(map(repr, unknown)))}: the optional kinds are {choices}")
        self._keys = _names(keys)
        for key in self._keys:
            if not isinstance(key, str) or not any(map(str.isalnum, key)):
                raise UsageError(f"a sensitive key must be a name, not {key!r}")
        # A mistake in a pattern should show here, and not at the first event.
        self._patterns = {kind: _compiled(kind, pattern) for kind, pattern in (patterns or {}).items()}

    def redact_text(self, text: str) -> tuple[str, list[str]]:
        """Return the text without its secrets, and the kinds that were removed."""
        screen = self.screen()
        return screen.text(text, None), list(screen.kinds)

    def redact_value(self, value: object) -> tuple[Any, list[str]]:
        """Return any value as a log would hold it, in JSON's types and without its secrets, and the kinds removed."""
        screen = self.screen()
        return json.loads(JsonWriter(screen, None).fields({"value": value}))["value"], list(screen.kinds)

    def screen(self) -> "SecretScreen":
        """Start redacting one value."""
        return self._new_screen()

    @cached_property
    def _new_screen(self) -> "Callable[[], SecretScreen]":
        from hansard._model.redaction.screen import SecretScreen

        return partial(SecretScreen, self.finder)

    @cached_property
    def finder(self) -> "Finder":
        """The rules. They are loaded on first use, so that a program that only reads logs never compiles them."""
        from hansard._model.redaction.finder import Finder

        optional = {kind: re.compile(personal.PATTERNS[kind]) for kind in sorted(self.optional)}
        return Finder(optional | self._patterns, self._keys)

    def __reduce__(self) -> tuple[object, ...]:
        return Redactor, (self.optional, self._patterns, self._keys)


def _names(names: Iterable[str]) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names)


def _compiled(kind: str, pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    if not (isinstance(kind, str) and re.fullmatch(r"[\w.-]{1,64}", kind, re.ASCII)):
        raise UsageError(f"a pattern's kind must be up to 64 letters, digits, '_', '.' or '-', not {kind!r}")
    try:
        compiled = re.compile(pattern)
        compiled.match("")
    except (re.error, TypeError) as error:
        raise UsageError(f"the pattern for {kind!r} is not a regular expression for text: {error}") from None
    return compiled


DEFAULT_REDACTOR = Redactor()
