"""`HansardHooks`, which is all that a host uses."""

import json
import sys
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, replace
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

from hansard import Session, UsageError
from hansard.kit import Kit, RecordingError, Voice
from hansard_claude_sdk._hook_events import HookHandler
from hansard_claude_sdk._prompts import HostSchedule, SentPrompt
from hansard_claude_sdk._state import AdapterState
from hansard_claude_sdk._stream import StreamHandler, WatchedStream
from hansard_claude_sdk._tool_calls import Args, ToolCall
from hansard_claude_sdk._transcript import Origin
from hansard_claude_sdk._turns import CliTurn, ModelInput

M = TypeVar("M")
Permission = TypeVar("Verdict", bound=PermissionResultAllow | PermissionResultDeny)
Matchers = dict[HookEvent, list[HookMatcher]]
Priority = Literal["now", "next", "later"]
UserId = str | int | UUID | None

TIMEOUT_S = 20 * 24 * 3600
"""Hooks wait while the host has 100 messages unread, and one that times out blocks its tool or prompt."""


class HansardHooks:
    """Records a Claude Agent SDK agent in `session`, under `thread` if the session holds several conversations.

    A recording failure never reaches the agent, except that with `strict` a tool that cannot be recorded is denied.
    """

    def __init__(self, session: Session, strict: bool = False, *, thread: str | int | None = None) -> None:
        self._kit = Kit(session, strict=strict)
        self._state = AdapterState(self._kit, thread)
        self._reader = StreamHandler(self._state)
        self.session = session

    @staticmethod
    def of(options: ClaudeAgentOptions) -> "HansardHooks":
        """The instance behind options that `attach` or `hansard.instrument` returned."""
        if found := attached_to(options):
            return found[-1]
        raise UsageError("these options have no Hansard hooks: pass what attach() or hansard.instrument() returned")

    @property
    def failures(self) -> int:
        """How many times recording has failed."""
        return self._kit.failures

    def attach(self, options: ClaudeAgentOptions | None = None) -> ClaudeAgentOptions:
        """A copy of `options`, with our hooks after the host's and room for the hooks' larger messages."""
        options = options or ClaudeAgentOptions()
        origin = Origin(options.resume, options.resume_session_at, options.continue_conversation)
        hooks = self._matchers(options.hooks, origin)
        return replace(options, hooks=hooks, max_buffer_size=max(options.max_buffer_size or 0, BUFFER_BYTES))

    def matchers(self, hooks: Matchers | None = None) -> Matchers:
        """A value for `ClaudeAgentOptions(hooks=...)`: the host's own `hooks`, and then ours.

        It cannot reach the options, so it makes room for the hooks' messages by raising the SDK's default limit.
        """
        raise_default_limit()
        return self._matchers(hooks, Origin())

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
        return _PromptStream(self._state, words, voice, uuid, content, priority)

    def scheduled(self, text: str, *, priority: Priority | None = None) -> AsyncIterable[dict[str, Any]]:
        """A prompt that is the host's own, such as a nightly job, and no person's. The log gets it as a note."""
        _checked(text)
        with self._kit.fence:
            self.session.note(f"Scheduled prompt: {text}")
        voice = HostSchedule.unknown("a prompt on the host's own schedule")
        return _PromptStream(self._state, text, voice, str(uuid4()), text, priority)

    def watch(self, messages: AsyncIterable[M]) -> WatchedStream[M]:
        """Pass on `receive_response()`, `receive_messages()` or `query()` unchanged, and learn from it."""
        self._state.watched = True
        return WatchedStream(messages, self._state, self._reader)

    def review(self, user_id: UserId, result: Permission, args: Args, context: ToolPermissionContext) -> Permission:
        """Record who gave `result` in `can_use_tool`, and return it. `args` and `context` are the callback's own.

        It is an edit if the reviewer changed the input, with `updated_input` or in place.
        A refusal's message and the answers to `AskUserQuestion` reach the model, so they are that person's words.
        """
        with self._kit.fence:
            entry = self._state.calls.find(context.tool_use_id or "")
            if entry is None:
                raise LookupError("review() was given a call that these hooks did not see: attach them to the options")
            if words := self._review(entry, user_id, result, args):
                voice = self._state.conversation.hear(user_id, words)
                if isinstance(entry.owner, CliTurn):
                    entry.owner.add(ModelInput(None, untagged=[voice]))
                else:
                    entry.owner.steer(voice)
        return result

    def close(self) -> None:
        """End whatever is still open as cancelled. Call it after disconnecting. The session stays open."""
        with self._kit.fence:
            for cli_session in self._state.cli_sessions.values():
                self._state.read_transcript(cli_session)
            self._state.calls.abandon(None)
            self._state.calls.close(None, refused=False)
        self._kit.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _review(
        self, entry: ToolCall, user_id: UserId, result: PermissionResultAllow | PermissionResultDeny, args: Args
    ) -> str:
        """Returns the words that the reviewer gave the model."""
        call = entry.call
        if isinstance(result, PermissionResultDeny):
            call.review(user_id, "denied")
            entry.outcome = "denied"
            if not self._state.readers_waiting:
                self._state.calls.finish(entry, "denied", error=result.message or None)
            return result.message.strip()
        if call.name == "AskUserQuestion" and (answers := (result.updated_input or args).get("answers")):
            call.review(user_id, "responded")
            return json.dumps(answers, ensure_ascii=False, default=str)
        entry.approval.allow(user_id, args, result.updated_input)
        return ""

    def _matchers(self, own: Matchers | None, origin: Origin) -> Matchers:
        hooks = {event: [each for each in theirs if self not in _owners(each)] for event, theirs in (own or {}).items()}

        def may_redact() -> bool:
            return not all(map(_owners, hooks["PostToolUse"]))

        handler = HookHandler(self._state, may_redact, origin)
        for event in handler.handlers:
            matcher = HookMatcher(hooks=[_Callback(self, self._kit, handler)], timeout=TIMEOUT_S)
            hooks.setdefault(cast(HookEvent, event), []).append(matcher)  # the SDK's type omits StopFailure
        return hooks


