"""A command takes its key from a file, and never from its arguments, which other users of a machine can list."""

import argparse

from hansard._store.chain import read_key_file


def add_key_option(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False  # or --key SECRET would be taken for the name of a file
    parser.add_argument(
        "--key-file", metavar="FILE", help="read the key from FILE (default: HANSARD_KEY_FILE or HANSARD_KEY)"
    )


def key_of(options: argparse.Namespace) -> bytes | None:
    """Return the key that `--key-file` names, or None to leave the choice to the environment."""
    return None if options.key_file is None else read_key_file(options.key_file, "--key-file")
