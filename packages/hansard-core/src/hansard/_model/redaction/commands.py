"""Secrets that well-known commands and statements take in a place whose name does not say so."""

import re

from hansard._model.redaction.heuristics import (
    LINE_PREFIX,
    LOOK,
    UUID,
    compiled,
    end_of,
    is_identifier,
    is_made_up,
    is_opaque,
    is_stand_in,
    starts_word,
)
from hansard._model.redaction.key_names import name_of_key
from hansard._model.redaction.scanner import Rule, Span
from hansard._model.redaction.shell import before_operator

_REACH = 1000
_APART = r"""[ "',\\]"""  # Between arguments, in a shell or in a printed list.
_GAP = _APART + "{1,8}"
_NO_KEY = r"""(?!\\*+["']:)""" + _APART  # A key of JSON, such as "login" or "zip", runs nothing.
_RUNS = r"(?:\.exe)?" + _NO_KEY
_OPEN = r"""(?:\\*["'])?"""
_VALUE = r"""(?P<secret>(?<=')[^'\n]++(?=')|(?<=")(?:[^"\n\\]|\\(?![\\"]))++(?=\\*")|[^\s"'\\]+)"""
_ARGUMENTS = re.compile(r"""["']?(?:[^;&|\n"'\\]|\\+\r?\n|\\+[^\\]|"[^"\n]*+"|'[^'\n]*+'|["']|&(?=\w+=))*+""")
"""The rest of one shell command."""
# A program's name may also end a file's name, as in `find /var/lib/mysql -print`.
_IN_FILE_NAME = re.compile(r"""[\w"'](?<!sudo)(?<!exec) ["']?(?:[^\s;&|]*\.|~?/[^\s;&|]*(?<!bin)/)\Z""")
# Or it may be that of a container, a host or a user.
_IN_TARGET = r"""(?x)(?:
      \b(?:docker|podman|nerdctl|compose|kubectl|oc|lxc|incus)(?:[ ][^\s;&|]++){0,6}?[ ](?:exec|logs|(?P<image>run))[ ]
      (?: (?:-[a-z]*[cenpuvw]|--(?:env|env-file|user|workdir|name|namespace|network))[ ][^\s-]\S*+[ ]
        | -(?!-entrypoint|-name[ ])\S++[ ] )*+
    | \bssh[ ](?:-[FJilop][ ]\S++[ ]|-\S++[ ])*+
    | (?:\bfind|[ ]-[hu]|[ ]--?(?:i?name|host|user|container))[ =] ) [\w./@-]*+\Z"""
_OTHER_ARGUMENT = re.compile(r"""\[?\{\\*"|(?:\d{2,5}:\d{2,5}|(?:/[a-z][a-z.-]*+){2,})(?![^\s"'\\])""")


def _secret(match: re.Match[str] | None, kind: str = "password", *, sure: bool = True) -> list[Span]:
    """Return the span of a match's `secret` group. If it is unquoted, it stops at a shell operator.

    Unless `sure`, a sentence or another command may have the same form, so the value must stand out.
    """
    if not match:
        return []
    text, (start, end) = match.string, match.span("secret")
    if text[start - 1] not in "\"'" and not text.startswith("$(", start):
        end = before_operator(text, start, end)
    return [(start, end, kind)] if not is_stand_in(text[start:end]) and (sure or _stands_out(text[start:end])) else []


def _stands_out(value: str) -> bool:
    """Whether a value is unlike a word or a name, which a sentence could have in the same place."""
    return is_opaque(value) and is_made_up(value) and not is_identifier(value)


def _is_run(text: str, start: int, end: int) -> bool | None:
    """Whether the name at `start:end` is that of the program that takes the options after it. None if it is unclear."""
    before = text[max(start - LOOK, 0) : start]
    target = compiled(_IN_TARGET).search(compiled(_APART + "+").sub(" ", before.replace("\\n", "\n")))
    following = compiled(_GAP + r"(?:(?P<dashes>--\s)|[\w./~])").match(text, end)
    if following and (following["dashes"] or (target and not target["image"])):  # Another program comes next.
        return False
    is_unclear = target and (following or not target["image"])  # An image may run the program that it is named for.
    return None if is_unclear or _IN_FILE_NAME.search(before) else True


