"""Hansard raises these exceptions on purpose."""


class HansardError(Exception):
    """Every error below derives from this one. Its message is one line that names the cause."""


class UsageError(HansardError, ValueError):
    """A path, an id or an option cannot be used as given."""


class NoSuchFolderError(UsageError, FileNotFoundError):
    """A path leads nowhere."""


class SchemaVersionError(HansardError, ValueError):
    """A log is in a format that this release cannot read."""


class CorruptLogError(HansardError, ValueError):
    """A record is not an event."""


class WriterError(HansardError, OSError, RuntimeError):
    """An event could not be written. It is counted, and a gap event says so once writing works again."""


class SessionClosedError(HansardError, RuntimeError):
    """A recording call was made on a closed session."""


class MissingExtraError(HansardError, ImportError):
    """A feature needs a package that is not installed."""


class RecordingError(HansardError, RuntimeError):
    """A strict adapter could not record a tool call, so the tool must not run."""


class Refused(HansardError, RuntimeError):
    """A guard has refused a tool call, which must not run. Its text is for the model to pass on."""

    def __init__(self, tool: str, guard: str, reason: str) -> None:
        super().__init__(tool, guard, reason)
        self.tool, self.guard, self.reason = tool, guard, reason

    def __str__(self) -> str:
        return f"{self.tool} was refused: {self.reason}"


class NoCurrentCallError(HansardError, LookupError):
    """`hansard.current` was called outside a recorded tool call."""


class ExportError(HansardError, OSError):
    """An export could not be written or delivered."""
