"""Reads everything that the adapter needs from LangGraph and LangChain that they do not promise to keep.

Where a detail is missing, its reader warns once and returns the value that leads to doubt in the log. Callbacks do not
say which object calls them, so several readers look at the calling frame. None of them changes anything.
"""

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from inspect import isfunction
from itertools import groupby
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.messages import BaseMessage, HumanMessage, merge_message_runs
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.constants import START
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt
from pydantic import BaseModel

from hansard import UNKNOWN

REPORTS_PAUSES = find_spec("langgraph.callbacks") is not None
"""Whether LangGraph has `on_interrupt` and `on_resume`, and marks a graph's metadata. Version 1.1 does neither."""

if TYPE_CHECKING or REPORTS_PAUSES:
    from langgraph.callbacks import GraphCallbackHandler as BaseHandler
else:
    from langchain_core.callbacks import BaseCallbackHandler as BaseHandler

__all__ = ["BaseHandler"]

NO_CHECKPOINT = -2
"""What `previous_step` returns on a thread with no earlier run."""
STEPS_IN_A_RUN = 3
"""A run takes at least this many steps, and `update_state` takes one."""

NodeKind = Literal["tools", "middleware", "remote", "code"]

_COPIED_BY_A_MERGE = {"content", "additional_kwargs", "response_metadata", "name", "id"}
_MIDDLEWARE_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")
_NODE_CLASSES: tuple[tuple[NodeKind, str, str], ...] = (
    ("tools", "langgraph.prebuilt.tool_node", "ToolNode"),
    ("remote", "langgraph.pregel.remote", "RemoteGraph"),
)
"""A graph that uses one of these has imported it, so the adapter need not."""
_KEPT_BY_LANGCHAIN_OPENAI = (
    *("function", "custom", "namespace", "web_search", "file_search", "computer", "code_interpreter", "mcp"),
    *("image_generation", "tool_search", "apply_patch"),
)
_NO_FIELD = ("branch:", "join:", "messages")
"""These start the names of the channels besides the state's fields."""
_MAX_FRAMES = 16
_NO_TASK = "00000000-0000-0000-0000-000000000000"
"""The task that a checkpoint gives as the source of a `Command`'s writes."""
_NUMBERS_INTERRUPTS = hasattr(sys.modules["langgraph.types"], "_interrupt_id")
"""Whether each interrupt of a node has an id of its own. In older versions they share one."""

_waiting: ContextVar[tuple[FrameType | None, FrameType | None]] = ContextVar("waiting", default=(None, None))
"""What `caller` gave for a callback that was then moved to another thread, and the frame that had called that one."""


@cache
def warn(lost: str, effect: str) -> None:
    """Log, once in a process, that a detail of the framework is not where the adapter expects it."""
    message = "This version of LangGraph or LangChain does not show %s, so %s. Upgrade hansard-langgraph."
    logging.getLogger("hansard").warning(message, lost, effect)


def caller() -> FrameType | None:
    """Return the frame of the runnable that reports the current callback: the first outside LangChain's dispatch."""
    if waiting := _waiting.get()[0]:
        return waiting
    frame: FrameType | None = sys._getframe(1)
    dispatched = False
    for _ in range(_MAX_FRAMES):
        if frame is None:
            break
        if frame.f_globals.get("__name__") == "langchain_core.callbacks.manager":
            dispatched = True
        elif dispatched:
            return frame
        frame = frame.f_back
    return None


def remember_caller() -> None:
    """Keep the current callback's caller in this context, which is about to be run in another thread."""
    frame = caller()
    _waiting.set((frame, frame and frame.f_back))


def awaitable_as(coroutine_name: str) -> Callable[[Any], Any]:
    """Decorate a callback so that LangChain's async dispatch gets the named coroutine method in its place.

    A handler has one name for both forms of a callback. Every other caller gets the plain one.
    """

    def decorate(plain: Any) -> property:
        def choose(handler: object) -> Any:
            if may_be_awaited():
                return getattr(handler, coroutine_name)
            return plain.__get__(handler)

        return property(choose, doc=plain.__doc__)

    return decorate


def may_be_awaited() -> bool:
    """Return whether it is LangChain's async dispatch that reads the property which calls this."""
    return sys._getframe(2).f_code.co_name == "_ahandle_event_for_handler"


def run_config(metadata: Mapping[str, Any]) -> RunnableConfig:
    """Return the config of the runnable that is starting. A model that is called by itself shows only its metadata."""
    frame = caller()
    config: Any = frame.f_locals.get("config") if frame else None
    return ensure_config(config if isinstance(config, dict) else {"metadata": dict(metadata)})  # type: ignore[arg-type]


def on_server() -> bool:
    """Return whether this process is LangGraph's server, which is loaded before the graphs that it serves."""
    return "langgraph_api" in sys.modules


