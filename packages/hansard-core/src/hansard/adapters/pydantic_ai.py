"""This module offers the same names as `hansard_pydantic_ai`."""

from hansard.adapters._forward import needs

with needs("hansard_pydantic_ai"):
    from hansard_pydantic_ai import *  # noqa: F403
