"""The handler only observes: it changes no request, outlives a full disk, and does not grow."""

import gc
import json
import resource
import signal
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

from examples.scripted_model import ScriptedModel, ask
from hansard import UNKNOWN
from hansard.kit import RecordingError, _kit, _state
from hansard_langgraph import HansardCallbackHandler
from tests.langgraph_adapter.rig import APPROVE, Host, agent, decide, gated, job, said, work


@contextmanager
def full_disk():
    """Yields a function after which no file can grow."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        yield lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def agent_that_fills_the_disk(fill, ran):
    @tool("work")
    def noted(job: str):
        """Do a job."""
        ran.append(job)

    def respond(seen):
        fill()
        return "done" if seen[-1].type == "tool" else ask("work", job="a")

    return create_agent(ScriptedModel(respond=respond), [noted])


@pytest.fixture
def lossy(tmp_path, monkeypatch):
    monkeypatch.setattr("logging.Logger.callHandlers", lambda *args: None)  # pytest captures into a file
    host = Host(tmp_path)
    yield host
    host.sess.close()


def test_the_agent_outlives_a_full_disk(lossy):
    ran = []
    with full_disk() as fill:
        result = lossy.send(agent_that_fills_the_disk(fill, ran), said("priya"))
    lossy.send(agent(), said("sam", "b"), thread=2)
    [gap] = lossy.log.of("gap")
    assert (ran, result["messages"][-1].text, lossy.log.people("b")) == (["a"], "done", {"sam"})
    assert gap.lost == lossy.handler.failures > 0


def test_strict_stops_the_tool(lossy):
    ran, lossy.handler = [], HansardCallbackHandler(lossy.sess, strict=True)
    with full_disk() as fill, pytest.raises(RecordingError, match="work was not run"):
        lossy.send(agent_that_fills_the_disk(fill, ran), said("priya"))
    lossy.handler.close()
    assert (ran, len(lossy.log.of("gap"))) == ([], 1)


def test_strict_stops_the_tool_once_the_session_is_closed(lossy):
    handler = HansardCallbackHandler(lossy.sess, strict=True)
    lossy.sess.close()
    with pytest.raises(RecordingError):
        work.invoke({"job": "a"}, {"callbacks": [handler]})


@pytest.mark.parametrize("restarts", [False, True])
def test_a_message_that_could_not_be_written_is_unknown_s(lossy, restarts):
    bot = agent(ConnectionError(), *job("a"))
    with full_disk() as fill, pytest.raises(ConnectionError):  # noqa: PT012
        fill()
        lossy.send(bot, "do it", user="priya")
    if restarts:
        lossy.restart()
    lossy.send(bot, said("sam"))
    assert lossy.log.people("a") == {UNKNOWN, "sam"}


def test_the_handler_changes_no_request(host):
    openai = pytest.importorskip("langchain_openai")
    requests = []

    class Api(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append((self.path, dict(self.headers), body))
            call = {"id": "c1", "type": "function", "function": {"name": "work", "arguments": '{"job": "a"}'}}
            answered = json.loads(body)["messages"][-1]["role"] == "tool"
            message = {"role": "assistant"} | ({"content": "done"} if answered else {"tool_calls": [call]})
            reply = json.dumps({"id": f"r{answered}", "choices": [{"index": 0, "message": message}]}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(reply)

    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        bot = create_agent(openai.ChatOpenAI(model="test", api_key="none", base_url=url, max_retries=0), [work])
        try:
            bot.invoke({"messages": [said("priya")]})
            host.send(bot, said("priya"), user="sam")
        finally:
            server.shutdown()
    assert (len(requests), requests[:2]) == (4, requests[2:])
    assert not [request for request in requests if b"priya" in request[2]]
    assert (host.log.people("a"), host.log.outputs) == ({"priya"}, ["done"])


def test_memory_is_bounded_and_the_first_thread_can_still_resume(host, monkeypatch):
    monkeypatch.setattr(_kit, "MAX_CONVERSATIONS", 20)
    monkeypatch.setattr(_state, "MAX_VOICES", 20)
    monkeypatch.setattr(_state, "MAX_TEXTS", 20)
    host.handler, bot = HansardCallbackHandler(host.sess), gated(ask("drop", job="a"), *job("b"))
    host.send(bot, said("priya"))
    model = ScriptedModel(respond=lambda seen: "hello")

    def blocks_after(threads):
        for thread in threads:
            model.invoke([said(f"user{thread}")], host.config(thread_id=thread))
        gc.collect()
        return sys.getallocatedblocks()

    early = blocks_after(range(100))
    assert blocks_after(range(100, 1100)) - early < 2500  # the index fills a bounded number of pages
    host.resume(bot, decide(APPROVE), "lee")
    log = host.log
    assert (log.people("b"), log.reviews("a")) == ({"priya"}, [("lee", "approved")])
    assert len({message.thread for message in log.of("message")}) == 1101
