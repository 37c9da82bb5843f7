"""The redactor that a session applies to everything it records."""

import re
from collections.abc import Iterable, Mapping


class Redactor:
    """Replaces each secret with `[REDACTED:<kind>]`."""

    def __init__(
        self,
        optional: Iterable[str] = frozenset(),
        patterns: Mapping[str, str | re.Pattern[str]] | None = None,
        keys: Iterable[str] = (),
    ) -> None:
        self.optional = frozenset(optional)
        self._patterns = {"github_token": r"gh[pousr]_[A-Za-z0-9]{20,}", **(patterns or {})}

    def redact_text(self, text: str) -> tuple[str, list[str]]:
        """Return the text without its secrets, and their kinds."""
        kinds = []
        for kind, pattern in self._patterns.items():
            text, count = re.subn(pattern, f"[REDACTED:{kind}]", text)
            if count:
                kinds.append(kind)
        return text, kinds

    def redact_value(self, value: object) -> tuple[object, list[str]]:
        """Return a copy of a value without its secrets, and their kinds."""
        return self.redact_text(value) if isinstance(value, str) else (value, [])


DEFAULT_REDACTOR = Redactor()