def is_server_run(metadata: Mapping[str, Any]) -> bool:
    """Return whether the server started a run for a client, who cannot remove this mark."""
    return "langgraph_api_version" in metadata


def server_user() -> object:
    """Return whom the server authenticated for the current run or request, or None if it authenticates nobody.

    The config has the user too, but a client that updates a thread's state can write any key of it.
    """
    try:
        context = sys.modules["langgraph_api.utils"].get_auth_ctx()
        return (context.user.identity or None) if context else None
    except (KeyError, AttributeError, NotImplementedError):
        warn("whom the server authenticated", "runs are UNKNOWN's")
        return UNKNOWN


def is_graph(metadata: Mapping[str, Any]) -> bool:
    """Return whether the chain that is starting is a graph, or runs in one."""
    if "ls_integration" in metadata or "langgraph_node" in metadata:
        return True
    frame = caller()
    return frame is not None and frame.f_code.co_name in ("stream", "astream") and _is_a(frame, Pregel)


def with_thread(metadata: Mapping[str, Any], graph: FrameType | None) -> Mapping[str, Any]:
    """Return a graph's metadata with its thread id, which 1.1 leaves out if it is a UUID."""
    thread = graph.f_locals.get("config", {}).get("configurable", {}).get("thread_id") if graph else None
    return metadata if thread is None or "thread_id" in metadata else {**metadata, "thread_id": thread}


def breakpoint_reached(graph: FrameType | None) -> bool:
    """Return whether the graph that runs in this frame has stopped at a breakpoint, which 1.1 does not report."""
    status = getattr(graph.f_locals.get("loop"), "status", None) if graph else None
    if status is None:
        warn("a breakpoint", "every run counts as paused")
    return status in (None, "interrupt_before", "interrupt_after")


@dataclass
class Stop:
    """A stop holds what a resumed graph's checkpoint says it was waiting for."""

    interrupts: dict[str, Interrupt] = field(default_factory=dict)
    at_breakpoint: bool = False
    step: int = 0
    updates: int = 0
    """How many writes resumes have made to the state at this step. LangGraph keeps them even if the resume fails."""
    earlier_updates: int = 0
    """How many of those are not this run's."""


def stop_of(graph: FrameType | None, node: str, step: int, given: object) -> Stop:
    """Return what the graph that runs in this frame was waiting for. `node` is the first to start, at `step`."""
    loop = graph.f_locals.get("loop") if graph else None
    writes = getattr(loop, "checkpoint_pending_writes", None)
    writes_of = getattr(sys.modules.get("langgraph.pregel._io"), "map_command", None)
    if loop is None or writes is None or writes_of is None:
        warn("what a resumed run waited for", "a decision that another replica asked for may not find its call")
        return Stop()
    writes = list(writes)
    done = {task for task, channel, _ in writes if not channel.startswith("__")}
    raised = [value for task, channel, value in writes if channel == "__interrupt__" and task not in done]
    found = {each.id: each for value in raised for each in (value if isinstance(value, Sequence) else [value])}
    before, untried = getattr(loop, "interrupt_before", ()), not any(each[1] == "__error__" for each in writes)
    updates, own = (
        sum(task == _NO_TASK and channel != "__resume__" for task, channel, _ in each)
        for each in (writes, writes_of(given) if isinstance(given, Command) else ())
    )
    return Stop(found, not found and untried and (before == "*" or node in before), step, updates, updates - own)


def earlier_answers(resume: object) -> tuple[list[object], object] | None:
    """Return what earlier resumes left for the node that is starting, besides this run's `resume`, if that shows.

    That is the answers which the node has taken, and will be given again, and one that it may yet take, or None.
    """
    frame = caller()
    try:
        pad = frame.f_locals["config"]["configurable"]["__pregel_scratchpad"]  # type: ignore[union-attr]
        taken, offered = list(pad.resume), pad.get_null_resume(False)
    except (KeyError, AttributeError, TypeError):
        warn("the answers that a resumed node is given", "resumed runs also list UNKNOWN")
        return None
    if taken and any(taken[-1] is own for own in (resume, *(resume.values() if isinstance(resume, dict) else ()))):
        taken.pop()
    return taken, None if offered is resume else offered


def interrupt_id(metadata: Mapping[str, Any], answered: int) -> str:
    """Return the id of the interrupt that a node raises once it has taken `answered` answers."""
    path = task_path(metadata)
    return Interrupt.from_ns(None, f"{path}|{answered}" if answered and _NUMBERS_INTERRUPTS else path).id


def passed_interrupts(metadata: Mapping[str, Any], answered: int) -> set[str]:
    """Return the ids of the interrupts that a node with `answered` answers is known not to raise again."""
    return {interrupt_id(metadata, each) for each in range(answered)} - {interrupt_id(metadata, answered)}


