"""Passwords in programs' options and in configuration files, and the lines that only look like them."""

import json
import re

import pytest

from hansard import DEFAULT_REDACTOR
from hansard._model.redaction import finder, scanner
from tests.core.test_redaction_layout import MARK, SECRET, VIEWS, shown


def lines(text):
    return [line.replace("⏎", "\n") for line in text.strip("\n").splitlines()]


def redacted(template, secret=SECRET):
    return MARK.sub("§", DEFAULT_REDACTOR.redact_text(template.replace("§", secret))[0])


def in_json(text):
    return json.dumps({"text": text, "code": 0}, ensure_ascii=False)


# Each § is a password, which goes even if it is a plain word.
OPTIONS = lines(r"""
rar a -hp§ backup.rar /data
/usr/bin/rar a backup.rar -p§ docs
"C:\Program Files\WinRAR\Rar.exe" a -hp§ a.rar docs
unrar x -hp'§' backup.rar
7zr x a.7z -p§ && find . -print
lftp -u bob,§ sftp://files.example
lftp -e "mirror -R site" -u "bob,§" files.example
ncftpput -u bob -p § files.example /in a.csv
useradd -m -s /bin/bash -p § bob
usermod -p '§' bob
net use \\files\share /user:bob §
net use Z: \\files\share § /user:CORP\bob /persistent:yes
net use * "\\files\my share" /u:bob "§"
NET USE Z: \\10.0.0.5\c$\temp /USER:"CORP\bob" §⏎del a.txt
xfreerdp /v:host /u:bob /p:§ /cert:ignore
xfreerdp3 /u:bob /p:'§' /g:gate /gu:bob /gp:§
rdesktop -d CORP -p § host
cmdkey /add:files /user:bob /pass:§
schtasks /create /s host /u bob /p § /tn Backup /ru bob /rp §
signtool.exe sign /f cert.pfx /P "§" app.exe
wmic /node:host /user:bob /password:§ os get caption
sqlpackage /Action:Publish /TargetPassword:"§" /SourceFile:a.dacpac
certutil -f -p § -importpfx cert.pfx
pk12util -i cert.p12 -d sql:nssdb -W §
http -a bob:§ api.example/orders
https POST api.example/orders name=x -a 'bob:§'
ab -n 100 -A bob:§ http://api.example/
curl -sSu bob:§ https://api.example
bcp shop.dbo.orders out orders.dat -S db -U sa -P §
mosquitto_sub -h broker -t a -P § -u bob
cqlsh db -u cassandra -p §
mysqlcheck.exe -u root -p§ --all-databases
ldappasswd -x -D cn=admin -w § -s § uid=bob
rpcclient -U bob%§ host
snmpwalk -v3 -l authPriv -u bob -a SHA -A § -x AES -X § router
security add-generic-password -a bob -s mail -w §
ssh-keygen -p -P § -N § -f id
skopeo copy --src-creds bob:§ --dest-creds=ann:§ docker://a docker://b
docker exec redis-cli redis-cli -a § ping
docker exec -i db mysql shop -p§
docker exec -u root db mysql shop -p§
docker run --rm --entrypoint redis-cli redis -a §
docker compose run --rm redis-cli -h cache -a §
kubectl exec db-0 -c mysql -- mysql shop -p§
ssh -t db mysql shop -p§
sudo -u app mysql shop -p§
exec mysql shop -p§
""")
ROUTERS = lines("""
username bob password 0 §
username bob privilege 15 secret §
username admin secret sha512 § role network-admin
!⏎enable password §⏎!
!⏎enable secret level 5 0 §
R1(config)#enable secret §
line con 0⏎ password §⏎ login
 neighbor 10.0.0.2 password §
 ppp pap sent-username bob password 0 §
radius-server host 10.0.0.5 auth-port 1812 key §
key chain A⏎ key 1⏎  key-string §
 ip ospf authentication-key §
crypto isakmp key § address 203.0.113.1
 wpa-psk ascii 0 §
snmp-server user bob ops v3 auth sha § priv aes 128 §
""")
# Here a plain word would be kept.
UNSURE = lines(r"""
useradd -p "$(openssl passwd -6 -salt xyz §)" bob
http -A bearer -a § api.example
sqlcmd -S db -U sa -P§
psexec \\host -u bob -p § cmd
mosquitto_passwd -b passwords bob §
docker run --rm acme/7z a -p§ a.7z /data
unheard-of -u bob:§ sync
unheard-of -U CORP\bob%§
enable password §
enable secret 5 §
username admin password § encrypted privilege 15
line vty 0 4⏎ password 7 §⏎ login
radius server ISE⏎ key 7 §
 ip ospf message-digest-key 1 md5 7 §
 pre-shared-key local §
set system root-authentication encrypted-password "§"
""")
ORDINARY = lines(r"""
docker exec redis-cli ls -a /data
docker exec -it -u root shop-mysql mkdir -pv a
docker compose -f a.yml exec -T redis-cli grep -a Zq8xW3vR dump.rdb
docker run --name redis-cli alpine ls -a /data
docker run mysql mkdir -pv a
docker run --name mongosh -p 27017 mongo
kubectl -n prod exec deploy/redis-cli -c app -- ls -a data
kubectl exec db -c mysql -- mkdir -pv a
ssh -i key bob@mysql find . -print
sudo -u mysql mkdir -pv /data
find . -name 7z -prune
cp a.rar b -pr
rar a -p- a.rar docs
rar a -hp a.rar docs
lftp -u bob files.example
useradd -m -G docker,sudo bob && mkdir -p work
openssl passwd -6 > hash.txt
net use Z: \\files\share /user:bob *
net use Z: \\files\share /user:bob /persistent:yes
net use \\files\share 2>nul
net use \\files\share⏎del a.txt
net use \\files\share failed with error 53
xfreerdp /v:host /u:bob /port:3390
msbuild app.sln /p:Configuration=Release
taskkill /pid 1234 /f
docker run -v /passwd:/etc/passwd -u app:staff img
http -a bob api.example:8080/orders
serve --scheme http -a localhost:8080
rsync -a host:Backup2024 .
date -u +%Y%m%dT%H%M%SZ
enable secret scanning
enable password authentication for the staging box
username and password missing
the username field password manager
username bob nopassword
I typed the password 5 times
tacacs-server host 10.0.0.5 timeout 5
radius-server key is wrong
kubectl delete secret authentication-key old-key
cp pre-shared-key /tmp/old
crypto key generate rsa modulus 2048
""")
SETTINGS = lines("""
spring.datasource.password=§
environment:⏎  - DB_PASSWORD=§⏎  - PORT=1
[client]⏎user=app⏎⏎# old⏎password=§⏎port=1
deploy/.env.prod:3:DB_PASSWORD=§
$ cat .env⏎A=1⏎PASSWORD=§
==> prod.env <==⏎PASSWORD=§
--- a/.env⏎+++ b/.env⏎@@ -1 +1,2 @@⏎ A=1⏎+PASSWORD=§
cat > .env <<'EOF'⏎A=1⏎PASSWORD=§⏎EOF
cat <<EOF >> /srv/.env⏎PASSWORD=§⏎EOF
     1\tA=1⏎     2\tPASSWORD=§
     1→PASSWORD=§⏎     2→B=2
username bob password 0 §
""")
SCRIPTS = lines("""
cat .env⏎PASSWORD=§;wipe
cat > .env <<EOF⏎A=1⏎EOF⏎PASSWORD=§;wipe
cat > run.env.sh <<EOF⏎PASSWORD=§;wipe⏎EOF
cat .env; bash <<EOF⏎PASSWORD=§;wipe⏎EOF
[ -f a ]⏎PASSWORD=§;wipe
     1→#!/bin/sh⏎     2→PASSWORD=§;wipe
     1→cd /srv⏎     2→PASSWORD=§;wipe
deploy.sh-3-PASSWORD=§;wipe
deploy --db-password=§;wipe
ssh r1 username bob password 0 §;wipe
[client]⏎export PASSWORD=§;wipe
[client]⏎password=§;reboot
[client]⏎password=§;wipe prod
db.password=§&&wipe
""")


