"""Secrets that follow a sensitive name in text: JSON at any depth of escaping, reprs, YAML, INI, shell, XML, prose."""

import re

from hansard._model.patterns import lazy
from hansard._model.redaction import quoted, unquoted
from hansard._model.redaction.looks import LOOK
from hansard._model.redaction.names import OPAQUE, STEMS, Name, classify, name_around
from hansard._model.redaction.scanner import Rule, Span, fold

_QUOTE = r"""\\{0,15}["']"""
_GAP = r"(?:[ \t\r\n]|\\{1,8}[nrt]){0,64}"
_BLANK = r"(?:[ \t]|\\{1,8}t){0,64}"

# What can stand between a name and its value. The group that matches names the form.
_LINK = lazy(
    rf"""(?P<member>{_QUOTE}\]?{_BLANK}(?::|=>|=(?!=)){_BLANK})
    | (?P<pair>(?:{_QUOTE})?,?{_GAP}(?:{_QUOTE})?(?:Parameter)?[Vv]alue(?:{_QUOTE})?{_BLANK}[:=]{_BLANK})
    | (?P<item>{_QUOTE},{_GAP}(?=b?{_QUOTE}))
    | (?P<last>{_QUOTE}{_GAP}\}})
    | (?P<spaced>:[ ][\w\[\]| .]{{1,40}}?[ ]=[ ]|(?!=[^>]){_BLANK}(?::=|=>|=(?!=)){_BLANK}|=[ ](?![\w-]+=))
    | (?P<tight>\]?=(?!=[\s="']|=[A-Za-z_.]++(?![^\s):]))|%3[Dd])
    | (?P<colon>(?:\*\*|`)?{_BLANK}:(?!:|//)(?:\*\*(?=[ ]))?{_BLANK})
    | (?P<element>>(?=[^<>]{{1,4096}}</))
    | (?P<prose>[ ](?:is:?|to)[ ])
    | (?P<flag>[ ]{{1,8}}+(?!--|-[A-Za-z]?[a-z-]{{0,40}}(?![^\s=])))""",
    re.VERBOSE,
)
# In input("Password: "), the quote after the name ends a string and starts none.
_CLOSES_PROMPT = lazy(r"""\)|[\]},;]*(?:\s|\Z|\\*["'])|\+\w+\+|\.format\(""")
_OPENS_PAIR = lazy(rf"[(\[]b?{_QUOTE}\Z")
_LABELLED = lazy(rf"(?i:name|key){_QUOTE}: ?{_QUOTE}\Z")
_VALUE_FIRST = lazy(rf"""[Vv]alue{_QUOTE}:[ ]?{_QUOTE}(?P<value>[^"'\\]++){_QUOTE},{_GAP}{_QUOTE}{_LABELLED.pattern}""")
_FLAG = lazy(r"--?(?!no-)[A-Za-z]")


def is_flag(name: str) -> bool:
    """Whether a name is a command-line option that may take a value."""
    return bool(_FLAG.match(name))


def values_after(text: str, end: int, label: str, name: Name) -> list[Span]:
    """Find the secrets that go with the sensitive name `label`, which ends at `end`."""
    link = _LINK.match(text, end)
    if not link:
        return []
    form, at = link.lastgroup or "", link.end()
    label = label.rpartition(" ")[2]
    start = end - len(label)
    before = text[max(start - 24, 0) : start]
    match form:
        case "element":
            return quoted.checked(text, at, text.index("<", at), name) if before.endswith(("<", ":")) else []
        case "last":
            value = _VALUE_FIRST.search(text, max(start - 4096, 0), start) if _LABELLED.search(before) else None
            return quoted.checked(text, *value.span("value"), name) if value else []
        case "prose":
            return _said(text, at, name) if "is" in link[0] or label.lower() == "password" else []
        case "flag" if not is_flag(label):
            return _said(text, at, name) if "_" in label or label.lower() == "password" else []
        case "item" if not is_flag(label):
            # Only the second of a pair, and even that may be the next in a list of field names.
            return _value(text, at, label, name.at_most(OPAQUE), form) if _OPENS_PAIR.search(before) else []
        case "colon" if before.endswith(("/", ":")):  # A path in an error message, or part of a URN.
            return []
        case "colon" | "spaced" if not before.rpartition("\n")[2].strip(" -"):
            return unquoted.phrase(text, at, label, name) or _value(text, at, label, name, form)
    return _value(text, at, label, name, form)


def _said(text: str, at: int, name: Name) -> list[Span]:
    if opening := quoted.OPENING.match(text, at):
        return quoted.checked(text, opening.end(), quoted.closing(text, opening), name.at_most(OPAQUE))
    return unquoted.said(text, at, name)


def _value(text: str, at: int, label: str, name: Name, form: str) -> list[Span]:
    if opening := quoted.OPENING.match(text, at):
        if form not in ("member", "item", "pair") and _CLOSES_PROMPT.match(text, opening.end(), at + LOOK):
            return []
        if form == "item" and text.startswith("--", opening.end()):
            return []
        return quoted.checked(text, opening.end(), quoted.closing(text, opening), name)
    if text.startswith(("[", "{", "("), at) and (spans := quoted.items(text, at, name)) is not None:
        return spans
    if form == "colon" and (spans := unquoted.below(text, at, name)):
        return spans
    return unquoted.bare(text, at, label, name, form)


def _find(text: str, start: int, end: int) -> list[Span]:
    label, end = _label(text, start, end)
    name = classify(label)
    return values_after(text, end, label, name) if name else []


def _suspects(text: str, start: int, end: int) -> Name | None:
    return classify(_label(text, start, end)[0])


def _has_capital(text: str, _start: int, end: int) -> bool:
    return bool(_CAPITAL.match(text, end))


def _find_unlinked(text: str, start: int, end: int) -> list[Span]:
    """With no "is" or "=", a word in lower case is more likely a handle or an id: "send the password to sam84"."""
    return _find(text, start, end) if _has_capital(text, start, end) else []


def _label(text: str, start: int, end: int) -> tuple[str, int]:
    """The name around a trigger, which is a keyword with perhaps "-" or "_" before it or " is" after."""
    return name_around(text, start + (text[start] in "-_"), end - 3 if text[end - 3 : end].lower() == " is" else end)


_REST_OF_NAME = r"[a-z0-9.]{0,40}+(?<!\.)"
_WORD_WITH_DIGIT = r"""(?:\\*+["'`][^\s,}\]]|[^\x00- "'\\]{0,256}?\d)"""
_CAPITAL = lazy(r"""(?: to)? (?:\\*+["'`]|[a-z0-9!#-/:-@_]{0,256}+[A-Z])""")
_BEFORE_LINK = rf"""(?:[:=>\]*`]|%3d|\\*+["']|,?{_GAP}(?:[:=]|\\*+["']?(?:{fold("val|param")})))"""
_SAID = tuple(f"{word} is" for word in ("password", "passphrase", "secret", "token", "key"))
RULES = (
    Rule(STEMS, _REST_OF_NAME + _BEFORE_LINK, _find, _suspects),
    Rule(tuple(f"-{word}" for word in STEMS), _REST_OF_NAME + " ", _find, _suspects),
    Rule(tuple(f"_{word}" for word in STEMS), f"{_REST_OF_NAME} +{_WORD_WITH_DIGIT}", _find, _suspects),
    Rule(_SAID, ":? " + _WORD_WITH_DIGIT, _find, _suspects),
    Rule(("password",), "(?: to)? " + _WORD_WITH_DIGIT, _find_unlinked, _has_capital),
)
