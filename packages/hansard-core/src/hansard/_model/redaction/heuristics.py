"""Tests of what a piece of text looks like: random, a word, a path, or a stand-in for a secret."""

import re
from functools import cache

LOOK = 256
"""How many characters decide what a value is. Reading no further keeps a text full of near misses linear."""

COLOUR = r"(?:\x1b|\\{1,8}(?:u001[bB]|x1[bB]|033|e))\[[\d;]{0,16}[mK]"
"""A pattern for a terminal's colour code, raw or escaped."""

LINE_PREFIX = (
    r"(?:\d{4}-\d\d-\d\dT[\d:.]{8,20}Z |[a-z][\w.-]{0,64}[-_]\d{1,3} {1,32}\| "  # The time or the container, in a log.
    r"|[\w./~@-]{0,200}(?:\.[a-z]{1,8}[:-]|[a-z](?::(?=\d+:)|-(?=\d+-))))?"  # The file's name.
    r"(?: {0,8}\d{1,7}[→:|-]|(?=[ \d]{6}) *\d+(?: *\t|\\+t))?"  # The line's number.
)
"""A pattern for what a program that shows a file puts before each line."""

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_ONLY_PREFIX = re.compile(rf"{LINE_PREFIX}[ \t+<>-]*")
_PIECE = re.compile(r"[A-Za-z0-9]+")
_CAMEL_CASE = re.compile(
    r"(?:[a-z]{2,}+|[A-Z]{1,6}+[a-z]{2,}+|Ed(?=\d))(?:\d{0,5}+[A-Z]{1,4}+[a-z]{3,}+|[A-Z][a-z]{2}|To|Of|Or|Id)*T?\d{0,4}"
)
_CODE = re.compile(r"""[\w.,:=*+!/"'(){}<>\[\]-]*""")
_OPENS_EXPRESSION = re.compile(r"""[A-Za-z_][\w.]{2,}!?[(\[{<]|[(\[{<]+/?(?:[A-Za-z_][a-z_]{2}|[)\]}"']*\Z)""")
_LOOK_UP = re.compile(r"""[a-z_][a-z_.]+[(\[]\\*["']""")
_WORDS = re.compile(r"[^\W\d]++(?:[.'-][^\W\d]++)*")
_VERSION = re.compile(r"[<>=^~]{0,2}v?\d{1,4}(?:\.\d{1,4}){1,3}(?:[-+.]?[a-z]{1,12}\d{0,4}|[-+.][0-9a-f]{1,14}){0,4}")
_TEST_OR_COMMIT = re.compile(r"(?:Test|Benchmark)[A-Z_]\S+|(?=.*\d[a-f])[0-9a-f]{7,8}")
_JOINT = re.compile(r"[-_./:@=]")
_PLAIN_PIECE = re.compile(r"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15})\d{0,4}|\d{1,12}[a-z]{0,2}|[a-z]\d\d?[a-z]|[0-9a-f]{7,10}")
_SYLLABLE = re.compile(r"[aeiouy][g-z]|[g-z][aeiouy]|^[A-Z]{2,}$")
_HUMP = re.compile(r"[A-Z]?[a-z]+")
_VOWEL = re.compile(r"[aeiouyAEIOU]")
_TECHNICAL = re.compile(r"(?i:oauth|base|sha|md|utf|x|saml|ntlmv|tlsv?|argon|pbkdf|ed|[hre]s)\d{1,5}|\d+-[a-z]+")
_SYMBOL_INSIDE = re.compile(r"(?![A-Z_]{3,}=|\W?\$[{(A-Z_]{3}|\S*://).*?[!#$%&*+;?@^|~].*[A-Za-z]")
_DATE_AMOUNT_OR_COLOUR = re.compile(
    r"\d{4}-\d\d-\d\d(?:T\d|\Z)|\(?\d{1,4}\.\d{1,3}(?:m?s|[kKMG]i?B?)\)?\Z|#[0-9A-Fa-f]{6}\Z"
)
_PATH = re.compile(r"~|(?:~?/|\.\.?[/\\]|[A-Za-z]:[/\\]|\\\\)[\w./\\ ~@+:(),'-]*")
_STAND_IN = re.compile(
    r"""\W{0,3} | [*•.…]+ | [xX]{3,} | \[(?:REDACTED(?::[\w.-]+)?|FILTERED|HIDDEN)\]
    | \$[A-Z_][A-Z0-9_]* | \$(?:[a-z]+_[a-z_]+|pass\w*|pw|token|secret|key)
    | \$\d | \$env:\w+ | \$\{[\w.\[\] ]+(?::?\?.*)?\}? | \$\([a-z<].*
    | \$?\{\{(?:\s.*|[\w.]*\}*) | \{[\w.]*(?:\(\))?(?:![rs])?\}
    | [\^~]\d+\.\d+\.\d+ | %[A-Z_]+% | %(?:\(\w+\))?[sr]
    | <[A-Za-z_ .-]+>? | (?i:your[_ -](?:[a-z_ -]*(?:key|token|secret|password|here)))
    | [A-Z_]+_(?:KEY|TOKEN|SECRET|PASSWORD)\d? | [\w-]{0,12}[:_-](?:\.\.\.|…|\*{3,})""",
    re.VERBOSE,
)
_STATES = re.compile(
    r"""none|null|nil|undefined|true|false|yes|no|on|off|n/a|unset|set|empty|hidden|masked|redacted|required|optional
    |missing|invalid|valid|incorrect|wrong|expired|changed|updated|unchanged|ok|enabled|disabled|unknown|denied|failed
    |str|string|bytes|int|bool|boolean|text|any|object|secretstr|include|omit|same-origin|read|write|inherit""",
    re.VERBOSE | re.IGNORECASE,
)
_ATTRIBUTE = re.compile(
    r"(?:self|this|cls|os|args|config|cfg|settings|process|req|request|var|env)\.[\w.]+|[A-Za-z]+\.[A-Z]+_[A-Z_]+"
    r"|(?:data|local|module|[a-z]+_[a-z0-9_]+)(?:\.[a-z][a-z0-9_]*){2,}"  # Terraform
    r"|[\w.]*(?:Private|Public)Key\(?"  # A class.
    r"|:[a-z_]+|id=[a-z_-]+\d{0,2}"  # A parameter of SQL, and the name of a mounted secret.
)
_ESCAPE_BEFORE = re.compile(r"(?:\\[nrtbf]|\\u[0-9a-fA-F]{4}|\\x[0-9a-f]{2}|%[0-9A-Fa-f]{2}|\[[\d;]{0,8}m)\Z")


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compile a pattern when it is first needed, which for most of them is never."""
    return re.compile(pattern)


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
    if len(text) < 6 or " " in text or not text.isascii() or _DATE_AMOUNT_OR_COLOUR.match(text) or is_version(text):
        return False
    if is_words(text):
        return len(text) >= 16 and text.isalpha() and text.islower()
    return len(text) >= 12 or any(map(str.isalpha, text))


def is_version(text: str) -> bool:
    """Whether the text reads as a version or a range of them."""
    return bool(_VERSION.fullmatch(text[:LOOK]))


def is_identifier(text: str) -> bool:
    """Whether the text names something, as a branch, a host, an image or a test does.

    One word with a number is how people make up a password, so `hunter2`, `Summer-2024` and `sam:hunter2` are not.
    """
    text = text[:LOOK].rstrip(".:")
    if _TECHNICAL.fullmatch(text) or _TEST_OR_COMMIT.fullmatch(text) or is_version(text):
        return True
    image, _, tag = text.partition("@sha256:")[0].rpartition(":")
    if image and not ("/" in text or _JOINT.search(tag) or tag == "latest" or (tag.isdigit() and len(tag) < 6)):
        return False
    pieces = [piece for piece in _JOINT.split(f"{image}:{tag}") if piece]
    if not all(_PLAIN_PIECE.fullmatch(piece) or _is_camel_case(piece) for piece in pieces):
        return False
    words = sum(bool(_SYLLABLE.search(piece)) for piece in pieces)
    if len(pieces) == 1:
        return _is_camel_case(pieces[0])
    return words > 1 or (len(pieces) > 1 and not text.istitle() and (words > 0 or len(text) <= 16))


def _is_camel_case(piece: str) -> bool:
    humps = _HUMP.findall(piece)
    return len(humps) > 1 and bool(_CAMEL_CASE.fullmatch(piece)) and all(map(_VOWEL.search, humps))


def is_made_up(text: str) -> bool:
    """Whether the text stands out from the words of a sentence, by a digit, a symbol or a jumble of cases."""
    text = text[:LOOK]
    if _TECHNICAL.fullmatch(text):
        return False
    return any(map(str.isdigit, text)) or is_random(text) or bool(_SYMBOL_INSIDE.match(text))


def is_expression(text: str) -> bool:
    """Whether the text reads as code: a well-known attribute, or brackets with only names and numbers about them."""
    if _LOOK_UP.match(text) or _ATTRIBUTE.fullmatch(text):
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


def end_of(pattern: re.Pattern[str], text: str, start: int, limit: int | None = None) -> int:
    """Return where a match from `start` ends, or `start` if there is none."""
    match = pattern.match(text, start, len(text) if limit is None else limit)
    return match.end() if match else start


def end_of_line(text: str, at: int) -> int:
    """Return where the line that holds `at` ends."""
    end = text.find("\n", at)
    return len(text) if end < 0 else end


def starts_line(text: str, at: int) -> bool:
    """Whether only a prefix, indentation or a list's dash comes before `at` in its line."""
    return bool(_ONLY_PREFIX.fullmatch(text[max(at - LOOK, 0) : at].rpartition("\n")[2].rpartition("\\n")[2]))


def starts_word(text: str, at: int) -> bool:
    r"""Whether a word begins here. An escape before it, such as \n, %20 or a colour, ends the last one."""
    before = text[at - 1 : at]
    return not (before.isascii() and before.isalnum()) or bool(_ESCAPE_BEFORE.search(text, max(at - 12, 0), at))
