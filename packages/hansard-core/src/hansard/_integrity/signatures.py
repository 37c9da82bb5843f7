"""Signs seals and checks their signatures, through OpenSSH's `ssh-keygen -Y`."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from hansard._model.errors import UsageError
from hansard._store.layout import PathLike

NAMESPACE = "hansard"
SIGNATURE_SUFFIX = ".sig"
_BARE_KEY = re.compile(rb"(?m)^\s*(?:ssh|ecdsa|sk)-\S+\s+AAAA")


class SignatureError(Exception):
    """A signature is not one that an allowed signer made of these bytes."""


def sign(data: bytes, key: PathLike) -> bytes:
    """The SSHSIG signature of `data`. `key` is a private key, or the public half of one that an agent holds."""
    done = _ssh_keygen("sign", "-f", os.path.abspath(Path(key).expanduser()), "-n", NAMESPACE, data=data)
    if done.returncode:
        raise UsageError(f"cannot sign with {key}: {_reason(done)}")
    return done.stdout


def signer_of(data: bytes, signature: bytes, allowed_signers: bytes) -> str:
    """Who signed `data`, as the file of allowed signers names them. Raises SignatureError if none of them did."""
    if not allowed_signers.strip() or _BARE_KEY.search(allowed_signers):
        example = "ops@corp.example ssh-ed25519 AAAA..."
        raise UsageError(f"each line of the signers file needs a name before the public key, as in: {example}")
    with tempfile.TemporaryDirectory(prefix="hansard-") as scratch:
        Path(scratch, "signers").write_bytes(allowed_signers)
        Path(scratch, "signature").write_bytes(signature)
        files = "-f", os.path.join(scratch, "signers"), "-s", os.path.join(scratch, "signature")
        found = _ssh_keygen("find-principals", *files, data=b"")
        reason = "it is not signed with the key of any allowed signer"
        for name in [] if found.returncode else os.fsdecode(found.stdout).splitlines():
            checked = _ssh_keygen("verify", *files, "-I", name, "-n", NAMESPACE, data=data)
            if not checked.returncode:
                return name
            reason = f"its signature does not hold: {_reason(checked)}"
    raise SignatureError(reason)


def _ssh_keygen(*arguments: str, data: bytes) -> subprocess.CompletedProcess[bytes]:
    if (program := shutil.which("ssh-keygen")) is None:
        raise UsageError("signatures need ssh-keygen from OpenSSH 8.2 or later, and it is not on the PATH")
    return subprocess.run([program, "-Y", *arguments], input=data, capture_output=True, check=False)


def _reason(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = os.fsdecode(done.stderr).strip().splitlines()
    return lines[-1] if lines else f"ssh-keygen exited with {done.returncode}"
