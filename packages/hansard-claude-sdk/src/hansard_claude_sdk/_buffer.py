"""Makes room for the hooks' messages.

One holds a whole prompt, or a tool's input and output together, and the SDK ends the conversation at a message over its
limit. So at the default of 1 MiB, a hook would kill a conversation that lives without it.
"""

import sys

BUFFER_BYTES = 256 << 20
_TRANSPORT = "claude_agent_sdk._internal.transport.subprocess_cli"
_DEFAULT = "_DEFAULT_MAX_BUFFER_SIZE"


def raise_default_limit() -> None:
    """For connections in this process that set no `max_buffer_size`. The SDK has no public way to do it."""
    transport = sys.modules.get(_TRANSPORT)
    if getattr(transport, _DEFAULT, BUFFER_BYTES) < BUFFER_BYTES:
        setattr(transport, _DEFAULT, BUFFER_BYTES)
