"""The project's checks. `nox` runs lint, types and tests; `nox --list` shows the rest."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import nox

nox.options.sessions = ["check"]
nox.options.default_venv_backend = "venv"
nox.options.reuse_venv = "yes"
nox.options.error_on_missing_interpreters = True

ROOT = Path(__file__).parent
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
PINNED = ("-c", str(ROOT / "constraints.txt"))
CORE = "hansard-core"
RELEASED = "a5c6582"  # the commit of 0.1.0

# Each plugin package's tests, the example that it runs alone, and what those need besides the package.
PLUGINS = {
    "hansard-langgraph": ("tests/langgraph_adapter", "demo.py", "langgraph-tests"),
    "hansard-crewai": ("tests/crewai_adapter", "crew.py", "crewai-tests"),
    "hansard-claude-sdk": ("tests/claude_adapter", "coding_agent.py", "core-tests"),
    "hansard-pydantic-ai": ("tests/pydantic_ai_adapter", "pydantic_agent.py", "pydantic-ai-tests"),
    "hansard-openai-agents": ("tests/openai_agents_adapter", "openai_agent.py", "core-tests"),
    "hansard-otel": ("tests/otel", None, "core-tests"),
}
if sys.version_info >= (3, 14):  # CrewAI stops at 3.13
    del PLUGINS["hansard-crewai"]


def group(*names):
    return nox.project.dependency_groups(PROJECT, *names)


def editable(*packages):
    return [word for package in packages for word in ("-e", str(ROOT / "packages" / package))]


def run_lint(session):
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


def run_types(session):
    session.run("mypy", *(f"packages/{package}/src" for package in (CORE, *PLUGINS)))


def run_tests(session, *paths):
    session.run("pytest", "-q", "-n", "auto", "--maxprocesses", "4", *(session.posargs or paths))


@nox.session
def check(session):
    """Lint, types and tests, in one environment."""
    session.install(*PINNED, *editable(CORE, *PLUGINS), *group("lint", "types", "tests"))
    run_lint(session)
    run_types(session)
    run_tests(session)


@nox.session
def lint(session):
    """Run ruff on all code."""
    session.install(*PINNED, *group("lint"))
    run_lint(session)


@nox.session
def types(session):
    """Run mypy, strictly, on the packages' source."""
    session.install(*PINNED, *editable(CORE, *PLUGINS), *group("types"))
    run_types(session)


@nox.session
def tests(session):
    """Run the tests, or those named after `--`."""
    session.install(*PINNED, *editable(CORE, *PLUGINS), *group("tests"))
    run_tests(session)


@nox.session(python=["3.11", "3.12", "3.13"])
def core(session):
    """Test the core with no framework installed."""
    session.install(*PINNED, *editable(CORE), *group("core-tests"))
    run_tests(session, "tests/core", "tests/kit")


@nox.session(reuse_venv=False)
@nox.parametrize("package", list(PLUGINS), ids=list(PLUGINS))
@nox.parametrize("end", ["lowest", "newest"], ids=["lowest", "newest"])
def versions(session, package, end):
    """Test a plugin package at its lowest declared versions, or at the newest."""
    folder, _, needs = PLUGINS[package]
    project = nox.project.load_toml(ROOT / "packages" / package / "pyproject.toml")["project"]
    pluggy = nox.project.load_toml(ROOT / "packages" / CORE / "pyproject.toml")["project"]["optional-dependencies"]
    bounds = re.findall(r"([\w-]+)>=([\d.]+)", " ".join(project["dependencies"] + pluggy["plugins"]))
    floors = [f"{name}=={version}" for name, version in bounds] if end == "lowest" else []
    if "langgraph==1.1.0" in floors:  # it admits later ones, which import names that it lacks
        floors.append("langgraph-prebuilt==1.0.8")
    session.install(*editable(CORE, package), *group(needs), *floors)
    run_tests(session, folder)


