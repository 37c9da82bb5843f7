import pytest

from tests.slack_bot.workspace import WebApi, Workspace


@pytest.fixture
def slack(tmp_path):
    with WebApi() as api:
        workspace = Workspace(api, tmp_path)
        workspace.start()
        yield workspace
        workspace.stop()
        api.shutdown()
    assert not workspace.script, "the model had replies left"
