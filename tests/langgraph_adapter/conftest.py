import pytest

from tests.langgraph_adapter.rig import Host


@pytest.fixture
def host(tmp_path):
    """A recording process. Every test that uses one also shows that nothing was lost or left to guesswork."""
    host = Host(tmp_path)
    yield host
    host.sess.close()
    log = host.log
    assert not log.of("gap")
    assert not [verdict for verdict in log.verdicts.values() if verdict.guessed or verdict.missing]


@pytest.fixture(params=["same process", "restarted"])
def later(request, host):
    """Call it between two runs, to try the second with and without the first one's memory."""
    return host.restart if request.param == "restarted" else lambda: None
