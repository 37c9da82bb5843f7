"""Reading an unquoted value, which may as well be code or the next word of a sentence."""

import re

from hansard._model.patterns import lazy
from hansard._model.redaction.looks import COLOUR, LOOK, is_expression, is_made_up, is_opaque, is_stand_in, is_words
from hansard._model.redaction.names import ANY, ANY_STEM, OPAQUE, SCHEME, Name, name_of_key, word_set
from hansard._model.redaction.quoted import end_of
from hansard._model.redaction.scanner import Span

# A value runs to a space, a closing quote, an escaped line end, or the next parameter of a query or connection string.
_BARE = lazy(
    r"""(?: [^\s"'`\\&;,%\x1b] | %(?!26) | ["'`](?=\w) | \\++(?![nrt"']|u001b\[|x1b\[)
          | [&;,](?![ ]?(?:[A-Za-z_][a-z_-][\w.\[\] -]{0,40}|[A-Z_]{3,40}|[a-z])=
                   |\s|\Z|\\*+["']) )*""",
    re.VERBOSE,
)
_NEXT_PARAMETER = lazy(r"[&;,][\w.\[\]-]{1,42}=")
_QUERY = lazy(r"""(?:&[\w.\[\]%-]++(?:=[\w.~%+:/,@=-]*+)?)++(?:[\s"'`\\#]|[)\]>;]++(?!\w)|\Z)""")
_ENCODED = lazy(r"[\w.~%+/=@-]*")
_SETTING = lazy(r"[;,](?:[A-Z]?[a-z]{2,}|[A-Z]{3,})[A-Za-z_.-]*=")
_REST_OF_LINE = lazy(r"""(?:[^\r\n\\"']|(?<==)\\*+"[^"\s]*+"|\\++(?![nr"']))*""")
_LINE_END = lazy(COLOUR + r"""|[ \t]*+(?:\Z|[\r\n}"']|\\+[nr"']|[ ]\#)|[,;][ ][\w ]{1,24}[:=]""")
_BLOCK = lazy(r"[|>][+-]?\r?\n(?P<indent>[ ]+)(?P<value>[^\r\n]+(?:\r?\n(?P=indent)[^\r\n]+)*)")
_CLOSER = lazy(r"[)\]}>](?=[)\]}>.,:;]{0,8}\Z|[.\[]\W?[a-z]{3})")
_ATTRIBUTE = lazy(
    r"(?:self|this|cls|os|args|config|cfg|settings|process|req|request|var|env)\.[\w.]+|[A-Za-z]+\.[A-Z]+_[A-Z_]+"
    r"|(?:data|local|module|[a-z]+_[a-z0-9_]+)(?:\.[a-z][a-z0-9_]*){2,}"  # Terraform
    r"|[\w.]*(?:Private|Public)Key\(?"  # A class.
    r"|:[a-z_]+|id=[a-z_-]+"  # A parameter of SQL, and the name of a mounted secret.
)
_PARAMETER = lazy(r"""\w{1,32}=\\*"?\w""")
_PHRASE = lazy(r"\w[\w!@$%^&*-]{1,40}(?: \w[\w!@$%^&*-]{0,40}){1,7}(?=\r?\n|\Z)")
_SMALL_WORDS = word_set("""a an the your to is be if or and of for in not must use used see try await new option options
    flag argument""")
_OWN_LINE = lazy(r"""\r?\n *(?:- | )["']?(?P<value>[^\s"':]++)["']?(?=\r?\n|\Z)""")


def bare(text: str, at: int, label: str, name: Name, form: str) -> list[Span]:
    """Find the value at `at`. `form` says what links it to `label`, its name."""
    scheme = SCHEME.match(text, at, at + LOOK)
    start = scheme.end() if scheme else at
    end = end_of(_BARE, text, start, start + LOOK)
    while name.kind == "password" and end < start + LOOK and _goes_on(text, start, end, label, form):
        end = end_of(_BARE, text, end + 1, start + LOOK)
    value = _trimmed(text[start:end])
    is_variable = form == "tight" and label.isupper()  # NAME=value is a shell's, and never code.
    if not (name if is_variable or name.takes == ANY else name.at_most(OPAQUE)).accepts(text[at:start] + value):
        return []
    if not is_variable and not _is_meant(text, start, value, label, "colon" if scheme else form):
        return []
    if (name.kind == "cookie" and form == "colon") or (scheme and _PARAMETER.match(text, start)):
        return [(start, end_of(_REST_OF_LINE, text, start), name.kind)]
    if end == start + LOOK:
        value = _trimmed(text[start : max(end_of(_BARE, text, start), end_of(_BARE, text, end - 1))])
    return [(start, start + len(value), name.kind)]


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
    return [(at, match.end(), name.kind)]


def said(text: str, at: int, name: Name) -> list[Span]:
    """Find the value in "my password is ...", where an ordinary word is unlikely to be one."""
    spans = bare(text, at, "", name, "prose")
    for start, end, _ in spans:
        value = text[start:end].rstrip(".?")
        if is_made_up(value):
            return [(start, start + len(value), name.kind)]
    return []


def below(text: str, at: int, name: Name) -> list[Span]:
    """Find what YAML puts on the lines under a name: a block of text, one value or a list of them."""
    if head := _BLOCK.match(text, at, at + LOOK):
        if not name.accepts(head["value"].partition("\n")[0]):
            return []
        return [(head.start("value"), end_of(_BLOCK, text, at), name.kind)]
    spans = []
    while line := _OWN_LINE.match(text, at):
        if name.at_most(OPAQUE).accepts(line["value"]) and not is_expression(line["value"][:LOOK]):
            spans.append((*line.span("value"), name.kind))
        at = line.end()
    return spans
