"""A command takes its key from a file, and never from its arguments, which other users of a machine can list."""

import argparse

from hansard._store.chain import Keys, read_key_file


def add_key_option(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False  # or --key SECRET would be taken for the name of a file
    text = "read a key from FILE; repeat it for several (default: HANSARD_KEY_FILE or HANSARD_KEY)"
    parser.add_argument("--key-file", metavar="FILE", action="append", help=text)


def key_of(options: argparse.Namespace) -> Keys:
    """Return the keys that `--key-file` names, or None to leave the choice to the environment."""
    return tuple(read_key_file(path, "--key-file") for path in options.key_file or ()) or None