def _command(
    names: str, option: str, gap: str = _GAP, follow: str = _RUNS, value: str = _VALUE, *, sure: bool = True
) -> Rule:
    """A rule for the value of `option`, given without its first dash, in a line that runs one of `names`.

    An option that starts with a slash is one of Windows, which may be in either case and may have a dash instead.
    """
    lead = rf"""[-/](?<=[ "'].)(?i:{option[1:]})""" if option[0] == "/" else rf"""-(?<=[ "']-)(?:{option})"""
    source = lead + gap + value

    def find(text: str, start: int, end: int) -> list[Span]:
        pattern = compiled(source)
        match = pattern.search(text, end, end + _REACH)
        if not match or not starts_word(text, start) or end_of(_ARGUMENTS, text, end, end + _REACH) < match.start():
            return []
        if _OTHER_ARGUMENT.match(text, match.start("secret"), end + _REACH):  # JSON, two ports or a path.
            return []
        is_run = _is_run(text, start, end)
        return [] if is_run is False else _secret(pattern.match(text, match.start()), sure=sure and bool(is_run))

    return Rule(tuple(names.split("|")), follow, find)


def _from_option(options: str, follow: str, command: Rule) -> Rule:
    """The same rule, started from one of `options`, for programs whose names are too short to search for quickly."""
    source = rf"(?is).*(?:(?<![\w.])|(?<=\\n))(?P<name>{'|'.join(command.triggers)})(?={command.follow})"

    def find(text: str, start: int, _end: int) -> list[Span]:
        program = compiled(source).match(text, max(start - _REACH, 0), start)
        return command.find(text, *program.span("name")) if program and command.find else []

    return Rule(tuple(options.split("|")), follow, find)


def _statement(words: str, before_value: str, follow: str = _APART, value: str = _VALUE, *, sure: bool = False) -> Rule:
    """A rule for a value at a fixed place after one of `words`. It is also sure where a group `sure` matches."""
    source = before_value + value

    def find(text: str, start: int, end: int) -> list[Span]:
        is_word = not text[start].isalpha() or starts_word(text, start)
        match = compiled(source).match(text, end, end + _REACH) if is_word else None
        return _secret(match, sure=sure or match.lastgroup == "sure") if match else []

    return Rule(tuple(words.split("|")), follow, find)


_ECHO = (
    rf"""(?:echo(?: -[ne]+)?|printf(?: {_OPEN}%s(?:\\+n)?{_OPEN})?) {_OPEN}(?:[\w$]++:)?+{_VALUE}(?:\\+n)?{_OPEN}"""
    r" ?\|(?: ?base64[^|;&\n]{0,8}\|)?[^|;&\n]*\Z"
)


_HERE_STRING = re.compile(rf"[^|;&\n<]{{0,256}}+<<< ?{_OPEN}(?:[\w$]++:)?+{_VALUE}")


def _piped(text: str, start: int, end: int, kind: str = "password") -> list[Span]:
    """Find what `echo`, `printf` or `<<<` hands to a command that reads a secret from its input."""
    if text[start:end] == "sudo -s":  # Unlike -S, it starts a shell, whose input is commands.
        return []
    first = max(start - _REACH, 0)
    echo = max(text.rfind("echo ", first, start), text.rfind("printf ", first, start))
    echoed = compiled(_ECHO).match(text, echo, start) if echo >= 0 else None
    return _secret(echoed or _HERE_STRING.match(text, end), kind)


