"""Records `update_state`. Whoever changes a thread's state is a candidate for what the thread does next."""

from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from hansard.kit import Conversation, Run
from hansard_langgraph import _messages as messages
from hansard_langgraph._messages import Payload
from hansard_langgraph._new_messages import NewMessages
from hansard_langgraph._senders import Sender


def record_update(conversation: Conversation, sender: Sender, values: Payload, step: int | None) -> None:
    """Record an update as a turn that ends `paused`, so that the thread's next run inherits it in any process.

    It has a position only if the thread's `step` is where this log left it. Otherwise the next run must find a gap.
    """
    editor = sender.speaker
    changed = list(messages.newest_first(values.messages))[::-1]
    unfinished = conversation.unfinished()
    follows_log = step == (conversation.last_meta() or {}).get("step")
    new = NewMessages(conversation, sender, None)
    if changed and messages.is_human(changed[-1]):
        new.hear_input(Payload(values.messages))
    if not new.causes or values.rest is not None:
        meta = {"placeholder": True, "values": values.rest}
        new.add([conversation.hear(editor, "[changed the thread's state]", meta=meta)])
    run = conversation.resume(new.causes) if unfinished else conversation.begin(new.causes, carry=False)
    if changed:
        _change_calls(run, editor, changed)
    for call in run.open_calls:
        if call.status != "not_run":
            # The checkpoint that an update makes is not reported, but it always takes one step.
            hold: dict[str, Any] = {**(call.meta or {}), "checkpoint": None}
            call.finish("paused", meta=hold | {"step": hold["step"] + 1} if "step" in hold else hold)
    position = step + 1 if step is not None and follows_log else None
    run.end("paused", meta=None if position is None else {"step": position}, position=position)


def _change_calls(run: Run, editor: str | None, changed: list[BaseMessage]) -> None:
    for asked in messages.tool_calls(changed[-1]):
        call = run.open_call(asked["id"])
        if call is None:
            run.call(asked["name"], asked["args"], key=asked["id"])
        elif call.unreviewed(asked["args"]):
            call.review(editor, "edited", asked["args"])
    for message in changed:
        if isinstance(message, ToolMessage) and (call := run.open_call(message.tool_call_id)):
            call.review(editor, "responded")
            call.finish("not_run", output=message.content)
