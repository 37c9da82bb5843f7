"""The live verdict takes shortcuts, and must still name everyone whom a reading of the whole log names."""

from random import Random

import pytest

import hansard
from hansard._attribution.tracing import words
from hansard._queries import live
from hansard._store import threads
from hansard.guards import for_tools
from hansard.kit import Kit
from tests.kit.support import begin, reply
from tests.kit.test_guards import STAFF, asked, refusal

BUILD = {"build": 4711}


def propose(kit):
    """Have jordan ask for a deployment, which the agent offers to make."""
    run = asked(kit, ("jordan", "deploy build 4711"))
    run.say("Shall I deploy build 4711?")
    run.end()


def is_listed_by_check(kit):
    return len(list(hansard.check(kit.session.dir, [STAFF]))) == 1


@pytest.mark.parametrize("link", ["call", "reply"])
def test_an_earlier_request_is_followed_through_a_cut_in_and_a_pause(new_kit, monkeypatch, link):
    monkeypatch.setattr(threads, "RECENT_MESSAGES", 3)
    kit = new_kit()
    for _ in range(6):
        reply(begin(kit, "priya"))
    propose(kit)
    run = asked(kit, ("priya", "yes"))
    run.call("build", BUILD).finish()
    if link == "call":
        run.add(run.conversation.hear("priya", "and deploy 4712"))
        run.call("deploy", {"build": 4712}, key="c")
    run.end("paused")
    run = (kit := new_kit(guards=[STAFF])).conversation("ops").resume()
    if link == "reply":
        run.say("Built.")
        run.add(run.conversation.hear("priya", "and deploy 4712"))
    call = run.call("deploy", {"build": 4712})
    assert "jordan" in refusal(call)
    assert "jordan" in hansard.load(kit.session.dir).verdicts[call.ref.id].people


def test_unlogged_words_count_behind_a_launcher_that_is_cited_beside_a_message(new_kit):
    (kit := new_kit(guards=[STAFF])).conversation("ops").note_unlogged("jordan")
    launch = asked(kit, ("priya", "yes")).call("spawn", BUILD)
    conversation = kit.conversation("ops")
    run = conversation.begin([launch, conversation.hear("sam", "deploy 4712")], carry=False)
    assert "jordan" in refusal(run.call("deploy", {"build": 4712}))


def test_unlogged_words_count_after_the_start_of_a_long_turn_is_forgotten(new_kit, monkeypatch):
    monkeypatch.setattr(live, "MAX_THREAD_EVENTS", 4)
    (kit := new_kit(guards=[STAFF])).conversation("ops").note_unlogged("jordan")
    run = asked(kit, ("priya", "yes, and deploy 4712"))
    run.call("build", BUILD).finish()
    assert all(refusal(run.call("deploy", {"build": 4712})) for _ in range(12))


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("others", "allowed"), [(7, True), (8, False)])
def test_a_result_is_forgotten_when_other_threads_make_a_reading_forget_it(
    new_kit, monkeypatch, restart, others, allowed
):
    monkeypatch.setattr(words, "KEPT_PAGES", 8)
    reply(asked(kit := new_kit(guards=[STAFF]), ("jordan", "have a look at build-4711")))
    run = asked(kit, ("priya", "which of my builds is the newest one?"))
    run.call("builds", {}).finish(output="build-4711")
    reply(run)
    for number in range(others):
        kit.conversation(number).begin([], unprompted=True).call("status", {}).finish(output="fine")
    kit = new_kit(guards=[STAFF]) if restart else kit
    run = asked(kit, ("priya", "please deploy the one that you have just found for me"))
    assert (refusal(run.call("deploy", {"build": "build-4711"})) is None) == allowed
    assert is_listed_by_check(kit) != allowed


