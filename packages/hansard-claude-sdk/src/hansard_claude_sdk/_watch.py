"""Passes the stream on, untouched."""

from collections.abc import AsyncIterable
from typing import Generic, Self, TypeVar

from claude_agent_sdk import SystemMessage

from hansard_claude_sdk._reader import Reader
from hansard_claude_sdk._state import State

M = TypeVar("M")


class Watch(Generic[M]):
    """Not a generator, so that dropping it or timing out on it leaves the host's iterator as it would have been."""

    def __init__(self, messages: AsyncIterable[M], state: State, reader: Reader) -> None:
        self._messages, self._state, self._reader = aiter(messages), state, reader
        self._session_id: str | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> M:
        state = self._state
        state.readers_waiting += 1
        try:
            message = await anext(self._messages)
        except StopAsyncIteration:
            raise
        except Exception:
            with state.kit.fence:
                if self._session_id:
                    self._reader.broke_off(self._session_id)
            raise
        finally:
            state.readers_waiting -= 1
        with state.kit.fence:
            fields = message.data if isinstance(message, SystemMessage) else vars(message)
            if session_id := fields.get("session_id"):
                if self._session_id is None:
                    self._reader.rejoin(session_id)
                self._session_id = session_id
            self._reader.read(message)
        return message

    async def aclose(self) -> None:
        if close := getattr(self._messages, "aclose", None):
            await close()
