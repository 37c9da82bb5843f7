"""This module finds plugins on first need, and calls their hooks. Importing it loads neither pluggy nor a plugin."""

import warnings
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from hansard._model.errors import MissingExtraError, UsageError

if TYPE_CHECKING:
    from pluggy import PluginManager

    from hansard._recorder.per_thread import ThreadSessions
    from hansard._recorder.session import Session
    from hansard.hookspecs import AdapterInfo, Exporter

_ADAPTER_PACKAGES = {
    "langgraph": "hansard-langgraph",
    "langchain_core": "hansard-langgraph",
    "crewai": "hansard-crewai",
    "pydantic_ai": "hansard-pydantic-ai",
    "agents": "hansard-openai-agents",
    "claude_agent_sdk": "hansard-claude-sdk",
}


class PluginInfo(NamedTuple):
    """A plugin's info says what it provides, or why it does not."""

    name: str
    hooks: tuple[str, ...] = ()
    adapter: "AdapterInfo | None" = None
    formats: tuple[str, ...] = ()
    problem: str | None = None


def plugin_manager() -> "PluginManager":
    """Return the process's pluggy manager, with the installed plugins loaded. A host may `register` its own."""
    return _discover()[0]


def plugins() -> list[PluginInfo]:
    """List every plugin, by name, including those that failed to load."""
    manager, broken = _discover()
    return sorted([*broken, *(_describe(manager, name, plugin) for name, plugin in manager.list_name_plugin())])


def instrument(session: "Session | ThreadSessions", target: object) -> Any:
    """Wire a graph, a crew or a set of agent options to `session`, through the adapter that recognises it."""
    wired, failures = _first_answer("hansard_instrument", session=session, target=target)
    if wired is None and failures:  # it may be the right adapter, saying what is wrong with the target
        raise failures[0][1]
    for plugin, error in failures:
        _warn(plugin, error)
    if wired is not None:
        return wired
    packages = (_ADAPTER_PACKAGES.get(cls.__module__.partition(".")[0]) for cls in type(target).__mro__)
    package = next(filter(None, packages), None)
    advice = f"pip install {package}" if package else "pass a graph, a crew or agent options"
    raise UsageError(f"no installed adapter recognises a {type(target).__name__}: {advice} (see `hansard plugins`)")


def exporters() -> dict[str, "Exporter"]:
    """Return the plugins' export formats. A plugin whose hook fails gets a warning and hides no other's."""
    found: dict[str, Exporter] = {}
    for implementation in plugin_manager().hook.hansard_exporters.get_hookimpls():
        try:
            offered: Any = implementation.function()
            found.update(offered or {})
        except Exception as error:
            _warn(implementation.plugin_name, error)
    return found


def serialize(value: object) -> object:
    """Return a plugin's plain form of `value`, or None."""
    return _optional_hook("hansard_serialize", value=value)


def resolve_user(framework: str, message: object) -> object:
    """Return who a plugin says sent `message`, or None."""
    return _optional_hook("hansard_resolve_user", framework=framework, message=message)


def _optional_hook(name: str, **arguments: object) -> object:
    if not _has_pluggy():
        return None
    answer, failures = _first_answer(name, **arguments)
    for plugin, error in failures:
        _warn(plugin, error)
    return answer


def _first_answer(name: str, **arguments: object) -> tuple[object, list[tuple[str, Exception]]]:
    """Return a hook's first result and the plugins that failed. After a failure stops pluggy, each is asked alone."""
    hook = getattr(plugin_manager().hook, name)
    with suppress(Exception):
        return hook(**arguments) if hook.get_hookimpls() else None, []
    failures: list[tuple[str, Exception]] = []
    for each in reversed(hook.get_hookimpls()):
        try:
            if not (each.wrapper or each.hookwrapper):
                answer = each.function(*[arguments[argument] for argument in each.argnames])
                if answer is not None:
                    return answer, failures
        except Exception as error:
            failures.append((each.plugin_name, error))
    return None, failures


@cache
def _has_pluggy() -> bool:
    try:
        import hansard.hookspecs  # noqa: F401
    except MissingExtraError:
        return False
    return True


@cache
def _discover() -> tuple["PluginManager", list[PluginInfo]]:
    from hansard import hookspecs  # isort: skip  # first, since it names the extra if pluggy is missing
    from importlib.metadata import entry_points

    from pluggy import PluginManager

    manager, broken = PluginManager("hansard"), []
    manager.add_hookspecs(hookspecs)
    for entry in entry_points(group="hansard"):  # pluggy's own loader stops at the first failure
        taken = manager.has_plugin(entry.name)
        try:
            manager.register(entry.load(), entry.name)
        except (Exception, SystemExit) as error:
            if not taken and manager.has_plugin(entry.name):
                manager.unregister(name=entry.name)
            broken.append(PluginInfo(entry.name, problem=_warn(entry.name, error)))
    return manager, broken


def _describe(manager: "PluginManager", name: str, plugin: object) -> PluginInfo:
    hooks = {
        caller.name: implementation.function
        for caller in manager.get_hookcallers(plugin) or ()
        for implementation in caller.get_hookimpls()
        if implementation.plugin is plugin
    }
    try:
        adapter: Any = hooks["hansard_adapter"]() if "hansard_adapter" in hooks else None
        formats: Any = hooks["hansard_exporters"]() if "hansard_exporters" in hooks else None
        return PluginInfo(name, tuple(sorted(hooks)), adapter, tuple(formats or ()), adapter and adapter.problem)
    except Exception as error:
        return PluginInfo(name, tuple(sorted(hooks)), problem=_warn(name, error))


def _warn(name: str, error: BaseException) -> str:
    problem = f"{type(error).__name__}: {error}"
    warnings.warn(f"Hansard plugin {name!r} failed and was skipped: {problem}", RuntimeWarning, stacklevel=2)
    return problem
