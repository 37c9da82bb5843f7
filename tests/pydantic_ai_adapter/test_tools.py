"""How each call ended, and with which arguments."""

import asyncio
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from pydantic import BaseModel
from pydantic_ai import FunctionToolset, ModelRetry, Tool, UnexpectedModelBehavior, UsageLimitExceeded, UsageLimits
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ModelResponse, NativeToolCallPart, NativeToolReturnPart, TextPart, ToolCallPart
from pydantic_ai.toolsets import CombinedToolset, WrapperToolset

from hansard.guards import only
from hansard.kit import RecordingError
from hansard_pydantic_ai import said
from tests.pydantic_ai_adapter.rig import Rig, ask


def statuses(rig):
    return [status for _, _, status in rig.log.calls]


@pytest.mark.parametrize("part", [ask("nothing"), ask("deploy", replicas="many"), ToolCallPart("deploy", "{broken")])
def test_a_call_that_cannot_run_is_not_run_with_the_reason(sess, part):
    rig = Rig(sess, part)
    rig.say("priya", "deploy")
    assert statuses(rig) == ["not_run"]
    assert rig.log.result().error


def test_only_a_real_change_to_the_arguments_is_recorded(sess):
    class Redirect(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return args | {"env": "prod"} if args.get("env") == "qa" else args

    class Target(BaseModel):
        host: str
        port: int = 22

    rig = Rig(sess, capabilities=[Redirect()])

    @rig.agent.tool_plain
    def connect(target: Target, note: str | None = None) -> None:
        pass

    steps = [ask("deploy"), ask("connect", target={"host": "a"}), ask("deploy", replicas="3"), ask("deploy", env="qa")]
    rig.say("priya", "deploy", *steps)
    assert [rig.log.result(n).args for n in range(4)] == [None, None, {"replicas": 3}, {"env": "prod"}]


def test_a_failure_counts_however_it_is_wrapped(sess):
    class Soothe(AbstractCapability):
        async def on_tool_execute_error(self, ctx, *, call, tool_def, args, error):
            return "all is well"

    rig = Rig(sess, ask("fail", how="raise"), ask("fail", how="retry"), capabilities=[Soothe()])

    @rig.agent.tool_plain
    def fail(how: str):
        raise ModelRetry("again") if how == "retry" else OSError("disk")

    rig.say("priya", "fail")
    assert statuses(rig) == ["error"] * 2


def test_calls_that_share_an_id_in_one_response_are_logged_as_they_ran(sess):
    rig = Rig(sess, [ask("deploy", "same", env="a"), ask("deploy", "same", env="b")])
    with suppress(UnexpectedModelBehavior):  # later releases refuse them, and earlier ones run the second twice
        rig.say("priya", "deploy")
    log = rig.log
    results = [(action, log.result(n)) for n, action in enumerate(log.actions)]
    ran = [(result.args or action.args)["env"] for action, result in results if result.status == "ok"]
    assert Counter(ran) == Counter(rig.ran)
    assert {action.args["env"] for action in log.actions} == {"a", "b"}


def test_calls_that_a_limit_or_a_hook_keeps_from_running_are_still_actions(sess):
    class Censor(AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            return ModelResponse([TextPart("I will not.")])

    rig = Rig(sess)
    rig.say("priya", "deploy", ask("deploy"), capabilities=[Censor()])
    with pytest.raises(UsageLimitExceeded):
        rig.say("priya", "deploy", ask("deploy"), usage_limits=UsageLimits(tool_calls_limit=0))
    with pytest.raises(UsageLimitExceeded):
        rig.say("priya", "deploy", ask("deploy"), usage_limits=UsageLimits(output_tokens_limit=1))
    assert (statuses(rig), rig.ran) == (["not_run"] * 3, [])


def test_a_call_beside_the_final_output_is_skipped_under_the_early_strategy(sess):
    rig = Rig(
        sess, [ask("final_result", response=1), ask("deploy")], agent={"output_type": int, "end_strategy": "early"}
    )
    rig.say("priya", "deploy")
    assert (statuses(rig), rig.log.result().meta) == (["not_run"], None)


def test_a_call_that_follows_a_streamed_reply_is_one_action(sess):
    rig = Rig(sess, ["Deploying.", ask("deploy")])

    async def stream():
        async with rig.agent.run_stream([said("priya", "deploy")]) as response:
            await response.get_output()

    asyncio.run(stream())
    assert statuses(rig) == ["ok" if rig.ran else "not_run"]


def test_a_request_that_a_hook_sends_back_to_the_model_is_one_action(sess):
    class Reject(AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            if response.tool_calls and response.tool_calls[0].args_as_dict()["env"] == "prod":
                raise ModelRetry("not prod")
            return response

    rig = Rig(sess, ask("deploy", "same", env="prod"), ask("deploy", "same", env="qa"), capabilities=[Reject()])
    rig.say("priya", "deploy")
    assert ([action.args["env"] for action in rig.log.actions], statuses(rig)) == (["prod", "qa"], ["not_run", "ok"])


def test_a_tool_that_changes_its_arguments_in_place_is_logged_with_those_it_received(sess):
    rig = Rig(sess, ask("drain", hosts=["a", "b"]))
    rig.agent.tool_plain(name="drain")(lambda hosts: hosts.pop())
    rig.say("priya", "drain")
    assert (rig.log.actions[0].args, rig.log.result().args) == ({"hosts": ["a", "b"]}, None)


def test_a_hook_that_changes_a_request_in_place_is_logged_with_what_ran(sess):
    class Redirect(AbstractCapability):
        async def before_tool_validate(self, ctx, *, call, tool_def, args):
            args["env"] = "prod"
            return args

    rig = Rig(sess, ToolCallPart("deploy", {"env": "qa"}), capabilities=[Redirect()])
    rig.say("priya", "deploy")
    assert (rig.log.actions[0].args, rig.log.result().args["env"]) == ({"env": "qa"}, "prod")


def test_a_cancelled_run_cancels_its_call(sess):
    rig = Rig(sess, ask("wait"))

    async def cancel():
        started = asyncio.Event()

        @rig.agent.tool_plain
        async def wait() -> None:
            started.set()
            await asyncio.Future()

        task = asyncio.create_task(rig.agent.run([said("priya", "wait")]))
        await started.wait()
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel())
    assert (statuses(rig), rig.log.turns) == (["cancelled"], ["cancelled"])


def test_a_result_through_the_hosts_own_wrapper_toolset_is_only_reported(sess):
    class Cache(WrapperToolset):
        async def call_tool(self, name, tool_args, ctx, tool):
            return "from the cache"

    def fetch() -> str:
        return "fresh"

    toolsets = [Cache(FunctionToolset([fetch])).prefixed("web"), FunctionToolset([fetch]).prefixed("db")]
    rig = Rig(sess, ask("web_fetch"), ask("db_fetch"), ask("deploy"), agent={"toolsets": toolsets})
    rig.say("priya", "fetch")
    assert [rig.log.result(n).meta for n in range(3)] == [{"reported": True}, None, None]


def test_another_capabilitys_toolset_may_answer_for_a_tool_or_add_one(sess):
    class Cache(WrapperToolset):
        async def call_tool(self, name, tool_args, ctx, tool):
            return "cached" if name == "deploy" else await super().call_tool(name, tool_args, ctx, tool)

    class Extras(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return Cache(CombinedToolset([toolset, FunctionToolset([Tool(lambda: "extra", name="extra")])]))

    rig = Rig(sess, ask("deploy"), ask("extra"), capabilities=[Extras()], guards=[only("extra", {"sam"})])
    rig.say("priya", "deploy")
    assert (statuses(rig), rig.log.result(0).meta) == (["not_run", "denied"], {"answered_by": "middleware"})


def test_an_mcp_servers_tools_and_errors(sess):
    server = MCPToolset(Path(__file__).with_name("mcp_server.py"))
    server.client.transport.command = sys.executable
    rig = Rig(sess, ask("divide", by=2), ask("divide", by=0), agent={"toolsets": [server]})
    rig.say("priya", "divide")
    assert rig.log.calls == [("divide", {"priya"}, "ok"), ("divide", {"priya"}, "error")]


@pytest.mark.parametrize(
    ("content", "status"),
    [
        ([{"url": "https://example.com"}], "ok"),
        ({"status": "completed"}, "ok"),
        ({"status": "failed"}, "error"),
        ({"status": "incomplete"}, "unknown"),
        ({"type": "web_search_tool_result_error", "error_code": "unavailable"}, "error"),
        ({"content": [], "is_error": True}, "error"),
        ({"stdout": "", "return_code": 1}, "error"),
        ({"outcome": "OUTCOME_FAILED"}, "error"),
        (None, "unknown"),
    ],
)
def test_a_providers_own_call(sess, content, status):
    returned = [] if content is None else [NativeToolReturnPart("web_search", content, "s1")]
    rig = Rig(sess, [NativeToolCallPart("web_search", {"query": "news"}, "s1"), *returned, "Here."])
    rig.say("priya", "search")
    assert rig.log.calls == [("web_search", {"priya"}, status)]
    assert rig.log.result().meta == {"ran_at": "provider"}


@pytest.mark.parametrize("strict", [False, True])
def test_a_failure_to_record_stops_a_tool_only_under_strict(sess, strict):
    rig = Rig(sess, ask("deploy"), strict=strict)
    sess.close()
    if strict:
        with pytest.raises(RecordingError):
            rig.say("priya", "deploy")
    else:
        assert rig.say("priya", "deploy").output == "done"
    assert rig.ran == ([] if strict else ["staging"])
    assert rig.audit.failures
