"""Secrets that follow a sensitive name in text: JSON at any depth of escaping, reprs, YAML, INI, shell, XML, prose."""

import re
from functools import lru_cache

from hansard._model.redaction.looks import LOOK, is_expression, is_opaque, is_stand_in, is_words
from hansard._model.redaction.names import (
    ANY,
    KEYWORDS,
    OPAQUE,
    SCHEME,
    Name,
    classify,
    inherited,
    name_around,
    word_set,
)
from hansard._model.redaction.scanner import Rule, Span, fold

_QUOTE = r"""\\{0,15}["']"""
_GAP = r"(?:[ \t\r\n]|\\{1,8}[nrt]){0,64}"
_BLANK = r"(?:[ \t]|\\{1,8}t){0,64}"

# What can stand between a name and its value. The group that matches names the form.
_LINK = re.compile(
    rf"""(?P<member>{_QUOTE}\]?{_BLANK}(?::|=>|=(?!=)){_BLANK})
    | (?P<pair>(?:{_QUOTE})?,?{_GAP}(?:{_QUOTE})?(?:Parameter)?[Vv]alue(?:{_QUOTE})?{_BLANK}[:=]{_BLANK})
    | (?P<item>{_QUOTE},{_GAP}(?=b?{_QUOTE}))
    | (?P<spaced>:[ ][\w\[\]| .]{{1,40}}?[ ]=[ ]|(?!=[^>]){_BLANK}(?::=|=>|=(?!=)){_BLANK}|=[ ](?![\w-]+=))
    | (?P<tight>\]?=(?!=[\s="']|=[A-Za-z_.]++(?![^\s):]))|%3[Dd])
    | (?P<colon>(?:\*\*|`)?{_BLANK}:(?!:|//)(?:\*\*(?=[ ]))?{_BLANK})
    | (?P<element>>(?=[^<>]{{1,4096}}</))
    | (?P<prose>[ ](?:is:?|to)[ ])
    | (?P<flag>[ ]{{1,8}}+(?!--|-[A-Za-z]?[a-z-]{{0,40}}(?![^\s=])))""",
    re.VERBOSE,
)
_OPENING = re.compile(r"""(?:[bruf]|Secret(?:Str)?\()?(?P<escapes>\\{0,15})(?P<quote>\"\"\"|'''|["'`])""")
_CLOSES_PROMPT = re.compile(r"""\)|[\]},;]*(?:\s|\Z|\\*["'])|\+\w+\+|\.format\(""")
_BARE = re.compile(
    r"""(?: [^\s"'`\\&;,%] | %(?!26) | ["'`](?=\w) | \\++(?![nrt"'])
          | [&;,](?![ ]?(?:[A-Za-z_][a-z_-][\w.\[\] -]{0,40}|[A-Z_]{3,40}|[a-z])=
                   |\s|\Z|\\*+["']) )*""",
    re.VERBOSE,
)
_REST_OF_LINE = re.compile(r"""(?:[^\r\n\\"']|(?<==)\\*+"[^"\s]*+"|\\++(?![nr"']))*""")
_LINE_END = re.compile(r"""[ \t]*+(?:\Z|[\r\n}"']|\\+[nr"']|[ ]\#)|[,;][ ][\w ]{1,24}[:=]""")
_BLOCK = re.compile(r"[|>][+-]?\r?\n(?P<indent>[ ]+)(?P<value>[^\r\n]+(?:\r?\n(?P=indent)[^\r\n]+)*)")
_CLOSER = re.compile(r"[)\]}>](?=[)\]}>.,:;]{0,8}\Z|[.\[]\W?[a-z]{3})")
_ATTRIBUTE = re.compile(
    r"(?:self|this|cls|os|args|config|cfg|settings|process|req|request|var|env)\.[\w.]+|[A-Za-z]+\.[A-Z]+_[A-Z_]+"
)
_BETWEEN_ITEMS = re.compile(r"(?:[\s,:]|\\+[nrt]|true|false|null|True|False|None|[\d.-]){0,256}")
_PARAMETER = re.compile(r"""\w{1,32}=\\*"?\w""")
_PHRASE = re.compile(r"\w[\w!@$%^&*-]{1,40}(?: \w[\w!@$%^&*-]{0,40}){1,7}(?=\r?\n|\Z)")
_SMALL_WORDS = word_set("""a an the your to is be if or and of for in not must use used see try await new option options
    flag argument""")
_HANDLE = re.compile(r"@?[a-z_.]+\d+")
_TECHNICAL = re.compile(r"\w*\d-[a-z]+|base\d\d|sha\d+")
_IS_KEY = re.compile(r"\s?:")
_FLAG = re.compile(r"--?(?!no-)[A-Za-z]")


