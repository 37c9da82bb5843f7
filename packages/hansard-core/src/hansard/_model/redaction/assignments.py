"""Secrets that follow a sensitive name in text: JSON at any depth of escaping, reprs, YAML, INI, shell, XML, prose."""

import re

from hansard._model.patterns import lazy
from hansard._model.redaction import quoted, unquoted
from hansard._model.redaction.looks import COLOUR, LOOK
from hansard._model.redaction.names import LABELS, OPAQUE, STEMS, WEAK, Name, classify, name_around, paired
from hansard._model.redaction.scanner import Rule, Span, fold

_QUOTE = r"""\\{0,15}["']"""
_GAP = r"(?:[ \t\r\n]|\\{1,8}[nrt]){0,64}"
_BLANK = rf"(?:[ \t\xa0\u202f\u3000]|\\{{1,8}}(?:t|xa0|u00a0|u202f|u3000)|{COLOUR}){{0,64}}"
_WIDE = "\xa0\u202f\u3000\uff1a\uff1d"
"""The characters outside ASCII that a link can begin with: spaces, and the full-width colon and equals sign."""

# What can stand between a name and its value. The group that matches names the form.
_LINK = lazy(
    rf"""(?P<member>{_QUOTE}\]?{_BLANK}(?::|=>|=(?!=)){_BLANK})
    | (?P<pair>(?:{_QUOTE})?,?{_GAP}(?:{_QUOTE})?(?:Parameter)?[Vv]alue(?:{_QUOTE})?{_BLANK}[:=]{_BLANK})
    | (?P<option>[ ]--(?:value|body)[ =])
    | (?P<default>{_QUOTE}[ ]\{{[^{{}}]{{0,200}}?default[ ]{{1,16}}=[ ](?={_QUOTE}))
    | (?P<item>{_QUOTE},{_GAP}(?=b?{_QUOTE}))
    | (?P<last>{_QUOTE}{_GAP}\}})
    | (?P<spaced>:[ ][\w\[\]| .]{{1,40}}?[ ]=[ ]|(?!=[^>]){_BLANK}(?::=|=>|=(?!=)|\uff1d|\\{{1,8}}uff1d){_BLANK}
        |=[ ](?![\w-]+=))
    | (?P<tight>\]?=(?!=[\s="']|=[A-Za-z_.]++(?![^\s):]))(?:{COLOUR}){{0,4}}|%3[Dd])
    | (?P<colon>(?:\*\*|`)?{_BLANK}(?::(?!:|//)|\uff1a|\\{{1,8}}uff1a)(?:\*\*(?=[ ]))?{_BLANK})
    | (?P<element>>(?=[^<>]{{1,4096}}</))
    | (?P<prose>[ ](?:is:?|to)[ ])
    | (?P<aside>[ ](?:(?i:for)(?:[ ][^\s]{{1,64}}){{1,4}}?(?:[ ]is:?|[ ]=|:)|[\[(][^\])\n]{{0,32}}[\])]:|\d\d?:)[ ])
    | (?P<beside>(?:\t|\\{{1,8}}t){_BLANK}|[ ]\|\|[ ](?={_QUOTE})|[ ]{{1,32}}\|[ ]{{1,32}}(?=\S{{1,256}}[ ]{{1,64}}\|))
    | (?P<call>\((?={_QUOTE}))
    | (?P<flag>[ ]{{1,8}}+(?!--|-[A-Za-z]?[a-z-]{{0,40}}(?![^\s=])))""",
    re.VERBOSE,
)
# In input("Password: "), the quote after the name ends a string and starts none.
_CLOSES_PROMPT = lazy(r"""\)|[\]},;]*(?:\s|\Z|\\*["'])|\+\w+\+|\.format\(""")
_OPENS_PAIR = lazy(rf"[(\[]b?{_QUOTE}\Z")
_LABELLED = lazy(rf"(?i:name|key){_QUOTE}: ?{_QUOTE}\Z")
_VALUE_FIRST = lazy(rf"""[Vv]alue{_QUOTE}:[ ]?{_QUOTE}(?P<value>[^"'\\]++){_QUOTE},{_GAP}{_QUOTE}{_LABELLED.pattern}""")
_SETTER = lazy(r"(?:^|\.)(?:[Ss]et|[Ww]ith)\w+\Z")
_TAG = lazy(r"(?:[a-z]{1,16}-)?v?\d+\.\d|latest\b")
_CHANGED_TO = lazy(rf"{_QUOTE} -> (?={_QUOTE})")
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
        case "aside" | "beside":
            return _said(text, at, name if form == "aside" else name.at_most(WEAK))
        case "call":
            return _said(text, at, name) if _SETTER.search(label) else []
        case "flag" if not is_flag(label):
            return _said(text, at, name) if "_" in label or label.lower() == "password" else []
        case "item" if not is_flag(label):
            second = paired(name, label) if _OPENS_PAIR.search(before) else None
            return _value(text, at, label, second, form) if second else []
        case "colon" if link[0] == ":" and "-" in label and _TAG.match(text, at, at + LOOK):  # An image or a refspec.
            return []
        case "colon" if before.endswith(("/", ":")):  # A path in an error message, or part of a URN.
            return []
        case "colon" | "spaced" if not before.rpartition("\n")[2].strip(" -"):
            return unquoted.phrase(text, at, label, name) or _value(text, at, label, name, form)
    return _value(text, at, label, name, form)


