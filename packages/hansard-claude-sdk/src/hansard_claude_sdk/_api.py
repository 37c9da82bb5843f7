"""Holds `HansardHooks`, which is all that a host uses."""

import inspect
import json
import sys
import warnings
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, wraps
from typing import Any, Literal, Self, TypeVar, cast
from uuid import UUID, uuid4

from claude_agent_sdk import (
    ClaudeAgentOptions,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)
from claude_agent_sdk.types import HookEvent

from hansard import Session, ThreadSessions, UsageError
from hansard.kit import Guard, Kit, Recent, Voice, active_span
from hansard_claude_sdk._approval import Args
from hansard_claude_sdk._causes import HostSchedule
from hansard_claude_sdk._guarding import Gate, Permission, follow_current_call, guard_reviewed
from hansard_claude_sdk._hook_events import HookHandler, HostOptions
from hansard_claude_sdk._prompts import SCHEDULED_ID, PromptText, SentPrompt
from hansard_claude_sdk._state import MAX_SESSIONS, AdapterState
from hansard_claude_sdk._stream import StreamHandler, WatchedStream
from hansard_claude_sdk._tool_calls import ToolCall
from hansard_claude_sdk._transcript import count_attachments
from hansard_claude_sdk._transcript_rows import TranscriptHandler

M = TypeVar("M")
Matchers = dict[HookEvent, list[HookMatcher]]
Priority = Literal["now", "next", "later"]
UserId = str | int | UUID | None

TIMEOUT_S = 20 * 24 * 3600
"""Hooks wait while the host has 100 messages unread, and one that times out blocks its tool or prompt."""
BUFFER_BYTES = 256 << 20
"""A hook's message holds a whole prompt, or a tool's input and output, and the SDK's limit of 1 MiB would be fatal."""
_NO_KEY = {"HANSARD_KEY": "", "HANSARD_KEY_FILE": ""}
"""The SDK lays `env` over the host's environment, so a variable can be emptied but not removed."""
_RESUMING_FLAGS = {"resume", "continue", "from-pr", "teleport"}


