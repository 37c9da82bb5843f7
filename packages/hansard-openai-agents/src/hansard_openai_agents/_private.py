"""Holds every use of the SDK's private or experimental parts. Losing one gives a warning, and doubt in the log."""

import inspect
import sys
import warnings
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import wraps
from typing import Any

from agents import Agent, Model, OpenAIResponsesModel, RunConfig
from agents import run as sdk
from openai import AsyncOpenAI

FinishReasons = dict[str, str]
"""Why each Chat Completions reply ended, by its id."""
AroundRun = Callable[[Agent[Any], object, dict[str, Any]], AbstractContextManager[object]]

_CHAT_MODELS = (
    ("agents.models.openai_chatcompletions", "OpenAIChatCompletionsModel", "_fetch_response"),
    ("agents.extensions.models.litellm_model", "LitellmModel", "_fetch_response"),
    ("agents.extensions.models.any_llm_model", "AnyLLMModel", "_fetch_chat_response"),
)
_watched_modules: set[str] = set()


def watch_finish_reasons(wanted_by: Callable[[], FinishReasons | None]) -> None:
    """Have the imported Chat Completions models put each `finish_reason` in `wanted_by()`. The SDK drops it."""
    for module, class_name, method in _CHAT_MODELS:
        if module not in _watched_modules and (model := getattr(sys.modules.get(module), class_name, None)):
            _watched_modules.add(module)
            if inspect.iscoroutinefunction(fetch := getattr(model, method, None)):
                setattr(model, method, _noting(fetch, wanted_by))
            else:
                _lost(f"{class_name}.{method}")


def _noting(fetch: Callable[..., Any], wanted_by: Callable[[], FinishReasons | None]) -> Callable[..., Any]:
    @wraps(fetch)
    async def fetch_and_note(*args: Any, **options: Any) -> Any:
        fetched = await fetch(*args, **options)
        if (reasons := wanted_by()) is None:
            return fetched
        if type(fetched) is tuple:
            return tuple(_NotingStream(each, reasons) if isinstance(each, AsyncIterable) else each for each in fetched)
        _note(fetched, reasons)
        return fetched

    return fetch_and_note


def _note(completion: object, reasons: FinishReasons) -> None:
    for choice in (getattr(completion, "choices", None) or ())[:1]:
        if reason := getattr(choice, "finish_reason", None):
            reasons[getattr(completion, "id", None) or ""] = reason


@dataclass
class _NotingStream:
    stream: Any
    reasons: FinishReasons

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for chunk in self.stream:
            _note(chunk, self.reasons)
            yield chunk


def client_of(agent: Agent[Any], config: RunConfig | None) -> AsyncOpenAI | None:
    """Return the client through which an agent's model reaches the Responses API, if it does."""
    model = (config and config.model) or agent.model
    if not isinstance(model, Model):
        model = (config or RunConfig()).model_provider.get_model(model)
    if not isinstance(model, OpenAIResponsesModel):
        return None
    if not hasattr(model, "_client"):
        _lost("OpenAIResponsesModel._client")
    return getattr(model, "_client", None)


def watch_plain_runs(around: AroundRun) -> None:
    """Have every call of the SDK's `Runner` made inside `around`. The earlier default runner still does the work."""
    if not (hasattr(sdk, "set_default_agent_runner") and hasattr(sdk, "get_default_agent_runner")):
        _lost("the default agent runner")
    elif not isinstance(hosts := sdk.get_default_agent_runner(), _Runner):
        sdk.set_default_agent_runner(_Runner(hosts, around))  # type: ignore[arg-type]


@dataclass
class _Runner:
    hosts: Any
    around: AroundRun

    def __getattr__(self, name: str) -> Any:
        return getattr(self.hosts, name)

    async def run(self, starting_agent: Agent[Any], input: object, *more: Any, **options: Any) -> Any:
        with self.around(starting_agent, input, options):
            return await self.hosts.run(starting_agent, input, *more, **options)

    def run_sync(self, starting_agent: Agent[Any], input: object, *more: Any, **options: Any) -> Any:
        with self.around(starting_agent, input, options):
            return self.hosts.run_sync(starting_agent, input, *more, **options)

    def run_streamed(self, starting_agent: Agent[Any], input: object, *more: Any, **options: Any) -> Any:
        with self.around(starting_agent, input, options):
            return self.hosts.run_streamed(starting_agent, input, *more, **options)


def _lost(what: str) -> None:
    message = f"Hansard cannot use {what} in this SDK, so the log will hold more doubt: upgrade hansard-openai-agents"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