def _said(text: str, at: int, name: Name) -> list[Span]:
    name = name.at_most(OPAQUE if name.kind == "password" else WEAK)
    if opening := quoted.OPENING.match(text, at):
        return quoted.checked(text, opening.end(), quoted.closing(text, opening), name)
    return unquoted.said(text, at, name)


def _value(text: str, at: int, label: str, name: Name, form: str) -> list[Span]:
    if opening := quoted.OPENING.match(text, at):
        if form not in ("member", "item", "pair") and _CLOSES_PROMPT.match(text, opening.end(), at + LOOK):
            return []
        if form == "item" and text.startswith("--", opening.end()):
            return []
        end = quoted.closing(text, opening)
        spans = quoted.checked(text, opening.end(), end, name)
        if (arrow := _CHANGED_TO.match(text, end)) and (new := quoted.OPENING.match(text, arrow.end())):
            spans += quoted.checked(text, new.end(), quoted.closing(text, new), name)
        return spans
    if text.startswith(("[", "{", "("), at) and (items := quoted.items(text, at, name)) is not None:
        return items
    if form == "colon" and (spans := unquoted.below(text, at, name)):
        return spans
    return unquoted.bare(text, at, label, name, form)


def _find(text: str, start: int, end: int) -> list[Span]:
    label, end = _label(text, start, end)
    name = classify(label)
    return values_after(text, end, label, name) if name else []


def _suspects(text: str, start: int, end: int) -> Name | None:
    label, end = _label(text, start, end)
    after = text[end : end + 1]
    if after == "?" or not (after.isascii() or after in _WIDE):  # The scanner cannot tell these from a wide link.
        return None
    name = classify(label)
    return None if name and _ends_data(text, end) else name


def _ends_data(json: str, end: int) -> bool:
    """Whether a name is only the last word of a list or an object, so that it names nothing."""
    if json.startswith(('"]}', '"],'), end):
        return True
    if json.startswith('"}', end) and (key_end := json.rfind('":"', max(end - LOOK, 0), end)) > 0:
        return not json[max(key_end - 16, 0) : key_end].lower().endswith(LABELS)
    return False


def _has_capital(text: str, _start: int, end: int) -> bool:
    return bool(_CAPITAL.match(text, end))


def _find_unlinked(text: str, start: int, end: int) -> list[Span]:
    """With no "is" or "=", a word in lower case is more likely a handle or an id: "send the password to sam84"."""
    return _find(text, start, end) if _has_capital(text, start, end) else []


def _label(text: str, start: int, end: int) -> tuple[str, int]:
    """The name around a trigger, which is a keyword with perhaps "-" or "_" before it or " is" after."""
    return name_around(text, start + (text[start] in "-_"), end - 3 if text[end - 3 : end].lower() == " is" else end)


_REST_OF_NAME = rf"(?!{fold('ed|enger')})[a-z0-9.]{{0,40}}+(?<!\.)"  # "passed" and "passenger" are common.
_UNUSUAL_WORD = r"""(?:\\*+["'`][^\s,}\]]|[^\x00- "'\\]{0,256}?\d|[^\x00- "'\\]{10})"""
_CAPITAL = lazy(r"""(?: to)? (?:\\*+["'`]|[a-z0-9!#-/:-@_]{0,256}+[A-Z])""")
_ESCAPED = fold("t|u00|u202f|u3000|uff1|xa0|x1b|033|e")
_ASIDE = rf"""[\[(]|\d\d?:|{fold("for")}(?: [^ ]{{1,400}}+){{1,5}}?(?:(?<=[:=])|(?<= is)) |{fold("--(?:value|body)")}"""
_BEFORE_LINK = (
    rf"""(?:[:=>\]*`?\t\x1b]|%3d|\(?\\*+["']|\\++(?:{_ESCAPED})| (?:{_ASIDE})"""
    rf"""|,?{_GAP}(?:[:=|?\x1b]|\\++{fold("u001b")}|\\*+["']?(?:{fold("val|param")})))"""
)
_SAID = tuple(f"{word} is" for word in ("password", "passphrase", "pw", "pwd", "secret", "token", "key"))
RULES = (
    Rule(STEMS, _REST_OF_NAME + _BEFORE_LINK, _find, _suspects),
    Rule(tuple(f"-{word}" for word in STEMS), _REST_OF_NAME + " ", _find, _suspects),
    Rule(tuple(f"_{word}" for word in STEMS), f"{_REST_OF_NAME} +{_UNUSUAL_WORD}", _find, _suspects),
    Rule(_SAID, ":? " + _UNUSUAL_WORD, _find, _suspects),
    Rule(("password",), "(?: to)? " + _UNUSUAL_WORD, _find_unlinked, _has_capital),
)
