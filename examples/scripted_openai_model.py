"""A stand-in model for the OpenAI Agents SDK, so that the real SDK runs with no key and no network."""

import inspect
import json
from uuid import uuid4

from agents import Model, ModelResponse, Usage
from openai.types.responses import Response, ResponseCompletedEvent, ResponseOutputItem
from pydantic import TypeAdapter

_ITEMS = TypeAdapter(list[ResponseOutputItem])


def say(text, status="completed"):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant", "status": status, "content": content}


def ask(tool, call_id=None, /, **arguments):
    call_id = f"call_{uuid4().hex}" if call_id is None else call_id
    return {"type": "function_call", "call_id": call_id, "name": tool, "arguments": json.dumps(arguments)}


class ScriptedModel(Model):
    """The model gives back what `respond` makes of its input: a reply's text, an item, or a list of items."""

    def __init__(self, respond):
        self.respond = respond

    async def get_response(self, system_instructions, input, *args, **options):
        return ModelResponse(await self._output(input), Usage(requests=1), f"resp_{uuid4().hex}")

    async def stream_response(self, system_instructions, input, *args, **options):
        output = await self._output(input)
        response = Response.model_construct(id=f"resp_{uuid4().hex}", output=output, usage=None, status="completed")
        yield ResponseCompletedEvent.model_construct(type="response.completed", response=response, sequence_number=0)

    async def _output(self, input):
        given = self.respond(input)
        given = await given if inspect.isawaitable(given) else given
        given = say(given) if isinstance(given, str) else given
        return _ITEMS.validate_python(given if isinstance(given, list) else [given])
