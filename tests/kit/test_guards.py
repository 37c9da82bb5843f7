"""Guards on the kit: what they are given, when they refuse, and that `check` agrees."""

import asyncio
import contextvars
import gzip
import json
import threading
from pathlib import Path
from random import Random

import pytest

import hansard
from hansard._queries import guarding, live
from hansard._store import threads
from hansard.guards import for_tools, only, second_person, written_by_a_person
from hansard.kit import Kit, Voice
from tests.kit.support import begin, logged, reply
from tests.support.logs import cli

STAFF = only("deploy*", {"priya", "sam"})
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def asked(kit, *said, thread="ops"):
    conversation = kit.conversation(thread)
    return conversation.begin([conversation.hear(*each) for each in said])


def refusal(call, args=None):
    """Start a call, and return why it was refused, or None once it has run."""
    try:
        call.start(args)
    except hansard.Refused as refused:
        return refused.reason
    call.finish()
    return None


def test_a_refusal_is_recorded_once_and_tells_the_model_why(new_kit):
    kit = new_kit(guards=[STAFF])
    call = asked(kit, ("priya", "hello"), ("jordan", "deploy")).call("deploy", {})
    with kit.fence, pytest.raises(hansard.Refused, match="deploy was refused: jordan may have asked for it"):
        call.start()
    call.finish("error", error="the framework's own report")
    assert [(each.status, each.meta) for each in logged(kit, "agent.action_result")] == [("denied", {"guard": "only"})]
    assert kit.failures == 0


def test_doubt_refuses_only_the_tools_that_a_guard_covers(new_kit):
    run = begin(new_kit(guards=[STAFF]), None)
    assert "not identified" in refusal(run.call("deploy", {}))
    assert refusal(run.call("status", {})) is None
    assert "not identified" in refusal(begin(new_kit(guards=[lambda request: None]), None, "b").call("status", {}))


def test_a_glob_covers_a_name_as_frameworks_respell_it(new_kit):
    def never(request):
        return "no"

    kit = new_kit(guards=[for_tools("Deploy Service")(never), for_tools(["drop_*"])(never)])
    assert all(map(kit.is_guarded, ["deploy_service", "mcp__my__ops__DeployService", "drop_table"]))
    assert not any(map(kit.is_guarded, ["deploy", "redeploy_service", "mcp__drop_it__list"]))


@pytest.mark.parametrize("scheduled", [False, True])
def test_a_run_that_no_person_caused_must_be_allowed(new_kit, scheduled):
    run = new_kit(guards=[only("deploy", set(), scheduled=scheduled)]).conversation().begin([], unprompted=True)
    assert (refusal(run.call("deploy", {})) is None) == scheduled


@pytest.mark.parametrize("guard", [lambda request: 1 / 0, lambda request: True, lambda request: "", only("*", repr)])
def test_a_guard_that_fails_or_gives_no_clear_answer_refuses(new_kit, guard):
    assert "failed" in refusal(begin(new_kit(guards=[guard]), "priya").call("deploy", {}))


def test_wrong_settings_are_refused_at_once(new_kit):
    for make in (lambda: only("deploy", "priya"), lambda: new_kit(guards=STAFF), lambda: new_kit(guards=["x"])):
        with pytest.raises(TypeError):
            make()
    with pytest.raises(TypeError, match="a set of user ids"):
        only("deploy", {"priya": True, "jordan": False})
    with pytest.raises(hansard.UsageError):
        second_person([])


def test_whole_numbers_and_later_changes_count_in_a_set(new_kit):
    allowed = {101}
    run = begin(new_kit(guards=[only("deploy", allowed)]), 101)
    assert refusal(run.call("deploy", {})) is None
    allowed.clear()
    assert refusal(run.call("deploy", {}))


def test_an_async_permission_is_awaited_on_the_callers_loop_or_else_on_another(new_kit):
    loops = []

    async def may(user):
        await asyncio.sleep(0)
        loops.append(asyncio.get_running_loop())
        return user == "priya"

    async def main():
        await begin(kit, "priya").call("deploy", {}).astart()
        assert loops == [asyncio.get_running_loop()]
        assert refusal(begin(kit, "priya", "b").call("deploy", {})) is None
        with pytest.raises(hansard.Refused):
            await begin(kit, "jordan", "c").call("deploy", {}).astart()

    kit = new_kit(guards=[only("deploy", may)])
    asyncio.run(main())
    assert refusal(begin(kit, "priya", "d").call("deploy", {})) is None


