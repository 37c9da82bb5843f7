import dataclasses
import json
import pickle
import re
import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hansard
from hansard._model.payload import encode
from hansard._model.redaction import DEFAULT_REDACTOR, Redactor, assignments, commands, shapes
from hansard._model.redaction.scanner import Rule
from hansard._model.values import JsonWriter
from tests.core.made_up_secrets import shaped, survives

SECRETS = shaped()
SECRET = "Zq" + "8xW3" + "vR7kP"


def stored(value, redactor=DEFAULT_REDACTOR):
    return json.loads(encode({"value": value}, redactor, None))["value"]


@dataclasses.dataclass
class Holder:
    item: object


class Printed:
    def __init__(self, text):
        self._text = text

    def __repr__(self):
        return f"<Printed {self._text}>"


def wrappings(text):
    """The forms in which a text gets into an event."""
    yield from (
        text,
        f"try\n{text}\nnow",
        f"é中 {text}",
        f"\x1b[31m{text}",
        text.encode(),
        {text: 1},
        [[{"a": (text,)}]],
    )
    yield from (json.dumps({"a": f"x\n{text}"}), json.dumps(json.dumps([text])), repr([text]), repr(text.encode()))
    yield from (Holder(text), Printed(text), ValueError(text), {text}, {(1, text): 2})


@pytest.mark.parametrize(("kind", "text", "secret"), SECRETS, ids=[kind for kind, _, _ in SECRETS])
def test_a_secret_is_removed_in_every_wrapping(kind, text, secret):
    assert DEFAULT_REDACTOR.redact_text(text)[1] == [kind]
    for value in wrappings(text):
        written = encode({"value": value}, DEFAULT_REDACTOR, None).decode()
        assert not survives(secret, written), value
        assert kind in json.loads(written)["redacted"]


def record_everywhere(root, text):
    """Put a text into every field of the recorder that takes a caller's data."""
    thread = text if len(text) < 1000 else "t"
    data = {"note": text, text: [text.encode(), Holder(text)]}
    with hansard.session(path=root, agent=text, app=text, meta=data) as sess:
        sess.join(user_id="sam", display_name=text)
        ask = sess.message(user_id="sam", text=text, thread=thread, external_id=thread, client_ts=text, meta=data)
        sess.note(text=text)
        with sess.turn(context=[ask], thread=thread) as turn:
            action = turn.action(kind=text, name=text, args=data)
            sess.review(action, user_id="lee", decision="edited", args=data)
            action.result(status=text, output=data, error=text, args=data)
            with pytest.raises(RuntimeError), turn.action(kind="tool", name="fail"):
                raise RuntimeError(text)
            turn.output(text=text)
        sess.correct(target_id=ask.id, field="text", value=text, user_id="lee", reason=text)
        sess.close(reason=text)


def test_no_secret_reaches_disk_through_any_field(tmp_path):
    assert len(SECRETS) >= 40
    for number, (kind, text, secret) in enumerate(SECRETS):
        record_everywhere(tmp_path / str(number), text)
        paths = list((tmp_path / str(number)).rglob("*"))
        written = "".join(path.read_text("utf-8") for path in paths if path.is_file())
        assert written.count(f"[REDACTED:{kind}]") >= 30
        assert not survives(secret, f"{written} {paths}"), text


def test_secrets_are_found_whatever_their_random_part():
    for seed in range(1, 100):
        for _, text, secret in shaped(seed):
            assert not survives(secret, DEFAULT_REDACTOR.redact_text(text)[0]), text


