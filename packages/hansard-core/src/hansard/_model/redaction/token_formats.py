"""Secrets that their own shape gives away: issuers' tokens, private keys and passwords in URLs."""

import re
from base64 import b64decode
from collections.abc import Callable

from hansard._model.redaction.heuristics import (
    LINE_PREFIX,
    LOOK,
    UUID,
    compiled,
    end_of,
    is_opaque,
    is_random,
    is_stand_in,
    starts_word,
)
from hansard._model.redaction.scanner import Rule, Span
from hansard._model.redaction.shell import before_operator

_ALNUM = r"[A-Za-z0-9]{20,}"
_BASE64URL = r"[\w-]{16,}"
_DOTTED = _BASE64URL + r"(?:\.[\w-]{2,}){0,4}"
# Inside a longer word the header is read only so far, or each "-eyJ" of a long run would read all the rest.
_JWT = r"(?:(?<![_-]eyJ)[\w-]{7,}+|[\w-]{7,256}+)\.(?:[\w-]*+\.[\w-]*+(?:\.[\w-]{8,}){0,2}|ey[\w-]{8,})"
_SLACK_HOOK = r"(?:services|workflows|triggers)/[TE][\w/]{24,}"
# The secret key has no shape of its own, but a downloaded credentials file puts it straight after the id.
_AWS = r"(?:[A-Z0-9]{16}\b|(?=[A-Z]*\d)[A-Z0-9]{16,})(?:[,: ] ?[A-Za-z0-9+/]{40}(?![\w+/]))?"


def _is_key(body: str) -> bool:
    return is_random(body) or bool(UUID.search(body))


def _is_short_key(body: str) -> bool:
    """Twenty characters broken by dashes can look like words by chance, so after a rare prefix mixed case will do."""
    return not (body.islower() or body.isupper()) or _is_key(body)


def _token(
    kind: str, prefixes: str, body: str, check: Callable[[str], bool] | None = _is_key, *, keep_prefix: bool = False
) -> Rule:
    """A rule for one of `prefixes` before a `body` that passes `check`."""
    triggers = tuple(prefixes.split("|"))

    def find(text: str, start: int, end: int) -> list[Span]:
        if not keep_prefix and text[start:end] not in triggers:
            return []
        if text[start].isalnum() and not starts_word(text, start):
            return []
        pattern = compiled("(?a)" + body)
        head = pattern.match(text, end, end + LOOK) if check else pattern.match(text, end)
        if not head or (check and not check(head[0])):
            return []
        return [(end if keep_prefix else start, (pattern.match(text, end) or head).end(), kind)]

    return Rule(triggers, r"[\w.+/%~=-]{8}", find)


_PEM_HEADER = re.compile(r"-----BEGIN [A-Z0-9 ]{0,32}PRIVATE KEY(?: BLOCK)?-----|Private-Lines: \d{1,4}")  # or PuTTY's
_PEM_EDGE = re.compile("-----|Private-(?:Lines|MAC|Hash)")
_PEM_FOOTER = re.compile(r"-----END [A-Z0-9 ]{0,48}-{0,5}")
_PEM_GAP = re.compile(  # What may stand between two lines of one key.
    rf"""(?:(?:\n|\\+n){LINE_PREFIX}[<-]?|[\s"',+>]|\\+[rt"']"""
    r"""|(?:Proc-Type|DEK-Info|Version|Comment):[\w ,.:/-]{0,80}){0,80}"""
)
_BASE64 = re.compile(r"[A-Za-z0-9+=](?:[A-Za-z0-9+/=]|\\/)*+|/(?:[A-Za-z0-9+/=]|\\/)*+")
_KEY_LINE = re.compile(r"(?<![A-Za-z0-9+/\\])[A-Za-z0-9+/=]{40,}")


def _private_key(text: str, start: int, _end: int) -> list[Span]:
    """Find the key material after a header. Whatever else stands before the footer is kept."""
    header = _PEM_HEADER.match(text, start)
    if not header:
        return []
    # Reading stops at the next header or footer, so a text of unclosed headers is read once.
    dashes = edge.start() if (edge := _PEM_EDGE.search(text, header.end())) else -1
    limit = dashes if edge else len(text)
    while text.startswith("------", limit):  # A diff's mark comes first.
        limit += 1
    spans: list[Span] = []
    end, has_material = header.end(), False
    while True:
        at = end_of(_PEM_GAP, text, end, limit)
        line = _BASE64.match(text, at, limit)
        if line and _is_key_line(line[0], has_material, end_of(_PEM_GAP, text, line.end(), limit) == dashes):
            end, has_material = line.end(), True
            continue
        if has_material:
            footer = _PEM_FOOTER.match(text, limit) if at >= dashes else None
            spans.append((start, footer.end() if footer else end, "private_key"))
        later = _KEY_LINE.search(text, at, min(at + 2 * LOOK, limit))
        if not later or later[0].islower() or not is_random(later[0]):
            return spans
        start, end, has_material = later.start(), end_of(_BASE64, text, later.start(), limit), True