@dataclass
class _PromptStream:
    """Not a generator, since one that is sent again, as in a retry, sends nothing and leaves the host waiting."""

    state: AdapterState
    words: str
    voice: Voice
    uuid: str
    content: object
    priority: Priority | None

    async def __aiter__(self) -> AsyncIterator[dict[str, Any]]:
        uuid, self.uuid = self.uuid, str(uuid4())  # the CLI never runs a uuid twice
        with self.state.kit.fence:
            self.state.pending.send(SentPrompt(self.words, self.voice, uuid))
        message = {"role": "user", "content": self.content}
        frame = {"type": "user", "message": message, "parent_tool_use_id": None, "uuid": uuid}
        yield {**frame, "priority": self.priority} if self.priority else frame


class _Callback:
    """A hook that only observes, unless `strict` makes it deny a tool."""

    def __init__(self, owner: HansardHooks, kit: Kit, handler: HookHandler) -> None:
        self.owner, self._kit, self._handlers = owner, kit, handler.handlers

    async def __call__(self, event: Any, tool_use_id: str | None, context: object) -> Any:
        kit, name = self._kit, event["hook_event_name"]
        try:
            with kit.fence:
                self._handlers[name](event)
                return {}
        except RecordingError:
            pass
        if not kit.strict or name != "PreToolUse":
            return {}
        reason = f"{event['tool_name']} was not run, because Hansard could not record it (strict=True)"
        decision = {"hookEventName": name, "permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": decision}


def attached_to(options: ClaudeAgentOptions) -> list[HansardHooks]:
    return [owner for matcher in (options.hooks or {}).get("PreToolUse", ()) for owner in _owners(matcher)]


def _owners(matcher: HookMatcher) -> list[HansardHooks]:
    return [hook.owner for hook in matcher.hooks if isinstance(hook, _Callback)]


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"text must be a string, not {type(text).__name__}: pass content blocks as attachments=")
    return text


BUFFER_BYTES = 256 << 20
_TRANSPORT = "claude_agent_sdk._internal.transport.subprocess_cli"
_DEFAULT = "_DEFAULT_MAX_BUFFER_SIZE"


def raise_default_limit() -> None:
    """For connections in this process that set no `max_buffer_size`. The SDK has no public way to do it."""
    transport = sys.modules.get(_TRANSPORT)
    if getattr(transport, _DEFAULT, BUFFER_BYTES) < BUFFER_BYTES:
        setattr(transport, _DEFAULT, BUFFER_BYTES)