# Each § is a secret, and the rest must stay.
NAMED = r"""
password=§
PGPASSWORD=§ psql -h db
export OPENAI_API_KEY="§"
API_KEY_PROD=§
API_KEY_EU=§
SECRET_KEY_BASE=§
HANSARD_KEY=§
DB_PASS='§'
password = §
password: §
  - password: § # old
spring.datasource.password=§
user: sam, password: §, host: db
**Password:** §
{"apiKey":"§","n":1}
{"password": "§", "client_secret": "§"}
{'password': b'§'}
{"api_keys": ["§", "§"], "region": "eu-west-1"}
{"credentials": {"user": "sam", "pin": "§"}, "note": "kept"}
{"name": "DB_PASSWORD", "value": "§"}
[('X-Api-Key', '§'), ('Accept', 'text/html')]
['login', '--password', '§', '--verbose']
Config(user='sam', password='§')
connect(password=§)
password: str = "§"
token := "§"
'password' => '§',
os.environ["API_KEY"] = "§"
headers['Authorization'] = 'Token §'
<password>§</password>
<add key="ApiKey" value="§"/>
Server=db;Uid=sa;Pwd=§;Encrypt=true
DefaultEndpointsProtocol=https;AccountKey=§;EndpointSuffix=core
https://example.com/?user=sam&password=§&next=1
https://example.com/?next=login%3Fpassword%3D§%26a
user[password]=§
//registry.example/:_authToken=§
curl -H "X-Api-Key: §" https://example.com
curl -H 'Authorization: Bearer §' https://example.com
curl -s https://example.com -u sam:§
Proxy-Authorization: Basic §
PRIVATE-TOKEN: §
deploy --token § --force
deploy --api-key=§
deploy --db-password '§'
mysql -u root -p§ shop
sshpass -p § ssh host
redis-cli -h cache -a § ping
docker login -u sam -p § registry.example
my password is §.
aws configure set aws_secret_access_key §
ENV API_TOKEN §
db_pw: §
[{"Value": "§", "Key": "db-password"}, {"Value": "eu-west-1", "Key": "region"}]
set the password to § please
machine git.example login sam password §
ALTER ROLE app PASSWORD '§';
the API key is §
API key: §
amqp://guest:§@queue:5672/
""".strip().splitlines()
NAMED += [
    "env:\n  - name: DB_PASSWORD\n    value: §\n  - name: PORT",
    "password: |\n  §\nhost: db",
    "api_keys:\n- §\n- §\nhost: db",
    "password\t=\t§",
]


@pytest.mark.parametrize("template", NAMED)
def test_only_the_value_after_a_sensitive_name_is_removed(template):
    for wrap in (str, json.dumps, lambda text: json.dumps(json.dumps(text))):
        if wrap is not str and template.endswith("host: db") and "\n" in template:
            continue  # YAML's indentation is read only where its line ends are real.
        text = wrap(template.replace("§", SECRET))
        assert re.sub(r"\[REDACTED:\w+\]", "§", stored(text)) == text.replace(SECRET, "§")


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("POSTGRES_PASSWORD=§", "password"),
        ("POSTGRES_PASSWORD: §\n", "postgres"),
        ("password=§", "swordfish"),
        ("password=§ next", "e!)..z=M!$GG[UJ("),
        ("password=§ next", "/CnmL3))@>Q0vJpe"),
        ("PASSWORD=§ next", "=2juGLgj>!WzZ[Ug"),
        ("--password § -v", "-rGeAd.L9!G;0Hse"),
        ('{"token": "§"}', "open-sesame"),
        ('{"password": "§"}', "$ecretsauce"),
        ('{"password": "§"}', "#a1b2c3"),
        ("§,console", "AKIA" + "B7" * 8 + "," + "aB3/" * 10),
        ("password=§ next", "p@ss&w;rd,1'x"),
        ("password=§", "[x9]{y"),
        ("password = §\n", "correct horse battery 9taple"),
        ("password: §", "123456"),
        ("--password § -v", "swordfish"),
        ('{"password": §}', "123456"),
        ('{"password": "§"}', r"two words, a \" and a \\"),
        ('{"password": "§', "cut short"),
        ('password = """§"""', "a\nb"),
        ("TOKEN=§ next", "aB3" * 500),
        ("Cookie: §\nHost: a", "a=1; b=2"),
        ("Authorization: Digest §\nHost: a", 'username="sam", response="6629fae4"'),
    ],
)
def test_a_secret_is_removed_whole(template, secret):
    assert re.sub(r"\[REDACTED:\w+\]", "§", stored(template.replace("§", secret))) == template


