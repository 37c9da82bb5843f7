"""Works through each thread's inbox, one run of the agent at a time. Different threads run side by side."""

import logging
import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from slack_sdk import WebClient
from slack_sdk.http_retry.builtin_handlers import RateLimitErrorRetryHandler

from .agent import Agent
from .conversation import Conversation
from .inbox import Inbox, Item, Thread
from .replies import Replies
from .who import who_did_that

_WORKERS = 8
_RATE_LIMIT_RETRIES = 10

logger = logging.getLogger(__name__)


class Bot:
    """Entering it takes up what the last process left, and leaving it waits for the work in hand."""

    def __init__(self, agent: Agent, client: WebClient, data: Path, approvers: Collection[str]) -> None:
        # Slack allows about one post a second in a channel, and its client does not retry a 429 unless it is told to.
        client.retry_handlers.append(RateLimitErrorRetryHandler(_RATE_LIMIT_RETRIES))
        self.inbox = Inbox(data / "inbox.db")
        self._agent, self._client, self._approvers = agent, client, approvers
        self._sessions = data / "sessions"
        self._pool = ThreadPoolExecutor(_WORKERS)
        self._lock = threading.Lock()
        self._busy: set[Thread] = set()

    def __enter__(self) -> Self:
        for thread in self.inbox.unfinished():
            self._wake(thread)
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown()
        self.inbox.close()

    @property
    def idle(self) -> bool:
        return not self._busy

    def receive(self, thread: Thread, item: Item) -> None:
        with self._lock:  # or a run could take the message, and record it too, before it is recorded here
            if self.inbox.add(thread, item) and item.kind == "message":
                Conversation(self._agent, self._sessions, thread.id).hear(item)
        self._wake(thread)

    def _wake(self, thread: Thread) -> None:
        with self._lock:
            if thread not in self._busy:
                self._busy.add(thread)
                self._pool.submit(self._work, thread)

    def _work(self, thread: Thread) -> None:
        conversation, replies = Conversation(self._agent, self._sessions, thread.id), Replies(self._client, thread)
        try:
            if cut_short := self.inbox.items(thread, "running"):  # never run again: a tool may already have acted
                replies.cut_short(cut_short, conversation.request())
                self.inbox.mark(thread, cut_short, "done")
            while True:
                while self._step(thread, conversation, replies):
                    pass
                with self._lock:  # or an item that arrived just now would wake nobody
                    if not self.inbox.items(thread, "new"):
                        self._busy.remove(thread)
                        return
        except Exception:
            logger.exception("stopped working on %s, until its next message", thread.id)
            with self._lock:
                self._busy.discard(thread)

    def _step(self, thread: Thread, conversation: Conversation, replies: Replies) -> bool:
        """Does the next thing, and returns whether there was one."""
        with self._lock:
            new = self.inbox.items(thread, "new")
        request = conversation.request()
        said = [item for item in new if item.kind == "message"]
        if request and new and new[0].kind == "message":
            # LangGraph would drop the open request if it were given a message now.
            self.inbox.mark(thread, new[:1], "held")
            replies.held(new[0], request)
            return True
        if new and new[0].kind != "message":
            items = new[:1]
        elif request or not (items := self.inbox.items(thread, "held") + said):
            return False
        self.inbox.mark(thread, items, "running")
        try:
            self._act(items, conversation, replies)
        except Exception:
            logger.exception("failed in %s", thread.id)
            replies.cut_short(items, conversation.request())
        self.inbox.mark(thread, items, "done")
        return True

    def _act(self, items: list[Item], conversation: Conversation, replies: Replies) -> None:
        """`items` is one question, one click, or all the messages that are waiting."""
        first, request = items[0], conversation.request()
        if first.kind == "question":
            replies.post(who_did_that(conversation.log))
        elif first.kind == "message":
            replies.outcome(conversation.tell(items), conversation.request())
        elif request is None or request.id != first.text:
            replies.whisper(first.user, "That request is no longer open, so your click changed nothing.")
        elif first.kind == "approve" and first.user not in self._approvers:
            replies.whisper(first.user, "You are not one of this bot's approvers, so the request is still open.")
        else:
            replies.decided(first)
            replies.outcome(conversation.decide(request, first), conversation.request())
