"""Coverage-guided fuzzing of the redactor and the payload encoder.

`nox -s fuzz -- 600 redactor` runs it for ten minutes.
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["hansard"]):
    from hansard._model.payload import encode
    from hansard._model.redaction import DEFAULT_REDACTOR, Redactor
    from hansard._model.redaction.finder import RULES

    WITH_OPTIONS = Redactor(optional={"email", "ip_address", "url"}, keys=["tax_id"])
    ONE_BY_ONE = Redactor(patterns={"nothing": "(?!)"})  # With a pattern, no string is passed over.
    WITH_OPTIONS.redact_text("")

from tests.core.made_up_secrets import shaped, survives
from tests.core.test_redaction_commands import OPTIONS, ROUTERS, SETTINGS, UNSURE
from tests.core.test_redaction_layout import COMMANDS, DOCUMENTS, RECORDS

SECRETS = shaped()
_, TOKEN, TOKEN_BODY = SECRETS[0]
TRIGGERS = [trigger for rule in RULES for trigger in rule.triggers]
LINKS = [
    "=",
    ": ",
    '": "',
    '\\": \\"',
    '", "',
    '": ["',
    '": {"a": "',
    " is ",
    " ",
    ">",
    ": |\n  ",
    "\n value: ",
    " -p ",
]


def build(text):
    """Read a text as a value: 0x01 splits it into parts, and each part's first character says what to do with it."""
    stack = [text]
    for part in text.split("\x01")[1:]:
        step, rest = ord(part[:1] or "\0") % 9, part[1:]
        top = stack[-1]
        if step == 0:
            stack.append(rest)
        elif step == 1:
            stack[-1] = {rest: top}
        elif step == 2:
            stack[-1] = [rest, top]
        elif step == 3:
            stack[-1] = {"name": rest, "value": top}
        elif step == 4:
            stack[-1] = [top, top]
        elif step == 5:
            stack = [stack]
        elif step == 6:
            stack.append(len(rest))
        elif step == 7:
            stack.append({(rest, 1): rest.encode("utf-8", "surrogatepass"), None: float("nan"), rest: ValueError(top)})
        else:
            stack[-1] = [*rest.split(" "), top]
    return stack[-1]


def check(data):
    text = data.decode("utf-8", "surrogateescape")
    fields = {"value": build(text)} if text.count("\x01") < 12 else {"value": text}
    written = encode(fields, DEFAULT_REDACTOR, None)
    assert len(written.decode().splitlines()) == 1
    thorough = encode(fields, ONE_BY_ONE, None)
    assert json.loads(written) == json.loads(thorough), "scanning the strings together hid a secret"
    if TOKEN_BODY[:10] not in text:
        for redactor in (DEFAULT_REDACTOR, WITH_OPTIONS):
            redacted, _ = redactor.redact_text(f"{text} {TOKEN} {text}")
            assert survives(TOKEN_BODY, text) or not survives(TOKEN_BODY, redacted), "the text hid a token"


def main():
    seeds = [text for _, text, _ in SECRETS]
    seeds += [f'"{trigger}{link}Zq8xW3vR7kP"' for trigger in TRIGGERS for link in LINKS]
    seeds += [text.replace("§", "Zq8xW3vR7kP") for text in (*DOCUMENTS, *COMMANDS, *map(str, RECORDS))]
    seeds += [text.replace("§", "Zq8xW3vR7kP;word") for text in (*OPTIONS, *ROUTERS, *UNSURE, *SETTINGS)]
    seeds += [f"\x01\x00Zq8xW3vR7kP\x01{chr(step + 9)}--password" for step in range(9)]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_text(seed)
        atheris.Setup([*sys.argv, corpus], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
