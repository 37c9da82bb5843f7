from contextlib import ExitStack

import pytest

import hansard
from hansard.kit import Kit


@pytest.fixture
def new_kit(tmp_path):
    """Each call gives a kit with a writer of its own in one session, as another process would have."""
    with ExitStack() as stack:
        yield lambda **options: Kit(
            stack.enter_context(hansard.session(tmp_path, agent="bot", session_id="s")), **options
        )
