"""Which names, and which neighbours in a record, say that a value is a secret, and how surely."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from hansard._model.redaction.heuristics import LOOK, is_identifier, is_opaque, is_path, is_random, is_stand_in

RANDOM, WEAK, OPAQUE, UNBROKEN, ANY = range(5)
"""What a value must be, to be taken for the secret that its name suggests. Each takes in those before it.

See `is_random` and `is_opaque`. WEAK is opaque and no identifier. UNBROKEN is ten characters or more without a space.
"""


class Name(NamedTuple):
    """What a sensitive name says about its value."""

    kind: str
    takes: int
    may_be_folder: bool = False
    may_be_name: bool = False
    """The value may be the name of a stored secret, as under `secret` but not under `client_secret`."""
    is_declared: bool = False
    """A document says that all of the value is secret, whatever it looks like and whatever its keys are."""

    def at_most(self, takes: int) -> "Name":
        return self._replace(takes=min(self.takes, takes))

    def accepts(self, value: str) -> bool:
        """Whether this value, under this name, is a secret."""
        if self.is_declared:
            return not is_stand_in(value)
        if scheme := SCHEME.match(value):
            credential = value[scheme.end() :]
            return not is_stand_in(credential) and (self.takes == ANY or _follows_scheme(credential))
        if is_stand_in(value) or (is_path(value) and self._allows_path(value)) or self._is_target(value):
            return False
        if self.takes == ANY or (self.kind == "cookie" and "=" in value[:LOOK]):
            return True
        if value.startswith(("http://", "https://")):
            return False
        if self.takes == UNBROKEN and len(value) >= 10 and " " not in value[:LOOK] and value[0].isalpha():
            return True
        if self.takes == WEAK:
            return is_opaque(value) and not is_identifier(value)
        return is_opaque(value) and (self.takes >= OPAQUE or (len(value) >= 16 and is_random(value)))

    def _is_target(self, value: str) -> bool:
        """Whether the value says which secret, or whose, an action was aimed at."""
        if (
            _ADDRESS.match(value)
            or _KEY_FILE.fullmatch(value[:LOOK])
            or (self.takes < ANY and _EMAIL.fullmatch(value[:LOOK]))
        ):
            return True
        if not _JOINED_WORDS.fullmatch(value[:LOOK]) or is_random(value):
            return False
        if value.count("/") > (self.kind == "password"):
            return True
        words = re.split("[-_./]", value.lower())
        return self.may_be_name and not _IN_SECRET_NAMES.isdisjoint(words) and words[0] not in ("my", "super")

    def _allows_path(self, path: str) -> bool:
        return self.may_be_folder or (not is_random(path) and (self.kind != "password" or path.count("/") > 1))


_ADDRESS = re.compile(
    r"arn:[a-z-]+:|(?:op|vault|ref\+\w+)://|\{\{resolve:|@Microsoft\.KeyVault\(|https://[\w.-]+/secrets/"
)
_KEY_FILE = re.compile(r"[a-z][a-z_-]*\d{0,4}\.(?:pem|p12|pfx|jks|ppk|json)")
_EMAIL = re.compile(r"[a-z][a-z0-9._+-]*@[a-z][a-z0-9-]+(?:\.[a-z]{2,})+")
_JOINED_WORDS = re.compile(r"[A-Za-z][a-z0-9]++(?:[-_./](?:[A-Z]?[a-z0-9]++|[A-Z]++))+|[A-Z]++(?:_[A-Z]++)+")
SCHEME = re.compile(
    r"(?:Bearer|Basic|Token|Digest|Negotiate|NTLM|OAuth|Bot|Api-?Key|Key|SSWS|AWS(?:4-HMAC-SHA256)?) +", re.I
)


def _follows_scheme(credential: str) -> bool:
    """Tell `Basic dXNlcg` from `Basic plan with extras`."""
    return " " not in credential[:LOOK].strip() or "=" in credential[:LOOK]


def word_set(text: str) -> frozenset[str]:
    """The words of a text, for writing a long set briefly."""
    return frozenset(text.split())


_IN_SECRET_NAMES = word_set("""
    prod production staging stage dev qa db database postgres mysql redis api app service tls ssl cert ssh signing
    key keys token password credentials creds config registry webhook oauth deploy
