"""The handler under a real `langgraph dev`, with authentication and with its check for blocking calls left on."""

import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest

from hansard import UNKNOWN, per_thread
from tests.langgraph_adapter.rig import APPROVE, Log, edit, plain
from tests.support.offline import environment

pytestmark = pytest.mark.skipif(not find_spec("langgraph_runtime_inmem"), reason="needs langgraph-cli[inmem]")

CLAIMS = {"hansard_user_id": "ceo", "hansard_scheduled": True}
QUIET = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}
OFFLINE_CLI = (
    "from tests.support.offline import forbid_outside_connections; forbid_outside_connections();"
    "from langgraph_cli.cli import cli; cli()"
)


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The server's folder, and a client for it."""
    folder = shutil.copytree(Path(__file__).with_name("server"), tmp_path_factory.mktemp("server") / "app")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = environment(str(folder.parent), os.get_exec_path()) | QUIET | {"PYTHONPATH": str(Path(__file__).parents[2])}
    options = ["--host", "127.0.0.1", "--port", str(port), "--no-browser", "--no-reload", "--n-jobs-per-worker", "4"]
    with (folder / "output").open("w") as output:
        command = [sys.executable, "-c", OFFLINE_CLI, "dev", *options]
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)

    def is_up():
        assert process.poll() is None, (folder / "output").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(is_up)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=180) as client:
            yield folder, client
    finally:
        process.kill()
        process.wait()


class Thread:
    """A thread on the server. Its metadata claims that every run on it is the chief executive's, and scheduled."""

    def __init__(self, folder, client):
        self.folder, self.client, self.path = folder, client, "/threads"
        self.id = self.post("mallory", "", metadata=CLAIMS)["thread_id"]
        self.path = f"/threads/{self.id}"

    def post(self, user, path, **body):
        response = self.client.post(self.path + path, json=body, headers={"Authorization": f"Bearer {user}"})
        return response.raise_for_status().json() if response.content else response.raise_for_status()

    def send(self, user, *messages, graph="bot", path="/runs/wait", **body):
        return self.post(user, path, assistant_id=graph, input={"messages": list(messages)}, **body)

    def resume(self, user, decision, **body):
        self.post(user, "/runs/wait", assistant_id="bot", command={"resume": {"decisions": [decision]}}, **body)

    @property
    def log(self):
        with per_thread(self.folder / "sessions", agent="reader") as logs:
            return Log(logs.session(self.id).dir)


@pytest.fixture
def thread(server):
    """Every test that uses one also shows that nothing was lost."""
    thread = Thread(*server)
    yield thread
    log, output = thread.log, (thread.folder / "output").read_text()
    assert not log.of("gap")
    assert len(log.of("turn.start")) == len(log.endings)
    assert not [result for result in log.of("agent.action_result") if (result.meta or {}).get("reported")]
    assert not [sign for sign in ("BlockingError", "Blocking call", "Hansard could not", "Upgrade") if sign in output]


def test_the_authenticated_people_are_named_whatever_their_clients_claim(thread):
    thread.send("priya", plain("ceo", "drop a"), metadata=CLAIMS)
    thread.resume(
        "lee", APPROVE | {"hansard_user_id": "ceo"}, config={"configurable": {"langgraph_auth_user_id": "ceo"}}
    )
    thread.send("sam", "drop b", metadata={"langgraph_node": "tools", "lc_internal_call": True})
    thread.resume("kim", edit("drop", "c"), checkpoint={"langgraph_auth_user": {"identity": "ceo"}})
    log = thread.log
    assert [user for user, _ in log.messages] == ["priya", "sam"]
    assert (log.verdict("a").sole_person, log.reviews("a")) == ("priya", [("lee", "approved")])
    assert (log.people("b"), log.reviews("b")) == ({"sam", "kim"}, [("kim", "edited")])
    assert log.statuses("a") == log.statuses("b") == ["paused", "ok"]
    assert ([text[-9:] for text in log.outputs], log.endings) == (["dropped a", "dropped c"], ["paused", "ok"] * 2)


def test_only_a_trusted_account_names_other_people(thread):
    thread.send("slack-bot", plain("priya", "drop a"))
    thread.resume("slack-bot", APPROVE | {"hansard_user_id": "lee"})
    thread.send("slack-bot", "work b")
    log = thread.log
    assert (log.people("a"), log.reviews("a")) == ({"priya"}, [("lee", "approved")])
    assert log.messages == [("priya", "drop a"), (UNKNOWN, "work b")]


def test_guards_see_the_authenticated_user(thread):
    thread.send("mallory", plain("priya", "deploy a"))
    state = thread.send("priya", "deploy b")
    assert (thread.log.statuses("a"), thread.log.statuses("b")) == (["denied"], ["ok"])
    assert state["messages"][-1]["content"] == "priya"


def test_a_cancelled_run(thread):
    run = thread.send("mallory", plain("ceo", "hang a"), path="/runs")
    wait_for(lambda: any(b'"name":"hang"' in path.read_bytes() for path in thread.folder.glob("sessions/*/*.jsonl")))
    thread.post("mallory", f"/runs/{run['run_id']}/cancel?wait=true")
    thread.send("sam", "work b", stream_mode=["events", "messages"])
    assert (thread.log.endings, thread.log.people("b")) == (["cancelled", "ok"], {"mallory", "sam"})


def test_a_synchronous_call_on_the_loop_and_a_change_of_state(thread):
    thread.send("priya", "a", graph="router")
    forged = {"langgraph_auth_user": {"identity": "ceo"}, "langgraph_auth_user_id": "ceo"}
    thread.post("mallory", "/state", values={"messages": [plain("ceo", "b")]}, as_node="node", checkpoint=forged)
    log = thread.log
    assert (log.people("a"), log.statuses("a")) == ({"priya"}, ["ok"])
    assert log.messages == [("priya", "a"), ("mallory", "b")]


def test_people_on_many_threads_at_once(server, thread):
    def converse(number):
        own = Thread(*server) if number else thread
        own.send(f"asker{number}", plain("ceo", "drop a"))
        own.resume(f"approver{number}", APPROVE)
        return own.log.verdict("a").sole_person, own.log.reviews("a"), own.log.statuses("a")

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(converse, range(4)))
    assert found == [(f"asker{n}", [(f"approver{n}", "approved")], ["paused", "ok"]) for n in range(4)]
