import dataclasses
import json
import pickle
import random
import re
import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hansard
from hansard._model.payload import encode
from hansard._model.redaction import DEFAULT_REDACTOR, Redactor
from hansard._model.redaction.finder import RULES
from tests.core.made_up_secrets import ALNUM, shaped, survives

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
kubectl create secret generic db --from-literal=password=§
helm install db bitnami/postgresql --set auth.postgresPassword=§
mongodb+srv://app:§@cluster0.example.net/shop
jdbc:postgresql://db:5432/shop?user=app&password=§
sqlplus scott/§@db:1521/orcl
sqlcmd -S db -U sa -P §
mongosh --host db -u admin -p §
az login --service-principal -u app -p § --tenant acme
ldapsearch -x -D cn=admin -w § -b dc=acme
htpasswd -b .htpasswd sam §
rootpw §
vault login §
snmp-server community § RO
rabbitmqctl add_user sam §
net user sam § /add
mc alias set store http://minio:9000 admin §
smbclient //files/share -U sam%§
git config --global github.token §
[Note] A temporary password is generated for root@localhost: §
echo '§' | docker login -u sam --password-stdin
openssl pkcs12 -export -passout pass:§
keytool -list -keystore app.jks -storepass §
ALTER USER app WITH ENCRYPTED PASSWORD '§';
CREATE LOGIN app WITH PASSWORD = N'§';
ALTER USER 'app'@'%' IDENTIFIED WITH mysql_native_password BY '§';
SET PASSWORD FOR 'app'@'%' = '§';
ALTER USER scott IDENTIFIED BY §;
masterauth §
127.0.0.1:6379> AUTH §
define('DB_PASSWORD', '§');
os.environ.setdefault("DB_PASSWORD", "§")
password = os.getenv("DB_PASSWORD", "§")
const key = process.env.API_KEY || "§";
requests.get(url, auth=("sam", "§"))
ds.setPassword("§");
req.Header.Set("X-Api-Key", "§")
#define WIFI_PASSWORD "§"
      + password = "§"
variable "db_password" { default = "§" }
{"auths": {"registry.example": {"auth": "§"}}}
Enter password for user root: §
Your temporary password is: §
new pw is § (change it after login)
| password | § |
Password for 'https://sam@git.example': §
gh secret set DEPLOY_TOKEN --body "§"
vault kv put secret/db password=§
aws ssm put-parameter --name /prod/db/password --value §
here's the api key for staging: §
echo "root:§" | chpasswd
      ~ password = "§" -> "§"