@pytest.mark.parametrize(
    ("reviews", "runs_with", "allowed"),
    [
        ([("sam", "approved")], {"n": 1}, True),
        ([("priya", "approved")], {"n": 1}, False),
        ([(None, "approved")], {"n": 1}, False),
        ([("sam", "approved")], {"n": 2}, False),
        ([("sam", "approved")], {"n": True}, False),
        ([("sam", "approved"), ("lee", "denied")], {"n": 1}, False),
        ([("sam", "edited", {"n": 2})], {"n": 2}, False),
        ([("sam", "edited", {"n": 2}), ("sam", "approved")], {"n": 2}, False),
        ([("sam", "approved"), ("priya", "edited", {"n": 2})], {"n": 2}, False),
        ([("priya", "edited", {"n": 2}), ("sam", "approved")], {"n": 2}, True),
    ],
)
def test_a_second_person_approves_the_very_arguments(new_kit, reviews, runs_with, allowed):
    guards = [second_person("deploy")]
    run = begin(new_kit(guards=guards), "priya")
    run.call("deploy", {"n": 1}, key="c")
    run.end("paused")
    kit = new_kit(guards=guards)
    call = kit.conversation("ops").resume().open_call("c")
    for review in reviews:
        call.review(*review)
    assert (refusal(call, runs_with) is None) == allowed
    assert len(list(hansard.check(kit.session.dir, guards))) == (not allowed)


def test_an_approval_does_not_pass_to_another_secret(new_kit):
    run = begin(new_kit(guards=[second_person("deploy")]), "priya")
    for token, allowed in [(TOKEN, True), (TOKEN[:-1] + "9", False)]:
        call = run.call("deploy", {"token": TOKEN})
        call.review("sam", "approved")
        assert (refusal(call, {"token": token}) is None) == allowed


@pytest.mark.parametrize(
    ("text", "value", "allowed"),
    [
        ("mail bob@corp.example.", "bob@corp.example", True),
        ("to (<bob@corp.example>), now", "bob@corp.example", True),
        ("to a@x.example,b@x.example;c@x.example", ("a@x.example", "b@x.example", "c@x.example"), True),
        ("\u53d1\u7ed9bob@corp.example\u3002", "bob@corp.example", True),
        ("jimbob@corp.example or bob@corp.example", {"address": "bob@corp.example"}, True),
        ("mail <mailto:bob@corp.example|bob@corp.example>", "bob@corp.example", True),
        ("pay 100, today", 100.0, True),
        ("mail jimbob@corp.example", "bob@corp.example", False),
        ("mail o'bob@corp.example", "bob@corp.example", False),
        ("mail jim.bob@corp.example", "bob@corp.example", False),
        ("mail bob@corp.example.org", "bob@corp.example", False),
        ("mail bob@corp.example", "bob@corp.example.org", False),
        ("mail bob@corp.example", "Bob@corp.example", False),
        ("mail bob@corp.example", ["bob@corp.example", "eve@corp.example"], False),
        ("mail Bob", {"eve@corp.example": "Bob"}, False),
        ("clear /srv/cache", "/srv", False),
        ("pay 1,100 or 100.5 or -100 or 100,000", 100, False),
        ("mail someone", "", False),
        ("mail someone", None, False),
        (f"use {TOKEN}", TOKEN[:-1] + "9", False),
    ],
)
def test_a_person_wrote_the_exact_and_whole_value(new_kit, text, value, allowed):
    kit = new_kit(guards=(guards := [written_by_a_person("send", "to")]))
    assert (refusal(asked(kit, ("priya", text)).call("send", {"to": value})) is None) == allowed
    assert len(list(hansard.check(kit.session.dir, guards))) == (not allowed)


