"""Regular expressions that cost nothing until they are used."""

import re
from typing import Any, AnyStr


class _Lazy:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, found)
        return found


def lazy(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """`re.compile`, put off until the first use. Most runs need few of the patterns, and each takes a while."""
    return _Lazy(pattern, flags)  # type: ignore[return-value]
