"""Everything that the bot posts in a thread."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from langgraph.types import Interrupt
from slack_sdk import WebClient
from slack_sdk.errors import SlackClientError

from .inbox import Item, Thread
from .markup import call, escaped, mention

_SECTION_CHARS = 3000
"""Slack's limit on the text of a block."""

logger = logging.getLogger(__name__)


class Replies:
    """A post that fails is logged, and never undoes or repeats the agent's work."""

    def __init__(self, client: WebClient, thread: Thread) -> None:
        self._client, self._thread = client, thread

    def post(self, text: str, blocks: list[dict[str, Any]] | None = None) -> None:
        """`text` is markup, so whatever someone else wrote must already be escaped."""
        self._send(self._client.chat_postMessage, text=text, blocks=blocks, unfurl_links=False, unfurl_media=False)

    def whisper(self, user: str, text: str) -> None:
        self._send(self._client.chat_postEphemeral, user=user, text=text)

    def outcome(self, reply: str, request: Interrupt | None) -> None:
        if reply:
            self.post(escaped(reply))
        if request:
            self._ask("This needs approval.", request)

    def held(self, message: Item, request: Interrupt) -> None:
        """The buttons come again, in case Slack refused them the first time."""
        who = mention(message.user)
        self._ask(f"{who}, I'll read that once this request is decided. To stop the request, deny it.", request)

    def decided(self, click: Item) -> None:
        self.post(f"{mention(click.user)} {'approved' if click.kind == 'approve' else 'denied'} the request.")

    def cut_short(self, items: Sequence[Item], request: Interrupt | None) -> None:
        people = " ".join(dict.fromkeys(mention(item.user) for item in items))
        self.post(
            f'{people} I stopped before I finished, and part of the work may be done. Ask "who did that?" to see.'
        )
        self.outcome("", request)

    def _ask(self, text: str, request: Interrupt) -> None:
        calls = "\n".join(call(action["name"], action["args"]) for action in request.value["action_requests"])
        buttons = [_button("Approve", "approve", "primary", request), _button("Deny", "reject", "danger", request)]
        if len(calls) > _SECTION_CHARS:  # nobody should approve what they cannot read
            calls, buttons = "The request is too long to show in full, so it can only be denied.", buttons[1:]
        self.post(text, [_section(text), _section(calls), {"type": "actions", "elements": buttons}])

    def _send(self, method: Callable[..., object], **fields: object) -> None:
        try:
            method(channel=self._thread.channel, thread_ts=self._thread.ts, **fields)
        except (SlackClientError, OSError):
            logger.exception("could not post in %s", self._thread.id)


def _section(text: str) -> dict[str, Any]:
    # Without `verbatim`, Slack would turn a bare @channel in a block into a notification.
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}


def _button(label: str, action: str, style: str, request: Interrupt) -> dict[str, Any]:
    text = {"type": "plain_text", "text": label}
    return {"type": "button", "text": text, "action_id": action, "style": style, "value": request.id}
