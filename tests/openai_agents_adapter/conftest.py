import pytest

from hansard_openai_agents import HansardRunner


@pytest.fixture
def runner(sess):
    made = HansardRunner(sess)
    yield made
    assert made.failures == 0


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def streamed(request):
    return request.param
