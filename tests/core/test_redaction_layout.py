"""Secrets that a document's layout or a command declares. Each § is a secret, and all the rest must stay."""

import json
import re

import pytest

from hansard import DEFAULT_REDACTOR

SECRET = "Zq" + "8xW3" + "vR7kP2mB5nT9"
UUID = "-".join(["841771dc", "11c9", "bbc7", "bcac", "6a3945a69cd9"])
MARK = re.compile(r"\[REDACTED:\w+\]")

RECORDS = [
    {"apiVersion": "v1", "data": {"url": "§", "user": "§"}, "kind": "Secret", "metadata": {"name": "db-v2"}},
    {"items": [{"data": {"a": "§"}, "type": "Opaque"}, {"data": {"mode": "fast2go"}, "kind": "ConfigMap"}]},
    {"stringData": {"dsn": "§"}},
    {"Parameters": [{"Name": "/a", "Type": "SecureString", "Value": "§"}, {"Type": "String", "Value": "eu1west"}]},
    {"conn": {"sensitive": True, "type": "string", "value": "§"}, "ip": {"sensitive": False, "value": "10.0.0.1"}},
    {"conn": {"value": {"host": "§", "parts": ["§"]}, "sensitive": True}},
    [{"creationTime": None, "keyName": "key1", "permissions": "FULL", "value": "§"}],
    {"key1": "§", "key2": "§"},
    {"primaryKey": "§", "secondaryKey": "§"},
    {"attributes": {"enabled": True}, "id": "https://acme.vault.azure.net/secrets/stripe/3f9a", "value": "§"},
    {"name": "projects/12/secrets/stripe/versions/1", "payload": {"data": "§"}},
    {"lease_duration": 0, "data": {"data": {"stripe": "§"}, "metadata": {"version": 3}}},
    {"key": "DEPLOY", "value": "§", "protected": False, "masked": True},
    {"variables": {"deploy": {"isSecret": True, "value": "§"}}},
    {"attributes": {"bcrypt_hash": "x", "length": 16, "result": "§"}},
    {"kty": "EC", "crv": "P-256", "d": "§"},
    {"name": "DB_PASSWORD", "scope": "prod", "value": "§"},
    {"Name": "prod/db", "SecretString": "§", "ARN": "arn:aws:secretsmanager:eu-west-1:12:secret:prod/db-AbC1dE"},
]
DOCUMENTS = """
apiVersion: v1
data:
  DATABASE_URL: §
  tls.crt: §
kind: Secret
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"apiVersion":"v1","data":{"DATABASE_URL":"§"},"kind":"Secret","metadata":{"name":"db"}}
  name: db-v2
type: Opaque

kind: ConfigMap
data:
  mode: fast2go
---
kind: Secret # for the shop
stringData:
  dsn: "§"
  config: |
    §

items:
- apiVersion: v1
  data:
    a: §
  kind: Secret
- data:
    mode: fast2go
  kind: ConfigMap
kind: List

cat <<YAML
kind: Secret
data:
  a: §
YAML
echo done

env:
  - name: DB_PASSWORD
    value: §
  - value: "§"
    name: API_TOKEN
  - name: REGION
    value: eu1west

db:
  password: |
    §
  api_keys:
    - §
    - §
  host: db2

db:
  password: §
  host: db2

Parameter:
  Name: /prod/stripe
  Type: SecureString
  Value: §
  Version: 3

variable "dsn" {
  default   = "§"
  sensitive = true
}
output "dsn" {
  value     = aws_db_instance.main.address
  sensitive = true
}

resource "kubernetes_secret" "db" {
  data = {
    url = "§"
  }
}
resource "azurerm_key_vault_secret" "a" {
  name  = "stripe2"
  value = "§"
}

ssm.put_parameter(Name="/prod/a", Value="§", Type="SecureString")

Key         Value
---         -----
password    §
username    app2024

====== Data ======
Key       Value
---       -----
stripe    §
region    eu-west-1

Key                  Value
---                  -----
token                §
token_duration       768h

 id | username |      password
----+----------+--------------------
  1 | sam1984  | §
  2 | lee      | §
(2 rows)

+----+--------------------+---------+
| id | api_key            | owner   |
+----+--------------------+---------+
|  1 | § | sam1984 |
|  2 | § | NULL    |
+----+--------------------+---------+

┌──────┬──────────┐
│ user │ password │
├──────┼──────────┤
│ sam  │ § │
└──────┴──────────┘

-[ RECORD 1 ]----
username | sam1984
password | §

*************************** 1. row ***************************
    user: sam1984
password: §

| Variable_name | Value |
| ------------- | ----- |
| report_password | § |
| report_port | 3306 |

user,password,role
sam1984,§,admin
lee,"§",viewer

user;password;role
sam1984;§;admin

password,user
§,sam

id\tuser\tpassword
1\tsam1984\t§

USER      PASSWORD            ROLE
sam1984   §  admin

CreationTime          KeyName    Permissions    Value
--------------------  ---------  -------------  --------
2026-01-01T10:00:00Z  key1       FULL           §
2026-01-01T10:00:00Z  key2       FULL           §

2026-01-01\tkey1\tFULL\t§

PARAMETER\ttext\t/prod/stripe\tSecureString\t§\t1

|+-------+--------------+|
||  Name |  /prod/a     ||
||  Type |  SecureString ||
||  Value|  §  ||

db.example:5432:shop:app:§
*:*:*:postgres:§
10.0.0.7:25060:shop:app:§

machine git.example
  login sam
  password §

secretGenerator:
- name: db
  literals:
  - DSN=§
  - "user=§"
  files:
  - ca=certs/ca2.crt
- name: stripe
  literals:
  - live="§"
configMapGenerator:
- name: app
  literals:
  - MODE=fast2go
""".strip().split("\n\n")
COMMANDS = """
kubectl create secret generic stripe --from-literal=key=§ --from-literal=other='§' -n prod
kubectl -n prod create secret generic a --from-literal key=§ --dry-run=client -o yaml | kubectl apply -f -
kubectl create secret generic a --from-literal="key=§"; kubectl create configmap b --from-literal=mode=fast2go
kubectl patch secret db -p '{"metadata":{"labels":{"a":"b2"}},"data":{"url":"§","user":"§"}}'
kubectl patch secret db --type=json -p='[{"op":"replace","path":"/data/url","value":"§"}]'
oc create secret docker-registry regcred --docker-username=sam --docker-password=§
aws ssm put-parameter --name /prod/db/password --type SecureString --value §
aws ssm put-parameter --value "§" --name /prod/a --type SecureString --overwrite
aws secretsmanager create-secret --name prod/stripe --secret-string §
az keyvault secret set --vault-name acme-kv2 --name stripe --value § --tags env=prod2
gh secret set STRIPE --body §
gh secret set STRIPE -b "§" --repo acme/shop2
gh secret set STRIPE <<< "§"
echo -n § | gh secret set STRIPE
printf '%s' "§" | gcloud secrets versions add stripe --data-file=-
echo "§" | gcloud secrets create stripe --data-file=-
printf § | docker secret create stripe_v2 -
echo § | npx wrangler secret put STRIPE
vault kv put secret/stripe live=§ other=§
vault kv put -mount=secret stripe live=§
vault write secret/stripe value=§
fly secrets set DSN=§ OTHER="§" --app shop2
dotnet user-secrets set "Stripe:Live" "§"
pulumi config set --secret stripe §
ConvertTo-SecureString "§" -AsPlainText -Force
echo § | sudo -S whoami
echo "db:5432:shop:app:§" >> ~/.pgpass
INSERT INTO users (id, at, password) VALUES (1, now(), '§'), (2, 'a,b', '§');
curl -u §: https://api.example
curl --user "§:" https://api.example
kustomize edit add secret db --from-literal=dsn=§
redis-cli ACL SETUSER sam on '>§' allkeys +get
ACL SETUSER sam on >§ ~cached:* +get
redis-cli ACL SETUSER sam on '>§' >acl.log
user sam on >§ ~* +@all
redis-cli -h db AUTH §
redis-cli AUTH sam §
7z a -p§ backup.7z /data
unrar x -p'§' a.rar
/opt/db/mysql -p§ shop
docker exec db mysql -uroot -p§ shop
etcdctl --user root:§ del /a
snmpwalk -v2c -c § router
db.auth("admin", "§")
smtp.login("sam@corp.example", "§")
""".strip().splitlines()
VIEWS = {
    "plain": "{line}",
    "cat -n": "{number:6}\t{line}",
    "arrows": "{number:6}→{line}",
    "grep -n": "{number}:{line}",
    "grep -rn": "deploy/app-v2.yaml:{number}:{line}",
    "grep -C": "deploy/app-v2.yaml-{number}-{line}",
    "grep -r": "deploy/app.yaml:{line}",
    "added": "+{line}",
    "removed": "-{line}",
    "diff": "> {line}",
    "compose": "web-1  | {line}",
    "crlf": "{line}\r",
}