_STORES_SECRET = re.compile(
    rf"""(?:secrets?{_APART}+(?:versions{_APART}+)?(?:create|set|put|add|update)|(?:create|patch|add){_APART}+secret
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
_PATCHED = re.compile(r"""(?:\b|string)[dD]ata\\*+": ?\{[^{}]*+|/(?:data|stringData)/[^{}]*+""")
_MEMBER = re.compile(rf"""(?<!"op)(?<!"op\\)": ?\\*+"{_VALUE}""")
_NAME_THEN_VALUE = re.compile(rf"""{_APART}*+(?:--secret )?[^\s=-][^\s=]*+ {_OPEN}(?!-)(?![\w.-]+=.){_VALUE}""")


def _stored_secrets(text: str, start: int, end: int) -> list[Span]:
    """Find the values that a command stores as a secret: `name=value`, an option's value, or its input."""
    verb = _STORES_SECRET.search(text, max(start - 16, 0), end + 32)
    if not verb or not verb.start() <= start < verb.end():
        return []
    spans = _given_secrets(text, verb.end() - 1) or _piped(text, start, end, "secret")
    if " set" in f" {verb[0]}":
        spans += _secret(_NAME_THEN_VALUE.match(text, verb.end(), verb.end() + _REACH), "secret", sure=False)
    for data in _PATCHED.finditer(text, end, _end_of_command(text, verb.end())) if "patch" in verb[0] else ():
        spans += [span for member in _MEMBER.finditer(text, *data.span()) for span in _secret(member, "secret")]
    return spans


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


_LITERAL = rf"""(?:\r?\n|(?:\\+r)?\\+n){LINE_PREFIX}[ +>-]{{0,64}}- {_OPEN}[\w.-]++={_OPEN}{_VALUE}"""
_LITERALS = rf"""literals:(?:{_LITERAL}(?:[^\r\n\\]|\\+")*+)+"""
_TO_NEXT_GENERATOR = re.compile(r"(?i:[^g]++|g(?!enerator))*+")


def _literals(text: str, _start: int, end: int) -> list[Span]:
    """Find the values of the literals in Kustomize's `secretGenerator`, up to the next generator."""
    lists = compiled(_LITERALS).finditer(text, end, end_of(_TO_NEXT_GENERATOR, text, end))
    items = (item for one in lists for item in compiled(_LITERAL).finditer(text, *one.span()))
    return [span for item in items for span in _secret(item, "secret")]


_SECRET_ID = re.compile(rf"(?:\W|\\t){{1,64}}(?P<secret>{UUID.pattern})")
_LOGS_IN = re.compile(r"(?i:role.?id|approle|accessor|vault|bootstrap)")


def _secret_id(text: str, start: int, end: int) -> list[Span]:
    """Find the id that is a password in Vault, Consul and Nomad. Anywhere else it says which secret is meant."""
    is_login = _LOGS_IN.search(text, max(start - LOOK, 0), end + LOOK)
    return _secret(_SECRET_ID.match(text, end), "secret") if is_login else []


_PGPASS = (
    rf"""(?m)(?:(?:^|\\n|"){LINE_PREFIX}[+-]?|[\s']|\\t)(?:[A-Za-z/*][\w./-]*+|[\d.]{{7,15}}):(?P<port>\d{{4,5}}|\*)"""
    r"""(?::(?:[A-Za-z_][\w.@-]*+|\*)){2}:(?P<secret>(?:[^\s"'\\:]|\\[\\:])++)(?![^\s"'\\])"""
)


def _pgpass(text: str, colon: int, _end: int) -> list[Span]:
    """Find the password in `host:port:database:user:password`. Other lines have five fields, but not these ports."""
    for match in compiled(_PGPASS).finditer(text, max(colon - LOOK, 0), colon + _REACH):
        if match.start("port") == colon + 1:
            return _secret(match, sure=match["port"].endswith(("*", "432")))
    return []


