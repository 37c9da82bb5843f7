import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from crewai import LLM
from crewai.hooks import InterceptionPoint, register_hook, unregister_hook

from examples.scripted_crew_model import tool_calls
from hansard_crewai import HansardCrewHooks
from tests.crewai_adapter import support


def pytest_itemcollected(item):
    """The adapter warns only where a test expects it to, whereas CrewAI warns of its own deprecations throughout."""
    noise = ("ignore::DeprecationWarning", "ignore:.*checkpoint:UserWarning")
    item.add_marker(pytest.mark.filterwarnings(*noise, "error::RuntimeWarning:hansard_crewai.*"))


@pytest.fixture(autouse=True)
def _fresh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "crewai"))
    support.RAN.clear()
    support.DURING.clear()


@pytest.fixture
def hooks(sess, caplog):
    """Open hooks with no `with` block around the test. The adapter must not have failed by the end."""
    opened = HansardCrewHooks(sess)
    yield opened
    opened.close()
    logged = [record for record in caplog.get_records("call") if record.name == "hansard"]
    assert not [record for record in logged if record.levelno >= logging.ERROR]


@pytest.fixture
def on():
    """Registers a hook of the host's own, for the length of the test."""
    registered = []

    def register(point, hook):
        registered.append((InterceptionPoint(point), hook))
        register_hook(*registered[-1])

    yield register
    for point, hook in registered:
        unregister_hook(point, hook)


class Provider(BaseHTTPRequestHandler):
    """Sends the server's `replies` in order. With none left, it is OpenAI's chat API around the scripted model."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "count_tokens" in self.path or "input_tokens" in self.path:
            reply = {"input_tokens": 1}
        else:
            reply = self.server.replies.pop(0) if self.server.replies else self.scripted(request)
        body, kind = json.dumps(reply), "application/json"
        if request.get("stream"):
            event = {"type": "response.completed", "sequence_number": 0, "response": reply}
            text = {"type": "response.output_text.delta", "delta": "done"}
            body, kind = f"data: {json.dumps(text)}\n\ndata: {json.dumps(event)}\n\n", "text/event-stream"
        self.send_response(400 if reply.get("error") else 200)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def scripted(self, request):
        calls = tool_calls(support.Model().next_step([{"content": None, **each} for each in request["messages"]]))
        return support.completion(None if calls else "done", "tool_calls" if calls else "stop", calls or None)

    def log_message(self, *args):
        pass


@pytest.fixture
def provider(monkeypatch):
    """A model provider on loopback, at `address`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        server.address, server.replies = f"http://127.0.0.1:{server.server_port}/v1", []
        monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")
        monkeypatch.setenv("OPENAI_BASE_URL", server.address)
        yield server
        server.shutdown()


@pytest.fixture
def openai_model(provider):
    """CrewAI's own OpenAI provider, talking to the scripted model over loopback."""
    return LLM(model="openai/gpt-4o-mini", base_url=provider.address)