ORDINARY = r"""
git checkout sk-1234-fix-login
sk-1234-fix-3f9a8c7d5e2b4a6c8d0e1f2a3b4c5d6e7f8a9b0c
sk-1234-fix-OAuth2PKCE-redirectURI-in-iOS17
sk-learn-pipeline-for-text-classification-v2
task-0a1b2c3d4e5f60718293a4b5c6d7e8f9 risk-assessment-for-the-quarter
commit 3f9a8c7d5e2b4a6c8d0e1f2a3b4c5d6e7f8a9b0c
id=123e4567-e89b-12d3-a456-426614174000
max_tokens=4096 token_count=1234567 MAX_TOKENS=100000
{"max_tokens": 4096, "token_type": "bearer", "token": "the", "eos_token": "<|endoftext|>"}
next_page_token=CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA
{"nextPageToken": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA", "cache_key": "3f9a8c7d5e2b4a6c8d0e1f2a3b4c5d6e"}
{"key": "PROJ-1234", "issue_key": "PROJ-1234", "public_key": "AAAAC3NzaC1lZDI1NTE5AAAAIGq"}
{"password": {"type": "string", "description": "The account's password"}}
{"required": ["password", "email"], "fields": ["password", "password_confirmation"]}
password: required
Password: type your own
Error: invalid password: try again
I forgot my password :/
the password is incorrect, and the token is expired
password_min_length=12 password_policy: strict
PWD=/home/sam/project OLDPWD=/tmp/tmpAb3kXd9zQw
pwd: C:\Users\sam
private_key: ~/.ssh/id_ed25519
GOOGLE_APPLICATION_CREDENTIALS=/etc/gcp/key.json
cat: /etc/passwd: Permission denied
%admin ALL=NOPASSWD: ALL
PASSWORD=$DB_PASSWORD API_KEY=${API_KEY} TOKEN=$(cat file) secret: ${{ secrets.DEPLOY }}
password=<password> api_key=YOUR_API_KEY password=******** password=""
password = input("Password: ") + input("Again: ")
api_key = os.environ["API_KEY"]
connect(user=user, password=password, token=self.token)
self.password = password
def login(user: str, password: str, token: Optional[str] = None):
if password == other: pass
def check(credentials: Any, token: RefreshTokenT, password: Union[str, None], cookies: dict[str, str] = {}):
token = state.tokens[-1]; api(token=token).whoami(); print(f"password={password!r}")
{"auth": {"method": "sso", "renewed": "2026-09-01T10:00:00Z"}, "api_key": "OPENAI_API_KEY"}
urn:ietf:params:oauth:grant-type:jwt-bearer
reset your password 10 times, or send the password to sam84
auth = data.get("claudeAiOauth"); OID_KEY_USAGE = ExtensionOID.KEY_USAGE
for token in tokens: key = token.text
docker login --password-stdin -u sam
use the --password option
docker run -u 1000:1000 -p 8080:80 app
mysql -u root -p shop
Authorization: Bearer $TOKEN
Bearer authentication is the bearer of bad news
authorization: approved by finance
https://example.com:8080/users/@sam ssh://git@github.com/a/b.git postgres://app:${PASSWORD}@db/main
monkey=3f9a8c7d5e2b4a6c8d0e1f2a bypass=level42 author=sam1984
secret_name=prod-db-2024 token_url=https://example.com/oauth2/token
permissions: {id-token: write}
-----BEGIN CERTIFICATE----- MIIBszCCAVmgAwIBAgIUQ2p7 -----END CERTIFICATE-----
the file starts with -----BEGIN PRIVATE KEY----- and goes on
hf_hub_download npm_config_registry ASIAPACIFIC
sam@example.com 10.0.0.1 https://example.com/a
""".strip().splitlines()
ORDINARY += ["sk-1234-fix-" + "-".join(["the", "flaky", "s3", "upload"] * count) for count in (1, 5, 500)]


