"""Secrets that follow a sensitive name in text: JSON at any depth of escaping, reprs, YAML, INI, shell, XML, prose."""

import re

from hansard._model.redaction import assigned_values as values
from hansard._model.redaction.heuristics import COLOUR, LOOK, is_expression, starts_line
from hansard._model.redaction.key_names import (
    END_OF_NAME,
    OPAQUE,
    REST_OF_NAME,
    STEMS,
    WEAK,
    Name,
    classify,
    name_around,
    paired,
)
from hansard._model.redaction.scanner import Rule, Span
from hansard._model.redaction.shell import is_operator

_QUOTE = r"""\\{0,15}["']"""
_GAP = r"(?:[ \t\r\n]|\\{1,8}[nrt]){0,64}"
_BLANK = rf"(?:[ \t\xa0\u202f\u3000]|\\{{1,8}}(?:t|xa0|u00a0|u202f|u3000)|{COLOUR}){{0,64}}"
_SAYS = r"(?:(?:[ ](?:is|was|has[ ]been))?(?:[ ](?:changed|reset|set))?[ ]to|[ ](?:is|was)(?:[ ]now)?(?:[ ]?:)?)"
# After `NAME= `, a shell runs a program with the variable empty.
_PROGRAM = r"(?<=[A-Z]=[ ])(?:(?:\.\.?|~)/[a-z]|(?:python3|[a-z][a-z._-]{0,64}+)[ ][^\s#])"

