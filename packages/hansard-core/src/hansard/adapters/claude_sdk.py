"""This module offers the same names as `hansard_claude_sdk`."""

from hansard.adapters._forward import needs

with needs("hansard_claude_sdk"):
    from hansard_claude_sdk import *  # noqa: F403
