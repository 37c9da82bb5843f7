"""Secrets for tests, built at run time so that no scanner finds one in the repository."""

import base64
import random
import string
import uuid

ALNUM = string.ascii_letters + string.digits
URLSAFE = ALNUM + "_-"
CRYPT = ALNUM + "./"
HEX = "0123456789abcdef"


def shaped(seed=0):
    """Return (kind, text, the part that must not survive) for secrets that need no name to be known."""
    rng = random.Random(seed)

    def body(length, alphabet=ALNUM):
        return "".join(rng.choices(alphabet, k=length))

    def jwt():
        header = base64.urlsafe_b64encode(b'{"alg":"HS256","typ":"JWT"}').decode()
        return f"{header}.eyJ{body(90)}.{body(43, URLSAFE)}"

    def pem(label):
        lines = "\n".join(body(64, ALNUM + "+/") for _ in range(4))
        return f"-----BEGIN {label}-----\n", lines, f"\n-----END {label}-----"

    digits = string.digits
    parts = [
        ("openai_api_key", "sk-", body(48)),
        ("openai_api_key", "sk-proj-", body(156, URLSAFE)),
        ("openai_api_key", "sk-svcacct-", body(120, URLSAFE)),
        ("openai_api_key", "sk-admin-", body(300, URLSAFE)),
        ("openai_api_key", "sk-", body(32, HEX)),
        ("openai_api_key", "sk-lf-", str(uuid.UUID(body(32, HEX)))),
        ("anthropic_api_key", "sk-ant-api03-", body(95, URLSAFE)),
        ("anthropic_api_key", "sk-ant-oat01-", body(95, URLSAFE)),
        *(("github_token", f"gh{letter}_", body(36)) for letter in "pousr"),
        ("github_token", "ghs_1234567_", jwt()),
        ("github_token", "github_pat_", f"{body(22)}_{body(59)}"),
        ("gitlab_token", "glpat-", body(20, URLSAFE)),
        ("gitlab_token", "glpat-", f"{body(50, URLSAFE)}.01.{body(9)}"),
        ("gitlab_token", "glrt-", body(20, URLSAFE)),
        ("slack_token", "xoxb-", f"{body(12, digits)}-{body(13, digits)}-{body(24)}"),
        ("slack_token", "xoxp-", f"{body(12, digits)}-{body(12, digits)}-{body(32, HEX)}"),
        ("slack_token", "xapp-1-", f"A{body(10, digits)}-{body(64, HEX)}"),
        ("slack_token", "xoxe.xoxp-1-", body(160)),
        ("slack_webhook", "https://hooks.slack.com/services/", f"T0AB12CD3/B0EF45GH6/{body(24)}"),
        ("discord_webhook", "https://discord.com/api/webhooks/", f"{body(18, digits)}/{body(68, URLSAFE)}"),
        ("stripe_key", "sk_live_", body(99)),
        ("stripe_key", "rk_test_", body(24)),
        ("stripe_key", "whsec_", body(32)),
        ("aws_access_key_id", "AKIA", body(16, string.ascii_uppercase + "234567")),
        ("aws_access_key_id", "ASIA", body(16, string.ascii_uppercase + "234567")),
        ("aws_bedrock_key", "ABSK", body(120, ALNUM + "+/")),
        ("google_api_key", "AIza", body(35, URLSAFE)),
        ("google_oauth_token", "ya29.", body(180, URLSAFE)),
        ("google_oauth_token", "GOCSPX-", body(28, URLSAFE)),
        ("jwt", "", jwt()),
        ("jwt", "eyJ", f"{body(900)}.eyJ{body(900)}.{body(342, URLSAFE)}"),
        ("huggingface_token", "hf_", body(34, string.ascii_letters)),
        ("npm_token", "npm_", body(36)),
        ("pypi_token", "pypi-Ag", body(150, URLSAFE)),
        ("sendgrid_key", "SG.", f"{body(22, URLSAFE)}.{body(43, URLSAFE)}"),
        ("api_key", "gsk_", body(52)),
        ("api_key", "fw_", body(24)),
        ("api_key", "fpk_", body(24)),
        ("api_key", "sb_secret_", f"{body(22, URLSAFE)}_{body(8, URLSAFE)}"),
        ("api_key", "dckr_pat_", body(27, URLSAFE)),
        ("stripe_key", "sk_prod_", body(24)),
        ("aws_access_key_id", "ACCA", body(16, string.ascii_uppercase + "234567")),
        ("slack_webhook", "https://hooks.slack-gov.com/services/", f"T0AB12CD3/B0EF45GH6/{body(24)}"),
        ("private_key", "Private-Lines: 1\n", body(48, ALNUM + "+/"), "\nPrivate-MAC: 0a"),
        ("api_key", "lsv2_pt_", f"{body(32, HEX)}_{body(10, HEX)}"),
        ("api_key", "glsa_", f"{body(32)}_{body(8, HEX)}"),
        ("api_key", "dckr_oat_", body(32)),
        *(("api_key", f"hv{letter}.", body(24)) for letter in "sbr"),
        *(("api_key", f"shp{kind}_", body(32, HEX)) for kind in ("at", "ca", "pa", "rt", "ss")),
        *(("api_key", f"dp.{kind}.", body(43)) for kind in ("pt", "st.dev", "said")),
        ("api_key", "tskey-auth-", f"{body(12)}CNTRL-{body(32)}"),
        ("api_key", "sntryu_", body(64, HEX)),
        ("api_key", "sntrys_", f"eyJ{body(120, ALNUM + '+/')}==_{body(43, ALNUM + '+/')}"),
        ("api_key", "ops_eyJ", body(250, ALNUM + "+/")),
        ("google_api_key", "AQ.Ab8", body(47, URLSAFE)),
        ("google_oauth_token", "ya29.c.", body(180, URLSAFE)),
        ("huggingface_token", "hf_oauth_", body(40)),
        ("aws_access_key_id", "ABIA", body(16, string.ascii_uppercase + "234567")),
        ("aws_bedrock_key", "bedrock-api-key-", body(200, ALNUM + "+/")),
        ("slack_token", "xoxe-1-", body(146)),
        ("slack_webhook", "https://hooks.slack.com/triggers/", f"T0AB12CD3/{body(13, digits)}/{body(32, HEX)}"),
        ("gitlab_token", "GR1348941", body(20, URLSAFE)),
        ("gitlab_token", "acme-glagent-", f"{body(50, URLSAFE)}.01.{body(9)}"),
        ("cookie", "_gitlab_session=", body(32, HEX)),
        ("private_key", base64.b64encode(pem("EC PRIVATE KEY")[0].encode()[:30]).decode(), body(200, ALNUM + "+/")),
        ("password_hash", f"root:$6$rounds=5000${body(16, CRYPT)}$", body(86, CRYPT), ":19700:0:99999:7:::"),
        ("password_hash", f"sam:!$y$j9T${body(22, CRYPT)}$", body(43, CRYPT), ":19700::::::"),
        ("password_hash", "old:", body(13, CRYPT), ":12700:0:99999:7:::"),
        ("password_hash", "sam:$2y$05$", body(53, CRYPT)),
        ("password_hash", f"sam:$apr1${body(8, CRYPT)}$", body(22, CRYPT)),
        ("password_hash", f"users=sam:$$apr1$${body(8, CRYPT)}$$", body(22, CRYPT)),
        ("password_hash", "sam:{SHA}", body(27, ALNUM + "+/"), "="),
        ("password_hash", f"$argon2id$v=19$m=65536,t=3,p=4${body(22)}$", body(43, ALNUM + "+/")),
        ("password_hash", "$P$B", body(30, CRYPT)),
        ("gitlab_token", "glsoat-", body(20, URLSAFE)),
        ("gitlab_token", "glffct-", body(20, URLSAFE)),
        ("private_key", "AGE-SECRET-KEY-1", body(58).upper()),
        ("private_key", "AGE-SECRET-KEY-PQ-1", body(58).upper()),
        ("discord_webhook", "https://discord.com/api/v10/webhooks/", f"{body(19, digits)}/{body(68, URLSAFE)}"),
        ("google_oauth_token", "1//0g", body(98, URLSAFE)),
        ("bearer_token", "Bearer ", body(40)),
        ("url_signature", "https://files.example/a?sv=1&sig=", body(44)),
        ("url_password", "postgres://app:", body(12), "@db.example:5432/main"),
        ("url_password", "redis://:", f"{body(8)}@/#{body(8)}", "@cache.example"),
        ("url_password", "https://", body(40, HEX), "@git.example/a.git"),
        ("private_key", *pem("RSA PRIVATE KEY")),
        ("private_key", *pem("OPENSSH PRIVATE KEY")),
        ("private_key", *pem("PGP PRIVATE KEY BLOCK")),
        ("private_key", *pem("PRIVATE KEY")[:2]),
        ("authorization", "Authorization: Basic ", body(28)),
        ("secret", "client_secret = ", body(40, ALNUM + "+/")),
        ("api_key", "AWS_SECRET_ACCESS_KEY=", body(40, ALNUM + "+/")),
        ("password", "export DB_PASSWORD=", body(14)),
        ("password", '{"user": "sam", "password": "', body(14), '"}'),
        ("password", "deploy --password ", body(14)),
        ("token", "https://api.example/v1?access_token=", body(32, HEX), "&page=2"),
        ("cookie", "Cookie: theme=dark; sid=", body(32, HEX)),
        ("cookie", "csrf=1; sessionid=", body(32, string.ascii_lowercase + digits), "; Path=/"),
        ("cookie", "JSESSIONID=", body(32, HEX).upper()),
        ("cookie", "PHPSESSID=", body(32, HEX)),
        ("cookie", "connect.sid=s%3A", f"{body(32)}.{body(43)}"),
        ("telegram_token", f"https://api.telegram.org/bot{body(10, digits)}:", body(35, URLSAFE), "/getMe"),
        ("telegram_token", f"{body(10, digits)}:AA", body(33, URLSAFE)),
        ("url_password", "root:", body(12), "@tcp(127.0.0.1:3306)/db"),
        ("url_password", "DSN=app:", f"{body(6)}@:/{body(6)}", "@unix(/run/mysql.sock)/db"),
        ("password", "jdbc:oracle:thin:scott/", body(12), "@db:1521/x"),
        ("token", '{"tokens": ["', body(36), '"]}'),
        ("api_key", "SecretAccessKey\t", body(40, ALNUM + "+/")),
        ("api_key", "AWS Secret Access Key [None]: ", body(40, ALNUM + "+/")),
    ]
    return [(kind, "".join(text), text[1]) for kind, *text in parts]


def survives(secret, written):
    """Whether any ten characters in a row of a secret are in what was written."""
    return any(secret[at : at + 10] in written for at in range(max(len(secret) - 9, 1)))
