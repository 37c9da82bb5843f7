"""Reads the files of seals, and checks their signatures and the links between them."""

import json
from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path

from hansard._integrity.digests import digest_from_json
from hansard._integrity.findings import Findings
from hansard._integrity.seals import SEAL_VERSION, PreviousSeal, Seal
from hansard._model.errors import UsageError
from hansard._model.phrases import brief
from hansard._store.layout import PathLike

MAX_SEAL_BYTES = 2**30
_OPENING = b'{"hansard_seal_version"'


@dataclass(frozen=True)
class SealFile:
    """A seal, and the bytes that it was read from. `path` is None for one that was given in memory."""

    seal: Seal
    data: bytes
    path: Path | None

    @property
    def link(self) -> PreviousSeal:
        """How the next seal names this one."""
        return PreviousSeal(self.seal.created, sha256(self.data).hexdigest())


def read_seal(source: Seal | PathLike) -> SealFile:
    """The seal in a file. Raises UsageError if it is not one."""
    if isinstance(source, Seal):
        return SealFile(source, source.to_json().encode(), None)
    data = read_text_file(source, "the seal")
    try:
        return SealFile(_parse(data), data, Path(source).expanduser())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} is not a seal that hansard seal printed: {error}") from None


def read_text_file(file: PathLike, what: str) -> bytes:
    """A file's bytes as they were written, before any program gave it another encoding or other line ends."""
    try:
        with open(Path(file).expanduser(), "rb") as opened:  # it may be a pipe, whose size is not known
            data = b"".join(islice(iter(partial(opened.read, 2**20), b""), (MAX_SEAL_BYTES >> 20) + 1))
    except OSError as error:
        raise UsageError(f"cannot read {what} {file}: {error.strerror}") from None
    if len(data) > MAX_SEAL_BYTES:
        raise UsageError(f"cannot read {what} {file}: it is larger than {MAX_SEAL_BYTES >> 30} GiB")
    text = data.decode(json.detect_encoding(data), errors="replace")
    return text.replace("\r\n", "\n").strip().encode() + b"\n"


def check_signatures(files: list[SealFile], signers: PathLike | None, findings: Findings) -> tuple[str, ...]:
    """Who signed the seals. It is nobody, and `findings` says why, unless an allowed signer signed every one."""
    from hansard._integrity.signatures import SIGNATURE_SUFFIX, SignatureError, signer_of

    allowed = None if signers is None else read_text_file(signers, "the signers file")
    names = []
    for file in files:
        signature = Path(f"{file.path}{SIGNATURE_SUFFIX}")
        if allowed is None:
            if file.path and signature.is_file():
                findings.caveat("signature", signature, 0, "the seal's signature was not checked: give --signers")
        elif file.path is None:
            raise UsageError("a signature is kept beside the seal's file: give the name of that file")
        elif not signature.is_file():
            findings.problem("signature", file.path, 0, f"it is not signed: there is no {signature.name}")
        else:
            try:
                names.append(signer_of(file.data, read_text_file(signature, "the signature"), allowed))
            except SignatureError as error:
                findings.problem("signature", file.path, 0, str(error))
    return tuple(dict.fromkeys(names)) if len(names) == len(files) else ()


def check_links(files: list[SealFile], root: Path, findings: Findings) -> None:
    """Follow each seal back to the first, among those given and those beside them, and report one that is missing."""
    known = {file.link: file.seal.previous for file in files}
    if any(previous and previous not in known for previous in known.values()):
        for folder in {file.path.parent for file in files if file.path}:
            known |= _links_in(folder)
    pending, seen = [(file.path or root, file.seal.previous) for file in files], set()
    for path, previous in pending:
        if previous is None or previous in seen:
            continue
        seen.add(previous)
        if previous in known:
            pending.append((path, known[previous]))
        elif any(link.created <= previous.created for link in known):
            text = f"the seal of {brief(previous.created)}, which came before it, is missing or was changed"
            findings.problem("missing_seal", path, 0, text)
        else:  # whoever has only the latest seals was not given the older ones
            findings.caveat(
                "earlier_seal", path, 0, f"it follows a seal of {brief(previous.created)}, which is not here"
            )


def _links_in(folder: Path) -> dict[PreviousSeal, PreviousSeal | None]:
    """The seals in a folder, each with the one that it follows."""
    links = {}
    for path in filter(Path.is_file, folder.iterdir()):
        with suppress(OSError, UsageError):
            with open(path, "rb") as file:
                is_seal = file.read(64).removeprefix(BOM_UTF8).startswith(_OPENING)
            if is_seal:
                found = read_seal(path)
                links[found.link] = found.seal.previous
    return links


def _parse(data: bytes) -> Seal:
    match json.loads(data):
        case {"hansard_seal_version": int(version)} if version > SEAL_VERSION:
            raise ValueError(f"it has version {version}; upgrade hansard-core to read it")
        case {"hansard_seal_version": 1, "created": str(created), "sessions": dict(sessions), **rest} if sessions:
            digests = {name: digest_from_json(held) for name, held in sessions.items()}
            return Seal(created, digests, previous=_previous(rest.get("previous")))
    raise ValueError("it needs hansard_seal_version, created and at least one session")


def _previous(stored: object) -> PreviousSeal | None:
    match stored:
        case None:
            return None
        case {"created": str(created), "sha256": str(digest)}:
            return PreviousSeal(created, digest)
    raise ValueError("previous needs created and sha256")
