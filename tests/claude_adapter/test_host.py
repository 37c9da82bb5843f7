"""What the host sees, and hosts that read the stream late, in part or never."""

import asyncio
import base64
import contextlib
import os
import random
import signal
import struct
import subprocess
import sys
import threading
import zlib
from functools import partial
from pathlib import Path

import pytest
from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, UserMessage, query

import hansard
from examples.scripted_api import say, use
from hansard import UNKNOWN
from hansard_claude_sdk import HansardHooks
from hansard_claude_sdk._api import _fit_connections
from tests.claude_adapter.stage import (
    DONE,
    NO_TRANSCRIPT,
    Log,
    Stage,
    after,
    delegate,
    hook,
    interrupt,
    transcribed,
    when,
    work,
)

ROOT = Path(__file__).parents[2]


def signalling(event, then):
    async def step(stage):
        stage.events[event].set()
        return then

    return step


async def messages_seen(sess, mode, **options):
    async with Stage(sess, mode=mode, **options) as stage:
        await stage.ask("priya", "go", after(("sam", "and"), (None, "also"), then=work("a")), [use("Nope")])
        await stage.ask(None, "again", interrupt)
    return [
        (type(message), getattr(message, "subtype", None), [type(block) for block in getattr(message, "content", "")])
        for message in stage.seen
    ]


@pytest.mark.parametrize("extra_args", [{}, {"replay-user-messages": None}], ids=["no echoes", "its own echoes"])
async def test_trap_7_the_host_sees_what_it_would_have_seen(sess, extra_args):
    bare = await messages_seen(sess, "bare", extra_args=extra_args)
    assert sum(kind is UserMessage for kind, *_ in bare) == (7 if extra_args else 3)
    for mode in ("attach", "watch"):
        assert await messages_seen(sess, mode, extra_args=extra_args) == bare
    assert Log(sess).people["Nope"] == {"priya", "sam", UNKNOWN}


def test_attach_keeps_the_hosts_options_and_leaves_them_unchanged(sess):
    own = hook("PreToolUse", lambda event: None)
    options = ClaudeAgentOptions(hooks=own, model="m", extra_args={"a": "b"}, max_buffer_size=1 << 30)
    hooks = HansardHooks(sess)
    attached = hooks.attach(hooks.attach(options))
    assert [len(matchers) for matchers in options.hooks.values()] == [1]
    assert attached.hooks["PreToolUse"][:-1] == own["PreToolUse"]
    assert (attached.model, attached.extra_args, attached.max_buffer_size) == ("m", {"a": "b"}, 1 << 30)
    assert not {"PostToolBatch", "MessageDisplay"} & set(attached.hooks)


@pytest.mark.parametrize("mode", ["attach", "hooks"])
async def test_trap_6_without_watch_a_name_needs_certainty(sess, mode):
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "go", work("alone"))
        stage.lanes["audit"] += [when("go", work("background"))]
        await stage.ask("sam", "audit", delegate("audit", background=True))
        await stage.ask("lee", "go", after(("kim", "yes"), (None, "yes"), then=work("a")), work("crowded"))
        stage.events["go"].set()
        await stage.read()
    log = Log(sess)
    assert [log.verdicts[job].sole_person for job in ("alone", "background", "crowded")] == ["priya", "sam", None]
    assert log.people["crowded"] == {"lee", "kim", UNKNOWN}
    assert "did alone" in str(log.results["alone"].output)