def test_a_value_counts_if_a_candidate_wrote_it_earlier_or_edited_it_into_that_argument(new_kit):
    kit = new_kit(guards=[written_by_a_person("send", "to"), written_by_a_person("send", "cc", optional=True)])
    reply(asked(kit, ("priya", "our contact is bob@corp.example")))
    run = asked(kit, ("priya", "send the report"))
    assert refusal(run.call("send", {"to": "bob@corp.example"})) is None
    for edit, allowed in [({"to": "ann@x.example"}, True), ({"to": "eve@x.example", "body": "eve@x.example"}, False)]:
        call = run.call("send", {"to": "eve@x.example"})
        call.review("sam", "edited", edit)
        assert (refusal(call) is None) == allowed


def test_a_persons_ids_are_one(new_kit, tmp_path, monkeypatch):
    (file := tmp_path / "people.toml").write_text('[priya]\nids = ["U04", "priya@corp.example"]')
    monkeypatch.setenv("HANSARD_PEOPLE", str(file))
    call = begin(new_kit(guards=[STAFF, second_person("deploy")]), "U04").call("deploy", {})
    call.review("priya@corp.example", "approved")
    assert "approval of someone other than U04" in refusal(call)


@pytest.mark.parametrize("restart", [False, True])
def test_a_yes_does_not_lend_its_speakers_rights(new_kit, restart):
    run = asked(kit := new_kit(guards=[STAFF]), ("jordan", "deploy build 4711"))
    run.say("Shall I deploy build 4711?")
    run.end()
    run = asked(new_kit(guards=[STAFF]) if restart else kit, ("priya", "yes"))
    launch = run.call("spawn", {"build": 4711})
    assert "jordan" in refusal(run.call("deploy", {"build": 4711}, causes=[launch]))


@pytest.mark.parametrize(("author", "reason"), [("jordan", "jordan may have asked"), (None, "not identified")])
def test_words_that_this_log_lacks_count_unless_the_new_message_spells_the_call_out(new_kit, author, reason):
    kit = new_kit(guards=[STAFF])
    kit.conversation("ops").note_unlogged("priya", author)
    run = asked(kit, ("priya", "yes"))
    assert reason in refusal(run.call("deploy", {"build": 4711}))
    assert reason in refusal(run.call("deploy", {}, causes=[run.call("spawn", {})]))
    reply(run)
    assert refusal(asked(kit, ("priya", "deploy 4712")).call("deploy", {"build": 4712})) is None


@pytest.mark.parametrize(("authors", "reason"), [(None, "not identified"), (["jordan"], "jordan"), (["sam"], None)])
def test_a_log_that_was_once_behind_remembers_whose_words_it_lacks(new_kit, authors, reason):
    conversation = new_kit().conversation("ops")
    if authors:
        conversation.note_unlogged(*authors)
    reply(conversation.begin([conversation.hear("priya", "hello")], after=7, at_rest=True))
    found = refusal(asked(new_kit(guards=[STAFF]), ("priya", "yes")).call("deploy", {"build": 4711}))
    assert reason in found if reason else found is None


@pytest.mark.parametrize("read_before", [False, True])
def test_an_altered_message_is_refused(new_kit, monkeypatch, read_before):
    monkeypatch.setattr(live, "MAX_HELD_EVENTS", 0)
    first = new_kit()
    run = begin(first, "jorda")
    run.call("deploy", {}, key="c")
    run.end("paused")
    first.session.close()
    kit = new_kit(guards=[STAFF]) if read_before else None
    first.session.path.write_text(first.session.path.read_text().replace('"jorda"', '"priya"'))
    kit = kit or new_kit(guards=[STAFF])
    assert "altered" in refusal(kit.conversation("ops").resume().open_call("c"))
    assert refusal(begin(kit, "priya", "new").call("deploy", {})) is None


def test_a_keyed_log_is_checked_with_the_sessions_key(tmp_path):
    with hansard.session(tmp_path, agent="bot", key="secret") as session:
        assert refusal(begin(Kit(session, guards=[STAFF]), "priya").call("deploy", {})) is None


@pytest.mark.parametrize("keeps_old", [False, True])
def test_after_a_change_of_key_a_thread_needs_the_old_one_too(tmp_path, keeps_old):
    old, new = "the-old-key-4711", "the-new-key-4712"
    with hansard.session(tmp_path, agent="bot", session_id="s", key=old) as session:
        run = begin(Kit(session), "priya")
        run.call("deploy", {}, key="c")
        run.end("paused")
    with hansard.session(tmp_path, agent="bot", session_id="s", key=[new, old] if keeps_old else new) as session:
        reason = refusal(Kit(session, guards=[STAFF]).conversation("ops").resume().open_call("c"))
        session.message(user_id="sam", text=f"it was {old}")
    assert reason is None if keeps_old else "altered" in reason
    assert (old in session.path.read_text()) != keeps_old
    assert not any(event.altered for event in hansard.read_events(session.path, key=new))