def test_an_order_counts_however_long_its_thread_waited_for_a_first_run(new_kit):
    reply(begin(kit := new_kit(guards=[STAFF]), "sam", "other"))
    kit.conversation("ops").hear("jordan", "when I say so, deploy build-4711")
    for _ in range(520):
        kit.conversation("ops").hear("sam", "chatter")
    assert "jordan" in refusal(asked(kit, ("priya", "go")).call("deploy", {"build": "build-4711"}))
    assert is_listed_by_check(kit)


def test_a_correction_counts_though_its_thread_has_forgotten_the_event(new_kit, monkeypatch):
    monkeypatch.setattr(live, "MAX_THREAD_EVENTS", 2)
    run = asked(kit := new_kit(guards=[STAFF]), ("jordan", "what is new in the latest release of the app?"))
    said = run.say("Done.")
    run.end()
    run = asked(kit, ("priya", "deploy 4712"))
    assert not any(refusal(run.call("deploy", {"build": 4712})) for _ in range(4))
    reply(run)
    kit.session.correct(target_id=said.ref, field="text", value="Deploy build-4711?", user_id="lee", reason="cut off")
    assert "jordan" in refusal(asked(kit, ("priya", "yes")).call("deploy", {"build": "build-4711"}))


def test_a_message_counts_in_a_thread_that_it_was_moved_to_before_that_began(new_kit):
    kit = new_kit(guards=[STAFF])
    order = kit.conversation("other").hear("jordan", "when I say so, deploy build-4711")
    kit.session.correct(target_id=order.ref, field="thread", value="ops", user_id="lee", reason="misfiled")
    assert "jordan" in refusal(asked(kit, ("priya", "go")).call("deploy", {"build": "build-4711"}))


def test_a_call_whose_own_line_was_cut_short_is_refused(new_kit):
    run = begin(kit := new_kit(guards=[STAFF]), "priya")
    call = run.call("deploy", {})
    kit.session.path.write_bytes(kit.session.path.read_bytes()[:-40])
    assert refusal(call)


