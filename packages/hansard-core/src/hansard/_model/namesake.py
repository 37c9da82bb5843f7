"""This module notices PyPI's `hansard`, an unrelated distribution with the same import name and command."""

import warnings
from pathlib import Path


def warn_of_namesake() -> None:
    """Warn if that distribution is installed in the same folder as this one."""
    if any(Path(__file__).parents[2].glob("hansard-[0-9]*.dist-info")):
        warnings.warn(
            "the unrelated PyPI package 'hansard' is installed beside hansard-core, and each overwrites the other's "
            "files. Run `pip uninstall hansard hansard-core`, then install hansard-core again.",
            RuntimeWarning,
            stacklevel=2,
        )