# What can stand between a name and its value. The group that matches names the form.
_LINK = re.compile(
    rf"""(?P<member>{_QUOTE}\]?{_BLANK}(?::|=>|=(?!=)){_BLANK})
    | (?P<pair>(?:{_QUOTE})?,?{_GAP}(?:{_QUOTE})?(?:Parameter)?[Vv]alue(?:{_QUOTE})?{_BLANK}[:=]{_BLANK})
    | (?P<option>[ ]--(?:value|body)[ =])
    | (?P<default>{_QUOTE}[ ]\{{[^{{}}]{{0,200}}?default[ ]{{1,16}}=[ ](?={_QUOTE}))
    | (?P<item>{_QUOTE},{_GAP}(?=b?{_QUOTE}))
    | (?P<last>{_QUOTE}{_GAP}\}})
    | (?P<spaced>:[ ][\w\[\]| .]{{1,40}}?[ ]=[ ]|(?!=[^>]){_BLANK}(?::=|=>|=(?!=)|\uff1d|\\{{1,8}}uff1d){_BLANK}
        |=[ ](?![\w-]+=|{_PROGRAM}))
    | (?P<tight>\]?=(?!=[\s="']|=[A-Za-z_.]++(?![^\s):]))(?:{COLOUR}){{0,4}}|%3[Dd])
    | (?P<colon>::[ ]|(?:\*\*|`)?{_BLANK}(?::(?!:|//)|\uff1a|\\{{1,8}}uff1a)(?:\*\*(?=[ ]))?{_BLANK})
    | (?P<element>(?:(?:{_QUOTE})?>|</\w{{1,8}}>{_GAP}<(?:value|string|td)>)
        (?:<!\[CDATA\[(?=[^<>]{{1,4096}}\]\]>)|(?=[^<>]{{1,4096}}</)))
    | (?P<prose>{_SAYS}[ ])
    | (?P<aside>[ ](?:(?i:for|of)(?:[ ][^\s]{{1,64}}){{1,4}}?(?:{_SAYS}|[ ]=|:)|[\[(][^\])\n]{{0,32}}[\])]:|\d\d?:)[ ])
    | (?P<beside>(?:\t|\\{{1,8}}t){_BLANK}|[ ]\|\|[ ](?={_QUOTE})
        |(?:[ ]{{1,64}}+[|│][ ]{{1,32}}+|[ ]{{2,64}}+(?!-))
         (?=[^\s\\"]{{1,256}}+(?:[ ]{{1,64}}[|│]|[ ]*+(?:[\r\n"]|\\+[nr]|\Z))))
    | (?P<call>\((?={_QUOTE}))
    | (?P<flag>[ ]{{1,8}}+(?!--|-[A-Za-z]?[a-z-]{{0,40}}(?![^\s=])))""",
    re.VERBOSE,
)
# In input("Password: "), the quote after the name ends a string and starts none.
_CLOSES_PROMPT = re.compile(r"""\)|[\]},;]*(?:\s|\Z|\\*["'])|\+\w+\+|\.format\(""")
_OPENS_PAIR = re.compile(rf"[(\[]b?{_QUOTE}\Z")
_LABELLED = re.compile(rf"(?i:name|key){_QUOTE}: ?{_QUOTE}\Z")
_VALUE_FIRST = re.compile(
    rf"""[Vv]alue{_QUOTE}:[ ]?{_QUOTE}(?P<value>[^"'\\]++){_QUOTE},{_GAP}{_QUOTE}{_LABELLED.pattern}"""
)
_AFTER_BAR = re.compile(r"[|│] *(?:[A-Z]\w+ )*\Z")
_SETTER = re.compile(r"(?:^|\.)(?:[Ss]et|[Ww]ith)\w+\Z")
_SETS = re.compile(r"(?i:\b(?:(?:re)?set|changed?|updated?) (?:to|(?:\S+ )?password))")
_TAG = re.compile(r"(?:[a-z]{1,16}-)?v?\d+\.\d|latest\b")
_CHANGED_TO = re.compile(rf"{_QUOTE} -> (?={_QUOTE})")
_SWITCH = re.compile(r"""[ "']/[A-Za-z]++:(?!/)""")  # As programs for Windows take an option.
_FLAG = re.compile(r"--?(?!no-)[A-Za-z]")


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
            return _in_element(text, link, before, name)
        case "last":
            value = _VALUE_FIRST.search(text, max(start - 4096, 0), start) if _LABELLED.search(before) else None
            return values.checked(text, *value.span("value"), name) if value else []
        case "prose" | "aside":
            is_said = not link[0].endswith(" to ") or _is_new_password(text, start, link, label)
            return _said(text, at, name) if is_said else []
        case "beside" if _is_cell(text, start, link[0]):
            return _said(text, at, name.at_most(WEAK))
        case "call" | "beside":
            return _said(text, at, name) if form == "call" and _SETTER.search(label) else []
        case "flag" if not is_flag(label):
            return _said(text, at, name) if "_" in label or label.lower() == "password" else []
        case "item" if not is_flag(label):
            second = paired(name, label) if _OPENS_PAIR.search(before) else None
            return _value(text, at, label, second, form) if second else []
        case "colon" if link[0] == ":" and "-" in label and _TAG.match(text, at, at + LOOK):  # An image or a refspec.
            return []
        case "colon" if before.endswith("/") or (before.endswith(":") and link[0] == ":"):  # A path, or part of a URN.
            is_switch = link[0] == ":" and name.kind == "password" and _SWITCH.match(text, max(start - 2, 0))
            return _value(text, at, label, name, "flag") if is_switch else []
        case "colon" | "spaced" if starts_line(text, start):
            return values.phrase(text, at, label, name) or _value(text, at, label, name, form)
    return _value(text, at, label, name, form)


def _in_element(text: str, link: re.Match[str], before: str, name: Name) -> list[Span]:
    """Find the content of an element that has a sensitive name, or that an attribute or the element before it names."""
    start, end = link.end(), text.index("]]>" if link[0].endswith("[") else "<", link.end())
    if link[0].startswith(">"):
        return values.checked(text, start, end, name) if before.endswith(("<", ":")) else []
    name = name if "<value>" in link[0] else name.at_most(WEAK)  # It may as well be a label or a cell of a page.
    return [] if is_expression(text[start:end]) else values.checked(text, start, end, name)


def _is_new_password(text: str, start: int, link: re.Match[str], label: str) -> bool:
    """Whether "to" leads to a password, and not to whom it goes, as in "send the password to sam84"."""
    is_set = _SETS.search(text, max(start - 24, 0), link.end())
    return label.lower() == "password" and bool(is_set or (link[0] == " to " and _CAPITAL.match(text, link.end() - 1)))


def _is_cell(text: str, start: int, link: str) -> bool:
    """Whether the name at `start` fills a cell of a table. Anywhere else, a bar after it is a shell's pipe."""
    if link.strip() not in ("|", "│"):
        return True
    return starts_line(text, start) or bool(_AFTER_BAR.search(text, max(start - 64, 0), start))


