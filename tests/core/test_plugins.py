"""The plugin system, with real plugins found through real entry points."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

import hansard
from hansard.hookspecs import AdapterInfo, hookimpl
from hansard.kit import Kit
from tests.support.logs import cli


class Ticket:
    __slots__ = ()


class Plugin:
    @hookimpl
    def hansard_serialize(self, value):
        return {"ticket": 7, "password": "correct-horse"} if isinstance(value, Ticket) else None

    @hookimpl
    def hansard_resolve_user(self, framework, message):
        return message["from"] if framework == "toy" else None

    @hookimpl
    def hansard_instrument(self, session, target):
        return (session, target) if isinstance(target, Ticket) else None


@pytest.fixture
def plugin():
    manager = hansard.plugin_manager()
    manager.register(Plugin(), "toy")
    yield
    manager.unregister(name="toy")


def python(code, **options):
    return subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, **options)


@pytest.mark.usefixtures("plugin")
class TestHooks:
    def test_serialized_objects_are_then_redacted(self, sess):
        sess.turn().action(name="open", args={"what": Ticket()})
        what = hansard.load(sess.dir).events[-1].args["what"]
        assert what["ticket"] == 7
        assert what["password"].startswith("[REDACTED")

    def test_a_host_can_name_senders(self, sess):
        kit = Kit(sess)
        assert [kit.resolve_user(name, {"from": 12}) for name in ("toy", "other")] == ["12", hansard.UNKNOWN]

    def test_a_hook_that_raises_leaves_the_sender_unknown(self, sess):
        with pytest.warns(RuntimeWarning, match="KeyError"):
            assert Kit(sess).resolve_user("toy", {}) == hansard.UNKNOWN

    def test_a_hook_that_raises_hides_no_other_plugins(self, sess):
        class Faulty:
            @hookimpl
            def hansard_resolve_user(self):
                raise KeyError

        hansard.plugin_manager().register(Faulty(), "faulty")
        try:
            with pytest.warns(RuntimeWarning, match="'faulty'"):
                assert Kit(sess).resolve_user("toy", {"from": "sam"}) == "sam"
        finally:
            hansard.plugin_manager().unregister(name="faulty")

    def test_instrument_picks_the_adapter(self, sess):
        ticket = Ticket()
        assert hansard.instrument(sess, ticket) == (sess, ticket)
        with pytest.raises(hansard.UsageError, match="recognises a dict"):
            hansard.instrument(sess, {})


def test_an_adapter_reports_its_frameworks_health():
    assert AdapterInfo.of("a", "pytest", oldest=(1, 0)) == ("a", "pytest", pytest.__version__, None)
    assert "999.1 or later" in AdapterInfo.of("a", "pytest", oldest=(999, 1)).problem
    assert "not installed" in AdapterInfo.of("a", "no-such-framework", oldest=(1,)).problem


def test_a_broken_plugin_gets_a_warning_and_the_rest_load(tmp_path):
    header = "from hansard.hookspecs import hookimpl\n@hookimpl\n"
    (tmp_path / "a_broken.py").write_text("import no_such_module")
    (tmp_path / "b_misspelt.py").write_text(header + "def hansard_serialize(thing): return 1")
    (tmp_path / "c_sound.py").write_text(header + "def hansard_exporters(): return {'toy': print}")
    (info := tmp_path / "toys-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toys\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[hansard]\na = a_broken\nb = b_misspelt\nc = c_sound\n")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    listing = cli("plugins", "--json", env=env)
    found = {plugin["name"]: plugin for plugin in json.loads(listing.stdout)["plugins"]}
    assert "no_such_module" in found["a"]["problem"]
    assert "thing" in found["b"]["problem"]
    assert (found["c"]["formats"], found["c"]["problem"], listing.returncode) == (["toy"], None, 1)
    assert "export --format toy" in cli("plugins", env=env).stdout
    called = python("import hansard; print(hansard.plugin_manager().hook.hansard_serialize(value=0))", env=env)
    assert called.stdout == "None\n"
    assert "plugin 'a' failed" in called.stderr


def test_nothing_heavy_is_imported_until_it_is_needed(tmp_path):
    done = python(
        """
        import sys, hansard, hansard.kit
        heavy = {"langgraph", "langchain_core", "crewai", "claude_agent_sdk", "opentelemetry", "distributed"}
        hansard.session(agent="a").note("hello")
        print(sorted({"pluggy", *heavy} & set(sys.modules)))
        hansard.plugins()
        print(sorted(heavy & set(sys.modules)))
        """,
        cwd=tmp_path,
    )
    assert (done.stdout, done.stderr) == ("[]\n[]\n", "")


def test_without_pluggy_the_core_works_and_names_the_extra(tmp_path):
    done = python(
        """
        import sys
        sys.modules["pluggy"] = None
        import hansard, hansard._cli
        class Thing: pass
        hansard.session(agent="a").turn().action(name="x", args={"thing": Thing()})
        print(hansard._cli.main(["inspect", "sessions"]), hansard._cli.main(["plugins"]))
        """,
        cwd=tmp_path,
    )
    assert done.stdout.endswith("0 2\n")
    assert done.stderr == "hansard: plugins need pluggy: pip install 'hansard-core[plugins]'\n"


@pytest.mark.parametrize("name", ["langgraph", "crewai", "claude_sdk", "pydantic_ai", "openai_agents"])
def test_a_missing_adapter_names_its_package(name):
    done = python(f"import sys; sys.modules['hansard_{name}'] = None; import hansard.adapters.{name}")
    assert done.stderr.endswith(f"pip install hansard-{name.replace('_', '-')}\n")
