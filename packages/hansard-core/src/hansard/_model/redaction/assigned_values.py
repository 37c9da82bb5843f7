"""Reading the value after a sensitive name: quoted at any depth of escaping, a bracketed list, or unquoted."""

import re

from hansard._model.redaction.heuristics import (
    COLOUR,
    LOOK,
    end_of,
    end_of_line,
    is_expression,
    is_made_up,
    is_opaque,
    is_stand_in,
    is_words,
)
from hansard._model.redaction.key_names import ANY, ANY_STEM, OPAQUE, SCHEME, Name, inherited, name_of_key, word_set
from hansard._model.redaction.scanner import Span
from hansard._model.redaction.shell import before_operator, end_in_sentence, is_operator

OPENING = re.compile(r"""(?:[brufN]|Secret(?:Str)?\()?(?P<escapes>\\{0,15})(?P<quote>\"\"\"|'''|["'`])""")
_BETWEEN_ITEMS = re.compile(r"(?:[\s,:]|\\+[nrt]|true|false|null|True|False|None|[\d.-]){0,256}")
_MAX_BRACKETS = 32
"""How many opening brackets one list is read past. Any of them may start another reading, which could be quadratic."""
_IS_KEY = re.compile(r"\s?:")
# A value runs to a space, a closing quote, an escaped line end, or the next parameter of a query or connection string.
_BARE = re.compile(
    r"""(?: [^\s"'`\\&;,%\x1b] | %(?!26) | ["'`](?=\w) | \\++(?![nrt"']|u001b\[|x1b\[)
          | [&;,](?![ ]?(?:[A-Za-z_][a-z_-][\w.\[\] -]{0,40}|[A-Z_]{3,40}|[a-z])=
                   |\s|\Z|\\*+["']) )*""",
    re.VERBOSE,
)
_NEXT_PARAMETER = re.compile(r"[&;,][\w.\[\]-]{1,42}=")
_QUERY = re.compile(r"""(?:&[\w.\[\]%-]++(?:=[\w.~%+:/,@=-]*+)?)++(?:[\s"'`\\#]|[)\]>;]++(?!\w)|\Z)""")
_ENCODED = re.compile(r"[\w.~%+/=@-]*")
_SETTING = re.compile(r"[;,](?:[A-Z]?[a-z]{2,}|[A-Z]{3,})[A-Za-z_.-]*=")
_PAIR = re.compile(
    r"""(?:[;,] ?(?=[\w.%-]++=))?(?P<value>(?:[^\s\\"';,]|,(?! )|(?<==)\\*+"[^"\n;&|]*+"|\\++(?![nr"']))++)"""
)
_LINE_END = re.compile(COLOUR + r"""|[ \t]*+(?:\Z|[\r\n}"']|\\+[nr"']|[ ]\#)|[,;][ ][\w ]{1,24}[:=]""")
_CLOSER = re.compile(r"[)\]}>](?=[)\]}>.,:;]{0,8}\Z|[.\[]\W?[a-z]{3})")
_PARAMETER = re.compile(r"""\w{1,32}=\\*"?\w""")
_PHRASE = re.compile(r"\w[\w!@$%^&*-]{1,40}(?: \w[\w!@$%^&*-]{0,40}){1,7}(?=\r?\n|\Z)")
_SMALL_WORDS = word_set("""a an the your to is be if or and of for in not must use used see try await new option options
    flag argument""")
_AROUND_SYMBOL = re.compile(r"\w+[!#$%&*;^|~]\w+")
_SUBSTITUTION = re.compile(r"(?:\$\(|`)(?=[\w./-]+ [^\n]{0,256}?[)`])")


def checked(text: str, start: int, end: int, name: Name) -> list[Span]:
    """Return the span of a delimited value, if it is a secret. An authorization scheme is kept."""
    if text[start - 1] == '"' and (command := _SUBSTITUTION.search(text, start, end)):
        end = command.start()  # A shell runs it, even between quotes.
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
    return end_of_line(text, start)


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


