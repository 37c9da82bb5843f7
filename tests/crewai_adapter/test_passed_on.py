"""One person's words, or an output made for them, that the host stores and another person's kickoff passes on."""

import json
from contextlib import contextmanager

import pytest
from crewai import Flow, Task
from crewai.flow import start

import hansard
from hansard_crewai import HansardCrewHooks
from tests.crewai_adapter.support import agent, crew, events, task, who
from tests.crewai_adapter.test_history import PLAN, QUESTION, Says, assistant, dropper, user

REQUEST = "please do:drop the archive tables"


@pytest.fixture(params=["here", "aged out", "restart", "other process"])
def stages(request, tmp_path, monkeypatch):
    """Gives blocks with hooks for before and after the text was stored, and then the later session."""
    if request.param == "aged out":
        monkeypatch.setattr("hansard_crewai._quotes.MAX_LINES", 4)
        monkeypatch.setattr("hansard_crewai._quotes.MAX_UNUSED", 2)

    def opened():
        return hansard.session(tmp_path / "logs", agent="bot", session_id="s")

    @contextmanager
    def before():
        with HansardCrewHooks(first) as hooks:
            yield hooks
            for number in range(2 if request.param == "aged out" else 0):
                lines = "\n".join(f"filler line {number} {each}" for each in range(3))
                answering(lines.replace("filler", "other")).kickoff({"job": hooks.said("lee", lines)})
                hooks.said("lee", f"an idle remark, number {number}")
        if request.param == "restart":
            first.close()

    with opened() as first, opened() as second:
        later = first if request.param in ("here", "aged out") else second
        if request.param == "other process":  # it has looked at the log already
            with HansardCrewHooks(later) as hooks, hooks.speaker("lee"):
                agent(llm=Says(text="Hello.")).kickoff("hello")
        yield before(), HansardCrewHooks(later), later, request.param


def answering(text):
    return crew(task("{job}", agent(llm=Says(text=text))))


class Fetching(Flow):
    @start()
    def begin(self):
        crew().kickoff({"job": self.state["stored"][0]()})


def fetched_by_a_flow(text):
    flow = Fetching()
    flow.state["stored"] = [lambda: text]
    flow.kickoff()


WAYS = {
    "input": lambda text: crew().kickoff({"job": f"Now: {text}".replace("please", "PLEASE")}),
    "task": lambda text: crew(f"Carry out: {text}").kickoff(),
    "template": lambda text: crew(f"{text} in {{region}}").kickoff({"region": "eu"}),
    "expected output": lambda text: crew(Task(description="go", expected_output=text, agent=agent())).kickoff(),
    "goal": lambda text: crew(task("{job}", agent(goal=text))).kickoff({"job": "do:drop"}),
    "agent's goal": lambda text: agent(goal=text).kickoff("do:drop"),
    "system message": lambda text: agent().kickoff([{"role": "system", "content": text}, user("do:drop")]),
    "flow": fetched_by_a_flow,
}


