"""This module offers the same names as `hansard_crewai`."""

from hansard.adapters._forward import needs

with needs("hansard_crewai"):
    from hansard_crewai import *  # noqa: F403
