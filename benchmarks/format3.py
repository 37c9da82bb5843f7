"""Copies a session into format 3, which the reference reads and which Hansard must still read quickly."""

import json
from hashlib import sha256


def copy_as_format_3(folder, copy):
    copy.mkdir(parents=True)
    for path in folder.iterdir():
        previous = b""
        with open(path, "rb") as lines, open(copy / path.name, "wb") as file:
            for line in lines:
                fields = {name: value for name, value in json.loads(line).items() if name not in ("salt", "h")}
                body = json.dumps(fields | {"v": 3}, ensure_ascii=False, separators=(",", ":")).encode()[:-1]
                previous = sha256(previous + body).hexdigest().encode()
                file.write(b'%b,"h":"%b"}\n' % (body, previous))