""")


class _Keyword(NamedTuple):
    name: Name
    """What the word means when the word before it is in neither set."""
    sure_after: frozenset[str] = frozenset()
    harmless_after: frozenset[str] = frozenset()


_PASSWORD = _Keyword(Name("password", ANY), harmless_after=word_set("no nop"))
_KEYWORDS = {
    "password": _PASSWORD,
    "passwd": _PASSWORD,
    "passphrase": _PASSWORD,
    "passcode": _PASSWORD,
    "pwd": _Keyword(Name("password", ANY, may_be_folder=True)),
    "pw": _Keyword(Name("password", OPAQUE)),
    "psk": _Keyword(Name("password", OPAQUE)),
    "pass": _Keyword(
        Name("password", WEAK),
        word_set("db database mysql pg postgres redis smtp mail ftp ssh admin root user proxy auth store key become"),
        word_set("boarding first second render day season test tests"),
    ),
    "secret": _Keyword(Name("secret", ANY), harmless_after=word_set("pull existing")),
    "credential": _Keyword(Name("credentials", ANY)),
    "authorization": _Keyword(Name("authorization", UNBROKEN), harmless_after=word_set("prior")),
    "auth": _Keyword(Name("authorization", WEAK)),
    "cookie": _Keyword(Name("cookie", OPAQUE)),
    "token": _Keyword(
        Name("token", UNBROKEN),
        word_set("access refresh auth oauth api session security bearer bot private secret github gh gitlab slack"),
        word_set("""
            page next prev previous continuation pagination paging cursor sync resume delta forward backward
            idempotency request cancel cancellation progress max min num per first last start stop end eos bos pad
            unk sep cls mask special
        """),
    ),
    "key": _Keyword(
        Name("api_key", RANDOM),
        word_set("""
            api secret private priv access signing encryption master auth account license subscription consumer hmac
            hansard unseal recovery
        """),
        word_set("""
            public pub publishable primary foreign sort partition range hash row cache idempotency dedup object s
            file item record message event group routing issue project unique lookup host start last next evaluated
        """),
    ),
}
STEMS = tuple(word for word in _KEYWORDS if not any(word != other and word.startswith(other) for other in _KEYWORDS))
"""Every sensitive name holds one of these."""
ANY_STEM = re.compile("|".join(STEMS), re.IGNORECASE | re.ASCII)

_SAME_AFTER = word_set("""
    value val base hash confirm confirmation again plain plaintext raw text string str binary data b hex pem json header
    old new prod production dev staging test live
""")
_AFTER_STEM = "".join(
    f"{word.removeprefix(stem)}(?<={word})|"
    for stem in STEMS
    for word in _KEYWORDS
    if word.startswith(stem) and word != stem
)
REST_OF_NAME = r"(?!ed|enger)[\w.-]{0,40}+(?<!\.)"
"""A pattern for the rest of a name after any of its stems. It passes over "passed" and "passenger"."""
END_OF_NAME = rf"(?!ed)(?=(?:{_AFTER_STEM})s?(?:[^a-z]|{'|'.join(sorted(_SAME_AFTER))})){REST_OF_NAME}"
"""The same after the last stem of a sensitive name. It also passes over "author", "upward" and "KeyError"."""
_ABOUT = word_set("""
    id ids name names type kind description title format pattern label user username login email host port url uri
    endpoint path file dir arn ref region scope scopes provider method mode status version length count limit at in
    expires expiry expiration ttl sha digest fingerprint address domain required enum audience prefix image tag commit
    target account owner principal subject member for by reason namespace project service environment database
""")
_COUNTED = word_set("input output total prompt completion reasoning thinking cached new used budget audio text")
_HEADER_OR_VARIABLE = re.compile(r"(?i:(?:proxy-)?authorization|(?:set-)?cookie|x-[\w-]+)|[A-Z0-9]+_[A-Z0-9_]+")
_COLOUR_END = re.compile(r"[\d;]{0,16}[mK](?=[A-Za-z-])")
_ASKING = word_set("""
    has is use uses require requires need needs show hide forgot reset change allow with enter invalid
    get read fetch describe rotate revoke delete remove expire
