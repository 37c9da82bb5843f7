"""Months of one session, by playing the hook events of one real exchange over and over with new ids."""

import gc
import json
import re

from hansard_claude_sdk import HansardHooks
from tests.claude_adapter.stage import Stage, delegate, hook, work

LIMITS = {
    "hansard.kit._kit": ["MAX_VOICES"],
    "hansard.kit._state": ["MAX_VOICES", "MAX_TEXTS", "MAX_OPEN_RUNS"],
    "hansard_claude_sdk._tool_calls": ["MAX_OPEN", "MAX_IDS"],
    "hansard_claude_sdk._prompts": ["MAX_WAITING"],
    "hansard_claude_sdk._causes": ["MAX_REVISABLE"],
    "hansard.kit._causes": ["MAX_CAUSES"],
    "hansard_claude_sdk._transcript_rows": ["MAX_SUBAGENTS"],
    "hansard_claude_sdk._subagents": ["MAX_TASKS"],
    "hansard_claude_sdk._turns": ["MAX_TURNS"],
}


async def test_memory_is_bounded(sess, monkeypatch):
    events = []
    spies = {name: hook(name, events.append)[name] for name in HansardHooks(sess).matchers()}
    async with Stage(sess, mode="bare", hooks=spies) as stage:
        stage.lanes["sub"].append(work("inner"))
        await stage.ask(None, "go", work("a"), delegate("sub"))
    recording = json.dumps(events)
    fresh = re.compile(
        "|".join({v for e in events for k, v in e.items() if k in ("prompt_id", "agent_id", "tool_use_id")})
    )
    for module, names in LIMITS.items():
        for name in names:
            monkeypatch.setattr(f"{module}.{name}", 20)
    hooks = HansardHooks(sess)
    matchers, sizes = hooks.matchers(), []
    for number in range(1, 401):
        for user, text in [("priya", "go"), ("sam", f"/never-reaches-a-hook {number}")]:
            assert [frame async for frame in hooks.prompt(user, text)]
        played = json.loads(fresh.sub(rf"\g<0>-{number}", recording))
        for event in played if number % 4 else played[:-2]:  # some turns are interrupted
            await matchers[event["hook_event_name"]][0].hooks[0](event, None, None)
        if number % 200 == 0:
            gc.collect()
            sizes.append(sum(str(type(each).__module__).startswith("hansard") for each in gc.get_objects()))
    assert not hooks.failures
    assert sizes[1] <= sizes[0]