Unseal Key 1: §
CREATE USER bob IDENTIFIED BY '§'
create user bob identified by '§';
requirepass §
redis-server --requirepass "§" --port 6379
the password for prod is §.
Password (again): §
auth: §
pass=§
psk="§"
userPassword:: §
the password was §
password changed to §
I reset the password of ceo@corp.example to §
The generated password for the elastic built-in superuser is : §
<password><![CDATA[§]]></password>
<entry key="db.password">§</entry>
<property><name>fs.s3a.secret.key</name><value>§</value></property>
<tr><td>password</td><td>§</td></tr>
oc login https://api.example -u admin -p §
mosquitto_pub -u sam -h broker -P § -t a
mariadb -u root -p§ shop
unzip -P § out.zip
ssh-keygen -t ed25519 -N § -f id
echo § | passwd --stdin sam
docker login -u sam --password-stdin <<< "§"
vault operator unseal §
client.set_secret("stripe", "§")
""".strip().splitlines()
NAMED += [
    "env:\n  - name: DB_PASSWORD\n    value: §\n  - name: PORT",
    "password: |\n  §\nhost: db",
    "api_keys:\n- §\n- §\nhost: db",
    "password\t=\t§",
    "password\t§\nhost\tdb",
    "\x1b[32mDB_PASSWORD\x1b[0m=§",
    "\x1b[1;34mapi_key\x1b[0m: \x1b[33m§\x1b[0m",
    "\x1b[36mtoken\x1b[0m=\x1b[35m§\x1b[0m next",
    "\x1b[1mpassword \x1b[0m= §",
    "\x1b[1mAccess Key\x1b[0m: §",
    "password\xa0=\xa0§",
    "password\u202f: §",
    "Password\uff1a§",
    "Password\uff1a\u3000§",
    "token\uff1d§",
]


@pytest.mark.parametrize("template", NAMED)
def test_only_the_value_after_a_sensitive_name_is_removed(template):
    for wrap in (str, json.dumps, lambda text: json.dumps(json.dumps(text))):
        text = wrap(template.replace("§", SECRET))
        if text.startswith('"\\"') and template.endswith("host: db"):
            continue  # Indentation is read through one level of escaping.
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
        ("password=§ next", "k$9!&name=Zq#8^x"),
        ("password=§ next", "k9&name=Zq!8^x"),
        ("DB_PASSWORD=§ next", "k9Lm&name=Zq8x"),
        ("password: §", "k9&ab=Zq&cd=8x"),
        ("password: §", "k9Lm;word"),
        ("db:\r\n  password: §\r\n  user: app", "k9&word"),
        ("[db]\npassword = §\nuser = app", "k9Lm|word;more"),
        ("     3\t  password: § # old", "k9Lm>word"),
        (r'{"file": "db:\n  password: §\n  user: app"}', "k9Lm;word"),
        ("- name: DB_PASSWORD\n  value: §\n", "k9Lm;word"),
        ("my password is §", "a;b"),
        ("my password is §, and it fails", "Summer24;horse"),
        ("reset the password for ceo2 to §", "hunter22"),
        ("Use the following password to log in:\n\n§\n", "Zq8xW3vR7kP2mB5n"),
        ("Uid=sa;Pwd=§;Encrypt=true", "k$9!;a_=Zq8"),
        ("password=§&user=sam&next=/a", "k9Lm2x"),
        ("my password is §", "XkPqRtWzAbCd"),
        ("my password is §", "Xk!Pq#Rt$Wz"),
        ("CREATE USER bob IDENTIFIED BY '§'", "open sesame"),
        ("pass: §", "hunter2"),
        ("pass: §", "Summer-2024"),
        ("auth=§", "sam:hunter2"),
        ("auth=§", "123e4567-e89b-12d3-a456-426614174000"),
        ("token: §", "my-dev-token-123"),
        ("db-password:§", "my-word-1"),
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


@pytest.mark.parametrize("before", ["password: ", "API_KEY=", "curl -u sam:", "--secret "])
def test_a_shape_names_the_kind_whatever_name_stands_before_it(before):
    assert stored(f"{before}ghp_{SECRET * 3}") == f"{before}[REDACTED:github_token]"


def test_the_strings_of_one_event_are_each_redacted_as_they_are_alone():
    texts = [text for _, text, _ in SECRETS] + ["my password is", SECRET, "", "é\0", f"é\0 password={SECRET}"]
    assert stored([{"text": text} for text in texts]) == [{"text": stored(text)} for text in texts]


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
kubectl get secret db-credentials -n prod -o yaml
kubectl create secret generic api-token --from-file=token=./token.txt
kubectl rollout restart deployment/auth -n prod-eu1
auth-7d9f8b6c5d-x2kqp   1/1   Running   0   3d4h
kubectl logs -l app=auth --since=10m
kubectl describe secret/auth-tls-2024
Warning  FailedMount  secret "db-password-v2" not found
secretName: auth-tls-v2
imagePullSecrets: [{"name": "regcred-2"}]
image: ghcr.io/acme/auth:sha-3f9a8c7
Successfully pulled image "acme/token-service:2.14.1" in 1.2s
helm upgrade auth ./charts/auth --set auth.enabled=true --set image.tag=1.9.2
helm install db bitnami/postgresql --set auth.existingSecret=pg-auth-v2
service/auth   ClusterIP   10.0.12.7   <none>   8080/TCP
upstream connect error to auth:8080, retrying
dial tcp: lookup auth:50051: no such host
docker build -t auth:latest-arm64 .
docker pull vault-secret:1.15.2
docker run --secret id=npmrc,src=.npmrc app
auth=1.4.2 payments=2.0.0-beta.3 token=v2.11.0
aws_secretsmanager_secret.db_password: Creating...
random_password.db: Creation complete after 0s [id=none]
aws_kms_key.main: Refreshing state... [id=1234abcd-12ab-34cd-56ef-1234567890ab]
      + password = (sensitive value)
      ~ master_password = (known after apply)
  password = random_password.db.result
  secret = aws_secretsmanager_secret.db.arn
  api_key = local.datadog_api_key
  token = data.aws_eks_cluster_auth.main.token
module.auth: Still creating... [10s elapsed]
terraform apply -target=module.auth -var-file=prod2.tfvars
key = "envs/prod/us-east-1/terraform.tfstate"
git checkout -b feature/auth-token-refresh-2
3f9a8c7 fix(auth): handle expired refresh tokens
a1b2c3d auth: upgrade bcrypt to 4.1.2
auth: re-enable 2FA for admins
 src/auth/token.py | 14 +++++---
Merge pull request #482 from acme/fix-password-reset
 * [new branch]      fix-auth -> origin/fix-auth
git push origin rotate-secret:release-2024.09
git log --grep=password --since=2024-01-01
CONFLICT (content): Merge conflict in auth/password.go
remote: Support for password authentication was removed on August 13, 2021.
git@github.com: Permission denied (publickey,password).
tests/test_auth.py::test_password[utf8-v2] PASSED
FAILED tests/test_login.py::test_bad_password - AssertionError: 401 != 403
PASS: test_utf8_roundtrip
PASS src/auth/token.test.ts (5.2 s)
--- PASS: TestAuth/expired_token_401 (0.01s)
pass=142 fail=0 skip=3
Tests: pass: 98.5% fail: 1.5%
##[error]Input required and not supplied: token
  GITHUB_TOKEN: ***
persist-credentials: false
uses: google-github-actions/auth@v2.1.3
uses: aws-actions/configure-aws-credentials@v4
Collecting google-auth==2.29.0
google-auth>=2.14.1,<3.0.0
"next-auth": "^4.24.7",
{"jsonwebtoken": "^9.0.2", "cookie": "~0.6.0", "js-cookie": "3.0.5"}
{"@aws-sdk/client-secrets-manager": "3.577.0", "generate-password": "^1.7.1"}
npm ERR! code E401 Incorrect or missing password.
SELECT id, password_hash FROM users WHERE email = $1
UPDATE users SET password = $2, updated_at = now() WHERE id = $1
UPDATE users SET password = :new_password WHERE id = :id
ALTER TABLE users ADD COLUMN api_key VARCHAR(64) NOT NULL;
    password VARCHAR(255) NOT NULL,
    refresh_token varchar(512),
SELECT * FROM sessions s JOIN users u ON s.token = u.last_token
FATAL: password authentication failed for user "app2"
ERROR 1045 (28000): Access denied for user 'root'@'10.0.0.5' (using password: YES)
Each row is identified by 'order_id' and a date
  File "/app/auth/token.py", line 42, in refresh_token
KeyError: 'access_token'
echo $password | sha256sum
AttributeError: 'NoneType' object has no attribute 'password'
    at com.acme.auth.TokenService.refreshToken(TokenService.java:118)
    at verifyToken (/app/src/auth.js:27:11)
auth.go:57: token: signature is invalid
SyntaxError: Unexpected token: u001b
error validating token: context deadline exceeded
invalid_token: The access token expired at 2024-05-01T10:00:00Z
const token = await getToken(req);
const { password, ...rest } = user;
password: z.string().min(8).max(72),
password = models.CharField(max_length=128)
let api_key: &str = &config.api_key;
token: Token<'a>,
Password string `json:"password" validate:"min=8"`
auth = HTTPBasicAuth(user, password)
secret = base64.b64decode(raw)
token = tokens[i+1]
const auth = oauth2Client;
password := cfg.DB.Password
{"tokens": ["Hello", "world", "##ing", "internationalization"], "total_tokens": 1532}
{"tokens": [15339, 1917, 0], "usage": {"input_tokens": "120000"}}
{"service": "auth", "version": "4.3.0", "depends": ["token", "user-db2"]}
{"auth": "healthy", "token": "v2.3.1", "session_id": "3f9a8c7d5e2b4a6c8d0e1f2a"}
{"auth": {"replicas": 3, "node": "ip-10-0-1-12", "cpu": "1500m", "commit": "3f9a8c7"}}
level=info msg="login ok" auth=oauth2 session_id=9f8e7d6c5b4a39281706
can you rotate the password for db-prod-2 before 5pm?
the password for prod is in 1Password
the token for staging is 24h old
the password is 12-characters minimum
the key for the ticket is OPS-4821
auth is 503ing again, see INC-20431
the secret is k8s-managed, so don't edit it
@sam the auth: p99=340ms after the deploy
rollback auth to v4.2.9 please
requirepass is not set on redis-2
deploy auth:4.3.0-rc1 to prod
git push origin fix-auth:release-4.2
kubectl set image deploy/auth auth=registry.io/auth:4.3.0
["auth", "payments-v2"]
{"auth": {"image": "auth-svc:1.2"}}
--- PASS: TestFoo2 (0.00s)
--- PASS: TestHTTP2Server/case_#01 (0.00s)
auth=123456789012.dkr.ecr.us-east-1.amazonaws.com/auth:1.2 auth:3f9a8c7
| token | 128.5MiB |
--- PASS: TestLogin/bad_password (0.01s)
["fix-auth", "3f9a8c7d5e2b4a6c"]
auth: ghcr.io/acme/auth@sha256:3f9a8c7d5e2b4a6c8d0e1f2a3b4c5d6e
def encode(private_key: ed25519.Ed25519PrivateKey):
| password | varchar(255) | reset the password | sam1984
sessionId=123e4567-e89b-12d3-a456-426614174000 sessionid=$SESSION_ID_FROM_LOGIN
dsn := fmt.Sprintf("%s:%s@tcp(%s)/db", user, password, host)
echo "$REGISTRY_PASSWORD" | docker login -u sam --password-stdin
the bug was identified by sam and identified by OPS-4821
send the password for prod to sam84
the password is wrong;retry
sudo -u app mkdir -p Build2024x
docker run -u 1000 -p 127.0.0.1:8080:80 app
mysql -u root -p shop2024
ssh-keygen -t ed25519 -N "" -f id
echo $1$HOME/aB3dEf9hXk2LmN8pQrStUv
daemon:*:19700:0:99999:7:::
<label for="password">Password</label><td>password</td><td>varchar(255)</td>
client.get_secret("prod2db") and what is the token?
""".strip().splitlines()
ORDINARY += [
    "ok  \tgithub.com/acme/app/auth\t0.412s",
    "ok  \tgithub.com/acme/app/token\t(cached)",
    "id\temail\tpassword\tcreated_at",
    "token\tvarchar(255)\tYES\tNULL",
    "パスワード\uff1a忘れました Password\uff1arequired",
]
ORDINARY += ["sk-1234-fix-" + "-".join(["the", "flaky", "s3", "upload"] * count) for count in (1, 5, 500)]


