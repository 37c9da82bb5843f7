"""Notices PyPI's `hansard`, an unrelated distribution that installs the same import name and command."""

import os
import warnings
from fnmatch import filter as matching


def warn_of_namesake(site_packages: str) -> None:
    if os.path.isdir(site_packages) and matching(os.listdir(site_packages), "hansard-[0-9]*.dist-info"):
        warnings.warn(
            "the unrelated PyPI package 'hansard' is installed beside hansard-core, and each overwrites the other's "
            "files. Run `pip uninstall hansard hansard-core`, then install hansard-core again.",
            RuntimeWarning,
            stacklevel=2,
        )