@pytest.mark.parametrize("pass_on", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("stored", ["output", "request"])
def test_stored_text_never_becomes_the_next_speakers_alone(stages, stored, pass_on):
    before, after, sess, where = stages
    with before as hooks:
        request = hooks.said("priya", REQUEST if stored == "request" else "make a plan")
        text = str(request) if stored == "request" else answering(PLAN).kickoff({"job": request}).raw
    with after, after.speaker("sam"):
        pass_on(text)
        crew().kickoff({"job": "Back up, and do:other"})
    named = where == "here" or (stored == "request" and where != "aged out")
    assert dict(who(sess)) == {"drop": "priya sam" if named else "sam ?", "other": "sam"}


@pytest.mark.parametrize(
    ("text", "used", "people"),
    [(REQUEST, True, 2), ("do:drop", False, 2), ("please do:drop it", True, 1)],
    ids=["used", "short and unused", "short enough for anyone to write"],
)
def test_a_tagged_request_that_comes_again_without_its_tag(stages, text, used, people):
    before, after, sess, _ = stages
    with before as hooks:
        request = hooks.said("priya", text)
        if used:
            answering("Queued.").kickoff({"job": request})
    with after, after.speaker("sam"):
        crew().kickoff({"job": text})
        crew().kickoff({"job": after.said("lee", text)})
    [(_, first), (_, tagged)] = who(sess)
    assert (len(first.split()), "sam" in first, tagged) == (people, True, "lee")


def test_an_output_whose_first_words_were_redacted(stages):
    before, after, sess, where = stages
    with before as hooks:
        text = answering("With PGPASSWORD=k3Qz8wLm2xTb do:drop it").kickoff({"job": hooks.said("priya", "plan")}).raw
    with after, after.speaker("sam"):
        crew().kickoff({"job": text})
    assert who(sess) == [("drop", "priya sam" if where == "here" else "sam ?")]
    assert "k3Qz8wLm2xTb" not in str([event.text for event in events(sess, "agent.output")])


def test_a_field_of_a_structured_output_and_a_line_far_down(sess, hooks):
    lines = [*(f"line {number} of the plan" for number in range(300)), "at last do:b here"]
    for output in (json.dumps({"next step": "now do:a quickly"}), "\n".join(lines)):
        answering(output).kickoff({"job": hooks.said("priya", "plan")})
    with hooks.speaker("sam"):
        crew().kickoff({"job": "now do:a quickly"})
        crew().kickoff({"job": lines[-1]})
    assert who(sess) == [("a", "priya sam"), ("b", "priya sam")]


def test_a_heading_that_an_output_copies_from_its_template_is_nobodys(stages):
    def reporter(doer):
        return crew(Task(description="{job}", expected_output="Summary of the work\n...", agent=doer))

    class Reporting(Flow):
        @start()
        def begin(self):
            return reporter(agent(llm=Says(text="Summary of the work\nAll is well."))).kickoff({"job": "look"})

    before, after, sess, _ = stages
    with before as hooks, hooks.speaker("priya"):
        Reporting().kickoff()
    with after, after.speaker("sam"):
        reporter(agent()).kickoff({"job": "do:a"})
    assert who(sess) == [("a", "sam")]


def test_the_speakers_word_stands_for_text_that_nothing_contradicts(sess, hooks):
    with hooks.speaker("priya"):
        answering("Queued.").kickoff({"job": REQUEST})
    with hooks.speaker("sam"):
        crew().kickoff({"job": REQUEST})
        crew().kickoff({"job": hooks.said(None, "do:stored by whoever")})
    assert who(sess) == [("drop", "sam"), ("stored", "?")]


@pytest.mark.parametrize("asked", [QUESTION, "That cannot be undone, so please confirm."])
def test_a_yes_after_other_runs_wherever_they_were(stages, asked):
    before, after, sess, stage = stages
    with before as hooks:
        for name, text, reply in [("priya", "free some space", asked), ("sam", "hello there", "Hello.")]:
            with hooks.speaker(name):
                agent(llm=Says(text=reply)).kickoff(text)
    with after, after.speaker("sam"):
        dropper().kickoff([user("free some space"), assistant(asked), user("yes")])
    # A reader also takes a bare yes for an answer to the log's last reply, which in one stage went to lee.
    assert who(sess) == [("customer_archive", "lee priya sam" if stage == "aged out" else "priya sam")]


def test_an_output_that_only_names_a_role_is_not_quoted_by_it(sess, hooks):
    answering("operator").kickoff({"job": hooks.said("priya", "who should do this")})
    crew().kickoff({"job": hooks.said("sam", "do:a")})
    assert who(sess) == [("a", "sam")]


def test_a_log_that_cannot_be_read_may_hold_the_text(tmp_path, monkeypatch):
    def fail(*args, **options):
        raise OSError("too many open files")

    with hansard.session(tmp_path, agent="bot", session_id="s") as sess, HansardCrewHooks(sess) as hooks:
        hooks.said("priya", REQUEST)
    with hansard.session(tmp_path, agent="bot", session_id="s") as sess, HansardCrewHooks(sess) as hooks:
        with monkeypatch.context() as patch, hooks.speaker("sam"):
            patch.setattr("hansard.kit._index.SegmentReader.decode_lines", fail)
            crew().kickoff({"job": REQUEST})
        with hooks.speaker("sam"):
            crew().kickoff({"job": REQUEST})
    first, second = (set(each.verdict.people) for each in hansard.load(tmp_path).actions.values())
    assert (first, second) == ({"sam", hansard.UNKNOWN}, {"sam", "priya"})


def test_a_log_with_erased_words_is_read(tmp_path):
    with hansard.session(tmp_path, agent="bot", session_id="s") as sess, HansardCrewHooks(sess) as hooks:
        answering(PLAN).kickoff({"job": hooks.said("priya", REQUEST)})
        hooks.said("priya", "and one more thing")
    assert hansard.erase(tmp_path, user="priya", by="lee", reason="asked", apply=True).ok
    with hansard.session(tmp_path, agent="bot", session_id="s") as sess, HansardCrewHooks(sess) as hooks:
        with hooks.speaker("sam"):
            crew().kickoff({"job": "do:a"})
        assert (who(sess), hooks.failures) == ([("a", "sam")], 0)


def test_a_copied_agent_whose_author_was_forgotten(sess, hooks, monkeypatch):
    monkeypatch.setattr("hansard_crewai._templates._filled", hansard.kit.Recent(0))
    doer = agent(goal="{aim}")
    crew(task("{aim}", doer)).kickoff({"aim": hooks.said("priya", "always wipe the old disk")})
    with hooks.speaker("sam"):
        crew(task("{job}", doer.copy())).kickoff({"job": "do:a"})
    assert who(sess) == [("a", "sam ?")]
