"""This module offers the same names as `hansard_langgraph`."""

from hansard.adapters._forward import needs

with needs("hansard_langgraph"):
    from hansard_langgraph import *  # noqa: F403
