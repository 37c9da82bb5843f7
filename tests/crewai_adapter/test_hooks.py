"""Which hooks get a run, what they leave behind, and the package around them."""

import copy
import gc
import pickle
import subprocess
import sys
import tomllib
import weakref
from pathlib import Path

import pytest
from crewai import Flow
from crewai.events import crewai_event_bus, stream_context
from crewai.flow import start
from crewai.hooks import clear_all_global_hooks
from crewai.hooks.dispatch import InterceptionPoint, get_hooks

import hansard
from hansard_crewai import HansardCrewHooks, _plugin, _scopes
from hansard_crewai._saved import IdentityMap
from tests.crewai_adapter.support import DURING, Model, agent, crew, endings, events, task, who

ROOT = Path(__file__).parents[2]


@pytest.fixture
def other(tmp_path):
    with hansard.session(tmp_path / "other", agent="other-bot", session_id="s1") as opened:
        yield opened


@pytest.fixture
def theirs(other):
    opened = HansardCrewHooks(other)
    yield opened
    opened.close()


def test_two_sessions_never_see_one_anothers_runs(sess, hooks, other, theirs):
    DURING["a"] = lambda: crew().kickoff({"job": theirs.said("lee", "do:inner")}).raw
    with hooks.speaker("priya"):
        crew().kickoff({"job": "do:a do:b"})
    with theirs.speaker("sam"):
        crew().kickoff({"job": "do:c"})
    agent().kickoff(theirs.said("sam", "do:d"))
    assert who(sess) == [("a", "priya"), ("b", "priya")]
    assert who(other) == [("inner", "lee"), ("c", "sam"), ("d", "sam")]


def test_words_from_another_session_are_unknown_here(sess, hooks, theirs):
    crew("{a} {b}").kickoff({"a": hooks.said("priya", "do:a"), "b": theirs.said("sam", "a private matter")})
    assert who(sess) == [("a", "priya ?")]
    assert "private" not in sess.path.read_text()


def test_a_run_that_nobody_claims_is_warned_of(sess, hooks, other, theirs):
    with pytest.warns(RuntimeWarning, match="none claims it"):
        crew("do:a").kickoff()
    assert who(sess) == who(other) == []


def test_a_with_block_claims_untagged_runs(sess, other, theirs):
    with HansardCrewHooks(sess):
        crew("do:a").kickoff()
    assert (who(sess), who(other)) == ([("a", "?")], [])


def test_the_runs_of_closed_hooks_go_to_no_others(sess, hooks, other, theirs):
    late = hooks.said("priya", "do:c")
    DURING["a"] = hooks.close
    with pytest.warns(RuntimeWarning, match="closed"):
        crew("{job}", "do:next").kickoff({"job": hooks.said("priya", "do:a do:b")})
    with pytest.warns(RuntimeWarning, match="closed"):
        crew().kickoff({"job": late})
    assert (who(sess), endings(sess), who(other)) == ([("a", "priya")], ["cancelled"], [])


class Small(Flow):
    @start()
    def begin(self):
        agent().kickoff("do:a")


@pytest.mark.parametrize(
    ("make", "given"), [(lambda: crew("do:a"), None), (agent, "do:a"), (Small, None)], ids=["crew", "agent", "flow"]
)
def test_an_instrumented_target_is_claimed(sess, other, theirs, make, given):
    target = make()
    hooks = hansard.instrument(sess, target)
    target.kickoff(given)
    hooks.close()
    assert isinstance(hooks, HansardCrewHooks)
    assert (who(sess), who(other)) == ([("a", "?")], [])


def test_a_plugin_may_say_who_sent_untagged_inputs(sess, hooks):
    from hansard.hookspecs import hookimpl

    class Resolver:
        @hookimpl
        def hansard_resolve_user(self, framework, message):
            return message["sender"] if framework == "crewai" else None

    name = hansard.plugin_manager().register(Resolver())
    try:
        crew().kickoff({"job": "do:a", "sender": "priya"})
    finally:
        hansard.plugin_manager().unregister(name=name)
    assert who(sess) == [("a", "priya")]


