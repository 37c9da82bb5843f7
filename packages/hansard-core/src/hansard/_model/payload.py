"""The single way from a caller's values to the bytes of an event: copy to plain values, redact, write JSON."""

from hansard._model.objects import Serialize
from hansard._model.redaction import Redactor
from hansard._model.values import PlainCopy, to_json


def encode(fields: dict[str, object], redactor: Redactor | None, serialize: Serialize | None) -> bytes:
    """Return `fields` as one line of strict JSON, with every value made safe, redacted and cut to the limits.

    The keys are kept as they are. A last member, `redacted`, lists the kinds of any secrets that were removed.
    `serialize` may turn objects from outside the standard library into other values. No value makes this raise.
    """
    copy = PlainCopy(fields, serialize)
    if redactor and (kinds := redactor._redact(copy)):
        copy.fields["redacted"] = kinds
    return to_json(copy)
