"""What every adapter shares, so that an adapter only translates. docs/kit.md shows a complete one."""

from hansard._model.errors import RecordingError
from hansard._queries.guarding import Guard
from hansard.kit._call import Call, Cause, Reply
from hansard.kit._causes import Voice, capped
from hansard.kit._conversation import Conversation
from hansard.kit._kit import Kit
from hansard.kit._links import active_span
from hansard.kit._recent import Recent
from hansard.kit._run import Run
from hansard.kit._subagents import Subagents
from hansard.kit._values import is_large, may_answer, snapshot, under_asyncio

__all__ = [
    "Call",
    "Cause",
    "Conversation",
    "Guard",
    "Kit",
    "Recent",
    "RecordingError",
    "Reply",
    "Run",
    "Subagents",
    "Voice",
    "active_span",
    "capped",
    "is_large",
    "may_answer",
    "snapshot",
    "under_asyncio",
]
