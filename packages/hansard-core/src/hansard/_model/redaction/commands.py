"""Passwords that well-known commands and statements take in a place whose name does not say so."""

from hansard._model.patterns import lazy
from hansard._model.redaction.looks import LOOK, is_identifier, is_made_up, is_opaque, is_stand_in, starts_word
from hansard._model.redaction.scanner import Rule, Span, fold

_REACH = 1000
_APART = r"""[ "',\\]"""  # Between arguments, in a shell or in a printed list.
_VALUE = r"""(?P<secret>(?<=')[^'\n]++(?=')|(?<=")[^"\n\\]++(?=\\*")|[^\s"'\\]+)"""
_END = lazy(r"(?<!\\)\n|&&| \| |; ")


def _command(names: str, option: str, before_value: str, follow: str = _APART) -> Rule:
    """A rule for the value of `option`, given without its first dash, in a line that runs one of `names`."""
    flag = lazy(rf"""-(?<=[ "']-)(?:{option})""")
    whole = lazy(flag.pattern + before_value + _VALUE)

    def find(text: str, start: int, end: int) -> list[Span]:
        match = whole.search(text, end, end + _REACH)
        if not match or not starts_word(text, start) or _END.search(text, end, match.start()):
            return []
        match = whole.match(text, match.start()) or match
        return [] if is_stand_in(match["secret"]) else [(*match.span("secret"), "password")]

    def suspects(text: str, _start: int, end: int) -> object:
        return flag.search(text, end, end + 6 * _REACH)  # JSON may spell one character with six.

    return Rule(tuple(names.split("|")), follow, find, suspects)


def _statement(words: str, before_value: str, follow: str = _APART, value: str = _VALUE, *, sure: bool = False) -> Rule:
    """A rule for a value at a fixed place after one of `words`. Unless `sure`, a sentence may have the same form."""
    pattern = lazy(before_value + value)

    def find(text: str, start: int, end: int) -> list[Span]:
        match = pattern.match(text, end, end + _REACH)
        if (
            not match
            or is_stand_in(secret := match["secret"])
            or (text[start].isalpha() and not starts_word(text, start))
        ):
            return []
        found = sure or (is_opaque(secret) and is_made_up(secret) and not is_identifier(secret))
        return [(*match.span("secret"), "password")] if found else []

    return Rule(tuple(words.split("|")), follow, find, lambda *_: True)


def _piped(text: str, start: int, _end: int) -> list[Span]:
    """Find what `echo` hands to a command that reads a password from its input."""
    echo = text.rfind("echo ", max(start - LOOK, 0), start)
    match = _ECHO.match(text, echo, start) if echo >= 0 else None
    return [(*match.span("secret"), "password")] if match and not is_stand_in(match["secret"]) else []


_OPEN = r"""(?:\\*["'])?"""
_ECHO = lazy(rf"""echo (?:-n )?{_OPEN}(?:[\w$]++:)?+{_VALUE}{_OPEN} ?\|[^|\n]*\Z""")
_BY = r"(?i: (?:with \w{1,40} )?by (?:password )?)"
_BEFORE_BY = _APART + "{1,8}" + fold("(?:with|by)") + _APART
_LOGIN = r"[\w$#]{1,64}/"
_IN_LOGIN = r"""(?P<secret>[^\s"']{1,128}(?=@)|[^\s"'\\@]+)"""

RULES = (
    _statement("identified", r"(?<=IDENTIFIED)" + _BY + r"""\\*["']""", _BEFORE_BY, sure=True),
    _statement("identified", _BY + r"""\\*["']""", _BEFORE_BY),
    _statement("identified", _BY, _BEFORE_BY, r"""(?P<secret>[^\s"'\\;]+)"""),
    _statement("requirepass|masterauth|> auth", " {1,8}" + _OPEN),
    _statement("jdbc:oracle:", r"\w{1,8}:" + _LOGIN, "[a-z0-9]{1,8}:[^@]", _IN_LOGIN, sure=True),
    _statement("sqlplus|expdp|impdp", r" (?:-\w{1,8} ){0,4}" + _OPEN + _LOGIN, _APART, _IN_LOGIN),
    _statement("htpasswd", r" -(?=[A-Za-z]{0,4}b)(?:[A-Za-z]{0,4}n[A-Za-z]{0,4}|[A-Za-z]{1,5} \S+) \S+ " + _OPEN),
    Rule(("--password-stdin", "chpasswd"), "", _piped, lambda *_: True),
    _command("sqlcmd", "P", _APART + "{1,8}"),
    _command("mongosh|mongodump|mongorestore|az login", "p", _APART + "{1,8}(?!-)"),
    _command("ldapsearch|ldapadd|ldapmodify", "w", _APART + "{1,8}"),
    _command("keytool", "(?:src|dest)?storepass", _APART + "{1,8}"),
    _command("curl", "u|-user|-proxy-user", rf"""(?:{_APART}{{1,8}}|=)?[^\s:"']{{0,128}}:(?!//)"""),
    _command("mysql|mysqldump|mysqladmin", "p", r"""(?:\\*["'](?![,\]\s]))?"""),
    _command("sshpass", "p", _APART + "{0,8}", follow=_APART + "{1,8}" + fold("-p")),
    _command("redis-cli", "a", _APART + "{1,8}"),
    _command("docker|podman", "p", _APART + "{1,8}", follow=_APART + "{1,8}" + fold("login")),
)
