"""An audit log for AI agents that several people steer at once.

The public names are listed in `hansard._api`. They load on first use, which keeps the command line quick to start.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from hansard._model.version import __version__ as __version__

if TYPE_CHECKING:
    from hansard._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name in ("session", "per_thread"):  # a program that only records needs none of the code that reads
            return globals().setdefault(name, getattr(import_module("hansard._session"), name))
        api = import_module("hansard._api") if name == "__all__" or not name.startswith("_") else None
        if api is None or (name != "__all__" and name not in api.__all__):
            raise AttributeError(f"module 'hansard' has no attribute {name!r}")
        globals()[name] = value = getattr(api, name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
