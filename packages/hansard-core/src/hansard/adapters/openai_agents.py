"""This module offers the same names as `hansard_openai_agents`."""

from hansard.adapters._forward import needs

with needs("hansard_openai_agents"):
    from hansard_openai_agents import *  # noqa: F403
