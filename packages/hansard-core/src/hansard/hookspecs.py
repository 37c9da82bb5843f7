"""The hooks that a plugin may implement, and the types that they exchange.

A plugin is a module named in the entry-point group `hansard`. It is imported on discovery, so it imports its framework
only inside a hook, and only once that framework is in use.
"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hansard._model.errors import MissingExtraError
from hansard._model.namesake import warn_of_namesake

try:
    import pluggy
except ModuleNotFoundError as error:
    raise MissingExtraError("plugins need pluggy: pip install 'hansard-core[plugins]'") from error

if TYPE_CHECKING:
    from hansard._queries.view import View
    from hansard._recorder.per_thread import ThreadSessions
    from hansard._recorder.session import Session

__all__ = ["AdapterInfo", "ExportRequest", "Exporter", "hookimpl"]

# Every plugin imports this module first. If the namesake has replaced the command too, nothing else could say so.
warn_of_namesake()

_hookspec = pluggy.HookspecMarker("hansard")
hookimpl = pluggy.HookimplMarker("hansard")


class AdapterInfo(NamedTuple):
    """An adapter's line in `hansard plugins`."""

    name: str
    framework: str
    framework_version: str | None
    problem: str | None = None
    """Why the adapter may not work, or None if it is healthy."""

    @classmethod
    def of(cls, name: str, framework: str, *, oldest: tuple[int, ...]) -> "AdapterInfo":
        """Look up the distribution `framework`, without importing it, and hold it to the `oldest` supported version."""
        import re
        from importlib import metadata

        try:
            version = metadata.version(framework)
        except metadata.PackageNotFoundError:
            return cls(name, framework, None, f"{framework} is not installed")
        if tuple(map(int, re.findall(r"\d+", version))) < oldest:
            return cls(name, framework, version, f"needs {framework} {'.'.join(map(str, oldest))} or later")
        return cls(name, framework, version)


def _always_new(key: str, content: str) -> bool:
    return True


class ExportRequest(NamedTuple):
    """What `hansard export` asks of an exporter."""

    views: Iterable["View"]
    """The sessions, opened one at a time. With `--cursor`, those that have not changed are left out."""
    output: Path | None
    """A private file to write, which takes the place of `-o FILE` if the exporter returns. None without `-o`."""
    options: Mapping[str, str]
    """The user's `--option NAME=VALUE` pairs."""
    is_new: Callable[[str, str], bool] = _always_new
    """A function of a record's key and its content, which is false if `--cursor` has seen it sent just so."""


Exporter = Callable[[ExportRequest], None]


@_hookspec
def hansard_adapter() -> AdapterInfo | None:
    """Describe the adapter that this plugin provides."""


@_hookspec(firstresult=True)
def hansard_instrument(session: "Session | ThreadSessions", target: object) -> object | None:
    """Wire `target` to `session` and return what the host should use, or None if it is not this plugin's kind."""


@_hookspec(firstresult=True)
def hansard_resolve_user(framework: str, message: object) -> str | int | None:
    """Say who sent a framework's message that carries no Hansard tag, or None to leave it unknown."""


@_hookspec(firstresult=True)
def hansard_serialize(value: object) -> object | None:
    """Turn an object that JSON cannot hold into plain values, or return None. Redaction comes afterwards."""


@_hookspec
def hansard_exporters() -> Mapping[str, Exporter] | None:
    """Name more formats for `hansard export`."""
