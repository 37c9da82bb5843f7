"""Reading a quoted value, or a bracketed list of them, at any depth of escaping."""

import re

from hansard._model.patterns import lazy
from hansard._model.redaction.looks import LOOK
from hansard._model.redaction.names import SCHEME, Name, inherited, name_of_key
from hansard._model.redaction.scanner import Span

OPENING = lazy(r"""(?:[brufN]|Secret(?:Str)?\()?(?P<escapes>\\{0,15})(?P<quote>\"\"\"|'''|["'`])""")
_BETWEEN_ITEMS = lazy(r"(?:[\s,:]|\\+[nrt]|true|false|null|True|False|None|[\d.-]){0,256}")
_MAX_BRACKETS = 32
"""How many opening brackets one list is read past. Any of them may start another reading, which could be quadratic."""
_IS_KEY = lazy(r"\s?:")


def checked(text: str, start: int, end: int, name: Name) -> list[Span]:
    """Return the span of a delimited value, if it is a secret. An authorization scheme is kept."""
    if not name.accepts(text[start : min(end, start + LOOK + 1)]):
        return []
    scheme = SCHEME.match(text, start, end) if name.kind == "authorization" else None
    return [(scheme.end() if scheme else start, end, name.kind)]


def closing(text: str, opening: re.Match[str]) -> int:
    """Return where a quoted value ends: at a quote escaped as the first was, or failing that with its line."""
    quote, escapes = opening["quote"], len(opening["escapes"])
    start = at = opening.end()
    while (found := text.find(quote, at)) >= 0:
        run = found - at - len(text[at:found].rstrip("\\"))
        if run % (2 * escapes + 2) == escapes:
            return found - escapes
        if run < escapes:  # The string around this one has ended.
            return found - run
        at = found + 1
    found = text.find("\n", start)
    return len(text) if found < 0 else found


def items(text: str, at: int, name: Name) -> list[Span] | None:
    """Find the secrets among the strings of a list or an object. None if the bracket opens neither."""
    spans: list[Span] | None = None
    depth = 0
    holds: Name | None = name
    brackets = 0
    while at < len(text) and brackets <= _MAX_BRACKETS:
        if opening := OPENING.match(text, at):
            spans = spans or []
            start, end = opening.end(), closing(text, opening)
            at = end + len(opening["escapes"]) + len(opening["quote"])
            brackets += sum(text.count(bracket, start, end) for bracket in "[{(")
            if not _IS_KEY.match(text, at):
                spans += checked(text, start, end, holds) if holds else []
            elif name_of_key(text[start:end]):
                break  # Its own trigger reads on from here.
            else:
                holds = inherited(name, text[start:end])
        elif text[at] in "[{()}]":
            depth += 1 if text[at] in "[{(" else -1
            brackets += text[at] in "[{("
            at += 1
        else:
            break
        if depth == 0:
            break
        at = end_of(_BETWEEN_ITEMS, text, at)
    return spans


def end_of(pattern: re.Pattern[str], text: str, start: int, limit: int | None = None) -> int:
    """Return where a match from `start` ends."""
    match = pattern.match(text, start, len(text) if limit is None else limit)
    return match.end() if match else start