_INSERT = re.compile(r"(?i:into [^\s(]{1,128} ?\((?P<columns>[^()]{1,1000})\)(?:\s|\\+n){0,64}values)")
_SQL_VALUE = r"""(?:'(?:[^']|'')*+'|\([^()']*+\)|[^,()'])*+"""
_ROW = re.compile(rf"(?:[\s,]|\\+n){{0,64}}\((?P<values>{_SQL_VALUE}(?:,{_SQL_VALUE})*+)\)")
_CELL = re.compile(rf"\s*+(?:'(?P<text>(?:[^']|'')*+)')?{_SQL_VALUE}[,)]")


def _inserted(text: str, _start: int, end: int) -> list[Span]:
    """Find the strings that an SQL `INSERT` puts into sensitive columns."""
    insert = _INSERT.match(text, end)
    return _in_columns(insert, insert.end() if insert else end, _ROW, _CELL)


def _in_columns(heading: re.Match[str] | None, at: int, rows: re.Pattern[str], cells: re.Pattern[str]) -> list[Span]:
    """Find the secrets in the rows from `at` on, whose `columns` a statement has listed."""
    if not heading:
        return []
    names = [name_of_key(column.strip(' \n"`[]\\')) for column in heading["columns"].split(",")]
    spans, text = [], heading.string
    while any(names) and (row := rows.match(text, at, at + 16 * _REACH)):
        at = row.end()
        for name, cell in zip(names, cells.finditer(text, row.start("values"), at), strict=False):
            if name and cell["text"] and name.accepts(cell["text"]):
                spans.append((*cell.span("text"), name.kind))
    return spans


_COPY = re.compile(r"COPY [^\s(]{1,128} \((?P<columns>[^()]{1,1000})\) \Z")
_COPIED_ROW = re.compile(r"\r?\n(?![^\n]*COPY )(?P<values>[^\t\n]*+\t[^\r\n]*+)")
_COPIED_CELL = re.compile(r"(?<=[\t\n])(?:\\N|(?P<text>[^\t]*+))")


def _copied(text: str, start: int, end: int) -> list[Span]:
    """Find the cells of sensitive columns in the rows that `pg_dump` writes."""
    return _in_columns(_COPY.search(text, max(start - _REACH, 0), start), end, _COPIED_ROW, _COPIED_CELL)


_BY = r"(?i: (?:with \w{1,40} )?by (?:password )?)"
_BEFORE_BY = _GAP + "(?:with|by)" + _APART
# In a command that is not known, "-p" may as well give a port, a profile or a database, which are in lower case.
_NOT_LOWER = r"(?!-|\w++=\w)(?=[a-z0-9_.-]{0,64}+[A-Z!#%*+@^])"
_USER_AND_OPTIONS = r"(?<![\w-]...)[^\s;&|-][^\s;&|]{0,128}+(?: --?(?![pP] )[\w-]++ [^\s;&|]++){0,4}"
_ALONE_BELOW = r"[^\n\\]{0,100}:(?:[\r ]|\\+r){0,2}(?:\n|\\+n)(?:\s|\\+[nr]){0,16}+"
_LOGIN = r"[\w$#]{1,64}/"
_IN_LOGIN = r"""(?P<secret>[^\s"']{1,128}(?=@)|[^\s"'\\@]+)"""
_REDIRECTED = r"(?<= .)(?:[&>]|[\w.~-]*/|[\w-]+\.[a-z]{2,4}\b)"
_ACL_RULES = rf"""(?:{_GAP}(?!&&)[^\s"',\\;|<>]++){{1,16}}{_GAP}[<>](?!{_REDIRECTED})"""
_OPTIONS = r"(?: -[^\s;&|]++(?: (?!-)[^\s;&|]++)?){0,8}"
_GLUED = r"""(?:\\*["'](?![,\]\s]))?"""
_NO_OPTION = _GAP + "(?!-)"
_USER = rf"""(?:{_APART}{{1,8}}|=)?[^\s:"']{{0,128}}:(?!//)"""
_NO_ADDRESS = _GAP + r"+(?![\d.]+:|localhost:)"
# A sentence would go on, so even a plain word is the value if it is the last, or if a switch or a keyword follows it.
_LAST = _VALUE + r"""(?P<sure>(?=\\*+["']| *+(?:[\r\n&|]|\\+[nr]|\Z)| (?:/[A-Za-z]|address |privilege |role )))?"""
_CIPHER = r"(?: level \d\d?)?(?: (?:[04-9]|sha512|plaintext|ciphertext|encrypted))?+ " + _OPEN
"""What a router's configuration has before a secret, to say how it is encrypted."""
_STARTS_SETTING = "|".join(  # Unlike "enable secret scanning" in a message, these are in a file or at a prompt.
    f"(?<={before}{word})"
    for before in ("\n ", r"\\n ", "\nenable ", r"\\nenable ", r"\)#enable ", r"\)# enable ")
    for word in ("password", "secret")
)
_WORDS = r"(?: [\w.:-]++){0,8}?"
_USER_SETTINGS = r"\S++(?: (?:privilege|role|algorithm-type|view) \S++)*+"
_SETS_USER = r"(?<![a-z] username) [^\n]{1,200}? (?:password|secret) "
_SHARE = (  # Each level of escaping doubles its backslashes. A line break's has fewer.
    r"""(?: (?:[A-Za-z]:|\*|/[^\s;&|]++)){0,4} (?P<quote>\\*+["'])?(?P<slash>\\+)(?P=slash)(?!\\)"""
    r"""(?(quote)[^"'\n]++["']|(?:[\w.$@-]|(?P=slash))++)"""
    r"""(?: /(?:[\w.:@%$-]|(?<=:)\\*+"[^"\n]*+"|(?P=slash))++){0,4}+"""
)

