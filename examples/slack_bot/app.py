"""Turns Slack's requests into items in the bot's inbox."""

import html
import re
from typing import Any

from slack_bolt import Ack, App, BoltContext
from slack_sdk import WebClient

from .bot import Bot
from .inbox import Item, Thread

# Every other subtype is a notice: an edit, a deletion, a join, a topic change, a bot's post.
_SPOKEN = (None, "thread_broadcast", "file_share", "me_message")
_QUESTION = re.compile(r"who did (that|this|it)\W*", re.IGNORECASE)


def create_app(bot: Bot, client: WebClient, signing_secret: str) -> App:
    # Slack hears "received" only once the item is on disk, and otherwise sends it again. The agent runs elsewhere.
    app = App(client=client, signing_secret=signing_secret, process_before_response=True)

    @app.event("app_mention")
    @app.event("message")
    def on_message(event: dict[str, Any], context: BoltContext) -> None:
        if not _is_a_person_speaking(event):
            return
        thread = Thread(event["channel"], event.get("thread_ts", event["ts"]))
        mention = rf"<@{context.bot_user_id}(\|[^>]*)?>"
        if re.search(mention, event["text"]) or bot.inbox.follows(thread):
            text = html.unescape(re.sub(rf"^\s*{mention}[\s,:]*(?=\S)", "", event["text"])).strip()
            text = text.encode(errors="backslashreplace").decode()  # SQLite cannot hold half of an emoji
            is_question = _QUESTION.fullmatch(re.sub(mention, "", text).strip())
            bot.receive(thread, Item(event["ts"], event["user"], "question" if is_question else "message", text))

    @app.action("approve")
    @app.action("reject")
    def on_click(ack: Ack, body: dict[str, Any], action: dict[str, Any]) -> None:
        thread = Thread(body["channel"]["id"], body["message"]["thread_ts"])
        bot.receive(thread, Item(action["action_ts"], body["user"]["id"], action["action_id"], action["value"]))
        ack()

    return app


def _is_a_person_speaking(event: dict[str, Any]) -> bool:
    """An app that posts with a person's token has their `user`, but also a `bot_id`."""
    return (
        event.get("subtype") in _SPOKEN
        and event.get("user") not in (None, "USLACKBOT")
        and not event.get("bot_id")
        and "edited" not in event
        and bool(event.get("text", "").strip())
    )