async def test_a_host_that_reads_late_gets_the_same_names(sess):
    race = after(("sam", "yes", {"priority": "later"}), ("jordan", "yes"), then=[say("first"), *work("a")])
    steps = [race, work("b"), DONE, work("c"), [use("Nope")], signalling("end", DONE)]
    async with Stage(sess, *steps, **NO_TRANSCRIPT) as stage:
        await stage.say("priya", "go")
        await stage.events["end"].wait()
        unread = Log(sess)
        await stage.read(2)
    assert unread.people == {
        "a": {"priya", UNKNOWN},
        "b": {"priya", "sam", "jordan", UNKNOWN},
        "c": {"sam", "jordan", UNKNOWN},
    }
    assert set(unread.statuses.values()) == {"ok"}
    log = Log(sess)
    assert log.people == {"a": {"priya"}, "b": {"priya", "jordan"}, "c": {"sam"}, "Nope": {"sam"}}
    said = sorted((text, sorted(people)) for text, people in log.outputs)
    assert said == [("done", ["jordan", "priya"]), ("done", ["sam"]), ("first", ["priya"])]
    assert "via_correction" in log.verdicts["c"].markers


async def test_a_host_that_watches_only_some_of_the_stream(sess):
    async with Stage(sess, mode="attach") as stage:
        await stage.ask("priya", "yes", work("a"), interrupt)
        stage.lanes["main"] += [after(("jordan", "yes"), then=work("b")), work("c")]
        await stage.say("sam", "yes")
        async for _ in stage.hooks.watch(stage.client.receive_response()):
            break
        await stage.read()
        stage.mode = "watch"
        await stage.ask("lee", "yes", work("d"))
        await stage.ask(None, "yes", work("e"))
    stage.hooks.close()
    log = Log(sess)
    assert log.people == {
        "a": {"priya"},
        "b": {"priya", "sam"},
        "c": {"priya", "sam", "jordan"},
        "d": {"lee"},
        "e": {UNKNOWN},
    }
    assert log.outputs[-2:] == [("done", {"lee"}), ("done", {UNKNOWN})]


async def test_a_reply_is_recorded_once_after_a_turn_that_nobody_watched(sess):
    async with Stage(sess, mode="attach") as stage:
        await stage.ask("priya", "go", transcribed('"turnPromptId"', [say("first")]))
        stage.mode = "watch"
        await stage.ask(None, "and then", [say("second")])
        await stage.ask(None, "once more", [say("third")])
    assert Log(sess).outputs == [("first", {"priya"}), ("second", {UNKNOWN}), ("third", {UNKNOWN})]


async def test_a_watch_that_stops_in_one_turn_and_starts_again_in_another(sess):
    async def read_to_a_tool_result(messages):
        async for message in messages:
            if isinstance(message, UserMessage):
                return

    async with Stage(sess, work("a"), DONE, work("b"), [say("for sam"), *work("c")]) as stage:
        await stage.say("priya", "do some work")
        await read_to_a_tool_result(stage.hooks.watch(stage.client.receive_messages()))
        async for _ in stage.client.receive_response():
            pass
        await stage.say("sam", "do some work")
        await read_to_a_tool_result(stage.client.receive_messages())
        await stage.read()
    log = Log(sess)
    assert log.people == {"a": {"priya"}, "b": {"sam"}, "c": {"sam"}}
    assert "sam" in dict(log.outputs)["for sam"]


async def test_a_host_that_falls_far_behind_loses_no_call(sess):
    """Past 100 unread messages the SDK stops answering hooks, and the agent waits."""
    steps = [work(f"job {n}") for n in range(60)]
    steps[45] = signalling("nearly full", steps[45])
    async with Stage(sess, *steps) as stage:
        await stage.client.query(stage.hooks.prompt("priya", "go"))
        await stage.events["nearly full"].wait()
        await stage.read()
    assert Log(sess).statuses == {f"job {n}": "ok" for n in range(60)}


DYING_HOST = """
import asyncio, os, sys, hansard
from tests.claude_adapter.stage import Stage, after, work

async def die(stage):
    os._exit(9)

async def main(sess):
    async with Stage(sess, after(("sam", "and this"), then=work("a")), work("b")) as stage:
        stage.during["b"] = die
        stage.hooks.watch(stage.client.receive_response())
        await stage.say("priya", "go")
        await asyncio.Event().wait()

asyncio.run(main(hansard.session(sys.argv[1], agent="bot", session_id="s1")))
"""


