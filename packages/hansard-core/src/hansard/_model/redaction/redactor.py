"""The redactor that a session applies to everything it records."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import cached_property, partial
from typing import Any

from hansard._model.errors import UsageError
from hansard._model.values import PlainCopy, to_json

_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_IPV4 = rf"(?<![\w.]){_OCTET}(?:\.{_OCTET}){{3}}(?!\w|\.\d)"
_GROUP = "[0-9A-Fa-f]{1,4}"
_GROUPS = f"{_GROUP}(?::{_GROUP}){{0,6}}"
_IPV6 = rf"(?<![\w:])(?=[a-fA-F:]{{0,39}}\d)(?:{_GROUP}(?::{_GROUP}){{7}}|(?:{_GROUPS})?::{_GROUPS})(?![\w:]|\.\d)"

_OPTIONAL = {
    "url": r"""(?i:\b(?:https?|ftp|wss?))://[^\s"'<>\\]*[^\s"'<>\\.,;:!?)\]]""",
    "email": r"(?<![\w.%+-])[\w.%+-]++@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,63}",
    "ip_address": f"{_IPV4}|{_IPV6}",
}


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
        if unknown := self.optional.difference(_OPTIONAL):
            choices = ", ".join(sorted(_OPTIONAL))
            raise UsageError(f"cannot redact {', '.join(sorted(map(repr, unknown)))}: the optional kinds are {choices}")
        self._keys = _names(keys)
        for key in self._keys:
            if not isinstance(key, str) or not any(map(str.isalnum, key)):
                raise UsageError(f"a sensitive key must be a name, not {key!r}")
        # A mistake in a pattern should show here, and not at the first event.
        self._patterns = {kind: _compiled(kind, pattern) for kind, pattern in (patterns or {}).items()}
        self._log_keys: tuple[bytes, ...] = ()
        self._is_on = self._uses_rules = True

    def redact_text(self, text: str) -> tuple[str, list[str]]:
        """Return the text without its secrets, and the kinds that were removed."""
        plain = PlainCopy({"text": text}, None)
        kinds = self._redact(plain)
        return plain.fields["text"], kinds

    def redact_value(self, value: object) -> tuple[Any, list[str]]:
        """Return any value as a log would hold it, in JSON's types and without its secrets, and the kinds removed."""
        plain = PlainCopy({"value": value}, None)
        kinds = self._redact(plain)
        return json.loads(to_json(plain))["value"], kinds

    @cached_property
    def _redact(self) -> Callable[[PlainCopy], list[str]]:
        """The function that removes the secrets from a copy, and returns their kinds."""
        # The rules are loaded on first use, so that a program that only reads logs never compiles them.
        from hansard._model.redaction import finder, known_values, structured

        optional = {kind: re.compile(_OPTIONAL[kind]) for kind in sorted(self.optional)}
        known = known_values.KnownValues(self._log_keys, environment=self._is_on)
        kind = finder.Finder if self._uses_rules else finder.KnownValueFinder
        rules = kind(optional | self._patterns, self._keys, known)
        return partial(structured.redact, rules)

    def __reduce__(self) -> tuple[object, ...]:
        return Redactor, (self.optional, self._patterns, self._keys)


def for_session(redactor: Redactor | None, keys: tuple[bytes, ...], *, known_only: bool = False) -> Redactor | None:
    """Return a session's own copy of a redactor, which also removes the session's keys.

    A key is removed even when redaction is off, since whoever reads it in the log can forge the log. With
    `known_only` the copy applies no rules, which suits ids that must otherwise stay as they are.
    """
    if redactor is None and not keys:
        return None
    own = copy(redactor) if redactor else Redactor()
    own._log_keys, own._is_on = keys, redactor is not None
    own._uses_rules = own._is_on and not known_only
    return own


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
