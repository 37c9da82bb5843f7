"""Reads and writes the notes that save a later run work. One that is missing, damaged or unwritable is done without."""

import json
import os
import zlib
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from hansard._model.version import __version__
from hansard._store.cache import SUFFIX, cache_folder, sweep
from hansard._store.segment import open_private

FEW = 32
"""No notes are kept about this many sessions or fewer, since looking at them all is cheap."""

_FORM = f"{__version__}/3"


def cached_notes(*subject: str) -> Path | None:
    """Return the file in the user's cache for notes on a subject, or None if the cache is off."""
    if (folder := cache_folder()) is None:
        return None
    sweep(folder)
    return folder / f"sync-{sha256(ascii(subject).encode()).hexdigest()[:32]}{SUFFIX}"


def read_notes(path: Path | None) -> Any:
    """Return what this version wrote to a file, or None. The compression's checksum shows any damage."""
    with suppress(OSError, ValueError, LookupError, TypeError, zlib.error):
        return path and json.loads(zlib.decompress(path.read_bytes()))[_FORM]
    return None


def write_notes(path: Path | None, notes: object) -> None:
    """Replace a file, all at once, by one with these notes."""
    if path is None:
        return
    packed = zlib.compress(json.dumps({_FORM: notes}, separators=(",", ":")).encode(), 1)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        unfinished = path.with_name(f"{path.stem}-new{path.suffix}")  # two writers at once can only damage the notes
        unfinished.unlink(missing_ok=True)
        with open(unfinished, "xb", opener=open_private) as file:
            file.write(packed)
        os.replace(unfinished, path)
