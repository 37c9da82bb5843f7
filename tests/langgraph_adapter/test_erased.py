"""A thread goes on after an erasure, although its checkpoint still holds the words."""

import hansard
from examples.scripted_model import ask
from tests.langgraph_adapter.rig import APPROVE, agent, decide, gated, said


def erase(host, user):
    host.sess.close()
    hansard.erase(host.root, user=user, by="lee", reason="their request", apply=True)
    host.restart()


def test_erased_words_are_not_recorded_again_from_the_checkpoint(host):
    bot = agent("noted", ask("work", "c1", job="restart search"), "done")
    host.send(bot, said("priya", "I live at Quince Lane"))
    erase(host, "priya")
    host.send(bot, said("sam", "work on this job: restart search"))
    assert [user for user, _ in host.log.messages] == ["priya", "sam"]
    assert not any(b"Quince" in path.read_bytes() for path in host.sess.dir.iterdir())
    assert host.log.people("restart search") == {"sam"}


def test_a_paused_call_keeps_its_review_and_allows_for_an_unseen_edit(host):
    bot = gated(ask("drop", "c1", job="a"), "done")
    host.send(bot, said("priya"))
    erase(host, "priya")
    host.resume(bot, decide(APPROVE), "lee")
    [action] = host.log.actions
    verdict = host.log.verdicts[action.id]
    assert (verdict.people, verdict.reviews[-1][:2]) == (("priya", hansard.UNKNOWN), ("lee", "approved"))
    assert host.log.statuses(action) == ["paused", "ok"]
