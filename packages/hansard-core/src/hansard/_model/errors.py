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


class ExportError(HansardError, OSError):
    """An export could not be written or delivered."""