def _is_key_line(line: str, follows_material: bool, is_last: bool) -> bool:
    if len(line) >= 16 and is_random(line):
        return True
    return follows_material and (is_last or "=" in (line[0], line[-1]) or is_random(line))


def _is_encoded_private_key(body: str) -> bool:
    """Kubernetes and its tools hold a whole key block in Base64. A certificate starts the same way."""
    return b"PRIVATE KEY" in b64decode("Ti" + body[:50])


_SCHEMES = "1 2 5 6 7 8 9 y gy sm3 apr1 argon2 md5 sha1 scrypt pbkdf2 A P H S"
# Compose doubles each dollar sign, and a shell's double quotes escape it.
_HASH = re.compile(
    r"\$(?:[PHS]|[\w,=-]{1,24}+(?:(?:\\{0,4}\$){1,2}+[\w./+=,]{0,128}+){1,4})(?:\\{0,4}\$){1,2}+(?P<hash>[\w./+=]{20,})"
)
_FIELD_BEFORE = re.compile(r"(?<=[\w$]:)!{0,2}+(?P<hash>[\w./]{13,256})\Z")


def _password_hash(text: str, start: int, _end: int) -> list[Span]:
    """Find a hash in the format of crypt(5), `$scheme$salt$hash`, from which a weak password can be recovered."""
    match = _HASH.match(text, start)
    return [(*match.span(), "password_hash")] if match and is_random(re.sub("[./+]", "", match["hash"])) else []


def _shadow_hash(text: str, colon: int, _end: int) -> list[Span]:
    """Find the oldest kind of hash, which has no prefix, by the dates that follow it in /etc/shadow."""
    field = _FIELD_BEFORE.search(text, max(colon - LOOK, 0), colon)
    return [(*field.span("hash"), "password_hash")] if field and not is_stand_in(field["hash"]) else []


_USERINFO = re.compile(
    r"""\\*+/\\*+/(?P<user>[^\s/:"<>\[?#]*+)
    (?: :(?!\d{1,5}[/?',;)\\]|\$?\{\w+\}/)  # not a port
        (?P<password>(?: [^\s":@]++ | :(?!\\*+/\\*+/) | @(?![a-z0-9._:-]{2,}+(?![^\s/?"',;)>`\\])) )*)  # up to a host
        @ )?""",
    re.VERBOSE,
)


def url_password(text: str, colon: int, _end: int) -> list[Span]:
    """Find the password in the URL whose scheme ends at `colon`."""
    match = _USERINFO.match(text, colon + 1)
    if not match:
        return []
    if match["password"] and match["password"] != "x-oauth-basic":
        start, end = match.span("password")
        return [] if is_stand_in(match["password"]) else [(start, before_operator(text, start, end), "url_password")]
    # With no password, a token may stand in the user's place.
    user = match["user"] if match["password"] is not None else match["user"].rpartition("@")[0]
    start = match.start("user")
    return [(start, start + len(user), "url_password")] if len(user) >= 20 and is_random(user) else []


_DSN_PASSWORD = re.compile(r"""(?<=\w):(?!//|')(?P<secret>.+)""")
_LAST_WORD_BACKWARDS = re.compile(r"""[^\s"`]*""")
_BOT_ID = re.compile(r"\d{8,12}\Z")
_BOT_SECRET = re.compile(r":AA[\w-]{30,}", re.ASCII)
_SESSION = re.compile(
    r"(?:(?<=sessionid=)|(?<=SESSIONID=)|(?<=SESSID=)|(?<=\.sid=)|(?<=_SessionId=)|(?<=b_session=))[\w%+/.:-]{16,}=*",
    re.ASCII,
)


def _dsn_password(text: str, at: int, _end: int) -> list[Span]:
    """Go's MySQL driver takes `user:password@tcp(host)`, with no scheme."""
    start = at - end_of(_LAST_WORD_BACKWARDS, text[max(at - LOOK, 0) : at][::-1], 0)
    while (operator := before_operator(text, start, at)) < at:
        start = operator + 1
    match = _DSN_PASSWORD.search(text, start, at)
    return [(*match.span("secret"), "url_password")] if match and not is_stand_in(match["secret"]) else []


def _bot_token(text: str, colon: int, _end: int) -> list[Span]:
    bot = _BOT_ID.search(text, max(colon - 12, 0), colon)
    secret = bot and _BOT_SECRET.match(text, colon)
    return [(bot.start(), secret.end(), "telegram_token")] if bot and secret else []


def _session_cookie(text: str, _start: int, end: int) -> list[Span]:
    """Only as web frameworks spell it: `session_id` and `sessionId` name a conversation far more often."""
    head = _SESSION.match(text, end, end + LOOK)
    return [(end, end_of(_SESSION, text, end), "cookie")] if head and _is_key(head[0]) else []


