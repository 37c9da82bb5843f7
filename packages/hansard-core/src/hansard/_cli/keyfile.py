"""Where a command gets the key. Never from its arguments, which other users of a machine can list."""

import argparse
import os
from codecs import BOM_UTF8

from hansard._model.errors import UsageError

_MAX_KEY_BYTES = 2**16


def add_key_option(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False  # or --key SECRET would be taken for the name of a file
    parser.add_argument("--key-file", metavar="FILE", help="read the key from FILE (default: HANSARD_KEY)")


def key_of(options: argparse.Namespace) -> str | None:
    if options.key_file is None:
        return None
    try:
        with open(options.key_file, "rb") as file:
            data = file.read(_MAX_KEY_BYTES + 1)
    except OSError as error:
        raise UsageError(f"--key-file cannot be read: {error.strerror}") from None
    key = os.fsdecode(data.removeprefix(BOM_UTF8))
    if not key.strip() or "\0" in key or len(data) > _MAX_KEY_BYTES:
        raise UsageError(f"--key-file must hold the key as UTF-8 text, of at most {_MAX_KEY_BYTES >> 10} KiB")
    return key