def test_a_long_turn_keeps_its_start_and_its_launcher_in_memory(new_kit, monkeypatch):
    monkeypatch.setattr(live, "MAX_THREAD_EVENTS", 4)
    monkeypatch.delattr(live, "View")
    run = begin(new_kit(guards=[STAFF]), "priya")
    launch = run.call("spawn", {})
    assert [refusal(run.call("deploy", {}, causes=[launch])) for _ in range(20)] == [None] * 20


def test_lost_events_refuse_the_run_that_they_fell_in(new_kit):
    run = begin(kit := new_kit(guards=[STAFF]), "priya")
    assert refusal(run.call("deploy", {})) is None
    with kit.fence:
        raise ValueError("a fault in the adapter")
    assert "lost" in refusal(run.call("deploy", {}))
    reply(run)
    assert refusal(begin(kit, "priya").call("deploy", {})) is None
    assert len(list(hansard.check(kit.session.dir, [STAFF]))) == 1


def test_a_call_that_is_not_on_record_is_refused(new_kit):
    run = begin(kit := new_kit(guards=[STAFF]), "priya")
    with pytest.raises(hansard.Refused, match="could not record"):
        kit.start(None, "deploy")
    kit.start(None, "status")
    kit.session.close()
    assert "could not record" in refusal(run.call("deploy", {}))


def test_causes_in_another_thread_or_session_are_followed(new_kit, tmp_path):
    with hansard.per_thread(tmp_path / "each", agent="bot") as logs:
        for kit in (new_kit(guards=[STAFF]), Kit(logs, guards=[STAFF])):
            for user in ("priya", "jordan"):
                launch = begin(kit, user, user).call("spawn", {})
                call = kit.conversation(f"for {user}").begin([launch]).call("deploy", {})
                assert refusal(call) == (None if user == "priya" else "jordan asked for it, and is not allowed to")


def test_a_call_that_no_guard_saw_is_marked(new_kit):
    run = begin(kit := new_kit(guards=[STAFF]), "priya")
    run.call("search", {}).finish(ran_at="provider")
    run.unseen_calls("remote")
    refusal(run.call("status", {}))
    run.call("status", {}).finish(answered_by="cache")
    marked = [(each.meta or {}).get("unguarded") for each in logged(kit, "agent.action_result")]
    assert marked == [True, True, None, None]


def test_check_judges_the_arguments_that_the_guards_saw(new_kit):
    kit = new_kit(guards=(guards := [second_person("deploy")]))
    call = begin(kit, "priya").call("deploy", {"n": "1"})
    call.review("sam", "approved")
    call.start()
    call.finish(args={"n": 1})
    assert list(hansard.check(kit.session.dir, guards)) == []


def test_current_gives_the_running_call_and_no_other(new_kit):
    call, seen = begin(new_kit(), "priya").call("commit", {"token": TOKEN}), []
    call.start()
    with call.as_current():
        thread = threading.Thread(target=contextvars.copy_context().run, args=[lambda: seen.append(hansard.current())])
        thread.start()
        thread.join()
        call.finish()
        with pytest.raises(hansard.NoCurrentCallError):
            hansard.current()
    [request] = seen
    assert (request.args, request.thread, request.verdict.sole_person) == ({"token": TOKEN}, "ops", "priya")
    assert request.verdict.sources == hansard.load(call.run.kit.session.dir).verdicts[call.ref.id].sources