class HansardHooks:
    """An adapter that records a Claude Agent SDK agent in `session`, under `thread` if that holds several.

    A recording failure never reaches the agent, except that with `strict` a tool that cannot be recorded is denied.
    So is one that `guards` refuse.
    The keys of a prompt's `meta` that are in `record_metadata` go on its turn and actions.
    """

    def __init__(
        self,
        session: Session | ThreadSessions,
        strict: bool = False,
        *,
        thread: str | int | None = None,
        guards: Iterable[Guard] | None = None,
        record_metadata: Iterable[str] = (),
    ) -> None:
        self._kit = Kit(session, strict=strict, guards=guards, record_metadata=record_metadata)
        self._has_guards = guards is not None
        self._state = AdapterState(self._kit, thread)
        self._transcripts: Recent[str, TranscriptHandler] = Recent(MAX_SESSIONS)
        follow_current_call(self._state, self._transcripts)
        self._stream = StreamHandler(self._state, self._transcripts)
        self.session = self._state.conversation.session

    @staticmethod
    def of(options: ClaudeAgentOptions) -> "HansardHooks":
        """Return the instance behind options that `attach` or `hansard.instrument` returned."""
        if found := attached_to(options):
            return found[-1]
        raise UsageError("these options have no Hansard hooks: pass what attach() or hansard.instrument() returned")

    @property
    def failures(self) -> int:
        """The number of times that recording has failed."""
        return self._kit.failures

    def attach(self, options: ClaudeAgentOptions | None = None) -> ClaudeAgentOptions:
        """Return a copy of `options` with our hooks after the host's, room for their messages, and no Hansard key."""
        options = options or ClaudeAgentOptions()
        resumes = bool(options.resume or options.continue_conversation or _RESUMING_FLAGS & options.extra_args.keys())
        gate, ask = Gate(self._state, self._transcripts, options), options.can_use_tool
        return replace(
            _fitted(options),
            hooks=self._matchers(options.hooks, gate, resumes, brings_hooks=bool(options.settings or options.plugins)),
            can_use_tool=gate.around(ask) if ask and self._has_guards else ask,
        )

    def matchers(self, hooks: Matchers | None = None) -> Matchers:
        """Return a value for `ClaudeAgentOptions(hooks=...)`: the host's own `hooks`, and then ours.

        A connection that has these hooks gets the buffer and the environment that `attach` would have given it.
        """
        _fit_connections()
        return self._matchers(hooks, Gate(self._state, self._transcripts, None), may_resume=True, brings_hooks=False)

    def prompt(
        self,
        user_id: UserId,
        text: str,
        *,
        attachments: Iterable[Mapping[str, Any]] = (),
        priority: Priority | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> AsyncIterable[dict[str, Any]]:
        """Record what a person said, and return it as a prompt to send. A `user_id` of None is UNKNOWN.

        `attachments` are further content blocks, such as images. They are sent, and not recorded.
        """
        blocks, uuid = [dict(block) for block in attachments], str(uuid4())
        words = "\n".join([_checked(text), *(block["text"] for block in blocks if block.get("type") == "text")])
        voice = self._state.conversation.hear(user_id, text, key=uuid, meta=meta)
        content = [*([{"type": "text", "text": text}] if text else []), *blocks] if blocks else text
        return _PromptStream(self._state, words, voice, uuid, content, priority, meta)

    def scheduled(self, text: str, *, priority: Priority | None = None) -> AsyncIterable[dict[str, Any]]:
        """Return a prompt that is the host's own, such as a nightly job. The log gets it as a note."""
        _checked(text)
        with self._kit.fence:
            self.session.note(f"Scheduled prompt: {text}")
        voice = HostSchedule.unknown("a prompt on the host's own schedule")
        return _PromptStream(self._state, text, voice, SCHEDULED_ID + str(uuid4())[len(SCHEDULED_ID) :], text, priority)

    def watch(self, messages: AsyncIterable[M]) -> WatchedStream[M]:
        """Pass on `receive_response()`, `receive_messages()` or `query()` unchanged, and learn from it."""
        self._state.watched = True
        return WatchedStream(messages, self._state, self._stream)

    def review(self, user_id: UserId, result: Permission, args: Args, context: ToolPermissionContext) -> Permission:
        """Record who gave `result` in `can_use_tool`, and return it. `args` and `context` are the callback's own.

        It is an edit if the reviewer changed the input, with `updated_input` or in place.
        A refusal's message and the answers to `AskUserQuestion` reach the model, so they are that person's words.
        With `matchers`, what it returns is a refusal if the guards do not allow the input.
        """
        tool = None
        with self._kit.fence:
            tool = self._state.calls.under_review(context.tool_use_id or "", args, context.agent_id)
            if tool is None:
                raise LookupError("review() was given a call that these hooks did not see: attach them to the options")
            if words := self._review(tool, user_id, result, args):
                tool.add_words(self._state.conversation.hear(user_id, words))
        return guard_reviewed(tool, result, args) if tool and isinstance(result, PermissionResultAllow) else result

    def close(self) -> None:
        """End whatever is still open as cancelled. Call it after disconnecting. The session stays open."""
        state = self._state
        with self._kit.fence:
            for rows in self._transcripts.values():
                rows.read()
            state.calls.close_unstarted(None)
            state.calls.close_started(None, refused=False)
            state.calls.write_large_results_now()
            for cli_session in state.cli_sessions.values():
                state.leave_turn(cli_session.latest, "cancelled")
        self._kit.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _review(
        self, tool: ToolCall, user_id: UserId, result: PermissionResultAllow | PermissionResultDeny, args: Args
    ) -> str:
        """Record a decision, and return the words that the reviewer gave the model."""
        calls = self._state.calls
        call = calls.record(tool)
        if isinstance(result, PermissionResultDeny):
            call.review(user_id, "denied")
            tool.outcome = "denied"
            if not self._state.readers_waiting:
                tool.has_output = True
                calls.finish(tool, "denied", error=result.message or None)
            return result.message.strip()
        if call.name == "AskUserQuestion" and (answers := (result.updated_input or args).get("answers")):
            call.review(user_id, "responded")
            return json.dumps(answers, ensure_ascii=False, default=str)
        if tool.approval:
            tool.approval.allow(user_id, args, result.updated_input)
        return ""

    def _matchers(self, own: Matchers | None, gate: Gate, may_resume: bool, *, brings_hooks: bool) -> Matchers:
        hooks = {event: [each for each in theirs if self not in _owners(each)] for event, theirs in (own or {}).items()}
        if self._has_guards:
            theirs = hooks.get("PreToolUse", [])
            hooks["PreToolUse"] = [each if _owners(each) else gate.around_hooks(each) for each in theirs]

        def may_replace_output() -> bool:
            return brings_hooks or not all(map(_owners, hooks["PostToolUse"]))

        handler = HookHandler(self._state, self._transcripts, HostOptions(may_resume, may_replace_output))
        for event in handler.handlers:
            matcher = HookMatcher(hooks=[_Callback(self, self._state, handler, gate)], timeout=TIMEOUT_S)
            hooks.setdefault(cast(HookEvent, event), []).append(matcher)  # the SDK's type omits StopFailure
        return hooks


@dataclass
class _PromptStream:
    """A prompt to send. It is no generator, since one that is sent again, as in a retry, sends nothing."""

    state: AdapterState
    words: str
    voice: Voice
    uuid: str
    content: object
    priority: Priority | None
    meta: Mapping[str, Any] | None = None

    async def __aiter__(self) -> AsyncIterator[dict[str, Any]]:
        uuid, self.uuid = self.uuid, str(uuid4())  # the CLI never runs a uuid twice
        with self.state.kit.fence:
            attachments = count_attachments(self.content) if isinstance(self.content, list) else 0
            self.state.pending.send(
                SentPrompt(PromptText.of(self.words), self.voice, uuid, attachments, self.meta, active_span())
            )
        message = {"role": "user", "content": self.content}
        frame = {"type": "user", "message": message, "parent_tool_use_id": None, "uuid": uuid}
        yield {**frame, "priority": self.priority} if self.priority else frame


@dataclass(eq=False)
class _Callback:
    """A hook that only observes, unless `strict` or a guard makes it deny a tool."""

    owner: HansardHooks
    state: AdapterState
    handler: HookHandler
    gate: Gate

    async def __call__(self, event: Any, tool_use_id: str | None, context: object) -> Any:
        kit, calls, name, tool = self.state.kit, self.state.calls, event["hook_event_name"], None
        await self.handler.prepare(event)
        await calls.write_large_results()
        with kit.fence:
            tool = self.handler.handlers[name](event)
        await calls.write_large_results()
        if name != "PreToolUse":
            return {}
        return await self.gate.before_tool(event, tool if isinstance(tool, ToolCall) else None)


def attached_to(options: ClaudeAgentOptions) -> list[HansardHooks]:
    return [owner for matcher in (options.hooks or {}).get("PreToolUse", ()) for owner in _owners(matcher)]


def _owners(matcher: HookMatcher) -> list[HansardHooks]:
    return [hook.owner for hook in matcher.hooks if isinstance(hook, _Callback)]


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"text must be a string, not {type(text).__name__}: pass content blocks as attachments=")
    return text


def _fitted(options: ClaudeAgentOptions) -> ClaudeAgentOptions:
    """Return a copy of `options` with room for the hooks' messages, and no Hansard key."""
    limit = max(options.max_buffer_size or 0, BUFFER_BYTES)
    return replace(options, max_buffer_size=limit, env={**options.env, **_NO_KEY})


def _fitted_if_ours(value: object) -> object:
    return _fitted(value) if isinstance(value, ClaudeAgentOptions) and attached_to(value) else value


@cache
def _fit_connections() -> None:
    """Have the SDK fit the options of each connection that has our hooks. It has no public way to reach them."""
    module = sys.modules.get("claude_agent_sdk._internal.transport.subprocess_cli")
    transport = getattr(module, "SubprocessCLITransport", None)
    if transport is None or "options" not in inspect.signature(transport).parameters:
        message = "With this SDK, matchers() cannot keep HANSARD_KEY from the CLI or raise its buffer: use attach()"
        return warnings.warn(message, RuntimeWarning, stacklevel=3)
    original = transport.__init__

    @wraps(original)
    def fitting(*args: object, **named: object) -> None:
        original(*map(_fitted_if_ours, args), **{name: _fitted_if_ours(value) for name, value in named.items()})

    transport.__init__ = fitting
    return None