def is_flag(name: str) -> bool:
    """Whether a name is a command-line option that may take a value."""
    return bool(_FLAG.match(name))


def values_after(text: str, end: int, label: str, name: Name) -> list[Span]:
    """Find the secrets that the sensitive name `label`, which ends at `end`, introduces."""
    link = _LINK.match(text, end)
    if not link:
        return []
    form, at = link.lastgroup or "", link.end()
    label = label.rpartition(" ")[2]
    before = text[max(end - len(label) - 24, 0) : end - len(label)]
    if form == "element":
        return _checked(text, at, text.index("<", at), name) if before.endswith(("<", ":")) else []
    if form == "prose" or (form == "flag" and label.lower() == "password"):
        return _said(text, at, name, sure="is" in link[0])
    if form == "item" and not is_flag(label):
        # Only the second of a pair, and even that may be the next in a list of field names.
        return _value(text, at, label, name.at_most(OPAQUE), form) if re.search(r"[(\[]b?\\*[\"']\Z", before) else []
    if (form == "flag" and not is_flag(label)) or (form == "colon" and before.endswith(("/", ":"))):
        return []
    starts_line = not before.rpartition("\n")[2].strip(" -")
    if form in ("spaced", "colon") and starts_line and (phrase := _phrase(text, at, label, name)):
        return phrase
    return _value(text, at, label, name, form)


def _phrase(text: str, at: int, label: str, name: Name) -> list[Span]:
    """Find an unquoted password of several words in a line of settings. Sentences and code have small words."""
    match = _PHRASE.match(text, at) if name[:2] == ("password", ANY) and not label.istitle() else None
    if not match or _KEYWORD.search(match[0]):
        return []
    if any(word in _SMALL_WORDS or is_stand_in(word) for word in match[0].lower().split()):
        return []
    return [(at, match.end(), name.kind)]


def _value(text: str, at: int, label: str, name: Name, form: str) -> list[Span]:
    if opening := _OPENING.match(text, at):
        if form not in ("member", "item", "pair") and _CLOSES_PROMPT.match(text, opening.end(), at + LOOK):
            return []
        if form == "item" and text.startswith("--", opening.end()):
            return []
        return _checked(text, opening.end(), _closing(text, opening), name)
    if text.startswith(("[", "{", "("), at) and (spans := _items(text, at, name)) is not None:
        return spans
    if block := _BLOCK.match(text, at, at + LOOK):
        block = _BLOCK.match(text, at) if name.accepts(block["value"].partition("\n")[0]) else None
        return [(*block.span("value"), name.kind)] if block else []
    return _bare(text, at, label, name, form)


def _checked(text: str, start: int, end: int, name: Name) -> list[Span]:
    if not name.accepts(text[start : min(end, start + LOOK + 1)]):
        return []
    scheme = SCHEME.match(text, start, end) if name.kind == "authorization" else None
    return [(scheme.end() if scheme else start, end, name.kind)]


def _closing(text: str, opening: re.Match[str]) -> int:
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


def _items(text: str, at: int, name: Name) -> list[Span] | None:
    """Find the secrets among the strings of a list or an object. None if the bracket opens neither."""
    spans: list[Span] | None = None
    depth = 0
    holds: Name | None = name
    while at < len(text):
        if opening := _OPENING.match(text, at):
            spans = spans or []
            start, end = opening.end(), _closing(text, opening)
            at = end + len(opening["escapes"]) + len(opening["quote"])
            if not _IS_KEY.match(text, at):
                spans += _checked(text, start, end, holds) if holds else []
            elif name_of_key(text[start:end]):
                break  # Its own trigger reads on from here, and reading twice would be quadratic.
            else:
                holds = inherited(name, text[start:end])
        elif text[at] in "[{()}]":
            depth += 1 if text[at] in "[{(" else -1
            at += 1
        else:
            break
        if depth == 0:
            break
        at = _end_of(_BETWEEN_ITEMS, text, at)
    return spans


def _bare(text: str, at: int, label: str, name: Name, form: str) -> list[Span]:
    """Find an unquoted value, which may as well be code or the next word of a sentence."""
    scheme = SCHEME.match(text, at, at + LOOK)
    start = scheme.end() if scheme else at
    end = _end_of(_BARE, text, start, start + LOOK)
    value = _trimmed(text[start:end])
    is_variable = form == "tight" and label.isupper()  # NAME=value is a shell's, and never code.
    if not (name if is_variable or name.takes == ANY else name.at_most(OPAQUE)).accepts(text[at:start] + value):
        return []
    if not is_variable and not _is_meant(text, start, value, label, "colon" if scheme else form):
        return []
    if (name.kind == "cookie" and form == "colon") or (scheme and _PARAMETER.match(text, start)):
        return [(start, _end_of(_REST_OF_LINE, text, start), name.kind)]
    if end == start + LOOK:
        value = _trimmed(text[start : _end_of(_BARE, text, start)])
    return [(start, start + len(value), name.kind)]