def test_closing_removes_everything(sess):
    def registered():
        return [get_hooks(point) for point in InterceptionPoint], stream_context._stream_sinks.get()

    before = registered()
    with HansardCrewHooks(sess) as hooks, hooks.speaker("priya"):
        crew("do:a").kickoff()
    hooks.close()
    bare = HansardCrewHooks(sess)
    crew("do:b").kickoff()
    bare.close()
    crew("do:c").kickoff()
    assert registered() == before
    assert who(sess) == [("a", "priya"), ("b", "?")]


def test_a_host_that_clears_its_hooks_loses_no_calls(sess, hooks):
    clear_all_global_hooks()
    crew().kickoff({"job": hooks.said("priya", "do:a")})
    assert who(sess) == [("a", "priya")]


def test_the_model_sees_what_it_would_without_the_hooks(sess):
    seen = []

    class Spy(Model):
        def call(self, messages, *args, **kwargs):
            seen.append([message["content"] for message in messages])
            return super().call(messages, *args, **kwargs)

    def play(text):
        seen.clear()
        result = crew(*(task(each, agent(llm=Spy())) for each in ("{job}", "do:bad"))).kickoff({"job": text})
        return result.raw, list(seen)

    bare = play("do:a")
    with HansardCrewHooks(sess) as hooks:
        assert play(hooks.said("priya", "do:a")) == bare


def test_tagged_text_is_a_string(sess, hooks):
    said = hooks.said(101, "hello")
    assert said == "hello"
    assert copy.deepcopy(said) is said
    assert type(pickle.loads(pickle.dumps(said))) is str
    assert [message.user_id for message in events(sess, "message")] == ["101"]
    with pytest.raises(TypeError, match="must be a str"):
        hooks.said("priya", 5)


def test_nothing_is_held_for_a_finished_run(sess, hooks):
    shared, scopes = crew(), weakref.WeakSet()
    DURING["a"] = lambda: scopes.update([use := _scopes.current(), use.outer, use.outer.outer])
    for n in range(5):
        with hooks.speaker(f"user{n}"):
            shared.kickoff({"job": "do:a"})
    crewai_event_bus.flush()
    gc.collect()
    assert len(who(sess)) == 5
    assert len(scopes) <= 3  # an idle thread of CrewAI's may still have the context of the last one


def test_what_is_remembered_of_a_task_goes_with_the_task():
    table, remembered = IdentityMap(), task("do:a")
    value = weakref.ref(table.put(remembered, {"priya"}))
    assert table.get(remembered) == {"priya"}
    del remembered
    gc.collect()
    assert value() is None


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_discovery_imports_no_framework():
    check = "[it] = [p for p in hansard.plugins() if p.name == 'crewai']; print(it.problem, 'crewai' in sys.modules)"
    assert python("-c", f"import sys, hansard, hansard_crewai; {check}").split() == ["None", "False"]


def test_the_name_is_in_both_places():
    from hansard.adapters import crewai as forwarded

    assert forwarded.HansardCrewHooks is HansardCrewHooks


def test_the_oldest_version_is_stated_alike_everywhere():
    oldest = ".".join(map(str, _plugin.OLDEST))
    project = tomllib.loads((ROOT / "packages/hansard-crewai/pyproject.toml").read_text())["project"]
    assert any(requirement.startswith(f"crewai>={oldest}") for requirement in project["dependencies"])
    assert oldest in (ROOT / "docs/crewai.md").read_text()


def test_the_example_turns_telemetry_off_by_itself(monkeypatch):
    for name in ("CREWAI_DISABLE_TELEMETRY", "CREWAI_TRACING_ENABLED", "CREWAI_DISABLE_VERSION_CHECK"):
        monkeypatch.delenv(name)
    script = f"""
import atexit, os, runpy, sys
sys.path[:0] = {[str(ROOT / "examples"), str(ROOT)]}
from tests.support.offline import forbid_outside_connections
attempts = forbid_outside_connections()
atexit.register(lambda: attempts and os._exit(3))
runpy.run_path({str(ROOT / "examples/crew.py")!r}, run_name="__main__")
"""
    printed = python("-c", script)
    assert "restart {'service': 'payments'}: caused by priya" in printed
    assert "deploy {'target': 'staging'}: one or more of" in printed
