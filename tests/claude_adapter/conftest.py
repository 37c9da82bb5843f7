import asyncio
import inspect

import pytest

pytest.importorskip("claude_agent_sdk")


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs the async tests here. The time limit only turns a hang into a failure."""
    test = pyfuncitem.obj
    if inspect.iscoroutinefunction(test):
        pyfuncitem.obj = lambda **fixtures: asyncio.run(asyncio.wait_for(test(**fixtures), 240))
    return (yield)


@pytest.fixture(autouse=True)
def default_buffer(monkeypatch):
    """`matchers` raises the SDK's default for the whole process, so each test gets the SDK's own back."""
    monkeypatch.setattr("claude_agent_sdk._internal.transport.subprocess_cli._DEFAULT_MAX_BUFFER_SIZE", 1 << 20)


@pytest.fixture(params=["watch", "hooks"])
def mode(request):
    return request.param
