"""Each replica has a folder of its own. A small framework with shared state stands between them and the kit."""

import json
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, field
from random import Random

import pytest

import hansard
from hansard import UNKNOWN
from hansard.kit import Kit


@dataclass
class Thread:
    """What the framework stores. It does not know who wrote a message."""

    name: str = "ops"
    step: int = 0
    unanswered: list = field(default_factory=list)
    pending: list = field(default_factory=list)

    def say(self, kit, user, calls=(), ending="ok"):
        conversation, key = kit.conversation(self.name), f"m{self.step}"
        voices = [*self.restated(conversation), conversation.hear(user, "go", key=key)]
        run = conversation.begin(voices, after=self.step or None, at_rest=not self.unanswered)
        self.unanswered.append(key)
        self.go_on(run, calls, ending)

    def decide(self, kit, user, decision, calls=(), ending="ok", words=None):
        conversation = kit.conversation(self.name)
        said = [conversation.hear(user, words)] if words else []
        run = conversation.resume([*self.restated(conversation), *said], after=self.step)
        for key, args in self.pending if run.restating else ():
            run.restate_call("deploy", args, key=key)
        for key, args in self.pending:
            call, edit = run.open_call(key, name="deploy", args=args), {"to": user} if decision == "edited" else None
            call.review(user, decision, edit)
            call.finish("denied" if decision == "denied" else "ok", args=edit)
        self.go_on(run, calls, ending)

    def restated(self, conversation):
        keys = self.unanswered if conversation.is_behind(self.step or None) else ()
        return [
            conversation.recognise(key=key) or conversation.hear(None, "go", key=key, restated=True) for key in keys
        ]

    def go_on(self, run, calls, ending):
        self.step, self.pending = self.step + 1, list(calls)
        run.call("look", {"step": self.step}).finish()
        for key, args in calls:
            run.call("deploy", args, key=key)
        if not calls and ending == "ok":
            run.say("done")
            self.unanswered = []
        if ending != "killed":
            run.end("paused" if calls else ending, position=self.step)


@pytest.fixture
def replicas(tmp_path):
    with ExitStack() as stack:
        opened = (hansard.session(tmp_path / "all" / name, agent="bot", session_id="s") for name in "abc")
        yield [Kit(stack.enter_context(session)) for session in opened]


def outcome(view, name=None):
    return [
        (each.name, each.args, set(verdict.people), verdict.method, [r[:2] for r in verdict.reviews], each.status)
        for each in view.actions.values()
        for verdict in [each.verdict]
        if name in (None, each.name)
    ]


def play(seed, kits):
    random, places, thread = Random(seed), Random(-seed - 1), Thread(f"thread {seed}")
    for _ in range(7):
        keys = random.choice([[], [], [f"c{thread.step}"], [""], ["call_0"], ["", ""], ["call_0", "call_0"]])
        calls = [(key, {"to": random.choice(["prod", "test"])}) for key in keys]
        kit, user, ending = (
            places.choice(kits),
            random.choice(["ana", "bo", "cy"]),
            random.choice(["ok", "ok", "error"]),
        )
        if thread.pending:
            decision, words = random.choice(["approved", "denied", "edited"]), random.choice([None, None, "slowly"])
            thread.decide(kit, user, decision, calls, ending, words)
        else:
            thread.say(kit, user, calls, ending)


def test_200_threads_read_as_one_process_would_have_written_them(tmp_path, replicas):
    with hansard.session(tmp_path / "one", agent="bot") as single:
        kit = Kit(single)
        for seed in range(200):
            play(seed, [kit])
            play(seed, replicas)
    one, gathered = hansard.load(single.dir), hansard.load(tmp_path / "all")
    assert outcome(gathered) == outcome(one)
    said = [[(e.user_id, e.text) for e in view.events if e.type == "message"] for view in (one, gathered)]
    assert said[0] == said[1]
    assert not any(each.failures for each in replicas)
    for replica in replicas:  # alone, each names the right people or admits that it cannot
        truth = {(a.thread, a.args["step"]): a.verdict for a in one.actions.values() if a.name == "look"}
        for action in hansard.load(replica.session.dir).actions.values():
            if action.name == "look" and UNKNOWN not in action.verdict.people:
                assert set(action.verdict.people) == set(truth[action.thread, action.args["step"]].people)


@pytest.fixture
def approved(tmp_path, replicas):
    thread = Thread()
    thread.say(replicas[0], "ana", [("c1", {"to": "prod"})])
    thread.decide(replicas[1], "lee", "approved")
    return thread


DEPLOYED = ("deploy", {"to": "prod"}, {"ana"}, "explicit", [("lee", "approved")], "ok")


def test_each_log_alone_is_truthful(approved, replicas):
    [alone] = outcome(hansard.load(replicas[1].session.dir), "deploy")
    assert alone[2:] == ({UNKNOWN}, "turn_context", [("lee", "approved")], "ok")
    approved.say(replicas[0], "bo")
    assert outcome(hansard.load(replicas[0].session.dir))[-1][2] == {"bo", UNKNOWN}, "it may answer a reply elsewhere"