@nox.session
def release(session):
    """Build the distributions into dist/, and try each one alone, as a wheel and from git, outside the checkout."""
    session.install(*PINNED, *group("release"))
    dist = ROOT / "dist"
    shutil.rmtree(dist, ignore_errors=True)
    for package in (CORE, *PLUGINS):
        session.run("python", "-m", "build", "--outdir", dist, ROOT / "packages" / package, silent=True)
    session.run("twine", "check", "--strict", *dist.iterdir())
    for source in (
        lambda package: next(dist.glob(f"{package.replace('-', '_')}-*.whl")),
        lambda package: f"git+{ROOT.as_uri()}#subdirectory=packages/{package}",
    ):
        try_alone(session, [source(CORE)], None)
        for package in PLUGINS:
            try_alone(session, [source(CORE), source(package)], package)


def try_alone(session, requirements, package):
    with tempfile.TemporaryDirectory() as scratch, session.chdir(scratch):
        shutil.copytree(ROOT / "examples", "examples")
        session.run("python", "-m", "venv", "--without-pip", "env")
        python = f"{scratch}/env/bin/python"
        session.run("python", "-m", "pip", "--python", python, "install", "-q", "--no-compile", *requirements)

        def run(*command):
            env = {"PATH": f"{scratch}/env/bin:/usr/bin:/bin", "HOME": scratch, "LANG": "C.UTF-8"}
            env["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"
            return session.run(*command, env=env, include_outer_env=False, external=True, silent=True)

        if package is None:
            assert len(list(Path("env").glob("lib/*/site-packages/*.dist-info"))) == 1, "the core must come alone"
            run(python, "-m", "hansard", "report", "examples/sessions", "-o", "report.html")
            assert "caused by" in run(f"{scratch}/env/bin/hansard", "replay", "examples/sessions")
            return
        assert package.removeprefix("hansard-") in run(python, "-m", "hansard", "plugins")
        if example := PLUGINS[package][1]:
            assert "caused by" in run(python, f"examples/{example}")


@nox.session
def fuzz(session):
    """Run each fuzzer for a minute. After `--` come another number of seconds, then the fuzzers to run."""
    seconds, *names = session.posargs or ["60"]
    session.install(*PINNED, *editable(CORE), *group("fuzz"))
    for name in names or sorted(path.stem for path in (ROOT / "fuzz").glob("*.py")):
        session.run("python", "-m", f"fuzz.{name}", f"-max_total_time={int(seconds)}", "-timeout=10", "-max_len=1500")


@nox.session(python=False)
def pin(session):
    """Rewrite constraints.txt with the newest development versions. Needs uv."""
    projects = [f"packages/{package}/pyproject.toml" for package in PLUGINS]
    groups = [f"--group={name}" for name in PROJECT["dependency-groups"]]
    ours = [f"--no-emit-package={package}" for package in (CORE, *PLUGINS)]
    options = ["--universal", "--python-version=3.11", "--no-annotate", "--no-header"]
    pins = session.run("uv", "pip", "compile", *options, *projects, *groups, *ours, silent=True, stderr=None)
    (ROOT / "constraints.txt").write_text(f"# Development versions. `nox -s pin` rewrites this file.\n{pins}")


@nox.session(python="3.13", reuse_venv=False)
def bench(session):
    """Measure Hansard beside its peers. PyPI's `hansard` and our own 0.1.0 each need an environment of their own."""
    session.install(*PINNED, *(str(ROOT / "packages" / package) for package in (CORE, *PLUGINS)), *group("bench"))
    scratch, peers = Path(session.create_tmp()), []
    archive = scratch / "released.tar"
    session.run("git", "-C", ROOT, "archive", "-o", archive.absolute(), f"{RELEASED}:packages/{CORE}", external=True)
    for name, requirement in (("reference", "hansard==0.1.0"), ("released", archive)):
        session.run("python", "-m", "venv", scratch / name)
        session.run(scratch / name / "bin" / "pip", "install", "-q", requirement, external=True)
        peers += [f"--{name}", scratch / name / "bin" / "python"]
    session.run("python", "-m", "benchmarks", *peers, *session.posargs)
