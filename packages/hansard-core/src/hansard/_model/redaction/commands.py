"""Secrets that well-known commands and statements take in a place whose name does not say so."""

import re

from hansard._model.redaction.heuristics import (
    LINE_PREFIX,
    LOOK,
    before_operator,
    end_of,
    is_identifier,
    is_made_up,
    is_opaque,
    is_stand_in,
    starts_word,
)
from hansard._model.redaction.key_names import name_of_key
from hansard._model.redaction.scanner import Rule, Span

_REACH = 1000
_APART = r"""[ "',\\]"""  # Between arguments, in a shell or in a printed list.
_OPEN = r"""(?:\\*["'])?"""
_VALUE = r"""(?P<secret>(?<=')[^'\n]++(?=')|(?<=")(?:[^"\n\\]|\\(?![\\"]))++(?=\\*")|[^\s"'\\]+)"""
_ARGUMENTS = re.compile(r"""["']?(?:[^;&|\n"'\\]|\\+\r?\n|\\+[^\\]|"[^"\n]*+"|'[^'\n]*+'|["']|&(?=\w+=))*+""")
"""The rest of one shell command."""


def _secret(match: re.Match[str] | None, kind: str = "password") -> list[Span]:
    """Return the span of a match's `secret` group. If it is unquoted, it stops at a shell operator."""
    if not match:
        return []
    text, (start, end) = match.string, match.span("secret")
    if text[start - 1] not in "\"'" and not text.startswith("$(", start):
        end = before_operator(text, start, end)
    return [] if is_stand_in(text[start:end]) else [(start, end, kind)]


def _stands_out(value: str) -> bool:
    """Whether a value is unlike a word or a name, which a sentence could have in the same place."""
    return is_opaque(value) and is_made_up(value) and not is_identifier(value)


def _command(names: str, option: str, before_value: str, follow: str = _APART, value: str = _VALUE) -> Rule:
    """A rule for the value of `option`, given without its first dash, in a line that runs one of `names`."""
    pattern = re.compile(rf"""-(?<=[ "']-)(?:{option}){before_value}{value}""")

    def find(text: str, start: int, end: int) -> list[Span]:
        match = pattern.search(text, end, end + _REACH)
        if not match or not starts_word(text, start) or end_of(_ARGUMENTS, text, end, end + _REACH) < match.start():
            return []
        return _secret(pattern.match(text, match.start()))

    return Rule(tuple(names.split("|")), follow, find)


def _statement(words: str, before_value: str, follow: str = _APART, value: str = _VALUE, *, sure: bool = False) -> Rule:
    """A rule for a value at a fixed place after one of `words`. Unless `sure`, a sentence may have the same form."""
    pattern = re.compile(before_value + value)

    def find(text: str, start: int, end: int) -> list[Span]:
        spans = _secret(pattern.match(text, end, end + _REACH))
        if text[start].isalpha() and not starts_word(text, start):
            return []
        return [span for span in spans if sure or _stands_out(text[span[0] : span[1]])]

    return Rule(tuple(words.split("|")), follow, find)


_ECHO = re.compile(
    rf"""(?:echo(?: -[ne]+)?|printf(?: {_OPEN}%s(?:\\+n)?{_OPEN})?) {_OPEN}(?:[\w$]++:)?+{_VALUE}(?:\\+n)?{_OPEN}"""
    r" ?\|(?: ?base64[^|;&\n]{0,8}\|)?[^|;&\n]*\Z"
)


def _piped(text: str, start: int, _end: int, kind: str = "password") -> list[Span]:
    """Find what `echo` or `printf` hands to a command that reads a secret from its input."""
    first = max(start - _REACH, 0)
    echo = max(text.rfind("echo ", first, start), text.rfind("printf ", first, start))
    return _secret(_ECHO.match(text, echo, start), kind) if echo >= 0 else []