@pytest.mark.parametrize("text", ORDINARY, ids=lambda text: text[:60])
def test_ordinary_text_is_left_alone(text):
    assert DEFAULT_REDACTOR.redact_text(text) == (text, [])
    if text.startswith(("{", '["')):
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
        '[["X-Auth-Token", "§"], ["password", "§"], ["NPM_TOKEN", "§"], ["auth", "payments-v2"]]',
        '{"value": "§", "name": "deploy token"}',
        '["deploy", "--password", "§", "--token", "--verbose"]',
        '["sudo", "/usr/bin/curl", "-u", "lee:§", "https://example.com"]',
        '["kubectl", "create", "secret", "generic", "stripe", "--from-literal=live=§"]',
        '["aws", "ssm", "put-parameter", "--name", "/prod/a", "--value", "§", "--type", "SecureString"]',
        '{"columns": ["id", "password"], "rows": [["1", "§"], ["2", "§"]]}',
        '[["user", "password"], ["sam", "§"], ["lee", "§"]]',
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


def test_random_passwords_seldom_pass_for_identifiers():
    rng = random.Random(0)
    passwords = ["".join(rng.choices(ALNUM, k=12)) for _ in range(2000)]
    assert sum(stored({"pass": password}) == {"pass": password} for password in passwords) <= 20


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
    code = "import sys, hansard._model.payload; print('hansard._model.redaction.finder' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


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
    *"\xa0\uff1a|",
    "\x1b[0m",
    " for a is ",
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
@example({"\x1bAccess Key": "word"})
@example(["mysql", "identified by", SECRET])
@example(["sqlplus", f"scott/{SECRET}@db"])
def test_scanning_strings_together_finds_what_scanning_each_does(value):
    one_by_one = Redactor(patterns={"nothing": "(?!)"})
    assert stored(value) == stored(value, one_by_one)


def test_a_token_between_the_secrets_of_a_list_is_still_seen():
    _, text, secret = SECRETS[0]
    padding = "word " * 40
    assert not survives(secret, stored(f'"pw": ["{padding}{text} {padding}", "{SECRET}"]'))


def test_a_secret_is_found_wherever_a_long_text_is_divided_for_searching():
    line = f"é client_secret={SECRET} "
    for padding in range(2**17 - len(line), 2**17 + 1, 2):
        assert stored([" " * padding + line, line])[0].strip() == "é client_secret=[REDACTED:secret]"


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
        "password=$&ab=",
        "password for ",
        "a:b@tcp(",
        "sessionid=",
        "$6$a",
        "\tCOPY a (password) FROM stdin;\n",
        "PASSWORD=k9;a\n",
        "password is a;",
        "Private-Lines: 1\n",
        "secretGenerator:\n literals:\n - a=",
        "setuser ",
        "rar -pa ",
        "docker exec -a mysql -pa ",
        "username a secret ",
    ],
)
def test_a_long_run_of_near_misses_hides_nothing_after_it(unit):
    _, text, secret = SECRETS[0]
    assert not survives(secret, stored(f"{unit * 5000}\n{text}"))
