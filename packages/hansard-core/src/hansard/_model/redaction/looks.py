"""What a piece of text looks like: random, a word, a path, or a stand-in for a secret."""

import re

from hansard._model.patterns import lazy

LOOK = 256
"""How many characters decide what a value is. Reading no further keeps a text full of near misses linear."""

_PIECE = lazy(r"[A-Za-z0-9]+")
_CAMEL_CASE = lazy(
    r"(?:[a-z]{2,}+|[A-Z]{1,6}+[a-z]{2,}+|Ed(?=\d))(?:\d{0,5}+[A-Z]{1,4}+[a-z]{3,}+|[A-Z][a-z]{2}|To|Of|Or|Id)*T?\d{0,4}"
)
_CODE = lazy(r"""[\w.,:=*+!/"'(){}<>\[\]-]*""")
_OPENS_EXPRESSION = lazy(r"""[A-Za-z_][\w.]{2,}!?[(\[{<]|[(\[{<]+/?(?:[A-Za-z_][a-z_]{2}|[)\]}"']*\Z)""")
_LOOK_UP = lazy(r"""[a-z_][a-z_.]+[(\[]\\*["']""")
_WORDS = lazy(r"[^\W\d]++(?:[.'-][^\W\d]++)*")
_DATE_OR_COLOUR = lazy(r"\d{4}-\d\d-\d\d(?:T\d|\Z)|#[0-9A-Fa-f]{6}\Z")
_PATH = lazy(r"~|(?:~?/|\.\.?[/\\]|[A-Za-z]:[/\\]|\\\\)[\w./\\ ~@+:(),'-]*")
_STAND_IN = lazy(
    r"""\W{0,3} | [*•.…]+ | [xX]{3,} | \[(?:REDACTED(?::[\w.-]+)?|FILTERED|HIDDEN)\]
    | \$[A-Z_][A-Z0-9_]* | \$(?:[a-z]+_[a-z_]+|pass\w*|pw|token|secret|key)
    | \$\d | \$env:\w+ | \$\{[\w.\[\] ]+(?::?\?.*)?\}? | \$\([a-z<].*
    | \$?\{\{(?:\s.*|[\w.]*\}*) | \{[\w.]*(?:\(\))?(?:![rs])?\}
    | %[A-Z_]+% | %(?:\(\w+\))?[sr] | <[A-Za-z_ .-]+>? | (?i:your[_ -](?:[a-z_ -]*(?:key|token|secret|password|here)))
    | [A-Z_]+_(?:KEY|TOKEN|SECRET|PASSWORD) | [\w-]{0,12}[:_-](?:\.\.\.|…|\*{3,})""",
    re.VERBOSE,
)
_STATES = lazy(
    r"""none|null|nil|undefined|true|false|yes|no|on|off|n/a|unset|set|empty|hidden|masked|redacted|required|optional
    |missing|invalid|valid|incorrect|wrong|expired|changed|updated|unchanged|ok|enabled|disabled|unknown|denied|failed
    |str|string|bytes|int|bool|boolean|text|any|object|secretstr|include|omit|same-origin|read|write|inherit""",
    re.VERBOSE | re.IGNORECASE,
)
_ESCAPE_BEFORE = lazy(r"(?:\\[nrtbf]|\\u[0-9a-fA-F]{4}|\\x[0-9a-f]{2}|%[0-9A-Fa-f]{2}|\[[\d;]{0,8}m)\Z")


def is_random(text: str) -> bool:
    """Whether a fair part of the text reads as neither words, numbers nor short hashes."""
    text = text[:LOOK]
    return sum(len(piece) for piece in _PIECE.findall(text) if _is_noise(piece)) >= max(8, len(text) // 4)


def _is_noise(piece: str) -> bool:
    if piece.isdigit():
        return len(piece) >= 24
    if piece.islower() or piece.isupper():
        return len(piece) >= (24 if piece.isalpha() else 16)
    return not _CAMEL_CASE.fullmatch(piece)


def is_words(text: str) -> bool:
    """Whether the text is a word, or words joined as in an identifier."""
    return bool(_WORDS.fullmatch(text[:LOOK])) and not is_random(text)


def is_opaque(text: str) -> bool:
    """Whether the text could be a credential: one run of six characters or more that is no word or small number."""
    text = text[:LOOK]
    if len(text) < 6 or " " in text or not text.isascii() or _DATE_OR_COLOUR.match(text):
        return False
    if is_words(text):
        return len(text) >= 16 and text.isalpha() and text.islower()
    return len(text) >= 12 or any(map(str.isalpha, text))


def is_expression(text: str) -> bool:
    """Whether the text reads as a call, a subscript or a type: brackets, with only names and numbers about them."""
    if _LOOK_UP.match(text):
        return True
    return bool(_OPENS_EXPRESSION.match(text) and _CODE.fullmatch(text)) and not any(
        map(_is_noise, _PIECE.findall(text))
    )


def is_path(text: str) -> bool:
    """Whether the text reads as a file's path."""
    return bool(_PATH.fullmatch(text[:LOOK]))


def is_stand_in(text: str) -> bool:
    """Whether the text stands where a secret would, and is none: a variable, a mask, a type or a state."""
    return len(text) <= LOOK and bool(_STAND_IN.fullmatch(text) or _STATES.fullmatch(text))


def starts_word(text: str, at: int) -> bool:
    r"""Whether a word begins here. An escape before it, such as \n, %20 or a colour, ends the last one."""
    before = text[at - 1 : at]
    return not (before.isascii() and before.isalnum()) or bool(_ESCAPE_BEFORE.search(text, max(at - 12, 0), at))