_STORES_SECRET = re.compile(
    rf"""(?:secrets?{_APART}+(?:versions{_APART}+)?(?:create|set|put|add|update)|(?:create|patch){_APART}+secret
    |put-parameter|kv{_APART}+(?:put|patch)|write{_APART}+secret/\S*|set{_APART}+--secret){_APART}""",
    re.VERBOSE,
)
_GIVEN_SECRET = re.compile(
    rf"""(?<=[ "'])(?<![<>][ ])
                  (?: (?:--from-literal(?:=|{_APART}+))?{_OPEN}\w[\w.-]*+={_OPEN}(?!@)
                     | (?:--(?:value|body|secret-value|plaintext)|-b)(?:={_OPEN}|{_APART}{{1,8}}+)(?!file://|-)
                     | <<<[ ]?{_OPEN} ){_VALUE}""",
    re.VERBOSE,
)
_DESCRIBING_OPTION = re.compile(r"--(?:tags?|labels?|annotations?|description|set-\w+|from-file|custom-metadata)\W*\Z")
_NAME_THEN_VALUE = re.compile(rf"""{_APART}*+(?:--secret )?[^\s=-][^\s=]*+ {_OPEN}(?!-)(?![\w.-]+=.){_VALUE}""")


def _stored_secrets(text: str, start: int, end: int) -> list[Span]:
    """Find the values that a command stores as a secret: `name=value`, an option's value, or its input."""
    verb = _STORES_SECRET.search(text, max(start - 16, 0), end + 32)
    if not verb or not verb.start() <= start < verb.end():
        return []
    spans = _given_secrets(text, verb.end() - 1) or _piped(text, start, end, "secret")
    last = _secret(_NAME_THEN_VALUE.match(text, verb.end(), verb.end() + _REACH), "secret")
    return spans + [span for span in last if " set" in f" {verb[0]}" and _stands_out(text[span[0] : span[1]])]


def _end_of_command(text: str, at: int) -> int:
    """Return where a command that stores a secret ends. Stopping at the next one keeps a run of them linear."""
    following = _STORES_SECRET.search(text, at, at + 16 * _REACH)
    return end_of(_ARGUMENTS, text, at, following.start() if following else at + 16 * _REACH)


def _given_secrets(text: str, at: int) -> list[Span]:
    spans: list[Span] = []
    for given in _GIVEN_SECRET.finditer(text, at, _end_of_command(text, at)):
        if not _DESCRIBING_OPTION.search(text, max(given.start() - 24, 0), given.start()):
            spans += _secret(_GIVEN_SECRET.match(text, given.start()), "secret")
    return spans


def _secure_parameter(text: str, _start: int, end: int) -> list[Span]:
    return _given_secrets(text, end) if "SecureString" in text[end : _end_of_command(text, end)] else []


_PGPASS = re.compile(
    rf"""(?:(?:^|\\n|"){LINE_PREFIX}[+-]?|[\s']|\\t)(?:[A-Za-z/*][\w./-]*+|[\d.]{{7,15}}):(?P<port>\d{{4,5}}|\*)"""
    r"""(?::(?:[A-Za-z_][\w.@-]*+|\*)){2}:(?P<secret>(?:[^\s"'\\:]|\\[\\:])++)(?![^\s"'\\])""",
    re.MULTILINE,
)


def _pgpass(text: str, colon: int, _end: int) -> list[Span]:
    """Find the password in `host:port:database:user:password`. Other lines have five fields, but not these ports."""
    for match in _PGPASS.finditer(text, max(colon - LOOK, 0), colon + _REACH):
        if match.start("port") == colon + 1 and (match["port"].endswith(("*", "432")) or _stands_out(match["secret"])):
            return _secret(match)
    return []


_INSERT = re.compile(r"(?i:into [^\s(]{1,128} ?\((?P<columns>[^()]{1,1000})\)(?:\s|\\+n){0,64}values)")
_SQL_VALUE = r"""(?:'(?:[^']|'')*+'|\([^()']*+\)|[^,()'])*+"""
_ROW = re.compile(rf"(?:[\s,]|\\+n){{0,64}}\((?P<values>{_SQL_VALUE}(?:,{_SQL_VALUE})*+)\)")
_CELL = re.compile(rf"\s*+(?:'(?P<text>(?:[^']|'')*+)')?{_SQL_VALUE}[,)]")


def _inserted(text: str, _start: int, end: int) -> list[Span]:
    """Find the strings that an SQL `INSERT` puts into sensitive columns."""
    insert = _INSERT.match(text, end)
    if not insert:
        return []
    names = [name_of_key(column.strip(' \n"`[]\\')) for column in insert["columns"].split(",")]
    spans, at = [], insert.end()
    while any(names) and (row := _ROW.match(text, at, at + 16 * _REACH)):
        at = row.end()
        for name, cell in zip(names, _CELL.finditer(text, row.start("values"), at), strict=False):
            if name and cell["text"] and name.accepts(cell["text"]):
                spans.append((*cell.span("text"), name.kind))
    return spans


