"""Secrets whose values are known: a log's key, and this process's sensitive environment variables."""

import json
import os
from base64 import b64encode
from functools import lru_cache
from time import monotonic
from urllib.parse import quote

from hansard._model.objects import as_text
from hansard._model.redaction.heuristics import is_made_up, is_opaque, is_path
from hansard._model.redaction.key_names import name_of_key
from hansard._model.redaction.scanner import Span
from hansard._model.redaction.token_formats import url_password

_MIN_LENGTH = 8
_PHRASE_LENGTH = 20
_MAX_AGE_S = 0.25
_MAX_REMEMBERED = 256


class KnownValues:
    """The values to remove wherever they appear, each in the spellings that programs print."""

    def __init__(self, keys: tuple[bytes, ...], *, environment: bool) -> None:
        self._of_key = {spelling: "log_key" for key in keys for spelling in _spellings_of_key(key)}
        self._of_environment: dict[str, str] = {}
        self._kinds = self._of_key
        self._environment = environment
        self._variables, self._read_at = -1, 0.0

    def current(self) -> dict[str, str]:
        """Return each value with its kind.

        Reading the environment costs more than recording an event, so it is read again only when the number of its
        variables has changed, or a moment has passed. A value that was replaced or unset is still a secret.
        """
        if self._environment and (len(os.environ) != self._variables or monotonic() - self._read_at > _MAX_AGE_S):
            names = list(os.environ)
            found: dict[str, str] = {}
            for name in names:
                found |= _secrets_of_variable(name, os.environ.get(name, ""))
            earlier = [item for item in self._of_environment.items() if item[0] not in found]
            self._of_environment = dict(earlier[-_MAX_REMEMBERED:]) | found
            self._kinds = self._of_environment | self._of_key
            self._variables, self._read_at = len(names), monotonic()
        return self._kinds


def occurrences(text: str, kinds: dict[str, str]) -> list[Span]:
    """Return every place where one of the known values stands in a text."""
    spans = []
    for value, kind in kinds.items():
        at = text.find(value)
        while at >= 0:
            spans.append((at, at + len(value), kind))
            at = text.find(value, at + len(value))
    return spans


@lru_cache(maxsize=1024)
def _secrets_of_variable(variable: str, value: str) -> dict[str, str]:
    name, value = name_of_key(variable), value.strip()
    secrets = [(value[start:end], kind) for start, end, kind in url_password(value, value.find("://"), 0)]
    if name and name.accepts(value) and not (is_path(value) and os.path.exists(value)):
        secrets.append((value, name.kind))
    return {spelling: kind for secret, kind in secrets if _is_distinctive(secret) for spelling in _spellings(secret)}


def _is_distinctive(value: str) -> bool:
    """Whether a value is too long and unusual to turn up in text by chance."""
    return len(value) >= _PHRASE_LENGTH or (len(value) >= _MIN_LENGTH and (is_opaque(value) or is_made_up(value)))


def _spellings(value: str) -> set[str]:
    escaped = json.dumps(value)[1:-1]
    return {value, escaped, json.dumps(escaped)[1:-1], repr(value)[1:-1], quote(os.fsencode(value), safe="")}


def _spellings_of_key(key: bytes) -> set[str]:
    text = as_text(key).strip()
    if len(text) < _MIN_LENGTH or (text.isalpha() and not _is_distinctive(text)):
        return set()
    # Base64 of the last bytes depends on what follows them, such as the line end that `echo` adds.
    encoded = b64encode(key[: len(key) // 3 * 3]).decode()
    binary = () if key.isascii() else (key.hex(), key.decode("latin-1"), repr(key)[2:-1])
    return {*_spellings(text), encoded, *binary}
