"""Cuts the tests off from the outside before any framework is imported.

Frameworks read keys and telemetry settings from the environment, and the Claude Agent SDK hands all of it to its CLI.
So the environment is rebuilt from nothing, and a connection to anywhere but loopback fails the test that made it.
"""

import atexit
import os
import shutil
import sys
import tempfile

import pytest
from hypothesis import settings

from tests.support.offline import environment, forbid_outside_connections

_home = tempfile.mkdtemp(prefix="hansard-home-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
_kept = {name: value for name, value in os.environ.items() if name.startswith(("PYTEST_", "HANSARD_TEST_"))}
_clean = environment(_home, [os.path.dirname(sys.executable), *os.get_exec_path()])
os.environ.clear()
os.environ.update(_clean | _kept)
_attempts = forbid_outside_connections()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_outside_connection():
    yield
    attempts, _attempts[:] = list(_attempts), []
    assert not attempts, "the test tried to reach the outside"


@pytest.fixture
def sess(tmp_path):
    """An open session, in `tmp_path / "sessions"`."""
    import hansard

    with hansard.session(tmp_path / "sessions", agent="test-bot", session_id="s1") as opened:
        yield opened
