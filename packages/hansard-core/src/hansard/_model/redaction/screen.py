"""Redacting the parts of one value, where a key or a neighbour may say that a part is a secret."""

from collections.abc import Sequence
from itertools import pairwise

from hansard._model.redaction.assignments import is_flag
from hansard._model.redaction.commands import RULES as COMMANDS
from hansard._model.redaction.finder import Finder
from hansard._model.redaction.names import ANY, LABELS, Name, inherited, paired

_VALUES = frozenset({"value", "values", "parametervalue"})
_PROGRAMS = tuple(trigger for rule in COMMANDS for trigger in rule.triggers)
_ARGUMENT = Name("password", ANY)


class SecretScreen:
    """Removes secrets from the strings and numbers of one value, and notes their kinds."""

    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self.kinds: dict[str, None] = {}

    def text(self, text: str, name: Name | None) -> str:
        """Return a string without its secrets."""
        spans = self._finder.spans(text)
        if name and name.accepts(text) and not (spans and spans[0][:2] == (0, len(text))):
            return self._mark(name.kind)
        if not spans:
            return text
        pieces: list[str] = []
        done = 0
        for start, end, kind in spans:
            pieces += text[done:start], self._mark(kind)
            done = end
        return "".join(pieces) + text[done:]

    def number(self, name: Name) -> str | None:
        """Return the mark for a number under this name, if it is a secret."""
        return self._mark(name.kind) if name.takes == ANY else None

    def members(self, keys: Sequence[str], values: Sequence[object], name: Name | None) -> list[Name | None]:
        """Say what each value of a mapping is named by: its key, a `name` beside it, or the mapping's own name."""
        name_of = self._finder.name_of_key
        names = [name_of(key) or inherited(name, key) for key in keys] if name else list(map(name_of, keys))
        lowered = list(map(str.lower, keys))
        if _VALUES.isdisjoint(lowered):
            return names
        for key, label in zip(lowered, values, strict=True):
            if key in LABELS and type(label) is str and (labelled := name_of(label)):
                return [labelled if key in _VALUES else own for key, own in zip(lowered, names, strict=True)]
        return names

    def items(self, values: Sequence[object], name: Name | None) -> list[Name | None]:
        """Say what each item of a list is named by: an option or a header's name before it, or the list's own name."""
        names = [name] * len(values)
        for index, (label, value) in enumerate(pairwise(values), 1):
            if type(label) is not str:
                continue
            if label.startswith("-"):
                if is_flag(label) and not (type(value) is str and value.startswith("--")):
                    names[index] = self._finder.name_of_key(label) or name
            elif len(values) == 2 and not name:
                names[index] = paired(self._finder.name_of_key(label), label)
        if any(type(value) is str and value.endswith(_PROGRAMS) for value in values[:4]):
            self._name_arguments(values, names)
        return names

    def _name_arguments(self, values: Sequence[object], names: list[Name | None]) -> None:
        """Read a list as the command line that it stands for."""
        words = [value if type(value) is str else "0" for value in values[:64]]
        spans = self._finder.spans(" ".join(words))
        at = 0
        for index, word in enumerate(words):
            if any(at <= start < at + len(word) for start, _, _ in spans) and not self._finder.spans(word):
                names[index] = names[index] or _ARGUMENT
            at += len(word) + 1

    def _mark(self, kind: str) -> str:
        self.kinds[kind] = None
        return f"[REDACTED:{kind}]"