RULES = (
    _token("anthropic_api_key", "sk-ant-", _BASE64URL),
    # A ticket number and a word make a branch name, whatever comes after them.
    _token("openai_api_key", "sk-", r"(?!ant-|\d{1,7}[-_][A-Za-z]+[-_])" + _BASE64URL),
    _token("github_token", "ghp_|gho_|ghu_|ghr_|github_pat_", r"\w{16,}"),
    _token("github_token", "ghs_", _DOTTED),
    _token("gitlab_token", "glpat-|gldt-|glrt-|glrtr-|glcbt-|glptt-|gloas-|glft-|glagent-", _DOTTED, _is_short_key),
    _token("gitlab_token", "glsoat-|glimt-|glffct-|glwt-|GR1348941", _DOTTED, _is_short_key),
    _token("slack_token", "xoxa-|xoxb-|xoxc-|xoxe-|xoxo-|xoxp-|xoxr-|xoxs-|xapp-", r"\d[\w-]{15,}", None),
    _token("slack_token", "xoxb-|xoxp-|xoxd-|xwfp-|xoxe.", r"[\w%+/-]{16,}"),
    _token("slack_webhook", "hooks.slack.com/|hooks.slack-gov.com/", _SLACK_HOOK, None, keep_prefix=True),
    _token("discord_webhook", "/webhooks/", r"\d{17,20}/[\w-]{32,}", keep_prefix=True),
    _token("telegram_token", "/bot", r"\d{8,12}(?::|%3[Aa])[\w-]{30,}", None, keep_prefix=True),
    Rule((":aa",), r"(?<=\d{8}:aa)[\w-]{30}", _bot_token),
    Rule(("sessionid=", "sessid=", ".sid=", "_gitlab_session="), "", _session_cookie),
    Rule(("@tcp(", "@unix("), "", _dsn_password),
    _token("stripe_key", "sk_live_|sk_test_|sk_prod_|sk_org_|rk_live_|rk_test_|rk_prod_|whsec_", r"[\w+/]{16,}=*"),
    _token("aws_access_key_id", "AKIA|ASIA|ABIA|ACCA", _AWS, None),
    _token("aws_bedrock_key", "ABSK|bedrock-api-key-", r"[A-Za-z0-9+/]{40,}=*"),
    _token("google_api_key", "AIza|AQ.Ab8", _BASE64URL, _is_short_key),
    _token("google_oauth_token", "ya29.|GOCSPX-", r"(?:\w\.)?" + _DOTTED, _is_short_key),
    _token("google_oauth_token", "1//", r"[\w-]{30,}"),
    _token("jwt", "eyJ", _JWT, None),
    _token("huggingface_token", "hf_", _ALNUM),
    _token("huggingface_token", "hf_oauth_|hf_jwt_", _DOTTED),
    _token("npm_token", "npm_", _ALNUM),
    _token("pypi_token", "pypi-", r"Ag[\w-]{32,}"),
    _token("sendgrid_key", "SG.", r"[\w-]{16,}+\.[\w-]{16,}"),
    _token("api_key", "gsk_|xai-|pplx-|lsv2_|tvly-|nvapi-|hvs.|hvb.|hvr.|lin_api_|lin_oauth_|glsa_", _BASE64URL),
    _token("api_key", "dop_v1_|doo_v1_|dor_v1_|shpat_|shpca_|shppa_|shprt_|shpss_|sbp_", _BASE64URL),
    _token("api_key", "fw_|fpk_", _ALNUM),
    _token("api_key", "tskey-|dckr_pat_|dckr_oat_|sb_secret_", _BASE64URL, _is_short_key),
    _token("api_key", "sntrys_|sntryu_|sntrya_|sntryi_|ops_eyJ", r"[\w+/=-]{32,}"),
    _token("api_key", "dp.", r"(?:ct|pt|st|sa|said|scim|audit)\.(?:[\w-]{2,35}\.)?" + _ALNUM),
    _token("private_key", "LS0tLS1CRUdJTi", r"[A-Za-z0-9+/]{64,}=*", _is_encoded_private_key),
    _token("password_hash", ":{SHA}|:{SSHA}|:{SSHA256}|:{SSHA512}", r"[A-Za-z0-9+/]{27,}=*", None, keep_prefix=True),
    Rule(tuple(f"${scheme}" for scheme in _SCHEMES.split()), r"[\w,=-]{0,24}+\\*+\$", _password_hash),
    Rule((":1", ":2"), r"\d{4}(?::\d*+){6}", _shadow_hash),
    _token("private_key", "AGE-SECRET-KEY-|AGE-SECRET-KEY-PQ-", _ALNUM),
    _token("bearer_token", "bearer ", r"[\w~+/-]{8,}(?:\.[\w~+/-]+){0,4}=*|[\w.-]{16,}", is_opaque, keep_prefix=True),
    _token("url_signature", "?sig=|&sig=|-signature=|&signature=", r"[\w%+/-]{16,}=*", keep_prefix=True),
    _token("api_key", "?key=|&key=", _BASE64URL, is_random, keep_prefix=True),
    Rule(("-----BEGIN ", "Private-Lines: "), "", _private_key),
    Rule(
        (":/", ":\\"),
        r"""(?:(?<=\\)\\*+/)?\\*+/[^\s/:"@]*+(?::(?!\\*+/\\*+/)[^\s:"@]*+){0,8}@""",
        url_password,
    ),
)