def test_a_call_that_ran_is_in_the_log_if_the_host_dies_before_reading_it(sess):
    command = [sys.executable, "-c", DYING_HOST, sess.dir.parent]
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True) as host:
        try:
            assert host.wait(240) == 9
        finally:
            with contextlib.suppress(ProcessLookupError):  # its CLI would outlive it
                os.killpg(host.pid, signal.SIGKILL)
    log = Log(sess)
    assert log.people == {"a": {"priya"}, "b": {"priya", "sam"}}
    assert log.statuses == {"a": "ok", "b": None}


async def test_concurrent_queries_through_one_instance(sess, mode):
    stage = Stage(sess, mode=mode)
    options = stage.prepare()

    async def ask(user, other):
        stage.lanes[user] += [signalling(user, work(f"{user} 1")), when(other, work(f"{user} 2"))]
        messages = query(prompt=stage.hooks.prompt(user, f"LANE<{user}>"), options=options)
        return [message async for message in (stage.hooks.watch(messages) if mode == "watch" else messages)]

    answers = await asyncio.gather(ask("priya", "sam"), ask("sam", "priya"))
    await stage.__aexit__()
    assert all(isinstance(messages[-1], ResultMessage) for messages in answers)
    assert Log(sess).people == {f"{user} {n}": {user} for user in ("priya", "sam") for n in (1, 2)}


@pytest.mark.parametrize("strict", [False, True])
async def test_a_log_that_cannot_be_written(sess, mode, strict):
    async with Stage(sess, mode=mode, hansard_hooks=HansardHooks(sess, strict=strict)) as stage:
        await stage.ask("priya", "go", work("recorded"))
        sess.close()
        result = await stage.ask("sam", "go", work("unrecorded"))
    assert not result.is_error
    assert stage.hooks.failures
    assert stage.ran == (["recorded"] if strict else ["recorded", "unrecorded"])
    assert ("could not record" in str(stage.requests[-1])) == strict


async def test_a_prompt_can_be_sent_again(sess, mode):
    async with Stage(sess, work("first"), DONE, work("retry"), mode=mode) as stage:
        prompt = stage.hooks.prompt("priya", "go")
        for _ in range(2):
            await stage.client.query(prompt)
            await stage.read()
    log = Log(sess)
    assert (log.people, log.messages) == ({"first": {"priya"}, "retry": {"priya"}}, [("priya", "go")])


async def test_an_ordinary_conversation_needs_no_correction(sess, mode):
    async with Stage(sess, mode=mode) as stage:
        stage.lanes["sub"].append(work("inner"))
        await stage.ask("priya", "go", [say("looking"), *work("alone")])
        queued = after(("sam", "one"), ("jordan", "two"), then=DONE)
        await stage.ask("priya", "go", after(("sam", "stop"), then=work("a")), work("cut in"), queued, work("merged"))
        await stage.read()
        await stage.ask("lee", "go", delegate("sub"))
    stage.hooks.close()
    log = Log(sess)
    assert (len(log.of("agent.action")), log.people["inner"], log.of("correction")) == (6, {"lee"}, [])


@pytest.mark.parametrize("mode", ["attach", "hooks", "bare"])
async def test_a_cli_with_our_hooks_is_not_given_the_logs_key(sess, monkeypatch, tmp_path, mode):
    HansardHooks(sess).matchers()  # which must change no other connection
    (key_file := tmp_path / "the-key-file").write_text("k" * 32)
    monkeypatch.setenv("HANSARD_KEY", "the-key-itself")
    monkeypatch.setenv("HANSARD_KEY_FILE", str(key_file))
    monkeypatch.setenv("ORDINARY", "passed-on")
    async with Stage(sess, mode=mode) as stage:
        await stage.ask("priya", "go", [use("Bash", command="env | grep -e ^HANSARD -e ^ORDINARY")])
    assert "passed-on" in str(stage.requests[-1])
    assert ("the-key" in str(stage.requests[-1])) == (mode == "bare")


