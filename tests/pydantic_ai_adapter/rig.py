"""Scripts a model for the real Pydantic AI, and reads back what was logged."""

import asyncio
import json
from itertools import count

from pydantic_ai import Agent, DeferredToolRequests, ModelMessagesTypeAdapter
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

import hansard
from hansard_pydantic_ai import HansardCapability, said

_ids = count()


def ask(name, id=None, /, **args):
    return ToolCallPart(name, args, f"call_{next(_ids)}" if id is None else id)


class Script(FunctionModel):
    """Gives its steps in turn, and then says "done". A step is text, parts, a response or an exception to raise."""

    def __init__(self, *steps):
        self.steps, self.seen = list(steps), []

        async def respond(messages, info):
            return self._next(messages)

        async def stream(messages, info):
            for index, part in enumerate(self._next(messages).parts):
                if isinstance(part, TextPart):
                    yield part.content[:2]
                    yield part.content[2:]
                else:
                    yield {index: DeltaToolCall(part.tool_name, json.dumps(part.args), tool_call_id=part.tool_call_id)}

        super().__init__(respond, stream_function=stream)

    def _next(self, messages):
        self.seen = messages
        step = self.steps.pop(0) if self.steps else "done"
        if isinstance(step, BaseException):
            raise step
        if isinstance(step, ModelResponse):
            return step
        parts = step if isinstance(step, list) else [step]
        return ModelResponse([TextPart(part) if isinstance(part, str) else part for part in parts])


def stored(messages):
    """A history as it comes back from a database."""
    return ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(messages))


class Rig:
    """An agent on one thread, whose tool `deploy` notes each execution in `ran`."""

    def __init__(self, sess, *steps, approval=False, capabilities=(), agent=None, **options):
        self.sess, self.model, self.ran, self.history = sess, Script(*steps), [], []
        self.audit = HansardCapability(sess, **options)
        settings = {"output_type": [str, DeferredToolRequests], **(agent or {})}
        self.agent = Agent(self.model, capabilities=[self.audit, *capabilities], **settings)

        @self.agent.tool_plain(requires_approval=approval)
        async def deploy(env: str = "staging", replicas: int = 1) -> str:
            self.ran.append(env)
            return f"deployed {env}"

    def run(self, prompt=None, *steps, **options):
        self.model.steps += steps
        options = {"message_history": stored(self.history), "conversation_id": "ops"} | options
        result = asyncio.run(self.agent.run(prompt, **options))
        self.history = result.all_messages()
        return result

    def say(self, user, text, *steps, **options):
        return self.run([said(user, text)], *steps, **options)

    @property
    def log(self):
        assert self.audit.failures == 0
        return Log(self.sess.dir)


class Log:
    def __init__(self, path):
        self.view = hansard.load(path)
        self.actions, self.turns = self.of("agent.action"), [end.status for end in self.of("turn.end")]
        self.messages = [(m.user_id, m.text) for m in self.of("message") if not (m.meta or {}).get("placeholder")]
        self.replies = [output.text for output in self.of("agent.output")]

    def of(self, type):
        return [event for event in self.view.events if event.type == type]

    def result(self, index=-1):
        return [result for result in self.of("agent.action_result") if result.action_id == self.actions[index].id][-1]

    def verdict(self, index=-1):
        return self.view.verdicts[self.actions[index].id]

    def reviews(self, index=-1):
        return [(review.user_id, review.decision) for review in self.verdict(index).reviews]

    @property
    def calls(self):
        """Each action's name, people and last status."""
        return [
            (action.name, set(self.verdict(index).people), self.result(index).status)
            for index, action in enumerate(self.actions)
        ]
