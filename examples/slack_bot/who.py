"""Answers "who did that?" from the log. The model has no part in it."""

from pathlib import Path

import hansard

from .markup import call, escaped, mention

_SHOWN = 5
_CALL_CHARS = 200


def who_did_that(log: Path) -> str:
    """The thread's latest tool calls, newest first, each with who caused it and who reviewed it."""
    found = list(hansard.find(log)) if log.is_dir() else []
    hits = [hit for hit in found if isinstance(hit, hansard.Hit)]
    verdicts = hansard.load(log).verdicts if hits else {}
    lines = [_line(hit, verdicts[hit.id]) for hit in reversed(hits[-_SHOWN:])]
    if len(hits) > _SHOWN:
        lines.append(f"The log has {len(hits) - _SHOWN} more, in session `{log.name}`.")
    if len(hits) < len(found):
        lines.append("Part of this thread's log could not be read, so something may be missing.")
    return "\n".join(lines) or "The log has no tool call for this thread."


def _line(hit: hansard.Hit, verdict: hansard.Attribution) -> str:
    reviews = "".join(f"; {escaped(review.decision)} by {mention(review.user_id)}" for review in verdict.reviews)
    status = escaped(hit.status or "no result")
    return f"• {call(hit.name, hit.args, _CALL_CHARS)} ({status}): {verdict.statement(mention)}{reviews}"
