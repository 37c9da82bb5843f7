"""Imports point down the layers, the core needs only the standard library, and adapters use only its public names."""

import ast
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import hansard

PACKAGES = Path(__file__).parents[2] / "packages"
CORE = PACKAGES / "hansard-core" / "src" / "hansard"
LAYERS = [
    {"_model"},
    {"_store"},
    {"_recorder", "_attribution", "_integrity"},
    {"_queries", "_sync"},
    {"hookspecs"},
    {"_plugins"},
    {"_session", "_views", "kit", "adapters", "guards"},
    {"testing", "_cli"},
    {"_api", "__init__", "__main__"},
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}
OPTIONAL = {
    "pluggy",
    "fsspec",
    "distributed",
    "hansard_langgraph",
    "hansard_crewai",
    "hansard_claude_sdk",
    "hansard_pydantic_ai",
    "hansard_openai_agents",
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_in_the_core_point_down():
    wrong = []
    for path in CORE.rglob("*.py"):
        own = path.relative_to(CORE).parts[0].removesuffix(".py")
        for top, *rest in imports(path):
            if top == "hansard":
                part = rest[0] if rest and rest[0] in HEIGHT else "__init__"
                allowed = part == own or HEIGHT[part] < HEIGHT[own] or own == "__init__"
            else:
                allowed = top in sys.stdlib_module_names | OPTIONAL
            if not allowed:
                wrong.append((str(path.relative_to(CORE)), ".".join([top, *rest])))
    assert wrong == []


def test_no_modules_import_one_another_in_a_circle():
    files = {
        ".".join(path.with_suffix("").parts[len(source.parts) :]).removesuffix(".__init__"): path
        for source in PACKAGES.glob("*/src")
        for path in source.rglob("*.py")
    }

    def modules(path):
        for name in imports(path):
            yield next(filter(files.get, (".".join(name), ".".join(name[:-1]))), None)

    graph = {module: set(modules(path)) - {None, module} for module, path in files.items()}
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)


def test_other_packages_use_only_public_names():
    paths = [path for path in PACKAGES.glob("*/src/**/*.py") if CORE not in path.parents]
    names = [(path.name, name) for path in paths for name in imports(path) if name[0] == "hansard"]
    assert names
    assert [(file, name) for file, name in names if any(p[0] == "_" and p[1] != "_" for p in name)] == []


def test_the_packages_share_one_version():
    projects = [tomllib.loads(path.read_text())["project"] for path in PACKAGES.glob("*/pyproject.toml")]
    extras = [
        item for project in projects for items in project.get("optional-dependencies", {}).values() for item in items
    ]
    required = [item for project in projects for item in project["dependencies"]]
    pins = {item.partition("==")[2] for item in extras + required if item.startswith("hansard")}
    assert {project["version"] for project in projects} == pins == {hansard.__version__}