def test_every_reader_joins(approved, tmp_path):
    root = tmp_path / "all"
    view = hansard.load(root)
    assert outcome(view, "deploy") == [DEPLOYED]
    assert hansard.attribute(hansard.read_session(root)) == hansard.attribute(view.events) == view.verdicts
    assert [hit.id for hit in hansard.find(root, tool="deploy")] == list(view.actions)[1:2]
    restated = next(e for e in hansard.read_session(root) if e.type == "agent.action" and e.restated)
    assert hansard.explain(root, restated.id).verdict.sole_person == "ana"
    assert UNKNOWN not in "".join(hansard.transcript(root))
    hansard.write_report(root, tmp_path / "report.html")
    for format in ("csv", "sqlite", "jsonl"):
        hansard.export(root, format, tmp_path / f"out.{format}")
    rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert sum(row.get("name") == "deploy" for row in rows) == 1
    assert hansard.verify(root).ok
    assert len(outcome(hansard.load(root, raw=True), "deploy")) == 2


def test_a_follower_joins_what_arrives(tmp_path, replicas):
    thread, follower, verdicts = Thread(), hansard.Follower(tmp_path / "all"), {}
    for step in (
        lambda: thread.say(replicas[0], "ana", [("c1", {})]),
        lambda: thread.decide(replicas[1], "lee", "approved", [("c2", {})]),
        lambda: thread.decide(replicas[1], "kim", "denied"),
    ):
        step()
        verdicts |= {news.verdict.event_id: news.verdict for news in follower.poll() if news.verdict}
    assert verdicts == hansard.load(tmp_path / "all").verdicts


def test_a_repeated_id_is_not_joined_across_a_missing_log(tmp_path, replicas):
    thread, call = Thread(), ("call_0", {"to": "prod"})
    thread.say(replicas[0], "ana", [call])
    thread.say(replicas[2], "bo", [call])
    thread.decide(replicas[1], "lee", "approved")
    shutil.rmtree(replicas[2].session.dir)
    first, second = outcome(hansard.load(tmp_path / "all"), "deploy")
    assert (first[4:], second[2]) == (([], "paused"), {"ana", UNKNOWN})


def test_the_call_of_a_killed_run_is_joined(tmp_path, replicas):
    thread = Thread()
    thread.say(replicas[0], "ana", [("c1", {"to": "prod"})], "killed")
    thread.decide(replicas[1], "lee", "approved")
    assert outcome(hansard.load(tmp_path / "all"), "deploy") == [DEPLOYED]


def test_a_corrected_author_follows_the_join(approved, replicas, tmp_path):
    message = next(e for e in hansard.read_session(replicas[0].session.dir) if e.type == "message")
    replicas[0].session.correct(target_id=message.id, field="user_id", value="bea", user_id="admin")
    assert {verdict.people for verdict in hansard.load(tmp_path / "all").verdicts.values()} == {("bea",)}


def test_an_altered_end_is_not_believed(approved, replicas, tmp_path):
    replicas[0].session.close()
    path = replicas[0].session.path
    path.write_text(path.read_text().replace(':"ana"}', ':"eve"}'))
    assert list(hansard.load(tmp_path / "all").verdicts.values())[-1].sole_person is None


def test_erasing_a_person_reaches_what_was_restated_without_their_name(approved, replicas, tmp_path):
    for replica in replicas:
        replica.session.close()
    hansard.erase(tmp_path / "all", user="ana", by="dpo", reason="asked", apply=True)
    stored = "".join(path.read_text() for path in tmp_path.rglob("*.jsonl"))
    assert '"go"' not in stored
    assert '"prod"' not in stored
    assert [each[2:] for each in outcome(hansard.load(tmp_path / "all"), "deploy")] == [DEPLOYED[2:]]


def test_a_saved_state_keeps_its_own_people_and_calls_whatever_ran_since(sess):
    conversation = Kit(sess).conversation("t")
    for user, pauses in [("ana", True), ("bo", False), ("cy", True)]:
        run = conversation.begin([conversation.hear(user, "go")])
        if pauses:
            run.call("deploy", {}, key=f"for {user}")
        run.end("paused" if pauses else "ok", answered=True, position=user)

    run = Kit(sess).conversation("t").resume(after="ana", waiting=["for ana"])
    assert ([voice.user_id for voice in run.causes], [call.key for call in run.open_calls]) == (["ana"], ["for ana"])
    run.open_call("for ana").finish()
    run.end(answered=True, position="later")

    again = conversation.resume(after="ana", waiting=["for ana"])
    assert again.restating
    assert UNKNOWN in [voice.user_id for voice in again.causes]


@pytest.mark.parametrize(
    ("copies", "expected"),
    [(["nightly checks"], {"bo"}), (["ship my fix"], {"bo", UNKNOWN}), (["nightly checks"] * 2, {"bo", UNKNOWN})],
)
def test_an_untagged_copy_is_nobodys_only_if_it_is_a_scheduled_runs_prompt(tmp_path, copies, expected):
    with hansard.session(tmp_path, agent="bot", session_id="s") as sess:
        conversation = Kit(sess).conversation("ops")
        conversation.note_prompt("nightly checks")
        conversation.begin([], unprompted=True).end(answered=True)
    with hansard.session(tmp_path, agent="bot", session_id="s") as sess:
        conversation = Kit(sess).conversation("ops")
        for text in copies:
            conversation.hear(None, text, answered=True)
        call = conversation.begin([conversation.hear("bo", "yes")]).call("deploy", {"target": "eu"})
    assert set(hansard.load(sess.dir).verdicts[call.ref.id].people) == expected
