"""The command line. Each command is a module with `configure(parser)` and `run(options)`: parse, call, print."""

from hansard._cli.main import main

__all__ = ["main"]