RULES = (
    _statement("identified", r"(?<=IDENTIFIED)" + _BY + r"""\\*["']""", _BEFORE_BY, sure=True),
    _statement("identified", _BY + r"""\\*["']""", _BEFORE_BY),
    _statement("identified", _BY, _BEFORE_BY, r"""(?P<secret>[^\s"'\\;]+)"""),
    _statement(
        "requirepass|masterauth|> auth|rootpw|bindpw|add-authtoken|vault login|snmp-server community",
        " {1,8}" + _OPEN,
    ),
    _statement("operator unseal|encrypt_string|-storepasswd|bearer -a", " " + _OPEN),
    _statement("openssl passwd", r"(?: -salt \S++| -(?!in )\w++)*+ (?!-)" + _OPEN, value=r"(?P<secret>[^\s\"'\\)`]+)"),
    _statement("net use|net.exe use", rf"{_SHARE} (?![/#-]|\d?[<>&|]){_OPEN}", " ", _LAST),
    # Routers and switches
    _statement("password|secret", _CIPHER, r" (?:[04-9]|level \d\d?|sha512) "),
    _statement("password|secret", _CIPHER, rf"(?: level \d\d?)? 0 |{_STARTS_SETTING}", _LAST),
    _statement("enable secret|enable password|ftp password|chap password|encrypted-password", _CIPHER),
    _statement("neighbor", r" (?![a-z]+ )\S++ password" + _CIPHER, r" \S{1,64}+ password ", _LAST),
    _statement("username", rf" (?!and |or ){_USER_SETTINGS} (?:password|secret){_CIPHER}", _SETS_USER, _LAST),
    _statement("tacacs-server|radius-server", f"{_WORDS} (?:key|secret){_CIPHER}", " ", _LAST),
    _statement("key ", "[067] ", "[067] ", _VALUE + r"(?=[\r\n\\\"]|\Z)"),
    _statement("  key-string|isakmp key|wpa-psk ascii|ospf authentication-key", _CIPHER, " ", _LAST),
    _statement("key-string|pre-shared-key", r"(?: local| remote| ascii-text| address[ \d.]+ key)?+" + _CIPHER),
    _statement("authentication-key|message-digest-key", r"(?: \d++ (?:md5|[\w-]*sha[\w-]*+))?+" + _CIPHER),
    _statement("snmp-server user", _WORDS + r" auth (?:md5|sha[\d-]*+)" + _CIPHER, sure=True),
    _statement("snmp-server user", r"(?: \S++){1,12}? priv(?: 3?des| aes[ -]\d++)?+ " + _OPEN, sure=True),
    _statement("jdbc:oracle:", r"\w{1,8}:" + _LOGIN, "[a-z0-9]{1,8}:[^@]", _IN_LOGIN, sure=True),
    _statement("sqlplus|expdp|impdp", r" (?:-\w{1,8} ){0,4}" + _OPEN + _LOGIN, _APART, _IN_LOGIN),
    _statement("htpasswd", r" -(?=[A-Za-z]{0,4}b)(?:[A-Za-z]{0,4}n[A-Za-z]{0,4}|[A-Za-z]{1,5} \S+) \S+ " + _OPEN),
    _statement("add_user|change_password|net user|wpa_passphrase", r" \S{1,64} " + _OPEN),
    _statement("mosquitto_passwd", r"(?: -c| -H \S++)*+ -b(?: -c)?+ \S++ \S++ " + _OPEN),
    _statement("mc alias set", r"(?: \S{1,256}){3} " + _OPEN),
    _statement("git config", r"(?: --[\w-]{1,16}){0,3} \S{1,128}(?i:token|password|secret|\.smtppass) " + _OPEN),
    _statement("-u ", f"{_USER_AND_OPTIONS} -[pP] {_OPEN}{_NOT_LOWER}", r"[^\n]{1,200} -p "),
    _statement("-u ", rf"(?<![\w-]...){_OPEN}[\w.@\\-]++[:%](?!\S*/){_NOT_LOWER}", r"[^\s:%]{1,64}+[:%]"),
    _statement("password", _ALONE_BELOW, _ALONE_BELOW, r"(?P<secret>[\w+/=*-]{12,}+)(?=[\r\n\\\"]|\Z)"),
    _statement("setuser", _ACL_RULES, sure=True),
    _statement("user ", r"\S{1,64}" + _ACL_RULES, r"\S{1,64}+ o(?:n|ff) [^\n>]{0,200}+>"),
    _statement("redis-cli|valkey-cli", _OPTIONS + r" (?i:auth) (?:[\w-]++ (?=[\w\"']))?" + _OPEN),
    _statement("set_secret|.auth|.login|httpbasicauth", r"""\([^,()]{1,128}, ?\\*+["']""", r"\("),
    _statement("password is generated for", r" \S{1,128}: ", sure=True),
    # Rows that the AWS and Azure commands print without a heading.
    _statement("securestring", r"(?:\t|\\+t)", r"[\t\\]", r"(?P<secret>[^\t\r\n\\\"]+)", sure=True),
    _statement("key1|key2", r"(?i:(?:\s|\\+t){1,16}full(?:\s|\\+t){1,16})", r"[\s\\]"),
    _statement("convertto-securestring", " (?:-String )?(?!-)" + _OPEN, sure=True),
    Rule(("--password-stdin", "chpasswd", "passwd --stdin", "--with-token", "sudo -s", "vercel env add"), "", _piped),
    Rule(("secret", "secrets", "kv put", "kv patch"), f"(?:/|{_APART}{{1,8}}[a-z-])", _stored_secrets),
    Rule(("secretgenerator",), ":", _literals),
    Rule(("secret_id", "secret-id", "secretid", "secret id"), r"(?:\W|\\t){1,64}+[0-9a-f]{8}-", _secret_id),
    Rule(("insert ",), "into ", _inserted),
    Rule(("from stdin;",), "", _copied),
    Rule(("put-parameter",), _APART, _secure_parameter),
    Rule(tuple(f":{first}" for first in "*123456789"), r"(?:(?<=\*)|\d{3,4}):[a-z_*][^\s:]{0,64}+:[a-z_*]", _pgpass),
    _command("sqlcmd|bcp|ipmitool|zip|unzip", "P", rf"(?:{_GAP}|(?![A-Za-z]+\b))"),
    _command("mosquitto_pub|mosquitto_sub|security import", "P"),
    _command("mongosh|mongodump|mongorestore|mongoexport|mongoimport|mongostat|mongotop|mongofiles", "p", _NO_OPTION),
    _command("az login|registry login|unlock-keychain|create-keychain|twine upload", "p", _NO_OPTION),
    _command("useradd|usermod|groupadd|groupmod|rdesktop|ncftpget|ncftpput", "p", _NO_OPTION),
    _command("cqlsh|cypher-shell|beeline|rabbitmqadmin", "p", _NO_OPTION),
    _command("mongo|psexec", "p", _NO_OPTION, sure=False),
    _command("certutil|signtool|schtasks|taskkill", "/p", _GAP + "(?![-/])"),
    _command("schtasks", "/rp", _GAP + "(?![-/])"),
    _command("xfreerdp|xfreerdp3|wlfreerdp|sdl-freerdp", "/p|pth", ":" + _GLUED),
    _command("xfreerdp|xfreerdp3|wlfreerdp|sdl-freerdp", "/gp", ":" + _GLUED),
    _command("cmdkey", "/pass", ":" + _GLUED),
    _command("pk12util", "W"),
    _command("login", "p", _GAP + _NOT_LOWER, sure=False),
    _command("ldapsearch|ldapadd|ldapmodify|ldapdelete|ldappasswd|ldapwhoami", "w"),
    _command("ldappasswd", "s"),
    _command("add-generic-password|add-internet-password", "w", _NO_OPTION),
    _command("keytool|jarsigner", "(?:src|dest)?storepass"),
    *(_command("ssh-keygen", option, " " + _OPEN) for option in "NP"),
    _command("openssl", "k"),
    *(_command("snmpwalk|snmpbulkwalk|snmpget|snmpset", option, sure=option != "c") for option in "cAX"),
    _command("curl|etcdctl", "[fikLsSv]{0,6}[uU]|-user|-proxy-user", _USER),
    _command("skopeo|podman|buildah", "-creds|-src-creds", _USER),
    _command("skopeo", "-dest-creds", _USER),
    _from_option("-a", _GAP + r"[^\s:]{1,128}+:", _command("https|http|xh|ab", "[aA]", _NO_ADDRESS + _USER)),
    _command("lftp", "u|-user", rf"""(?:{_APART}{{1,8}}+|=)?+[^\s,"']{{1,128}},"""),
    _command("curl", "u|-user", f"(?:{_APART}{{1,8}}|=)", value=r"""(?P<secret>[\w.-]{12,}):(?![^\s"'\\;&|])"""),
    _command("mysql|mysqldump|mysqladmin|mysqlcheck|mysqlimport|mysqlsh|mariadb|mariadb-dump", "p", _GLUED),
    _command("unrar", "h?p", _GLUED),
    _from_option("-p|-hp", r"(?<![\w-]-p)(?<![\w-]-hp)[^\s\0]", _command("7z|7za|7zr|7zz|rar", "h?p", _GLUED)),
    _command("sshpass", "p", _APART + "{0,8}", follow=_GAP + "-p"),
    _command("smbclient|rpcclient", "U|-user", rf"""(?:{_APART}{{1,8}}|=)?[^\s%"']{{1,128}}%"""),
    _command("redis-cli|valkey-cli", "a"),
    _command("docker|podman", "p", follow=_GAP + "login"),
)
PROGRAMS = ("vault", ".exe", "-a", *(trigger for rule in RULES for trigger in rule.triggers if trigger[0].isalpha()))
_GLUED_PASSWORD = re.compile(r"-h?p[^\s\0]")


def suggests_command(word: str) -> bool:
    """Whether an item makes its list worth reading as a command line."""
    return word.endswith(PROGRAMS) or (len(word) < LOOK and bool(_GLUED_PASSWORD.match(word)))
