"""Runs the bot on Bolt's built-in server. The README lists the variables that configure it."""

import logging
import os
import sys
from pathlib import Path

from langchain.chat_models import init_chat_model
from slack_sdk import WebClient

from .agent import build_agent
from .app import create_app
from .bot import Bot

REQUIRED = ("SLACK_BOT_TOKEN", "SLACK_SIGNING_SECRET", "BOT_APPROVERS", "BOT_MODEL")


def main() -> None:
    settings = {name: os.environ.get(name, "").strip() for name in REQUIRED}
    if missing := [name for name, value in settings.items() if not value]:
        sys.exit(f"Set {', '.join(missing)}: see {Path(__file__).with_name('README.md')}")
    logging.basicConfig()
    os.umask(0o077)  # the checkpoints and the inbox hold what people said, unredacted
    data = Path(os.environ.get("BOT_DATA", "bot-data"))
    data.mkdir(parents=True, exist_ok=True)

    client = WebClient(settings["SLACK_BOT_TOKEN"])
    agent = build_agent(init_chat_model(settings["BOT_MODEL"]), data / "checkpoints.db")
    with Bot(agent, client, data, approvers=settings["BOT_APPROVERS"].replace(",", " ").split()) as bot:
        create_app(bot, client, settings["SLACK_SIGNING_SECRET"]).start(int(os.environ.get("PORT", "3000")))


if __name__ == "__main__":
    main()