def was_left_alone(graph: FrameType | None, *, paused: bool) -> bool:
    """Return whether a new run finds the state as its last node left it, with no node due unless `paused`.

    Each write gives its channel the next version, and a checkpoint keeps the version that last triggered each node.
    The new input takes a version too, and gives it to the trigger of any node that it drops.
    """
    try:
        checkpoint = graph.f_locals["loop"].checkpoint  # type: ignore[union-attr]
        versions, seen = dict(checkpoint["channel_versions"]), dict(checkpoint["versions_seen"])
        began = max(map(_number, seen.get(START, {}).values()), default=0)
        by_nodes = [each for node, triggers in seen.items() if not node.startswith("__") for each in triggers.values()]
        triggered = max(map(_number, by_nodes), default=0)
        written = {name: _number(each) for name, each in versions.items() if not name.startswith("__")}
    except (KeyError, AttributeError, TypeError, ValueError):
        warn("when a thread's state was written", "a run after a pause or after one elsewhere also lists UNKNOWN")
        return False
    if paused:
        return not any(triggered < each < began for name, each in written.items() if not name.startswith(_NO_FIELD))
    return began == triggered + 2 and began not in written.values()  # the last node's writes came in between


def _number(version: object) -> int:
    return int(str(version).partition(".")[0])


def steps_of_hooks(graph: FrameType | None) -> tuple[int, int]:
    """Return how many steps the middleware of the graph in this frame adds to each run, and to each model call."""
    nodes = getattr(graph.f_locals.get("self"), "nodes", ()) if graph else ()
    hooks = [name for name in nodes if name.endswith(_MIDDLEWARE_HOOKS)]
    each_run = sum(name.endswith("_agent") for name in hooks)
    return each_run, len(hooks) - each_run


def steps_behind(messages: Sequence[BaseMessage], hooks_each_run: int, hooks_each_call: int) -> int:
    """Return how many steps it takes at least to write these messages. Those of one kind in a row may take one."""
    steps = {"human": STEPS_IN_A_RUN - 1 + hooks_each_run, "ai": 1 + hooks_each_call, "tool": 1}
    return sum(steps.get(kind, 0) for kind, _ in groupby(message.type for message in messages))


def may_be_remote() -> bool:
    """Return whether this process can have a `RemoteGraph` at all."""
    return "langgraph.pregel.remote" in sys.modules


def node_kind(metadata: Mapping[str, Any]) -> NodeKind:
    """Return what the graph node that is starting runs. Results from `code` are marked as reported, not observed."""
    frame = caller()
    runnable = frame.f_locals.get("self") if frame else None
    if runnable is None:
        warn("what a node runs", "results from middleware and remote graphs are only marked as reported")
    classes = type(getattr(runnable, "steps", [runnable])[0]).__mro__
    for kind, module, name in _NODE_CLASSES:
        if getattr(sys.modules.get(module), name, None) in classes:
            return kind
    return "middleware" if str(metadata.get("langgraph_node")).endswith(_MIDDLEWARE_HOOKS) else "code"


def remote_graphs_of(frame: FrameType | None) -> list[str]:
    """Return the names of the `RemoteGraph`s that the function of the tool or node in this frame refers to."""
    runnable = frame.f_locals.get("self") if frame else None
    runnable = getattr(runnable, "steps", [runnable])[0]
    remote, held = sys.modules["langgraph.pregel.remote"].RemoteGraph, list[Any]()
    for name in ("func", "afunc", "coroutine"):
        if isfunction(function := getattr(runnable, name, None)):
            held += map(function.__globals__.get, function.__code__.co_names)
            for cell in function.__closure__ or ():
                with suppress(ValueError):  # the variable has no value yet
                    held.append(cell.cell_contents)
    return list({str(each.name): None for each in held if remote in type(each).__mro__})


def dropped_tools(metadata: Mapping[str, Any], invocation_params: Mapping[str, Any] | None) -> list[str]:
    """Return the provider's tools that a model is offered, and whose calls langchain-openai leaves out of a reply."""
    if metadata.get("ls_provider") not in ("openai", "azure"):
        return []
    return [kind for kind in kinds_of_tool(invocation_params) if not kind.startswith(_KEPT_BY_LANGCHAIN_OPENAI)]


def kinds_of_tool(invocation_params: Mapping[str, Any] | None) -> list[str]:
    """Return the `type` of each tool that a model is offered."""
    kinds = [tool.get("type") for tool in (invocation_params or {}).get("tools") or () if isinstance(tool, dict)]
    return [kind for kind in kinds if isinstance(kind, str)]


def is_from_cache(reply: BaseMessage) -> bool:
    """Return whether LangChain's cache gave a reply in the model's place. It marks one as having cost nothing."""
    return (getattr(reply, "usage_metadata", None) or {}).get("total_cost") == 0


