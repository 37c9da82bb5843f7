"""A realtime session runs the hooks for runs and tools, and shows nobody's speech to any hook."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from pydantic_ai.messages import ModelRequest, UserPromptPart
from pydantic_ai.realtime import RealtimeModel
from pydantic_ai.realtime.codec import RealtimeConnection, ResponseDone, ToolCall, ToolResult

from hansard import UNKNOWN
from hansard_pydantic_ai import said
from tests.pydantic_ai_adapter.rig import Rig


class Connection(RealtimeConnection):
    """Asks for `deploy` once someone has spoken, and ends when it has the result."""

    def __init__(self):
        self.spoken, self.answered = asyncio.Event(), asyncio.Event()

    async def send(self, content):
        (self.answered if isinstance(content, ToolResult) else self.spoken).set()

    async def __aiter__(self):
        await self.spoken.wait()
        yield ToolCall("call_1", tool_name="deploy", args="{}")
        await self.answered.wait()
        yield ResponseDone()

    def frames(self):
        """Later releases read this in place of the events."""
        from pydantic_ai.realtime.lifecycle import InferredLifecycle

        return InferredLifecycle(transcribes=False).frames(self)


class Voice(RealtimeModel):
    model_name = system = "scripted"

    @property
    def profile(self):
        return {**super().profile, "supports_session_seeding": True}

    @asynccontextmanager
    async def connect(self, **options):
        yield Connection()


@pytest.mark.filterwarnings("ignore:Capability .* realtime sessions never call")
@pytest.mark.parametrize("earlier", [[], ["priya"]])
def test_whoever_speaks_in_a_realtime_session_is_unknown(sess, earlier):
    rig = Rig(sess, agent={"output_type": str})
    history = [ModelRequest([UserPromptPart([said(user, "hello")])]) for user in earlier]

    async def main():
        async with rig.agent.realtime(Voice(), message_history=history, conversation_id="ops").session() as session:
            await session.send("deploy, says someone else")
            async for _ in session:
                pass

    asyncio.run(main())
    assert rig.log.calls == [("deploy", {*earlier, UNKNOWN}, "ok")]