def bare(text: str, at: int, label: str, name: Name, form: str) -> list[Span]:
    """Find the value at `at`. `form` says what links it to `label`, its name."""
    scheme = SCHEME.match(text, at, at + LOOK)
    start = scheme.end() if scheme else at
    end = end_of(_BARE, text, start, start + LOOK)
    while name.kind == "password" and end < start + LOOK and _goes_on(text, start, end, label, form):
        end = end_of(_BARE, text, end + 1, start + LOOK)
    end = (end_in_sentence if form == "prose" else before_operator)(text, start, end)
    value = _trimmed(text[start:end])
    is_variable = form == "tight" and label.isupper()  # NAME=value is a shell's, and never code.
    if not (name if is_variable or name.takes == ANY else name.at_most(OPAQUE)).accepts(text[at:start] + value):
        return []
    if not is_variable and not _is_meant(text, start, value, label, "colon" if scheme else form):
        return []
    if (name.kind == "cookie" and form == "colon") or (scheme and _PARAMETER.match(text, start)):
        return [(start, _end_of_header(text, start), name.kind)]
    if end == start + LOOK:
        end = max(end_of(_BARE, text, start), end_of(_BARE, text, end - 1))
        value = _trimmed(text[start : before_operator(text, start, end)])
    return [(start, start + len(value), name.kind)]


def _end_of_header(text: str, start: int) -> int:
    """Return where a header's list of `name=value` pairs ends."""
    end = start
    while pair := _PAIR.match(text, end):
        if (end := before_operator(text, pair.start("value"), pair.end())) < pair.end():
            break
    return end


def _goes_on(text: str, start: int, end: int, label: str, form: str) -> bool:
    """Whether what looks like the next parameter, at `end`, is more of a password."""
    if not _NEXT_PARAMETER.match(text, end) or end == start or is_stand_in(text[start:end]):
        return False
    if text[end] != "&":
        return not (_SETTING.match(text, end, end + LOOK) or _ENCODED.fullmatch(text, start, end))
    before = start - len(label) - 2
    if form == "tight" and before >= 0 and text[before] in "?&":
        return False
    is_form = form == "tight" and not label.isupper() and _ENCODED.fullmatch(text, start, end)
    return not (is_form and _QUERY.match(text, end, end + LOOK))


def _is_meant(text: str, start: int, value: str, label: str, form: str) -> bool:
    """Whether an unquoted value is the secret itself, and not code or the start of a sentence."""
    end = start + len(value)
    if value.endswith("...") and value[:-3].istitle() and value[:-3].isalpha():  # Progress, as in "Creating...".
        return False
    value = value.rstrip(".:")
    if is_stand_in(value) or is_expression(value):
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
    is_last = bool(_LINE_END.match(text, end)) or (form == "colon" and is_operator(text, end))
    return is_last and not label.startswith(("self.", "this."))


def _trimmed(value: str) -> str:
    """End a value at a closing bracket that belongs to the text around it."""
    for closer in _CLOSER.finditer(value, max(len(value) - LOOK, 0)):
        if "([{<"[")]}>".index(closer[0])] not in value[: closer.start()]:
            return value[: closer.start()]
    return value


def phrase(text: str, at: int, label: str, name: Name) -> list[Span]:
    """Find an unquoted password of several words in a line of settings. Sentences and code have small words."""
    match = _PHRASE.match(text, at) if name[:2] == ("password", ANY) and not label.istitle() else None
    if not match or ANY_STEM.search(match[0]):
        return []
    if any(word in _SMALL_WORDS or is_stand_in(word) for word in match[0].lower().split()):
        return []
    return [(at, before_operator(text, at, match.end()), name.kind)]


def said(text: str, at: int, name: Name) -> list[Span]:
    """Find the value in "my password is ...", where an ordinary word is unlikely to be one."""
    for start, end, _ in bare(text, at, "", name._replace(takes=ANY), "prose"):
        value, is_password = text[start:end].rstrip(".?"), name[:2] == ("password", OPAQUE)
        if (name.accepts(text[at:end]) and is_made_up(value)) or (is_password and _AROUND_SYMBOL.fullmatch(value)):
            return [(start, start + len(value), name.kind)]
    return []