@dataclass(slots=True)
class ToolRun:
    """A tool run holds what a tool's frame shows once the tool has ended. `args` is None if the frame hides them."""

    args: Mapping[str, Any] | None
    failed: bool = False
    """Whether the tool's error was turned into its output by `handle_tool_error`."""
    returned: object = None
    """What its function returned, before that was turned into a message's text."""


def tool_run(frame: FrameType | None, given: Mapping[str, Any]) -> ToolRun:
    """Read `BaseTool.run`'s frame. Callbacks report the `given` arguments, before the schema drops or coerces any."""
    local = frame.f_locals if frame else {}
    if BaseTool not in type(local.get("self")).__mro__ or "status" not in local:
        warn("the arguments that a tool received", "its result is marked as reported")
        return ToolRun(None)
    return ToolRun(_received(local, given), local["status"] == "error", local.get("content"))


def _received(local: Mapping[str, Any], given: Mapping[str, Any]) -> Mapping[str, Any]:
    if "tool_kwargs" not in local or local.get("tool_args"):  # they were refused, or are one positional string
        return given
    handed = local["tool_kwargs"]
    if len(handed) == len(given) and all(handed.get(name, handed) is value for name, value in given.items()):
        return given
    hidden = {*local["tool_input"], "run_manager", local.get("config_param")} - given.keys()
    received = {name: _plain(value) for name, value in handed.items() if name not in hidden}
    changed = [name for name, value in given.items() if name not in received or not _same(received[name], value)]
    if mutable := [name for name in changed if isinstance(received.get(name), list | dict | set)]:
        # The tool may have changed these in place, and only parsing them again shows what it was handed.
        parsed = local["self"]._parse_input({**local["tool_input"], **given}, local.get("tool_call_id"))
        received.update({name: _plain(parsed[name]) for name in mutable})
        changed = [name for name in changed if name not in mutable or not _same(received[name], given[name])]
    return received if changed else given  # defaults alone are no change


def _plain(value: object) -> object:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.model_dump(exclude_unset=True) if isinstance(value, BaseModel) else value


def _same(received: object, given: object) -> bool:
    return received is given or (type(received) is type(given) and (received == given) is True)


def _is_a(frame: FrameType, cls: type) -> bool:
    return cls in type(frame.f_locals.get("self")).__mro__


def is_state_update(name: object, metadata: Mapping[str, Any]) -> bool:
    """Return whether a run is `update_state`. One that is missed here is later noticed as an unseen update."""
    return str(name).endswith("UpdateState") and "thread_id" in metadata


def step_before_update() -> int | None:
    """Return the step at which the thread stands, as `update_state` reports a change to it."""
    frame = caller()
    outer = _waiting.get()[1] or (frame and frame.f_back)
    if isinstance(step := outer.f_locals.get("step") if outer else None, int):
        return step
    warn("the step that update_state follows", "the next run also lists UNKNOWN")
    return None


def is_internal_call(metadata: Mapping[str, Any]) -> bool:
    """Return whether middleware calls a model for its own purposes, as a summariser does."""
    return "lc_internal_call" in metadata or metadata.get("lc_source") == "summarization"


def task_path(metadata: Mapping[str, Any]) -> str:
    """Return the graph nodes that a runnable is inside, outermost first and joined by `|`."""
    return str(metadata.get("langgraph_checkpoint_ns", ""))


def previous_step(metadata: Mapping[str, Any]) -> int | None:
    """Return the step at which a thread stood before this run, given the metadata of the run's first node."""
    step, triggers = metadata.get("langgraph_step"), metadata.get("langgraph_triggers")
    if not isinstance(step, int) or triggers is None:
        warn("a node's step", "runs on a thread also list UNKNOWN")
        return None
    return step - (2 if START in triggers else 3)  # storing the input takes a step, and so does START


def has_model_id(message: BaseMessage) -> bool:
    """Return whether LangChain named a message after the model run that wrote it."""
    return str(message.id).startswith(("lc_run-", "run-"))


def was_merged(message: BaseMessage) -> bool:
    """Return whether `merge_message_runs` may have made a message. It fuses tags: priya and sam become "priyasam"."""
    if _merges_leave_a_trace():
        return _has_merge_trace(message)
    warn("which messages were merged", "a message of several lines is UNKNOWN's")
    return not isinstance(message.content, str) or "\n" in message.content


def _has_merge_trace(message: BaseMessage) -> bool:
    """A merge passes every field but `type` to the constructor, with no name. Loading a message does not."""
    return message.model_fields_set == _COPIED_BY_A_MERGE and message.name is None


@cache
def _merges_leave_a_trace() -> bool:
    return _has_merge_trace(merge_message_runs([HumanMessage("a"), HumanMessage("b")])[0])
