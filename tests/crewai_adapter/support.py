"""Real crews whose model does what its prompt says, and a short way to read back their log.

In a prompt, `do:a` asks for `work(job="a")`, `do:a+b` for two calls at once, `pass:a` has the coworker do it, and
`crash!` makes the model fail. A job whose name starts with `bad` raises.
"""

import re
from typing import NamedTuple

from crewai import Agent, Crew, Task
from crewai.tools import BaseTool

import hansard
from examples.scripted_crew_model import ScriptedCrewModel, ask

DURING = {}
"""What to run inside a job, by its name."""
RAN = []


class WorkTool(BaseTool):
    """A class, since a checkpoint cannot hold a tool that was made from a function."""

    name: str = "work"
    description: str = "Do a job."

    def _run(self, job: str) -> str:
        RAN.append(job)
        if job.startswith("bad"):
            raise ValueError("the disk is full")
        return DURING.get(job, lambda: None)() or f"did {job}"


work = WorkTool()


class Model(ScriptedCrewModel):
    def plan(self, prompt):
        if "crash!" in prompt:
            raise RuntimeError("the model is down")
        steps = super().plan(prompt)
        for verb, jobs in re.findall(r"\b(do|pass):([\w+]+)", prompt):
            if verb == "do":
                steps.append([call for job in jobs.split("+") for call in ask("work", job=job)])
            else:
                steps.append(ask("delegate_work_to_coworker", coworker="helper", task=f"do:{jobs}", context="none"))
        return steps


def completion(text, finish_reason="stop", calls=None):
    """A reply of OpenAI's chat API."""
    choice = {"index": 0, "message": {"role": "assistant", "content": text, "tool_calls": calls}}
    reply = {"id": "1", "object": "chat.completion", "created": 0, "model": "gpt-4o-mini"}
    return {**reply, "choices": [{**choice, "finish_reason": finish_reason}]}


def agent(**fields):
    defaults = {"role": "operator", "goal": "Help", "backstory": "On call", "tools": [work], "max_retry_limit": 0}
    return Agent(**{"llm": Model(), **defaults, **fields})


def task(description, doer=None, **fields):
    return Task(description=description, expected_output="A report", agent=doer or agent(), **fields)


def crew(*tasks, agents=(), **fields):
    tasks = [task(each) if isinstance(each, str) else each for each in tasks or ["{job}"]]
    return Crew(agents=[*{id(each.agent): each.agent for each in tasks}.values(), *agents], tasks=tasks, **fields)


class Logged(NamedTuple):
    action: object
    verdict: object
    result: object

    @property
    def people(self):
        return set(self.verdict.people)


def events(sess, type):
    return [event for event in hansard.load(sess.dir).events if event.type == type]


def calls(sess):
    view = hansard.load(sess.dir)
    assert not [event for event in view.events if event.type == "gap"]
    assert not any(verdict.guessed or verdict.missing for verdict in view.verdicts.values())
    results = {event.action_id: event for event in view.events if event.type == "agent.action_result"}
    actions = [event for event in view.events if event.type == "agent.action"]
    return [Logged(action, view.verdicts[action.id], results.get(action.id)) for action in actions]


def job(sess, name):
    [found] = [call for call in calls(sess) if call.action.args.get("job") == name]
    return found


def who(sess):
    """Each job's people, as in "priya sam ?", in the order of the calls."""
    return [(call.action.args["job"], spell(call.people)) for call in calls(sess) if "job" in call.action.args]


def spell(people):
    return " ".join(sorted(set(people) - {hansard.UNKNOWN}) + ["?"] * (hansard.UNKNOWN in people))


def endings(sess):
    ends = events(sess, "turn.end")
    assert len(ends) == len(events(sess, "turn.start"))
    return [end.status for end in ends]
