"""Passwords that well-known commands take through an option whose name does not say so."""

from hansard._model.patterns import lazy
from hansard._model.redaction.looks import is_stand_in, starts_word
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


RULES = (
    _command("curl", "u|-user|-proxy-user", rf"""(?:{_APART}{{1,8}}|=)?[^\s:"']{{0,128}}:(?!//)"""),
    _command("mysql|mysqldump|mysqladmin", "p", r"""(?:\\*["'](?![,\]\s]))?"""),
    _command("sshpass", "p", _APART + "{0,8}", follow=_APART + "{1,8}" + fold("-p")),
    _command("redis-cli", "a", _APART + "{1,8}"),
    _command("docker|podman", "p", _APART + "{1,8}", follow=_APART + "{1,8}" + fold("login")),
)