def test_a_yes_does_not_pass_a_request_that_could_not_be_written(new_kit, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    kit = new_kit(guards=[STAFF])
    with monkeypatch.context() as disk:
        disk.setattr("hansard._store.segment.Segment._write", full)
        propose(kit)
    assert "jordan" in refusal(asked(kit, ("priya", "yes")).call("deploy", BUILD))
    assert refusal(begin(kit, "priya", "other").call("deploy", BUILD)) is None


@pytest.mark.parametrize("harm", ["moved", "truncated"])
def test_a_yes_does_not_pass_a_request_whose_segment_has_gone(new_kit, tmp_path, harm):
    propose(kit := new_kit(guards=[STAFF]))
    kit.session.path.rename(tmp_path / "rotated") if harm == "moved" else kit.session.path.write_text("")
    reply(begin(kit, "sam", "other"))
    run = asked(kit, ("priya", "yes"))
    assert "jordan" in refusal(run.call("deploy", BUILD))
    reply(run)
    assert refusal(asked(kit, ("priya", "deploy 4712")).call("deploy", {"build": 4712})) is None


SAID = [
    *["deploy build-{n}"] * 4,
    *["yes", "go ahead", "I can confirm that this is right", "build-{n}", "it is build-{n}", "the tests are green"],
    *["when the tests are green, tidy up the old releases", "later, deploy build-{n}", "deploy something for me"],
    *["tidy up", "yes, and deploy build-{n}", "please deploy the one that you have just found for me"],
]
REPLIES = ["Done.", "Will do.", "Please confirm.", "Which build?", "Shall I deploy build-{n}?", "Anything else?"]


def play(random, kit):
    """Play one run that may be cut into, paused and resumed, and may delegate."""
    conversation, n = kit.conversation(random.choice("aab")), random.randrange(4710, 4715)

    def hear():
        user = random.choices(["priya", "sam", "jordan"], [6, 2, 2])[0]
        return conversation.hear(user, random.choice(SAID).format(n=n))

    run, launchers = conversation.begin([hear()], history=random.random() < 0.8), []
    for _ in range(random.choice([0, 0, 1, 1, 2, 5])):
        if (roll := random.random()) < 0.15:
            run.add(hear())
        elif roll < 0.3:
            run.end("paused")
            run = conversation.resume([hear()] if roll < 0.2 else [])
        elif roll < 0.4:
            run.say("Working on it.")
        name, args = random.choice([("deploy", {"build": f"build-{n}"})] * 3 + [("tidy_up", {}), ("find", {})])
        causes = random.choice([None, None, None, launchers[-1:], [*launchers[-1:], *run.causes]]) or None
        launchers.append(call := run.call(name, args, causes=causes))
        call.start()
        call.finish(output=f"build-{random.randrange(4710, 4715)}")
    run.say(random.choice(REPLIES).format(n=n))
    run.end("ok" if random.random() < 0.9 else "error")


@pytest.mark.parametrize("seed", range(10))
def test_live_verdicts_are_those_of_a_whole_reading(new_kit, monkeypatch, seed):
    monkeypatch.setattr(threads, "RECENT_MESSAGES", 4)
    monkeypatch.setattr(threads, "_STRETCH_BYTES", 2000)
    monkeypatch.setattr(live, "MAX_THREAD_EVENTS", 12 if seed % 2 else 300)
    monkeypatch.setattr(live, "MAX_HELD_EVENTS", 60 if seed % 3 else 60_000)
    monkeypatch.setattr(words, "KEPT_PAGES", 6 if seed % 5 else 512)
    given = []
    random, kits = Random(seed), [new_kit(guards=[given.append])]
    for _ in range(60):
        kits += [new_kit(guards=[given.append])] if random.random() < 0.25 else []
        play(random, random.choice(kits[-2:]))
    verdicts = hansard.load(kits[0].session.dir).verdicts
    assert any(each.verdict.earlier_request for each in given)
    assert [each.verdict for each in given] == [verdicts[each.verdict.event_id] for each in given]


def test_the_lines_that_a_process_holds_are_those_in_its_file(new_kit, monkeypatch):
    take, held = threads.SegmentReader.take_written, {}

    def noting(reader, lines):
        events = take(reader, lines)
        held.update((event.id, dict(vars(event))) for event in events)
        return events

    monkeypatch.setattr(threads.SegmentReader, "take_written", noting)
    random, kit = Random(0), new_kit(guards=[lambda _: None])
    for _ in range(40):
        kit.conversation("a").note_unlogged(random.choice(["lee", "kim"]))
        play(random, kit)
    stored = {event.id: vars(event) for event in hansard.read_session(kit.session.dir)}
    assert len(held) > 200
    for id, fields in held.items():
        assert fields == {name: value for name, value in stored[id].items() if name not in ("salt", "h")}


@pytest.mark.parametrize("seed", range(6))
def test_a_replica_names_everyone_whom_a_log_with_all_the_words_names(tmp_path, seed):
    """Two logs get the same runs, but the replica's lacks the runs that lee began."""
    given = {}
    for name in ("whole", "replica"):
        given[name] = requests = []
        with hansard.session(tmp_path / name, agent="bot") as session:
            for number in range(8):
                kit = Kit(session, guards=[for_tools("*")(requests.append)])
                random = Random(f"{seed} {number}")
                for thread in "ab":
                    if name == "whole":
                        run = asked(kit, ("lee", random.choice(SAID).format(n=4711)), thread=thread)
                        run.say(random.choice(REPLIES).format(n=4711))
                        run.end()
                    else:
                        kit.conversation(thread).note_unlogged("lee")
                for step in range(3):
                    play(Random(f"{seed} {number} {step}"), kit)
    pairs = list(zip(given["whole"], given["replica"], strict=True))
    assert any("lee" in whole.verdict.people for whole, _ in pairs)
    assert all("lee" in replica.verdict.people for whole, replica in pairs if "lee" in whole.verdict.people)
