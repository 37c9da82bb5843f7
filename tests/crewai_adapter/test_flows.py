import asyncio
import contextvars

import pytest
from crewai import CheckpointConfig, Flow
from crewai.flow import HumanFeedbackPending, human_feedback, listen, persist, start
from crewai.flow.persistence import SQLiteFlowPersistence
from crewai.state.runtime import RuntimeState
from pydantic import BaseModel

import hansard
from hansard_crewai import HansardCrewHooks
from tests.crewai_adapter.support import agent, calls, crew, endings, events, who


@pytest.fixture
def store(tmp_path):
    return SQLiteFlowPersistence(str(tmp_path / "flows.db"))


class State(BaseModel):
    job: str = ""
    note: str = ""


class Plain(Flow[State]):
    @start()
    def begin(self):
        return crew().kickoff({"job": self.state.job}).raw

    @listen(begin)
    def then(self):
        return agent().kickoff("do:after").raw


@pytest.mark.parametrize("run", [lambda inputs: Plain().kickoff(inputs), lambda i: asyncio.run(Plain().akickoff(i))])
def test_the_crews_and_agents_in_a_flow_have_its_people(sess, hooks, run):
    with hooks.speaker("priya"):
        run({"job": "do:a"})
    run({"job": hooks.said("sam", "do:b"), "note": hooks.said("lee", "quickly")})
    run({"job": "do:c"})
    people = ["priya", "priya", "lee sam", "lee sam", "?", "?"]
    assert who(sess) == list(zip(["a", "after", "b", "after", "c", "after"], people, strict=True))
    assert [message.text for message in events(sess, "message")] == ["do:a", "do:b", "quickly", "do:c"]
    assert endings(sess) == ["ok"] * 9


def test_what_one_step_heard_may_reach_the_next(sess, hooks):
    class Relay(Flow):
        @start()
        def begin(self):
            with hooks.speaker("sam"):
                return crew().kickoff({"job": "do:a"}).raw

        @listen(begin)
        def then(self, result):
            crew().kickoff({"job": f"do:b {result}"})

    with hooks.speaker("priya"):
        Relay().kickoff()
    assert who(sess) == [("a", "sam"), ("b", "priya sam")]


def test_state_that_an_earlier_kickoff_left(sess, hooks):
    flow = Plain()
    flow.kickoff({"job": hooks.said("priya", "do:a")})
    flow.kickoff({"note": hooks.said("sam", "again")})
    assert who(sess)[2] == ("a", "priya sam")


@pytest.mark.parametrize("how", ["id", "fork"])
def test_state_that_was_restored(sess, hooks, store, how):
    @persist(store)
    class Stored(Flow):
        @start()
        def begin(self):
            crew().kickoff({"job": str(self.state["job"])})

    first = Stored()
    first.kickoff({"job": hooks.said("priya", "do:a")})
    with hooks.speaker("sam"):
        Stored().kickoff(
            **{"inputs": {"id": first.flow_id}} if how == "id" else {"restore_from_state_id": first.flow_id}
        )
    assert who(sess) == [("a", "priya"), ("a", "sam ?")]


def test_a_checkpoint_of_a_flow_is_not_the_resumers(sess, hooks, on, tmp_path):
    class Saved(Flow):
        @start()
        def begin(self):
            crew().kickoff({"job": str(self.state["job"])})

    original, saved = Saved(), []
    on("pre_step", lambda context: saved.append(RuntimeState([original]).checkpoint(str(tmp_path / "saved"))))
    original.kickoff({"job": hooks.said("priya", "do:a")})
    with hooks.speaker("sam"):  # in a copy of the context, since restoring leaves CrewAI's own variables set
        contextvars.copy_context().run(Saved().kickoff, from_checkpoint=CheckpointConfig(restore_from=saved[0]))
    assert who(sess) == [("a", "priya"), ("a", "sam ?")]


def test_a_streamed_flow_is_certain_only_of_tagged_words(sess, hooks):
    with hooks.speaker("sam"):
        list(Plain(stream=True).kickoff({"job": "do:a"}))
        list(Plain(stream=True).kickoff({"job": hooks.said("priya", "do:b")}))
    assert who(sess)[::2] == [("a", "sam ?"), ("b", "priya")]


class Provider:
    def __init__(self, answer=None):
        self.answer = answer

    def request_feedback(self, context, flow):
        if self.answer is None:
            raise HumanFeedbackPending(context=context)
        return self.answer()


def reviewed(provider):
    class Reviewed(Flow):
        @start()
        @human_feedback(message="Go on?", provider=provider)
        def draft(self):
            return crew().kickoff({"job": str(self.state["job"])}).raw

        @listen(draft)
        def act(self, result):
            crew().kickoff({"job": f"do:b {result.feedback}"})

        @listen(draft)
        def beside(self):
            return "noted"

    return Reviewed


