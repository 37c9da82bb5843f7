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


@pytest.fixture(params=["watch", "hooks"])
def mode(request):
    return request.param
