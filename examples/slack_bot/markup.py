"""Keeps what people and models wrote from acting as Slack markup."""

import html
import json
from collections.abc import Mapping


def escaped(text: str) -> str:
    """Text that can notify nobody and disguise no link."""
    return html.escape(text, quote=False)


def mention(user_id: str) -> str:
    return f"<@{user_id}>" if user_id.isalnum() else escaped(user_id)


def call(name: str, args: Mapping[str, object], limit: int | None = None) -> str:
    """A tool call as one line of code. JSON spells out line breaks and invisible characters."""
    text = f"{json.dumps(name)[1:-1]} {json.dumps(args)}".replace("`", "\\u0060")
    return f"`{escaped(text if limit is None or len(text) <= limit else text[:limit] + '…')}`"