@pytest.mark.parametrize("text", ORDINARY, ids=lambda text: text[:60])
def test_ordinary_text_is_left_alone(text):
    assert DEFAULT_REDACTOR.redact_text(text) == (text, [])
    if text.startswith("{"):
        assert DEFAULT_REDACTOR.redact_value(json.loads(text)) == (json.loads(text), [])


@pytest.mark.parametrize(
    "template",
    [
        '{"password": "§", "user": "sam"}',
        '{"headers": {"Authorization": "§", "X-API-Key": "§", "Accept": "text/html"}}',
        '{"API Key": "§", "user[password]": "§", "clientSecret": "§", "token": "§"}',
        '{"api_keys": ["§", "§"]}',
        '{"credentials": {"user": "sam", "inner": {"pin": "§"}}}',
        '[{"name": "DB_PASSWORD", "value": "§"}, {"name": "PORT", "value": "5432"}]',
        '{"Value": "§", "Key": "api-key"}',
        '[["authorization", "§"], ["accept", "text/html"]]',
        '["deploy", "--password", "§", "--token", "--verbose"]',
        '["sudo", "/usr/bin/curl", "-u", "§", "https://example.com"]',
    ],
)
def test_a_key_or_a_neighbour_marks_a_value_as_secret(template):
    written = json.dumps(stored(json.loads(template.replace("§", f"sam:{SECRET}"))))
    assert re.sub(r"\[REDACTED:\w+\]", "§", written) == template


def test_a_sensitive_key_hides_words_numbers_and_bytes_but_not_absence():
    value = {"password": "open sesame", "passcode": 1234, b"secret": b"x", "api_key": None, "has_password": True}
    assert stored(value) == {
        "password": "[REDACTED:password]",
        "passcode": "[REDACTED:password]",
        "secret": "[REDACTED:secret]",
        "api_key": None,
        "has_password": True,
    }
    assert stored([(b"authorization", SECRET.encode())]) == [["authorization", "[REDACTED:authorization]"]]


def test_a_known_shape_names_the_kind():
    _, key, _ = SECRETS[1]
    assert stored({"api_key": key}) == {"api_key": "[REDACTED:openai_api_key]"}
    assert stored(f"API_KEY={key}") == "API_KEY=[REDACTED:openai_api_key]"


def test_redacting_twice_changes_nothing():
    for text in [text for _, text, _ in SECRETS] + [template.replace("§", SECRET) for template in NAMED]:
        once, _ = DEFAULT_REDACTOR.redact_text(text)
        assert DEFAULT_REDACTOR.redact_text(once) == (once, [])


def test_keys_that_redact_to_the_same_mark_keep_their_values():
    first, second = (text for _, text, _ in SECRETS[:2])
    assert stored({first: 1, second: 2}) == {"[REDACTED:openai_api_key]": 1, "[REDACTED:openai_api_key] (2)": 2}


def test_field_names_are_never_sensitive_and_kinds_come_last():
    fields = {"name": "password", "value": SECRET, "token": SECRET}
    assert json.loads(encode(fields, DEFAULT_REDACTOR, None)) == fields
    assert encode({"text": f"password={SECRET}"}, DEFAULT_REDACTOR, None).endswith(b',"redacted":["password"]}')
    assert stored(f"password={SECRET}", None) == f"password={SECRET}"


def test_optional_kinds():
    text = "sam@example.com, 10.0.0.1, 2001:db8::1 (https://example.com/a). v1.2.3.4.5 at 10:20:30 std::add"
    redactor = Redactor(optional=frozenset({"email", "ip_address", "url"}))
    assert redactor.optional == {"email", "ip_address", "url"}
    assert stored(text, redactor) == (
        "[REDACTED:email], [REDACTED:ip_address], [REDACTED:ip_address] ([REDACTED:url]). "
        "v1.2.3.4.5 at 10:20:30 std::add"
    )


