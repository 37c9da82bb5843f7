"""Writes a seal to a file, with its signature beside it."""

from contextlib import ExitStack
from pathlib import Path

from hansard._integrity import signatures
from hansard._integrity.seal_files import read_seal
from hansard._integrity.seals import Seal
from hansard._model.errors import UsageError
from hansard._store.layout import PathLike
from hansard._views.outfile import replacing


def write_seal(seal: Seal, output: PathLike, *, sign: PathLike | None = None) -> None:
    """Write a seal to `output`. With `sign`, the file of an SSH key, also write its signature to `output` + `.sig`."""
    if seal.previous and Path(output).expanduser().is_file() and _is_linked(seal, output):
        raise UsageError(f"{output} is the previous seal, which must be kept: give the new one another name")
    data = seal.to_json().encode()
    files = {output: data}
    if sign is not None:
        files[f"{output}{signatures.SIGNATURE_SUFFIX}"] = signatures.sign(data, sign)
    with ExitStack() as stack:
        for name, content in files.items():
            stack.enter_context(replacing(name)).write_bytes(content)


def _is_linked(seal: Seal, file: PathLike) -> bool:
    try:
        return read_seal(file).link == seal.previous
    except UsageError:
        return False