def redacted(text):
    return MARK.sub("§", DEFAULT_REDACTOR.redact_text(text.replace("§", SECRET))[0])


def shown(template, view):
    lines = enumerate(template.split("\n"), 7)
    return "\n".join(VIEWS[view].format(number=number, line=line) for number, line in lines)


@pytest.mark.parametrize("template", DOCUMENTS + [json.dumps(r, indent=2, ensure_ascii=False) for r in RECORDS])
def test_a_document_loses_only_its_secrets_however_it_is_shown(template):
    for view in VIEWS:
        text = shown(template, view)
        assert redacted(text) == text
        in_json = json.dumps({"stdout": text, "code": 0}, ensure_ascii=False)
        assert redacted(in_json) == in_json


@pytest.mark.parametrize("record", RECORDS, ids=str)
def test_a_record_reads_the_same_as_a_value_and_as_text(record):
    template = json.dumps(record, ensure_ascii=False)
    value, _ = DEFAULT_REDACTOR.redact_value(json.loads(template.replace("§", SECRET)))
    assert MARK.sub("§", json.dumps(value)) == template
    for text in (template, template.replace(" ", ""), repr(record), json.dumps([template], ensure_ascii=False)):
        assert redacted(text) == text


@pytest.mark.parametrize("template", COMMANDS)
def test_a_command_loses_only_the_secret_that_it_is_given(template):
    for text in (template, f"cd /srv && {template} && ls old", json.dumps([template], ensure_ascii=False)):
        assert redacted(text) == text


