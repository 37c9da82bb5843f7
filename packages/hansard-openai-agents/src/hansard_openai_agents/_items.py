"""These functions read the items that a model is given and gives back, as dictionaries."""

import json
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any

from agents.models.fake_id import FAKE_RESPONSES_ID

Item = Mapping[str, Any]

TAG = "hansard_user_id"
APPROVAL_REQUEST, APPROVAL_RESPONSE = "mcp_approval_request", "mcp_approval_response"
_MARKS_IN_A_POSITION = 4


def said(user_id: object, content: str | Sequence[Item]) -> Any:
    """Return a message for a run's input, tagged with its author. `HansardRunner` takes the tag off again."""
    return {"role": "user", "content": content, TAG: user_id if isinstance(user_id, int | None) else str(user_id)}


def untagged(item: Any) -> Any:
    """Return an item without its tag. The host's own is left as it is."""
    return {name: value for name, value in item.items() if name != TAG} if has_tag(item) else item


def has_tag(item: object) -> bool:
    return isinstance(item, dict) and TAG in item


def as_items(items: Iterable[Any]) -> list[Item]:
    """Return the SDK's items, which are dictionaries or OpenAI's models, as dictionaries."""
    return [item if isinstance(item, dict) else item.model_dump(exclude_none=True, warnings=False) for item in items]


def input_items(input: str | Iterable[Any]) -> list[Any]:
    """Return a run's input as a list."""
    return [{"role": "user", "content": input}] if isinstance(input, str) else list(input)


def from_user(item: Item) -> bool:
    return item.get("role") == "user"


def user_texts(items: Iterable[Item]) -> list[str]:
    """Return the words of each message that the model is shown as a user's."""
    return [text_of(item) for item in items if from_user(item)]


def text_of(item: Item) -> str:
    """Return a message's words. A part that has none, such as an image, is named by its type."""
    content = item.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", part.get("refusal", f"[{part.get('type')}]")) for part in content)


def call_id_of(item: Item) -> str | None:
    """Return the id of a call that waits for the host, or None for any other item."""
    kind = item.get("type") or ""
    if kind == APPROVAL_REQUEST:
        return str(item.get("id"))
    return item.get("call_id") if kind.endswith("_call") and item.get("execution") != "server" else None


def answers_call(item: Item) -> bool:
    """Return whether an item is a call's output, or a decision on a provider's request for approval."""
    return (kind := item.get("type") or "") == APPROVAL_RESPONSE or kind.endswith("_call_output")


def is_finished_reply(item: Item) -> bool:
    finished = item.get("status") in (None, "completed") and item.get("phase") != "commentary"
    return item.get("role") == "assistant" and finished and _has_words(item)


def chat_completion_id(item: Item) -> str | None:
    """Return the id, which may be blank, of the Chat Completions reply behind an item. None if there is none."""
    return (item.get("provider_data") or {}).get("response_id") or "" if item.get("id") == FAKE_RESPONSES_ID else None


def _has_words(item: Item) -> bool:
    """An error handler's notice has none. It has the same stand-in id as a Chat Completions reply, but no provider."""
    is_notice = item.get("id") == FAKE_RESPONSES_ID and not item.get("provider_data")
    return item.get("role") in ("user", "assistant") and not is_notice and bool(text_of(item).strip())


def answered_until(items: Sequence[Item]) -> int:
    """Return how many items come up to the last finished reply. Words that lead up to a call are no reply."""
    leads_to_call = False
    for index in reversed(range(len(items))):
        item = items[index]
        if from_user(item) or answers_call(item):
            leads_to_call = False
        elif call_id_of(item) is not None:
            leads_to_call = True
        elif not leads_to_call and is_finished_reply(item):
            return index + 1
    return 0


def ends_in_status(items: Sequence[Item]) -> bool:
    """Return whether the last reply has a provider's own status. The SDK and the host call any of theirs complete."""
    end = answered_until(items)
    return end == 0 or items[end - 1].get("id") not in (None, FAKE_RESPONSES_ID)


def position_of(items: Sequence[Item]) -> str | None:
    """Return the kit's position for a history: a digest of the shape of its last messages, and of a call after them.

    It uses so little because the SDK drops calls that have no output, and a host may trim the oldest items or drop
    their ids. It takes only the length of any words, since a position outlives erasure and would confirm a guess.
    """
    marks: list[object] = []
    for item in reversed(items):
        if _has_words(item):
            marks.append([item["role"], len(text_of(item))])
        elif not marks and (id := call_id_of(item)) is not None:
            marks.append([id, item.get("name"), len(str(item.get("arguments")))])
        if len(marks) == _MARKS_IN_A_POSITION:
            break
    return sha256(json.dumps(marks).encode()).hexdigest()[:16] if marks else None