def test_the_command_lists_refusals_and_counts_only_earlier_approvals(new_kit, tmp_path):
    run = begin(kit := new_kit(), "priya")
    late, denied, fine = (run.call("deploy", {}) for _ in range(3))
    refusal(late)
    late.review("sam", "approved")
    denied.finish("denied")
    fine.review("U04", "approved")
    refusal(fine)
    (tmp_path / "policy.py").write_text(
        "from hansard.guards import *\nG = [second_person('de*')]\nH = second_person('x')"
    )
    (tmp_path / "people.toml").write_text('[priya]\nids = ["U04"]')
    done = cli("check", kit.session.dir, "policy:G", cwd=tmp_path)
    assert (done.returncode, late.ref.id in done.stdout) == (1, True)
    assert done.stdout.endswith("1 call would have been refused\n")
    done = cli("check", ".", "policy:G", "--json", "--people", "people.toml", cwd=tmp_path)
    assert [each["action_id"] for each in json.loads(done.stdout)["refusals"]] == [late.ref.id, fine.ref.id]
    assert [cli("check", ".", name, cwd=tmp_path).returncode for name in ("policy:H", "policy:X", "policy")] == [
        0,
        2,
        2,
    ]


TEXTS = ["yes", "deploy build {n}", "mail u{n}@corp.example the report", "what is running?", "go ahead with {n}"]
REPLIES = ["Done.", "Shall I deploy build {n}?", "Send it to u{n}@corp.example?"]


def play(random, kit, seen):
    """Play one run, and return the ids of the calls that were refused."""
    thread, n = random.choice(["a", "b", "c", None]), random.randrange(4710, 4714)
    conversation, refused = kit.conversation(thread), []
    ear = random.choice([conversation, conversation, kit.conversation()])
    users = random.choices(["priya", "sam", "jordan", None], [6, 4, 3, 1], k=random.choice([1, 1, 1, 2]))
    run = conversation.begin([ear.hear(user, random.choice(TEXTS).format(n=n)) for user in users])
    for number in range(random.randrange(3)):
        name, args = random.choice([("deploy", {"build": n}), ("send", {"to": f"u{n}@corp.example"}), ("drop", {})])
        causes = [run.call("spawn", args)] if random.random() < 0.2 else None
        call = run.call(name, args, key=number, causes=causes)
        if random.random() < 0.1:
            call.revise([*call.causes, random.choice([Voice.unknown("x"), ear.hear("jordan", "me too")])], "late")
        if random.random() < 0.5:
            run.end("paused")
            run = conversation.resume()
            call = run.open_call(number)
            call.review(random.choice(["sam", "lee"]), *random.choice([("approved",), ("edited", {"build": 1})]))
        refused += [call.ref.id] if refusal(call, {"build": 2} if random.random() < 0.1 else None) else []
        seen[call.ref.id] = set(call.request().verdict.people)
    run.say(random.choice(REPLIES).format(n=n))
    run.end("ok" if random.random() < 0.9 else "error")
    return refused


@pytest.mark.parametrize("seed", range(12))
def test_check_agrees_with_every_live_decision(new_kit, monkeypatch, seed):
    if seed % 2:  # forget all that can be forgotten
        for module, name, limit in [
            (live, "MAX_HELD_EVENTS", 40),
            (live, "MAX_THREAD_EVENTS", 8),
            (threads, "MAX_OWNERS", 1 if seed % 3 else 4),
            (threads, "_STRETCH_BYTES", 2000),
        ]:
            monkeypatch.setattr(module, name, limit)
    guards = [STAFF, second_person("drop"), written_by_a_person("send", "to"), for_tools("x")(lambda request: "no")]
    random, kits, refused, seen = Random(seed), [new_kit(guards=guards)], [], {}
    for _ in range(40):
        kits += [new_kit(guards=guards)] if random.random() < 0.05 else []
        refused += play(random, random.choice(kits), seen)
    folder = kits[0].session.dir
    assert 0 < len(refused) < len(seen)
    assert [each.action_id for each in hansard.check(folder, guards)] == refused
    verdicts = hansard.load(folder).verdicts
    assert {id: set(verdicts[id].people) for id in seen} == seen


