"""Lets the demo run from a fresh clone, by giving it a virtual environment of its own."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
VENV = CHECKOUT / ".venv-demo"
PYTHON = VENV / "bin" / "python"
INSTALLED = VENV / "installed"


def ensure_packages(script: str, *, own_model: bool) -> None:
    """Return if this Python has what the demo needs. Otherwise run `script` again in one that does."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"The demo needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if find_spec("hansard_langgraph") and (find_spec("langchain") or not own_model):
        return
    if Path(sys.prefix).resolve() == VENV.resolve():
        sys.exit(f"{VENV} is incomplete: delete it and run the demo again.")
    if not (INSTALLED.exists() and PYTHON.exists()):
        _install()
    os.execv(PYTHON, [str(PYTHON), script, *sys.argv[1:]])


def _install() -> None:
    print(f"Installing the demo's packages into {VENV} (first run only)...", file=sys.stderr, flush=True)
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-c", "constraints.txt"]
    packages = ["-e", "packages/hansard-core", "-e", "packages/hansard-langgraph", "langchain"]  # for --model
    for command in ([sys.executable, "-m", "venv", "--clear", VENV], [*pip, *packages]):
        if subprocess.run(command, cwd=CHECKOUT).returncode:
            sys.exit("The demo's packages could not be installed. The cause is above; fix it and run the demo again.")
    INSTALLED.touch()