""")
_ONE_OF_TWO_KEYS = re.compile("[Kk]ey[12]|(?:[Pp]rimary|[Ss]econdary)Key")  # As Azure lists them.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ESCAPE = re.compile(r"[nrtbf]|u[0-9a-f]{4}")
_NAME_BACKWARDS = re.compile(r"[\w.-]*(?: [A-Za-z0-9]+)?", re.ASCII)
_FILE_AND_LINE = re.compile(r"[\w.-]*\.[a-z]+-\d+-")  # As `grep` starts a line of context.
_NAME_ONWARDS = re.compile(r"[\w.-]{0,40}", re.ASCII)


def name_around(text: str, start: int, end: int) -> tuple[str, int]:
    """Return the name that holds the keyword at `start:end`, with any word before it, and where the name ends."""
    before = _NAME_BACKWARDS.match(text[max(start - 64, 0) : start][::-1])
    after = _NAME_ONWARDS.match(text, end)
    assert before
    assert after
    first = start - before.end()
    if text[first - 1 : first] == "\\" and (escape := _ESCAPE.match(text, first, start)):
        first = escape.end()
    elif text[first - 1 : first] in ("[", ";") and text[first].isdigit():
        first = colour.end() if (colour := _COLOUR_END.match(text, first, start + 1)) else first
    if numbered := _FILE_AND_LINE.match(text, first, start):
        first = numbered.end()
    return text[first : after.end()], after.end()


@lru_cache(maxsize=4096)
def classify(name: str) -> Name | None:
    """Judge a name by its last keyword, the word before that and the words after it."""
    if name.endswith("."):  # The end of a sentence.
        return None
    spoken, _, own = name.rpartition(" ")
    if own.endswith(("VAULT_SECRET_ID", "ROLE_SECRET_ID")):  # Vault's AppRole logs in with it.
        return Name("secret", OPAQUE)
    words = [word.lower() for word in _WORD.findall(own)]
    ending: list[str] = []
    while words:
        word = words.pop()
        for keyword in _KEYWORDS:
            if word.endswith((keyword, keyword + "s")):
                glued, _, plural = word.rpartition(keyword)
                before = glued or (words[-1] if words else spoken.lower())
                found = _judge(keyword, before, loose=bool(glued or not words), plural=bool(plural))
                if found is None and (own == "KEY" or _ONE_OF_TWO_KEYS.fullmatch(own)):
                    return _KEYWORDS["key"].name
                if found and keyword in ("secret", "credential") and not glued and _ASKING.issuperset(words):
                    found = found._replace(may_be_name=not own.isupper())
                return found and _with_ending(found, ending, shouted=own.isupper())
        ending.append(word)
    return None


def _judge(keyword: str, before: str, *, loose: bool, plural: bool) -> Name | None:
    """`loose` says that no separator makes the keyword a word of a longer name: `monkey`, `bypass`, `the key`."""
    entry = _KEYWORDS[keyword]
    if before in entry.sure_after:
        return Name("private_key" if before.startswith("priv") and keyword == "key" else entry.name.kind, ANY)
    if before in entry.harmless_after or (plural and keyword == "key"):
        return None
    if plural and keyword == "token":  # Most often a count, or the pieces of a text.
        return None if before in _COUNTED else entry.name.at_most(RANDOM)
    if loose and (keyword == "key" or (keyword == "pass" and before in ("by", "com", "sur", "over", "low", "high"))):
        return None
    return entry.name.at_most(OPAQUE) if before in _ASKING or (plural and keyword == "secret") else entry.name


def _with_ending(name: Name, ending: list[str], *, shouted: bool) -> Name | None:
    """`API_KEY_PROD` is a key, `API_KEY_ID` is not, and `API_KEY_EU` is one if it looks it."""
    if _SAME_AFTER.issuperset(ending):
        return name
    return name.at_most(RANDOM if name.takes < ANY else OPAQUE) if shouted and _ABOUT.isdisjoint(ending) else None


def name_of_key(key: str) -> Name | None:
    """What the key of a mapping says about its value."""
    return _name_of_ending(key[-LOOK:])


@lru_cache(maxsize=4096)
def _name_of_ending(key: str) -> Name | None:
    key = key.removesuffix("]").removesuffix(":")
    for keyword in ANY_STEM.finditer(key):
        label, end = name_around(key, *keyword.span())
        if end == len(key) and (name := classify(label)):
            return name
    return None


def paired(name: Name | None, label: str) -> Name | None:
    """What the second of two items holds. They may as well be two services or fields, so the first must be telling."""
    if name and (name.takes == ANY or _HEADER_OR_VARIABLE.fullmatch(label[-LOOK:])):
        return name.at_most(OPAQUE)
    return None


def inherited(name: Name | None, key: str) -> Name | None:
    """What a member of an object under a sensitive name holds: the secret, unless its key only describes one."""
    if name is None or name.is_declared:
        return name
    if not _ABOUT.isdisjoint(map(str.lower, _WORD.findall(key[-LOOK:])[-1:])):
        return None
    return name if name.takes == ANY else name.at_most(OPAQUE)


NameOf = Callable[[str], Name | None]
LABEL_KEYS = word_set(
    "name key header field label setting parameter property variable parameterkey parametername variablename optionname"
)
"""Keys whose value names the value beside it. Keys are compared as `plain_key` spells them."""
_VALUE_KEYS = word_set("value values default defaultvalue parametervalue optionvalue variablevalue plaintextvalue")
DECLARED = Name("secret", ANY, is_declared=True)
_IN_VALUE = dict.fromkeys(_VALUE_KEYS, DECLARED)
_IN_DATA = dict.fromkeys(("data", "stringdata"), DECLARED)
_PRIVATE_NUMBERS = dict.fromkeys(("d", "p", "q", "dp", "dq", "qi", "k"), Name("private_key", RANDOM))
_DECLARATIONS = (
    # Kubernetes
    (re.compile(r"kind=secret|type=(?:opaque|kubernetes\.io/[\w-]+)|stringdata=.*"), _IN_DATA),
    # AWS SSM and CloudFormation, Terraform, Azure's templates and pipelines, GitLab, Pulumi and Postman
    (re.compile(r"type=(?:securestring|secret)|(?:sensitive|noecho|masked|(?:is)?secret)=true"), _IN_VALUE),
    # Azure's key lists and Key Vault
    (re.compile(r"keyname=(?:key\d|kerb\d|primary|secondary).*|id=https://[\w.-]+/secrets/.+"), _IN_VALUE),
    # Google's Secret Manager, and HashiCorp Vault, whose answers hold settings too
    (re.compile(r"name=projects/[\w-]+/secrets/.+"), {"payload": DECLARED}),
    (re.compile(r"leaseduration=.*"), {"data": Name("secret", WEAK)}),
    # What logs in to Vault, Consul and Nomad
    (re.compile(r"(?:roleid|secretidaccessor|accessorid)=.+"), {"secretid": Name("secret", OPAQUE)}),
    # Terraform's blocks that store a secret, and the passwords that it makes up
    (re.compile(r"resource=\w+_secret(?:_v\d)?"), _IN_DATA | _IN_VALUE),
    (re.compile(r"bcrypthash=.+"), {"result": DECLARED}),
    # A JSON Web Key
    (re.compile(r"kty=.+"), _PRIVATE_NUMBERS),
)
DECLARING_WORDS = word_set("""
    secret opaque kubernetes.io/ stringdata string_data securestring sensitive noecho masked keyname key_name
    lease_duration bcrypt_hash kty
""")
"""Every declaration holds one of these."""
DECLARED_KEYS = frozenset(key for _, declared in _DECLARATIONS for key in declared)


@lru_cache(maxsize=4096)
def plain_key(key: str) -> str:
    """Spell a key in lower case, without separators."""
    return key.lower().replace("_", "").replace("-", "").replace(" ", "")


def named_by_neighbours(members: Iterable[tuple[str, object]], name_of: NameOf) -> dict[str, Name]:
    """Say which members of a record the other members mark as secret. Keys are as `plain_key` spells them."""
    names: dict[str, Name] = {}
    for key, value in members:
        text = str(value) if isinstance(value, str | bool) else ""
        if key in LABEL_KEYS and (name := name_of(text)):
            names = dict.fromkeys(_VALUE_KEYS, name) | names
        statement = f"{key}={text[:LOOK].lower()}"
        for declaration, declared in _DECLARATIONS:
            if declaration.fullmatch(statement):
                names |= declared
    return names


def words_of(name: str) -> list[str]:
    """Split a name at separators and at the humps of camel case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