_BY = r"(?i: (?:with \w{1,40} )?by (?:password )?)"
_BEFORE_BY = _APART + "{1,8}(?:with|by)" + _APART
_LOGIN = r"[\w$#]{1,64}/"
_IN_LOGIN = r"""(?P<secret>[^\s"']{1,128}(?=@)|[^\s"'\\@]+)"""

RULES = (
    _statement("identified", r"(?<=IDENTIFIED)" + _BY + r"""\\*["']""", _BEFORE_BY, sure=True),
    _statement("identified", _BY + r"""\\*["']""", _BEFORE_BY),
    _statement("identified", _BY, _BEFORE_BY, r"""(?P<secret>[^\s"'\\;]+)"""),
    _statement("requirepass|masterauth|> auth|rootpw|vault login|snmp-server community", " {1,8}" + _OPEN),
    _statement("jdbc:oracle:", r"\w{1,8}:" + _LOGIN, "[a-z0-9]{1,8}:[^@]", _IN_LOGIN, sure=True),
    _statement("sqlplus|expdp|impdp", r" (?:-\w{1,8} ){0,4}" + _OPEN + _LOGIN, _APART, _IN_LOGIN),
    _statement("htpasswd", r" -(?=[A-Za-z]{0,4}b)(?:[A-Za-z]{0,4}n[A-Za-z]{0,4}|[A-Za-z]{1,5} \S+) \S+ " + _OPEN),
    _statement("add_user|change_password|net user", r" \S{1,64} " + _OPEN),
    _statement("mc alias set", r"(?: \S{1,256}){3} " + _OPEN),
    _statement("git config", r"(?: --[\w-]{1,16}){0,3} \S{1,128}(?i:token|password|secret|\.smtppass) " + _OPEN),
    _statement("password is generated for", r" \S{1,128}: ", sure=True),
    # Rows that the AWS and Azure commands print without a heading.
    _statement("securestring", r"(?:\t|\\+t)", r"[\t\\]", r"(?P<secret>[^\t\r\n\\\"]+)", sure=True),
    _statement("key1|key2", r"(?i:(?:\s|\\+t){1,16}full(?:\s|\\+t){1,16})", r"[\s\\]"),
    _statement("convertto-securestring", " (?:-String )?(?!-)" + _OPEN, sure=True),
    Rule(("--password-stdin", "chpasswd", "--with-token", "sudo -s"), "", _piped),
    Rule(("secret", "secrets", "kv put", "kv patch"), f"(?:/|{_APART}{{1,8}}[a-z-])", _stored_secrets),
    Rule(("insert ",), "into ", _inserted),
    Rule(("put-parameter",), _APART, _secure_parameter),
    Rule(tuple(f":{first}" for first in "*123456789"), r"(?:(?<=\*)|\d{3,4}):[a-z_*][^\s:]{0,64}+:[a-z_*]", _pgpass),
    _command("sqlcmd", "P", _APART + "{1,8}"),
    _command("mongosh|mongodump|mongorestore|az login", "p", _APART + "{1,8}(?!-)"),
    _command("ldapsearch|ldapadd|ldapmodify", "w", _APART + "{1,8}"),
    _command("keytool", "(?:src|dest)?storepass", _APART + "{1,8}"),
    _command("curl", "u|-user|-proxy-user", rf"""(?:{_APART}{{1,8}}|=)?[^\s:"']{{0,128}}:(?!//)"""),
    _command("curl", "u|-user", f"(?:{_APART}{{1,8}}|=)", value=r"""(?P<secret>[\w.-]{12,}):(?![^\s"'\\;&|])"""),
    _command("mysql|mysqldump|mysqladmin", "p", r"""(?:\\*["'](?![,\]\s]))?"""),
    _command("sshpass", "p", _APART + "{0,8}", follow=_APART + "{1,8}-p"),
    _command("smbclient", "U|-user", rf"""(?:{_APART}{{1,8}}|=)?[^\s%"']{{1,128}}%"""),
    _command("redis-cli", "a", _APART + "{1,8}"),
    _command("docker|podman", "p", _APART + "{1,8}", follow=_APART + "{1,8}login"),
)
PROGRAMS = ("vault", *(trigger for rule in RULES for trigger in rule.triggers if trigger[0].isalpha()))
"""The words that make a list worth reading as a command line."""
