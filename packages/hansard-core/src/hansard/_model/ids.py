"""This module makes, checks and splits the ids of events and sessions."""

import time
from binascii import crc_hqx
from collections.abc import Collection
from os import urandom

from hansard._model.errors import UsageError

UNKNOWN = "<unknown>"
"""The user id of a speaker whom nobody identified."""

RECORDER = "<recorder>"
"""The author of the corrections that the recorder or an adapter makes by itself."""

MAX_SESSION_ID_BYTES = 200


def new_id(prefix: str) -> str:
    """Make an id that is random from its first digit, so that a short prefix picks it out."""
    return f"{prefix}_{urandom(9).hex()}"


def basis_for(authors: Collection[str | None]) -> str | None:
    """Return why some causes leave no choice, or None if they do. `authors` has None for each that is an action."""
    distinct = set(authors)
    if distinct == {None}:
        return "delegation" if len(authors) == 1 else None
    return "sole_new_voice" if len(distinct) == 1 and UNKNOWN not in distinct else None


def prompt_checksum(text: str) -> str:
    """Return 16 bits by which a copy of a scheduled run's prompt is known, and which are too few to give its words."""
    return f"{crc_hqx(text.encode(errors='replace'), 0):04x}"


def new_session_id() -> str:
    return time.strftime("s_%Y%m%d_%H%M%S_", time.gmtime()) + urandom(5).hex()


def is_session_id(text: str) -> bool:
    """Whether `text` names one visible folder directly under a root."""
    return (
        text.isprintable()
        and 0 < len(text.encode()) <= MAX_SESSION_ID_BYTES
        and not text.startswith(".")
        and "/" not in text
        and "\\" not in text
        and text == text.strip()
    )


def check_session_id(text: str) -> str:
    if not is_session_id(text):
        raise UsageError(
            f"session_id {text[:80]!r} cannot name a folder: use 1 to {MAX_SESSION_ID_BYTES} bytes of printable text "
            "with no slash, no leading dot and no space at either end"
        )
    return text


def split_reference(text: str) -> tuple[str | None, str]:
    """Split `sid/id` into the session's id and the event's. Anything else is a local id, and its session is None."""
    sid, slash, local_id = text.partition("/")
    return (sid, local_id) if slash and is_session_id(sid) else (None, text)
