"""This module writes any value that a log can hold, as strict JSON or as a short piece of text."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from json import JSONEncoder
from math import isfinite
from typing import Any

from hansard._attribution.verdict import Marker, ReviewNote
from hansard._model.events import ERASED
from hansard._model.phrases import quoted

_APPROVAL_DOUBTS = {
    Marker.SELF_APPROVED: "with no second person",
    Marker.UNAPPROVED_ARGS: "but not what ran",
    Marker.RAN_UNAPPROVED: "but it ran without that approval",
}
_MAX_DEPTH = 200
_escaped = JSONEncoder(default=str, allow_nan=False, check_circular=False).encode
_readable = JSONEncoder(default=str, allow_nan=False, check_circular=False, ensure_ascii=False).encode


def to_json(value: object, *, readable: bool = False) -> str:
    """JSON on one line that any parser accepts. It is ASCII unless `readable`."""
    encode = _readable if readable else _escaped
    try:
        return encode(value)
    except (ValueError, RecursionError):
        return encode(json_safe(value))


def json_safe(value: Any, depth: int = _MAX_DEPTH) -> Any:
    """`value` with text in place of numbers too large for a float, and of what is nested too deeply to write."""
    if not isinstance(value, dict | list | tuple):
        return str(value) if isinstance(value, float) and not isfinite(value) else value
    if not depth:
        return "[nested too deeply to show]"
    if isinstance(value, dict):
        return {name: json_safe(member, depth - 1) for name, member in value.items()}
    return [json_safe(item, depth - 1) for item in value]


def shortened(value: object, limit: int) -> str:
    """`value` as JSON. Past `limit` characters it is cut, and a mark says how many are left out."""
    if isinstance(value, str):
        if len(value) <= limit + 20:
            return _readable(value)
        return f"{_readable(value[:limit])}... (+{len(value) - limit:,} chars)"
    text = str(value) if type(value) is int else to_json(value, readable=True)
    return text if len(text) <= limit + 20 else f"{text[:limit]}... (+{len(text) - limit:,} chars)"


def arguments(args: dict[str, Any], limit: int) -> str:
    """`name=value, ...` with each value shortened, so that a long one hides none of the others."""
    if ERASED in args and args == {ERASED: True}:
        return ERASED
    return ", ".join([f"{word(name)}={shortened(value, limit)}" for name, value in args.items()])


@lru_cache(maxsize=1024)
def word(text: str) -> str:
    """A name from the log, in quotation marks if it could pass for more than a name."""
    if text.isidentifier() or text.replace("-", "").replace(".", "").replace("_", "").replace("/", "").isalnum():
        return text
    return _readable(text)


def review_phrases(
    reviews: Sequence[ReviewNote], markers: Sequence[str], name: Callable[[str], str] = quoted
) -> list[str]:
    """Each decision and who made it. An approval says so if an edit and another approval have replaced it."""
    decisions = [review.decision for review in reviews]
    approved_at = max((at for at, each in enumerate(decisions) if each == "approved"), default=0)
    edited_at = max((at for at, each in enumerate(decisions[:approved_at]) if each == "edited"), default=0)
    return [
        _review_phrase(review, markers, name, replaced=at < edited_at and review.decision == "approved")
        for at, review in enumerate(reviews)
    ]


def _review_phrase(review: ReviewNote, markers: Sequence[str], name: Callable[[str], str], *, replaced: bool) -> str:
    """A decision and who made it, with whatever the verdict's markers take away from it."""
    applies = review.decision in ("approved", "edited") and not replaced
    doubts = [text for marker, text in _APPROVAL_DOUBTS.items() if applies and marker in markers]
    doubts += ["before it was edited"] * replaced
    doubts += ["as the altered log has it"] * (Marker.ALTERED in markers)
    return ", ".join([f"{word(review.decision)} by {name(review.user_id)}", *doubts])


def result_notes(meta: Mapping[str, Any]) -> dict[str, str]:
    """Return in words what a result's `meta` says of whether, where and how often the tool ran, by its key."""
    source, place, attempts = meta.get("answered_by"), meta.get("ran_at"), meta.get("attempts")
    notes = {
        "answered_by": source and f"did not run: answered by {word(str(source))}",
        "cached": meta.get("cached") and not source and "did not run: answered by cache",  # as format 3 logs have it
        "reported": meta.get("reported") and "reported, not observed",
        "ran_at": place and ("ran at the provider" if place == "provider" else f"ran elsewhere: {word(str(place))}"),
        "attempts": type(attempts) is int and attempts > 1 and f"{attempts:,} attempts",
        "guard": meta.get("guard") and f"refused by a guard: {word(str(meta['guard']))}",
    }
    return {key: note for key, note in notes.items() if note}


def moment(at: float) -> str:
    """A date and time in UTC, to the second."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at))


def duration(milliseconds: float) -> str:
    if not 0 <= milliseconds < 1e15:
        return f"{shortened(milliseconds, 20)} ms"
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms" if milliseconds >= 1 else "<1 ms"
    for size, unit in ((86_400_000, "days"), (3_600_000, "h"), (60_000, "min")):
        if milliseconds >= 2 * size:
            return f"{milliseconds / size:.1f} {unit}"
    return f"{milliseconds / 1000:.1f} s"
