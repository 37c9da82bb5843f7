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


class ChatCompletions(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        calls = tool_calls(support.Model().next_step([{"content": None, **each} for each in request["messages"]]))
        message = {"role": "assistant", "content": None if calls else "done", "tool_calls": calls or None}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        reply = {"id": "1", "object": "chat.completion", "created": 0, "model": request["model"], "choices": [choice]}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def openai_model(monkeypatch):
    """CrewAI's own OpenAI provider, talking to the scripted model over loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatCompletions) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/v1"
        monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")
        monkeypatch.setenv("OPENAI_BASE_URL", address)
        yield LLM(model="openai/gpt-4o-mini", base_url=address)
        server.shutdown()
