"""Finds and tidies the user's cache, in which `find` and `sync` keep what they can do without."""

import os
import time
from contextlib import suppress
from pathlib import Path

UNUSED_DAYS = 30
SUFFIX = ".index"


def cache_folder() -> Path | None:
    """The folder that `HANSARD_CACHE` names, or else the user's own. None if it is `off`, or there is no home."""
    named = os.environ.get("HANSARD_CACHE", "").strip()
    if named.lower() == "off":
        return None
    with suppress(RuntimeError):
        return Path(named or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "hansard")).expanduser().absolute()
    return None


def sweep(folder: Path) -> None:
    """Delete the entries that have not been used for a long time. It looks at most once a day."""
    marker, now = folder / "swept", time.time()
    with suppress(OSError):
        if not marker.exists() or now - marker.stat().st_mtime > 86400:
            marker.touch()
            for path in folder.glob(f"*{SUFFIX}"):
                if now - max(path.stat().st_atime, path.stat().st_mtime) > UNUSED_DAYS * 86400:
                    path.unlink()
