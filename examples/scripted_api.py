"""A stand-in for the Messages API, so that the real Claude Agent SDK runs with no key and no network.

A model is a function from a request's messages to the blocks of the reply. It runs on a server thread, so it may wait.
"""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from uuid import uuid4

Block = dict[str, Any]
Model = Callable[[list[dict[str, Any]]], list[Block]]


class Refusal(Exception):
    """A model raises it to answer with HTTP 400, which the CLI does not retry."""


def say(text: str) -> Block:
    return {"type": "text", "text": text}


def use(tool: str, /, **arguments: object) -> Block:
    return {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": tool, "input": arguments}


def stop(reason: str | None) -> Block:
    """Put this among a reply's blocks to give it a stop reason of its own, such as "pause_turn"."""
    return {"type": "stop", "reason": reason}


@contextlib.contextmanager
def serve(model: Model) -> Iterator[dict[str, str]]:
    """Serve `model` on a free loopback port. Yields the environment variables that point the CLI at it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if self.path.partition("?")[0] != "/v1/messages":
                return self.send_error(404)
            try:
                self.answer(200, "text/event-stream", _stream(request["model"], model(request["messages"])))
            except Refusal as refusal:
                error = {"type": "error", "error": {"type": "invalid_request_error", "message": str(refusal)}}
                self.answer(400, "application/json", json.dumps(error))

        def answer(self, status: int, kind: str, body: str) -> None:
            with contextlib.suppress(ConnectionError):  # the CLI hangs up when it is interrupted
                self.send_response(status)
                self.send_header("content-type", kind)
                self.end_headers()
                self.wfile.write(body.encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield {
                "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
                "ANTHROPIC_API_KEY": "not-a-key",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            }
        finally:
            server.shutdown()


def _stream(model: str, blocks: list[Block]) -> str:
    usage = {"input_tokens": 1, "output_tokens": 1}
    head = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": model, "usage": usage}
    events: list[Block] = [{"type": "message_start", "message": {**head, "content": []}}]
    for index, block in enumerate(each for each in blocks if each["type"] != "stop"):
        start, deltas = block, []  # the result of a tool that the API ran arrives whole
        if block["type"] == "text":
            start, deltas = say(""), [{"type": "text_delta", "text": block["text"]}]
        elif block["type"] in ("tool_use", "server_tool_use"):
            start = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        events += [
            {"type": "content_block_start", "index": index, "content_block": start},
            *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    usual = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
    reason = next((block["reason"] for block in blocks if block["type"] == "stop"), usual)
    events += [{"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}, {"type": "message_stop"}]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