@pytest.mark.parametrize("seed", range(8))
def test_a_guard_is_given_the_same_request_live_and_by_check(new_kit, monkeypatch, seed):
    """Processes come and go often, so that most threads are started from their recent part."""
    monkeypatch.setattr(threads, "RECENT_MESSAGES", 3)
    monkeypatch.setattr(guarding, "RECENT_MESSAGES", 3)
    monkeypatch.setattr(threads, "_STRETCH_BYTES", 2000)
    monkeypatch.setattr(threads, "_HELD_BYTES", 1500 if seed % 2 else 2**16)
    monkeypatch.setattr(live, "MAX_THREAD_EVENTS", 6 if seed % 3 else 300)
    given = []
    random, kits = Random(seed), [new_kit(guards=[given.append])]
    for _ in range(60):
        kits += [new_kit(guards=[given.append])] if random.random() < 0.2 else []
        n, user = random.randrange(4710, 4740), random.choices(["priya", "sam", "jordan"], [8, 2, 1])[0]
        text = random.choices(["deploy {n}", "yes", "later, release {n}"], [6, 1, 2])[0].format(n=n)
        conversation = random.choice(kits[-2:]).conversation(random.choice("ab"))
        run = conversation.begin([conversation.hear(user, text)], history=random.random() > seed / 8)
        for _ in range(random.randrange(3)):
            call = run.call("deploy", {"build": n}, causes=[run.call("spawn", {"build": n})] if n % 5 == 0 else None)
            if random.random() < 0.2:
                call.review("lee", "approved")
            refusal(call)
        run.say(random.choice(REPLIES).format(n=n))
        run.end()
    checked = []
    assert not list(hansard.check(kits[0].session.dir, [for_tools("deploy")(checked.append)]))
    assert given == checked
    assert [each.words for each in given] == [each.words for each in checked]


def test_an_old_thread_is_read_whole_only_for_a_call_that_may_answer_an_earlier_request(new_kit, monkeypatch):
    monkeypatch.setattr(threads, "RECENT_MESSAGES", 2)
    reply(asked(first := new_kit(), ("jordan", "when I say so, deploy build-4711")))
    for number in range(20):
        reply(asked(first, (["priya", "sam"][number % 2], f"show worker-{number}")))
    kit, starts, read = new_kit(guards=[STAFF]), [], threads.ThreadReader.read
    monkeypatch.setattr(threads.ThreadReader, "read", lambda *args: starts.append(args[-1] > 0) or read(*args))
    run = asked(kit, ("priya", "deploy build-5000"))
    assert (refusal(run.call("deploy", {"build": "build-5000"})), starts) == (None, [True])
    reply(run)
    assert "jordan" in refusal(asked(kit, ("priya", "go")).call("deploy", {"build": "build-4711"}))
    assert starts == [True, False]


def test_a_stateless_run_still_inherits_the_earlier_request_behind_what_it_cites(new_kit):
    run = asked(kit := new_kit(), ("jordan", "deploy build 4711"))
    run.say("Shall I deploy build 4711?")
    run.end()
    launch = asked(kit, ("priya", "yes")).call("spawn", {"build": 4711})
    conversation = new_kit(guards=[STAFF]).conversation("ops")
    assert "jordan" in refusal(conversation.begin([launch], history=False).call("deploy", {"build": 4711}))


def test_a_process_reads_no_file_for_its_own_lines(new_kit, monkeypatch):
    kit = new_kit(guards=[STAFF])
    assert refusal(begin(kit, "priya").call("deploy", {})) is None
    monkeypatch.delattr(threads.SegmentReader, "numbered_events")
    assert refusal(begin(kit, "sam", "b").call("deploy", {})) is None


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("")])
def test_a_call_whose_lines_have_gone_from_the_file_is_refused(new_kit, harm):
    call = begin(kit := new_kit(guards=[STAFF]), "priya").call("deploy", {})
    harm(kit.session.path)
    assert refusal(call)


def test_an_edit_counts_though_its_writers_clock_put_it_before_the_action(new_kit):
    call = begin(kit := new_kit(guards=[STAFF]), "priya").call("deploy", {"n": 1})
    with hansard.session(kit.session.dir.parent, agent="bot", session_id="s") as other:
        other.review(call.ref.id, user_id="jordan", decision="edited", args={"n": 2})
    lines = [json.loads(line) for line in other.path.read_text().splitlines()]
    unchained = ({name: each[name] for name in each.keys() - {"h", "salt", "chain"}} for each in lines)
    other.path.write_text("".join(json.dumps(each | {"ts": "2020-01-01T00:00:00Z"}) + "\n" for each in unchained))
    assert "jordan" in refusal(call, {"n": 2})