def test_own_patterns_and_keys_add_to_the_rules():
    redactor = Redactor(patterns={"badge": r"^B-\d+$", "pin": r"PIN (?P<secret>\d+)|x*"}, keys=["tax_id", "пароль"])
    value = {
        "a": "B-12",
        "b": "PIN 42.",
        "userTaxId": 7,
        "пароль": "да",
        "syntax_id": 1,
        "c": "TAX_ID=12 token=" + SECRET,
    }
    expected = {
        "a": "[REDACTED:badge]",
        "b": "PIN [REDACTED:pin].",
        "userTaxId": "[REDACTED:sensitive_key]",
        "пароль": "[REDACTED:sensitive_key]",
        "syntax_id": 1,
        "c": "TAX_ID=[REDACTED:sensitive_key] token=[REDACTED:token]",
    }
    assert stored(value, redactor) == expected
    assert stored(value, pickle.loads(pickle.dumps(redactor))) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optional": {"phone"}}, "'phone'.*email, ip_address, url"),
        ({"patterns": {"badge": "("}}, "'badge' is not a regular expression"),
        ({"patterns": {"badge": b"x"}}, "'badge' is not a regular expression"),
        ({"patterns": {"a]b": "x"}}, "kind must be"),
        ({"keys": [""]}, "must be a name"),
    ],
)
def test_a_bad_option_is_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        Redactor(**options)


def test_the_rules_load_on_first_use():
    code = "import sys, hansard._model.payload; print('hansard._model.redaction.shapes' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


RULES: list[Rule] = [*shapes.RULES, *assignments.RULES, *commands.RULES]
PIECES = [trigger for rule in RULES for trigger in rule.triggers]
GLUE = [
    *"\"'\\ \t\n\r:=,-_.[]{}()<>/@&?nké\x1b\u2028",
    "\\n",
    ": ",
    '": "',
    "--",
    " -p ",
    " -u ",
    "value",
    "API_",
    "://",
    "</",
]
texts = st.lists(
    st.sampled_from(PIECES)
    | st.sampled_from(["password", "token", "api_key", "Authorization"])
    | st.sampled_from(GLUE)
    | st.sampled_from(GLUE)
    | st.sampled_from([SECRET, SECRET * 3])
    | st.sampled_from([text for _, text, _ in SECRETS] + [template.replace("§", SECRET) for template in NAMED]),
    max_size=6,
).map("".join)
values = st.recursive(
    texts | st.integers(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(texts | st.sampled_from(["name", "value"]), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(values)
@example("a_bpassword sk-0koo")
def test_the_quick_check_never_hides_a_secret(value):
    thorough = JsonWriter(DEFAULT_REDACTOR.screen(), None).fields({"value": value})
    assert stored(value) == json.loads(thorough)["value"]


def test_a_token_between_the_secrets_of_a_list_is_still_seen():
    _, text, secret = SECRETS[0]
    padding = "word " * 40
    assert not survives(secret, stored(f'"pw": ["{padding}{text} {padding}", "{SECRET}"]'))


def test_unclosed_private_key_headers_are_kept_as_text():
    text = "-----BEGIN RSA PRIVATE KEY-----\n" * 5000
    assert stored(text) == text


@pytest.mark.parametrize(
    "unit",
    [
        "sk-",
        "eyJ",
        "token=",
        "password:[",
        '{"password":',
        "a://b:",
        "password='\\",
        "Cookie: a=",
        "curl -u ",
        "token: |\n ",
    ],
)
def test_a_long_run_of_near_misses_hides_nothing_after_it(unit):
    _, text, secret = SECRETS[0]
    assert not survives(secret, stored(f"{unit * 5000}\n{text}"))