def under(hooks, flow, words="use eu-west"):
    with hooks.speaker("sam"):
        flow.resume(words)


def on_schedule(hooks, flow):
    with hooks.scheduled():
        flow.resume()


RESUMES = {
    "passed": (lambda hooks, flow: flow.resume(hooks.feedback("sam", "use eu-west")), "priya sam"),
    "before": (lambda hooks, flow: hooks.feedback("sam", "use eu-west") and flow.resume("use eu-west"), "priya sam"),
    "async": (lambda hooks, flow: asyncio.run(flow.resume_async(hooks.feedback("sam", "go"))), "priya sam"),
    "speaker": (under, "priya sam"),
    "unnamed": (lambda hooks, flow: flow.resume("use eu-west"), "priya ?"),
    "other words": (lambda hooks, flow: hooks.feedback("sam", "no") and flow.resume("use eu-west"), "priya ?"),
    "no words": (lambda hooks, flow: flow.resume(hooks.feedback("sam", "")), "priya"),
}


@pytest.mark.parametrize(("resume", "people"), RESUMES.values(), ids=RESUMES)
def test_a_pause_and_a_resume_after_a_restart(sess, store, resume, people):
    kind = reviewed(Provider())
    with HansardCrewHooks(sess) as hooks, hooks.speaker("priya"):
        pending = kind(persistence=store).kickoff({"job": "do:a"})
    assert endings(sess) == ["ok", "paused"]
    with hansard.session(sess.dir.parent, agent="test-bot", session_id=sess.sid) as later:
        hooks = HansardCrewHooks(later)
        contextvars.Context().run(resume, hooks, kind.from_pending(pending.context.flow_id, store))
        hooks.close()
    assert who(sess) == [("a", "priya"), ("b", people)]
    assert endings(sess) == ["ok", "paused", "ok", "ok", "ok"]
    assert len(events(sess, "message")) <= 3
    [question] = questions(sess)
    assert (question.people, question.result.status, len(question.verdict.reviews)) == ({"priya"}, "ok", 1)


def questions(sess):
    return [call for call in calls(sess) if call.action.kind == "human_feedback"]


def after_anothers_feedback(hooks, flow):
    hooks.feedback("lee", "ok")
    under(hooks, flow, "ok")


REVIEWS = {
    "words": (lambda hooks, flow: flow.resume(hooks.feedback("sam", "no")), [("sam", "responded")]),
    "blank": (lambda hooks, flow: flow.resume(hooks.feedback("sam", "")), [("sam", "approved")]),
    "blank before": (lambda hooks, flow: hooks.feedback("sam", "") or flow.resume(), [("sam", "approved")]),
    "speaker": (lambda hooks, flow: under(hooks, flow, ""), [("sam", "approved")]),
    "stale feedback": (after_anothers_feedback, [("sam", "responded")]),
    "unnamed": (lambda hooks, flow: flow.resume(), [(hansard.UNKNOWN, "approved")]),
    "scheduled": (on_schedule, []),
}


@pytest.mark.parametrize(("resume", "reviews"), REVIEWS.values(), ids=REVIEWS)
def test_whoever_resumes_reviews_the_question(sess, hooks, store, resume, reviews):
    kind = reviewed(Provider())
    pending = kind(persistence=store).kickoff({"job": hooks.said("priya", "do:a")})
    [question] = questions(sess)
    assert (question.action.name, question.action.args) == ("draft", {"message": "Go on?"})
    assert question.result.status == "paused"
    contextvars.Context().run(resume, hooks, kind.from_pending(pending.context.flow_id, store))
    [question] = questions(sess)
    assert (question.people, question.result.status) == ({"priya"}, "ok")
    assert [(review.user_id, review.decision) for review in question.verdict.reviews] == reviews


def test_silence_that_the_flow_takes_as_a_refusal_is_no_approval(sess, hooks, store):
    class Gated(Flow):
        @start()
        @human_feedback(message="Go?", provider=Provider(), emit=["go", "stop"], default_outcome="stop")
        def draft(self):
            return "draft"

    pending = Gated(persistence=store).kickoff({"job": hooks.said("priya", "write it")})
    Gated.from_pending(pending.context.flow_id, store).resume(hooks.feedback("sam", ""))
    [question] = questions(sess)
    assert [(review.user_id, review.decision) for review in question.verdict.reviews] == [("sam", "responded")]
    assert question.result.output == {"feedback": "", "outcome": "stop"}


def test_a_resume_whose_pause_is_not_in_the_log(sess, store):
    kind = reviewed(Provider())
    flow = kind.from_pending(kind(persistence=store).kickoff({"job": "do:a"}).context.flow_id, store)
    with HansardCrewHooks(sess) as hooks:
        flow.resume(hooks.feedback("sam", "go"))
    assert who(sess) == [("b", "sam ?")]
    [question] = questions(sess)
    assert (question.people, [review.user_id for review in question.verdict.reviews]) == ({hansard.UNKNOWN}, ["sam"])