def test_guards_go_on_after_an_erasure_and_forget_its_words(new_kit):
    first = new_kit()
    reply(asked(first, ("priya", "our contact is bob@corp.example")))
    first.session.close()
    kit = new_kit(guards=[STAFF, written_by_a_person("send", "to")])
    run = asked(kit, ("priya", "send the report"))
    assert refusal(run.call("send", {"to": "bob@corp.example"})) is None
    reply(run)
    kit.session._event_writer.writer.end_segment("idle")  # as `per_thread` does
    hansard.erase(kit.session.dir, event=logged(kit, "message")[0].id, by="dpo", reason="asked", apply=True)
    run = asked(kit, ("priya", "send it again"))
    assert "nobody who asked" in refusal(run.call("send", {"to": "bob@corp.example"}))
    assert refusal(run.call("deploy", {})) is None


def test_erased_words_are_forgotten_though_their_file_has_its_old_inode_and_has_grown(new_kit, tmp_path):
    """A file system gives a freed inode to the next file, so two erasures can bring the first one back."""
    first = new_kit()
    reply(asked(first, ("priya", "b@c.de")))
    first.session.close()
    kit = new_kit(guards=[written_by_a_person("send", "to")])
    run = asked(kit, ("priya", "send the report"))
    assert refusal(run.call("send", {"to": "b@c.de"})) is None
    reply(run)
    kit.session._event_writer.writer.end_segment("idle")
    path, old = first.session.path, tmp_path / "inode"
    old.hardlink_to(path)
    hansard.erase(kit.session.dir, event=logged(kit, "message")[0].id, by="dpo", reason="asked", apply=True)
    assert path.stat().st_size > old.stat().st_size
    old.write_bytes(path.read_bytes())
    old.replace(path)
    assert refusal(asked(kit, ("priya", "send it again")).call("send", {"to": "b@c.de"}))


def test_an_old_copy_of_a_segment_does_not_bring_an_approval_back(new_kit):
    call = begin(new_kit(guards=[second_person("deploy")]), "priya").call("deploy", {})
    reviews = new_kit().session
    reviews.review(call.ref.id, user_id="sam", decision="approved")
    backup = reviews.path.read_bytes()
    reviews.review(call.ref.id, user_id="sam", decision="denied")
    assert not call.request().approvers
    reviews.path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(backup))
    assert refusal(call)


def test_an_approval_of_a_secret_that_was_edited_in_elsewhere_does_not_pass_to_the_requested_one(new_kit):
    call = begin(new_kit(guards=[second_person("deploy")]), "priya").call("deploy", {"token": TOKEN})
    reviews = new_kit().session
    reviews.review(call.ref.id, user_id="priya", decision="edited", args={"token": TOKEN[:-1] + "9"})
    reviews.review(call.ref.id, user_id="sam", decision="approved")
    assert refusal(call)


def test_an_approval_holds_for_a_secret_that_was_edited_in_here(new_kit):
    call = begin(new_kit(guards=[second_person("deploy")]), "priya").call("deploy", {"token": TOKEN})
    call.review("priya", "edited", {"token": TOKEN[:-1] + "9"})
    call.review("sam", "approved")
    assert refusal(call) is None


@pytest.mark.parametrize(("runs_with", "allowed"), [("staging", True), ("prod", False)])
def test_an_approval_does_not_pass_to_another_value_that_the_log_cut(new_kit, runs_with, allowed):
    def nested(value):
        return json.loads('{"a":' * 120 + json.dumps(value) + "}" * 120)

    call = begin(new_kit(guards=[second_person("deploy")]), "priya").call("deploy", nested("staging"))
    call.review("sam", "approved")
    assert (refusal(call, nested(runs_with)) is None) == allowed


def test_the_people_file_counts_though_a_kit_without_guards_asked_first(new_kit, tmp_path, monkeypatch):
    (tmp_path / "people.toml").write_text('[priya]\nids = ["U04"]\n')
    monkeypatch.setenv("HANSARD_PEOPLE", str(tmp_path / "people.toml"))
    observer = new_kit()
    assert begin(observer, "priya").call("status", {}).request().people.same("priya", "U04")
    call = begin(Kit(observer.session, guards=[STAFF]), "priya", "other").call("deploy", {})
    call.review("U04", "approved")
    assert "self_approved" in call.request().verdict.markers