def _is_meant(text: str, start: int, value: str, label: str, form: str) -> bool:
    """Whether an unquoted value is the secret itself, and not code or the start of a sentence."""
    end = start + len(value)
    value = value.rstrip(".:")
    if is_stand_in(value) or is_expression(value) or _ATTRIBUTE.fullmatch(value):
        return False
    if form == "member" and not (value.isdigit() or is_opaque(value)):
        return False
    if not is_words(value) and not (form == "colon" and value.isdigit()):
        return True
    if form == "tight":
        return not text.startswith((",", ")"), end) and value != label
    if form == "flag":
        return not value.isupper() and value not in _SMALL_WORDS
    if name_of_key(value) and (form == "spaced" or "." in value or value[0].isupper()):
        return False
    return bool(_LINE_END.match(text, end)) and not label.startswith(("self.", "this."))


def _said(text: str, at: int, name: Name, *, sure: bool) -> list[Span]:
    """Find the value in "my password is ...", where only letters mixed with digits are likely to be one."""
    if opening := _OPENING.match(text, at):
        return _checked(text, opening.end(), _closing(text, opening), name.at_most(OPAQUE))
    spans = _bare(text, at, "", name.at_most(OPAQUE), "prose")
    for start, end, _ in spans:
        value = text[start:end].rstrip(".?")
        if not sure and _HANDLE.fullmatch(value):  # "Send the password to sam84."
            continue
        if any(map(str.isdigit, value[:LOOK])) and not _TECHNICAL.fullmatch(value):
            return [(start, start + len(value), name.kind)]
    return []


def _trimmed(value: str) -> str:
    """End a value at a closing bracket that belongs to the text around it."""
    for closer in _CLOSER.finditer(value, max(len(value) - LOOK, 0)):
        if "([{<"[")]}>".index(closer[0])] not in value[: closer.start()]:
            return value[: closer.start()]
    return value


def _end_of(pattern: re.Pattern[str], text: str, start: int, limit: int | None = None) -> int:
    match = pattern.match(text, start, len(text) if limit is None else limit)
    return match.end() if match else start


def name_of_key(key: str) -> Name | None:
    """What the key of a mapping says about its value."""
    return _name_of_ending(key[-LOOK:])


@lru_cache(maxsize=4096)
def _name_of_ending(key: str) -> Name | None:
    key = key.removesuffix("]").removesuffix(":")
    for keyword in _KEYWORD.finditer(key):
        label, end = name_around(key, *keyword.span())
        if end == len(key) and (name := classify(label)):
            return name
    return None


def _find(text: str, start: int, end: int) -> list[Span]:
    label, end = _label(text, start, end)
    name = classify(label)
    return values_after(text, end, label, name) if name else []


def _suspects(text: str, start: int, end: int) -> Name | None:
    return classify(_label(text, start, end)[0])


def _label(text: str, start: int, end: int) -> tuple[str, int]:
    """The name around a trigger, which is a keyword with perhaps "-" before it or " is" after."""
    return name_around(text, start + (text[start] == "-"), end - 3 if text[end - 3] == " " else end)


_TRIGGERS = tuple(word for word in KEYWORDS if not any(word != other and word.startswith(other) for other in KEYWORDS))
_KEYWORD = re.compile("|".join(_TRIGGERS), re.IGNORECASE | re.ASCII)
_REST_OF_NAME = r"[a-z0-9.]{0,40}+(?<!\.)"
_WORD_WITH_DIGIT = r"""[^\s"']{0,256}?[\d"'`]"""
_BEFORE_LINK = rf"""(?:[:=>\]*`]|%3d|\\*+["']|,?{_GAP}(?:[:=]|\\*+["']?(?:{fold("val|param")})))"""
_SAID = tuple(f"{word} is" for word in ("password", "passphrase", "secret", "token", "key"))
RULES = (
    Rule(_TRIGGERS, _REST_OF_NAME + _BEFORE_LINK, _find, _suspects),
    Rule(tuple(f"-{word}" for word in _TRIGGERS), _REST_OF_NAME + " ", _find, _suspects),
    Rule(_SAID, ":? " + _WORD_WITH_DIGIT, _find, _suspects),
    Rule(("password",), "(?: to)? " + _WORD_WITH_DIGIT, _find, _suspects),
)