def _said(text: str, at: int, name: Name) -> list[Span]:
    name = name.at_most(OPAQUE if name.kind == "password" else WEAK)
    if opening := values.OPENING.match(text, at):
        return values.checked(text, opening.end(), values.closing(text, opening), name)
    return values.said(text, at, name)


def _value(text: str, at: int, label: str, name: Name, form: str) -> list[Span]:
    if opening := values.OPENING.match(text, at):
        if form not in ("member", "item", "pair") and _opens_no_value(text, opening, form):
            return []
        if form == "item" and text.startswith("--", opening.end()):
            return []
        end = values.closing(text, opening)
        spans = values.checked(text, opening.end(), end, name)
        if (arrow := _CHANGED_TO.match(text, end)) and (new := values.OPENING.match(text, arrow.end())):
            spans += values.checked(text, new.end(), values.closing(text, new), name)
        return spans
    if text.startswith(("[", "{", "("), at) and (items := values.items(text, at, name)) is not None:
        return items
    return values.bare(text, at, label, name, form)


def _opens_no_value(text: str, quote: re.Match[str], form: str) -> bool:
    """Whether a quote ends the string that holds the name, or opens a command for a shell to run."""
    at = quote.end()
    if quote["quote"] == "`" and form in ("tight", "flag"):
        return is_operator(text, at - 1)
    return bool(_CLOSES_PROMPT.match(text, at, at + LOOK)) or (
        text.startswith(tuple(";&|<>"), at) and is_operator(text, at)
    )


def _find(text: str, start: int, end: int) -> list[Span]:
    label, end = name_around(text, start + (text[start] in "-_"), end)
    name = classify(label)
    if name and label.endswith("--secret") and _ABOUT_STORED.search(text, max(start - LOOK, 0), start):
        name = name.at_most(WEAK)  # In a command about stored secrets, it says which one.
    return values_after(text, end, label, name) if name else []


def _find_unlinked(text: str, start: int, end: int) -> list[Span]:
    """With no "is" or "=", a word in lower case is more likely a handle or an id."""
    is_setting = _NETRC.search(text, max(start - 80, 0), start) or starts_line(text, start)
    return _find(text, start, end) if is_setting or _CAPITAL.match(text, end) else []


_UNUSUAL_WORD = r"""(?:\\*+["'`][^\s,}\]]|[^\x00- "'\\]{0,256}?\d|[^\x00- "'\\]{10}|\w++[!#$%&*;^|~]\w)"""
_NETRC = re.compile(r"\blogin \S+(?:\s|\\+n)[^a-z]{0,16}\Z")
_ABOUT_STORED = re.compile(" secrets | config set ")
_CAPITAL = re.compile(r""" (?:\\*+["'`]|[a-z0-9!#-/:-@_]{0,256}+[A-Z])""")
_ESCAPED = "t|u00|u202f|u3000|uff1|xa0|x1b|033|e"
_ASIDE = r"""[\[(]|\d\d?:|(?:for|of)(?: [^ ]{1,400}+){1,8}?(?:(?<=[:=])|(?<= is| to)|(?<= was)) |--(?:value|body)"""
_BEFORE_LINK = (
    rf"""(?:[:=>\]*`?\t\x1b]|</|%3d|\(?\\*+["']|\\++(?:{_ESCAPED})| (?:{_ASIDE})"""
    rf"""|,?{_GAP}(?:[:=|?\x1b]|\\++u001b|\\*+["']?(?:val|param)))"""
)
RULES = (
    Rule(STEMS, _BEFORE_LINK, _find, END_OF_NAME),
    Rule(tuple(f"-{word}" for word in STEMS), REST_OF_NAME + " ", _find),
    Rule(tuple(f"_{word}" for word in STEMS), f"{REST_OF_NAME} +{_UNUSUAL_WORD}", _find),
    Rule(STEMS, f"  +{_UNUSUAL_WORD}", _find, END_OF_NAME),
    Rule(("password", "passphrase", "pw", "pwd", "secret", "token", "key"), f"{_SAYS} {_UNUSUAL_WORD}", _find),
    Rule(("password",), " " + _UNUSUAL_WORD, _find_unlinked),
)