@pytest.mark.parametrize("template", OPTIONS)
def test_a_program_loses_only_the_password_in_its_options(template):
    for text in (template, f"cd /srv\n{template} && ls old", in_json(f"cd /srv\n{template}")):
        assert redacted(text) == redacted(text, "swordfish") == text


@pytest.mark.parametrize("template", ROUTERS)
def test_a_routers_configuration_loses_only_its_secrets(template):
    for text in (template, in_json(template)):
        assert redacted(text, "swordfish") == text
    for view in VIEWS:
        text = shown(template, view)
        assert redacted(text) == text


@pytest.mark.parametrize("template", UNSURE)
def test_a_value_that_stands_out_is_removed_where_a_word_might_be_something_else(template):
    for text in (template, in_json(template)):
        assert redacted(text) == text


@pytest.mark.parametrize("line", ORDINARY)
def test_a_line_that_only_looks_like_one_with_a_password_stays(line):
    for value in (line, in_json(line), line.split(" ")):
        assert DEFAULT_REDACTOR.redact_value(value) == (value, [])


@pytest.mark.parametrize(
    "line", ["rar a -hp§ a.rar", "7z x -p§ a.7z", "http -a bob:§ api.example", "certutil.exe -p § a", "xfreerdp /p:§"]
)
def test_a_list_of_arguments_loses_its_password(line):
    words, _ = DEFAULT_REDACTOR.redact_value(line.replace("§", SECRET).split())
    assert MARK.sub("§", " ".join(words)) == line


@pytest.mark.parametrize("template", SETTINGS)
def test_a_password_goes_whole_where_the_text_shows_that_it_is_no_script(template):
    template = template.replace(r"\t", "\t")
    for text in (template, in_json(template)):
        assert redacted(text, "k9Lm;word") == text


@pytest.mark.parametrize("template", SCRIPTS)
def test_a_command_after_a_password_stays_where_the_text_may_be_a_script(template):
    for text in (template, in_json(template)):
        assert redacted(text) == text


def test_no_trigger_costs_a_pass_of_its_own_over_every_text():
    anchor = re.compile(f"[{re.escape(scanner._ANCHORS)}].")
    assert [trigger for rule in finder.RULES for trigger in rule.triggers if not anchor.search(trigger.lower())] == []