class Twice(Flow):
    @start()
    @human_feedback(message="One?", provider=Provider())
    def one(self):
        return "draft"

    @listen(one)
    @human_feedback(message="Two?", provider=Provider())
    def two(self):
        return "second draft"

    @listen(two)
    def act(self):
        crew("do:a").kickoff()


def test_two_pauses(sess, hooks, store):
    id = Twice(persistence=store).kickoff({"job": hooks.said("priya", "write it")}).context.flow_id
    for name in ("sam", "lee"):
        Twice.from_pending(id, store).resume(hooks.feedback(name, "shorter"))
    assert who(sess) == [("a", "lee priya sam")]
    assert endings(sess) == ["paused", "ok", "paused", "ok", "ok", "ok"]
    asked = [(call.action.name, [review.user_id for review in call.verdict.reviews]) for call in questions(sess)]
    assert asked == [("one", ["sam"]), ("two", ["lee"])]


@pytest.mark.parametrize("named", [True, False])
def test_feedback_while_the_flow_waits(sess, hooks, named):
    provider = Provider(lambda: hooks.feedback("sam", "use eu-west") if named else "use eu-west")
    with hooks.speaker("priya"):
        reviewed(provider)().kickoff({"job": "do:a"})
    assert who(sess) == [("a", "priya"), ("b", "priya sam" if named else "priya ?")]


@pytest.mark.parametrize("named", [True, False])
def test_an_answer_to_a_question(sess, hooks, named):
    class Asker:
        def request_input(self, message, flow, metadata=None):
            return hooks.feedback("sam", "do:a") if named else "do:a"

    class Asking(Flow):
        @start()
        def begin(self):
            agent().kickoff(f"Please {self.ask('What now?')}")

    with hooks.speaker("priya"):
        Asking(input_provider=Asker()).kickoff()
    assert who(sess) == [("a", "priya sam" if named else "priya ?")]


class Chat(Flow):
    conversational = True

    def route_turn(self, context):
        return "act"

    @listen("act")
    def answer(self):
        return agent().kickoff(str(self.state.current_user_message)).raw


def test_a_conversation_has_a_new_speaker_each_turn(sess, hooks):
    chat = Chat()
    with hooks.speaker("priya"):
        chat.handle_turn("do:a")
    chat.handle_turn(hooks.said("sam", "do:b"))
    chat.handle_turn("do:c")
    assert who(sess) == [("a", "priya"), ("b", "sam"), ("c", "?")]
    assert [message.text for message in events(sess, "message")] == ["do:a", "do:b", "do:c"]


def test_an_unanswered_message_outlasts_the_hooks(sess):
    chat = Chat()
    with HansardCrewHooks(sess) as hooks, pytest.raises(RuntimeError, match="the model is down"):
        chat.handle_turn(hooks.said("priya", "crash!"))
    with HansardCrewHooks(sess) as hooks:
        chat.handle_turn(hooks.said("sam", "do:a"))
        chat.handle_turn(hooks.said("lee", "do:b"))
    assert who(sess) == [("a", "priya sam"), ("b", "lee")]


@pytest.mark.parametrize("per_thread", [False, True])
@pytest.mark.parametrize("places", ["aba", "abc", "abb"])
def test_pauses_that_other_replicas_resume(tmp_path, store, places, per_thread):
    def on_replica(place, user, id=None):
        open_log = hansard.per_thread if per_thread else hansard.session
        log = open_log(tmp_path / "all" / place, agent="bot", session_id="s")
        with log, HansardCrewHooks(log, record_metadata=["tenant"]) as hooks:
            if id:
                return Twice.from_pending(id, store).resume(hooks.feedback(user, "shorter"))
            with hooks.speaker(user):
                return Twice(persistence=store).kickoff({"job": "write it", "tenant": "acme"}).context.flow_id

    id = contextvars.Context().run(on_replica, places[0], "priya")
    for place, user in zip(places[1:], ["sam", "lee"], strict=True):
        contextvars.Context().run(on_replica, place, user, id)
    sids = {folder.name for folder in hansard.sessions(tmp_path / "all")}
    actions = [each for sid in sids for each in hansard.load(tmp_path / "all", session_id=sid).actions.values()]
    assert [(set(a.verdict.people), a.verdict.missing, [r.user_id for r in a.reviews], a.status) for a in actions] == [
        ({"priya"}, 0, ["sam"], "ok"),
        ({"priya", "sam"}, 0, ["lee"], "ok"),
        ({"priya", "sam", "lee"}, 0, [], "ok"),
    ]
    [(run_id, tenant)] = {(action.event.run_id, action.event.meta["tenant"]) for action in actions}
    assert run_id
    assert tenant == "acme"