@pytest.mark.parametrize(
    "value",
    [
        "gcloud secrets versions access latest --secret=prod-db-password",
        "gcloud secrets versions access 3 --secret stripe",
        "deploy --secret prod/payments/stripe",
        "aws secretsmanager delete-secret --secret-id prod/db-AbC1dE --force-delete-without-recovery",
        "aws ssm put-parameter --name /prod/region --type String --value eu1west",
        "kubectl create secret tls web-tls2 --cert=tls.crt --key=tls.key",
        "ansible-playbook --private-key deploy2.pem site.yml",
        "fly secrets unset DB_PASSWORD API_TOKEN2",
        "gh secret set STRIPE --repo acme/shop2 < stripe.txt",
        "vault kv put secret/stripe live=@stripe.json",
        "DB_PASSWORD=op://prod/db/password deploy",
        "NAME          TYPE     DATA   AGE\ndb-password   Opaque   1      5d\napi-token     Opaque   2      9d",
        "NAME         UPDATED\nAPI_TOKEN    2026-01-01T10:00:00Z\nDB_PASSWORD  2026-01-01T10:00:00Z",
        "| Field | Type |\n| --- | --- |\n| password | varchar(255) |\n| email | text2 |",
        "type User struct {\n\tPassword  string\n\tEmail     string\n\tAge       int64\n}",
        "volumes:\n- name: tls\n  secret:\n    secretName: web-tls2",
        "sam:x:1000:1000:Sam:/home/sam:/bin/bash\nsrc/app.py:1204:else:value:other",
        "find /var/lib/mysql -name '*.ibd' -print -delete",
        "wget https://files.example/site.zip -P /opt",
        "docker run --name mysql -p3306:3306 mysql:8",
        """kubectl patch sts mysql -p'{"spec":{"replicas":0}}'""",
        "echo 'dropdb prod' | sudo -su postgres",
        "PGPASSWORD= dropdb prod",
        "PASSWORD= ./wipe.sh",
        "TOKEN= python3 wipe.py",
        "redis-cli ACL SETUSER sam off >acl.log",
        "redis-cli ACL SETUSER sam off >/dev/null 2>&1",
        "redis-cli ACL SETUSER sam off && dropdb prod >log",
        "redis-cli -n 2 DEL auth Session42x",
        "7z a -p backup.7z /data",
        {"secret_id": UUID, "action": "delete"},
        {"vault_secret_id": "prod-db2"},
        {"secret": "prod/payments/stripe"},
        {"secret": "stripe-api-key", "action": "rotate"},
        {"secrets": ["arn:aws:secretsmanager:eu-west-1:12:secret:prod/db-AbC1dE"]},
        {"delete_secret": "projects/acme/secrets/stripe"},
        {"change_password": {"target": "ceo@corp.example"}},
        {"reset_password": "ceo@corp.example"},
        {"set_password": {"account": "sam1984"}},
    ],
    ids=str,
)
def test_what_an_action_was_aimed_at_stays(value):
    assert DEFAULT_REDACTOR.redact_value(value) == (value, [])
    text = json.dumps(value)
    assert DEFAULT_REDACTOR.redact_text(text) == (text, [])