@pytest.fixture
def set_transport(monkeypatch):
    """Gives a function that puts a later release's class in place of the SDK's private one."""
    _fit_connections.cache_clear()
    yield partial(monkeypatch.setattr, "claude_agent_sdk._internal.transport.subprocess_cli.SubprocessCLITransport")
    _fit_connections.cache_clear()


@pytest.mark.parametrize("transport", [None, type("Transport", (), {})], ids=["dropped", "takes no options"])
def test_losing_the_transport_gives_a_warning(sess, set_transport, transport):
    set_transport(transport)
    with pytest.warns(RuntimeWarning, match="use attach"):
        assert HansardHooks(sess).matchers()


def test_a_transport_with_other_parameters_still_gets_no_key(sess, set_transport):
    class Transport:
        def __init__(self, options, *, stdin=None):
            self.options = options

    set_transport(Transport)
    options = ClaudeAgentOptions(hooks=HansardHooks(sess).matchers())
    assert Transport(options).options.env["HANSARD_KEY"] == Transport(options=options).options.env["HANSARD_KEY"] == ""


async def test_a_large_result_is_written_off_the_event_loop(sess, mode, monkeypatch):
    threads, result = [], hansard.Action.result

    def spy(action, **fields):
        threads.append((threading.current_thread() is threading.main_thread(), len(str(fields["output"])) > 70_000))
        return result(action, **fields)

    monkeypatch.setattr(hansard.Action, "result", spy)
    picture = {"type": "image", "mimeType": "image/png", "data": noise_png()}
    async with Stage(sess, mode=mode) as stage:
        stage.returns["large"] = [picture]
        await stage.ask("priya", "go", work("large"), work("small"))
    assert (False, True) in threads
    assert (True, True) not in threads
    assert Log(sess).statuses == {"large": "ok", "small": "ok"}


def noise_png(side=200):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    noise = random.Random(1)
    rows = b"".join(b"\0" + noise.randbytes(3 * side) for _ in range(side))
    chunks = [
        (b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)),
        (b"IDAT", zlib.compress(rows)),
        (b"IEND", b""),
    ]
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks)).decode()


async def test_instrument(sess):
    stage = Stage(sess, work("a"), mode="bare")
    options = hansard.instrument(sess, hansard.instrument(sess, stage.prepare()))
    async for _ in query(prompt=HansardHooks.of(options).prompt(7, "go"), options=options):
        pass
    await stage.__aexit__()
    log = Log(sess)
    assert (log.people, len(log.of("agent.action"))) == ({"a": {"7"}}, 1)


def test_bad_arguments(sess):
    with pytest.raises(TypeError, match="attachments="):
        HansardHooks(sess).prompt("priya", [say("hello")])
    with pytest.raises(hansard.UsageError, match="no Hansard hooks"):
        HansardHooks.of(ClaudeAgentOptions())


def test_discovery_imports_no_sdk():
    script = """
import sys, hansard
[plugin] = [plugin for plugin in hansard.plugins() if plugin.name == "claude-sdk"]
assert (plugin.adapter.framework, plugin.problem) == ("claude-agent-sdk", None), plugin
assert "claude_agent_sdk" not in sys.modules
from hansard.adapters.claude_sdk import HansardHooks
assert HansardHooks is sys.modules["hansard_claude_sdk"].HansardHooks
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=240)


def test_the_example_runs_without_a_key_and_passes_no_environment_on(tmp_path):
    command = [sys.executable, ROOT / "examples" / "coding_agent.py"]
    env = os.environ | {"CLAUDE_CONFIG_DIR": str(tmp_path / "inherited")}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=240, check=True)
    assert not (tmp_path / "inherited").exists()
    assert [" ".join(line.split()) for line in done.stdout.splitlines()[:3]] == [
        "Write caused by priya; approved by lee",
        "mv hello.py greet.py one or more of priya, sam; approved by lee",
        "rm greet.py caused by jordan; denied by lee",
    ]
