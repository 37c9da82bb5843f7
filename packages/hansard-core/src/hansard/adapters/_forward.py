"""`needs` names the package to install when an adapter is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from hansard._model.errors import MissingExtraError


@contextmanager
def needs(module: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise MissingExtraError(
            f"this adapter is a package of its own: pip install {module.replace('_', '-')}"
        ) from None
