"""What the adapter writes outside an event's content."""

import hansard
from examples.scripted_openai_model import ask
from hansard_openai_agents import HansardRunner
from tests.openai_agents_adapter.support import agent_of, events, run, tool_of


def positions(root, code):
    """Return the positions of a run that ends in a reply, and of one that pauses at a call."""
    call = ask("unlock", "call_1", target=code)
    agent = agent_of(f"Noted {code}.", call, tools=[tool_of("unlock", needs_approval=True)])
    with hansard.session(root, agent="bot") as sess:
        for _ in range(2):
            run(HansardRunner(sess), agent, f"the door code is {code}", user="bo")
    return [end.position for end in events(sess, "turn.end")]


def test_a_position_cannot_confirm_a_guess_at_erased_words(tmp_path):
    found = positions(tmp_path / "real", "4471")
    assert len(set(found) - {None}) == 2
    assert positions(tmp_path / "other", "9028") == found