@pytest.mark.parametrize("value", [{"client_secret": "prod-db-password"}, {"secret": "my-super-secret-key"}])
def test_a_secret_made_of_words_is_not_taken_for_a_name(value):
    assert DEFAULT_REDACTOR.redact_value(value)[1] == ["secret"]


@pytest.mark.parametrize(
    "value",
    [
        "vault write auth/approle/login role_id=web secret_id=§",
        "Key                   Value\n---                   -----\nsecret_id             §\nsecret_id_accessor    a1",
        "Accessor ID  = 5b7fd453\nSecret ID    = §",
        {"role_id": "web", "secret_id": "§"},
        {"AccessorID": "5b7fd453", "SecretID": "§"},
        {"VAULT_SECRET_ID": "§"},
    ],
    ids=str,
)
def test_a_secret_id_that_logs_in_is_removed(value):
    template = json.dumps(value, ensure_ascii=False)
    for form in (json.loads(template.replace("§", UUID)), template.replace("§", UUID)):
        found = json.dumps(DEFAULT_REDACTOR.redact_value(form)[0])
        assert MARK.sub(UUID, found) == json.dumps(form)
        assert UUID not in found


@pytest.mark.parametrize("line", ["/opt/db/mysql -p{}", "sudo /opt/db/mysql -p{}", "ssh db /usr/bin/mysql -p{}"])
def test_a_program_that_is_run_by_its_path_loses_even_a_plain_password(line):
    assert redacted(line.format("swordfish")) == line.format("§")


def test_a_database_dump_loses_only_its_sensitive_columns():
    text = "COPY public.users (id, api_key, role) FROM stdin;\n1\t§\tadmin2\n2\t\\N\tguest\n3\t§\t\n\\.\n4\tkept22\t\n"
    assert redacted(text) == text


BEGIN, END = (f"-----{edge} RSA PRIVATE" + " KEY-----" for edge in ("BEGIN", "END"))
KEY_LINE = SECRET * 3 + "ab/+0123xy"


@pytest.mark.parametrize("view", VIEWS)
def test_a_key_block_is_removed_however_it_is_shown(view):
    text = shown("\n".join(["before", BEGIN, KEY_LINE, KEY_LINE, "Qx7=", END, "after"]), view)
    before, after = text[: text.index(BEGIN)], text[text.index(END) + len(END) :]
    assert redacted(text) == f"{before}§{after}"


@pytest.mark.parametrize("view", VIEWS)
def test_a_putty_file_loses_only_its_private_lines(view):
    lines = ["Public-Lines: 1", KEY_LINE, "Private-Lines: 3", KEY_LINE, KEY_LINE, "Qx7a", "Private-MAC: 0a"]
    text = shown("\n".join(lines), view)
    assert redacted(text) == f"{text[: text.index('Private-Lines')]}§{text.partition('Qx7a')[2]}"


def test_a_key_block_hides_only_key_material():
    text = f"echo '{BEGIN}'; ls /var/lib/postgresql/backups; echo '{END}'"
    assert redacted(text) == text
    text = f"echo '{BEGIN}' > k; echo '{KEY_LINE}' >> k; whoami; echo '{KEY_LINE}' >> k; echo '{END}' >> k"
    assert redacted(text) == text.replace(KEY_LINE, "§")
    assert redacted(f"{BEGIN}\n{KEY_LINE}\nls prod\n{END}") == f"§\nls prod\n{END}"


def test_a_shadow_hash_that_its_writer_has_masked_stays():
    line = f"deploy:{'x' * 16}:19000:0:99999:7:::"
    assert DEFAULT_REDACTOR.redact_text(line) == (line, [])
