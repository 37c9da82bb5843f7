"""Keeps LangChain's tree of runs, so that each callback finds its invocation and the tool call that it is inside."""

from __future__ import annotations

from asyncio import AbstractEventLoop
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import FrameType
from typing import Any
from uuid import UUID
from weakref import ref

from langchain_core.messages import BaseMessage
from langchain_core.runnables import ensure_config

from hansard.kit import Call, Kit, Subagents, Voice
from hansard_langgraph import _messages as messages
from hansard_langgraph import _private as private
from hansard_langgraph._branch import Branch
from hansard_langgraph._invocation import Invocation
from hansard_langgraph._messages import USER_ID, payload
from hansard_langgraph._senders import Sender, Senders
from hansard_langgraph._supplied import Supplied

_MAX_RUNNING = 50_000
"""Runnables that started and never ended, as in a stream that nobody closes, are forgotten beyond this many."""
_IN_BACKGROUND = "a background task may have been working for another run"


@dataclass(eq=False, slots=True)
class RunNode(Branch):
    """A run node is one chain, model or tool in LangChain's tree of runs."""

    parent: RunNode | None
    invocation: Invocation
    input: Any = None
    frame: FrameType | None = None
    """The frame of a tool, or of a graph that does not report its pauses, while it runs."""
    starts: int = 0
    """If it is an invocation's outermost runnable, how many starts are not yet matched by an end."""
    is_graph_node: bool = False
    has_children: bool = False
    shows_work: bool = False
    """Whether a model, a tool or another graph's node has started inside it."""
    ended: bool = False
    left_work: bool = False
    """Whether something has run inside it since it ended."""
    supplied: Supplied | None = None
    """If it is or has left a background job that is trusted, all that the job's models may read."""
    open_children: int = 0
    subagents: Subagents | None = None
    """If it is a tool, what judges the work that starts inside it while it runs."""
    unseen: Sequence[str] = ()
    """The remote graphs or provider's tools through which it may call tools that no callback shows."""
    loop: tuple[AbstractEventLoop, int] | None = None
    """The event loop that awaits its tools, and that loop's thread, if the middleware has seen them."""


class RunTree:
    """The tree holds the nodes that are `running`, and finds the parent of each one that starts."""

    def __init__(self, kit: Kit, senders: Senders) -> None:
        self._kit, self._senders = kit, senders
        self.running: dict[object, RunNode] = {}
        """The nodes by `key_of` their run ids."""
        self._ended: dict[object, tuple[RunNode, ref[UUID]]] = {}
        """Nodes that may have left work in the background, for as long as a config keeps the run id alive."""
        self._invocations = 0
        self._has_trusted_job = False

    def get(self, run_id: UUID | None) -> RunNode | None:
        """Return the node with a run id, if it is running."""
        return self.running.get(key_of(run_id))

    def begin(
        self, run_id: UUID, input: object, metadata: Mapping[str, Any], sender: Sender, *, is_graph: bool = False
    ) -> RunNode:
        """Add the outermost runnable of a new invocation."""
        while len(self.running) > _MAX_RUNNING:
            del self.running[next(iter(self.running))]
        invocation = Invocation(self._kit, input, metadata, sender, is_graph=is_graph, run_id=run_id)
        self._invocations += 1
        node = self.running[key_of(run_id)] = RunNode(
            metadata, None, private.task_path(metadata), "code", None, None, invocation
        )
        node.starts = 1
        if sender.nested and not self.current():
            node.doubt = Voice.unknown("the graph around this run is not recorded")
        return node

    def start_again(self, node: RunNode, input: object, metadata: Mapping[str, Any], sender: Sender) -> None:
        """Count a second start. A handler that is both bound and passed gets one, and a caller can reuse a run id."""
        if node.starts:
            node.starts += 1
            if known_input(input) is not node.invocation.input or metadata != node.metadata:
                node.invocation.collide(Invocation(self._kit, input, metadata, sender))

    def parent(self, parent_id: UUID | None, input: object, metadata: Mapping[str, Any]) -> RunNode | None:
        """Return the node that a runnable starts inside, which has ended if it left the runnable in the background."""
        if (parent := self.running.get(key_of(parent_id))) or parent_id is None:
            return parent
        if not (parent := self._find_ended(parent_id)) or not parent.invocation.calls:
            return None
        tagged = any(USER_ID in message.additional_kwargs for message in messages.tail(payload(input).messages))
        if tagged or metadata.get(USER_ID) != parent.metadata.get(USER_ID):
            return None
        self._check_background_work(parent, input)
        return parent

    def _check_background_work(self, ended: RunNode, input: object) -> None:
        """Doubt work that outlives the node which left it, since a worker keeps that node's config whoever feeds it.

        Even a handler's only run may start a worker whose queue is older than the process. So there too only the
        first piece of work is trusted, and only if it has nothing to go on but what the run supplied.
        """
        launcher, is_first = ended.launcher, not ended.left_work
        ended.left_work = True
        if is_first and launcher and _is_given_by(launcher, input):
            return
        if is_first and self._invocations == 1:
            supplied = Supplied([*(_texts(launcher) if launcher else ()), *ended.invocation.texts])
            if supplied.is_whole_job(input):
                ended.supplied, self._has_trusted_job = supplied, True
                return
        ended.doubt = ended.doubt or Voice.unknown(_IN_BACKGROUND)

    def current(self) -> RunNode | None:
        """Return the node of the runnable that the calling code is in."""
        run_id = getattr(ensure_config().get("callbacks"), "parent_run_id", None)
        return self.get(run_id) or self._find_ended(run_id)

    def _find_ended(self, run_id: UUID | None) -> RunNode | None:
        return self._ended.get(key_of(run_id), (None,))[0]

    def current_call(self) -> Call | None:
        """Return the tool call that the calling code is in."""
        return node.launcher if (node := self.current()) else None

    def is_internal_call(self, parent_id: UUID | None, metadata: Mapping[str, Any]) -> bool:
        """Return whether a model call is middleware's own. A mark that the whole run has may be a client's."""
        if not private.is_internal_call(metadata):
            return False
        parent = self.get(parent_id)
        return not (parent and parent.invocation.is_graph and private.is_internal_call(parent.invocation.metadata))

    def child(self, run_id: UUID, parent: RunNode, input: object, metadata: Mapping[str, Any]) -> RunNode:
        """Add a runnable that starts inside `parent`."""
        node = RunNode(
            metadata, parent.launcher, private.task_path(metadata), parent.kind, None, parent, parent.invocation
        )
        self.running[key_of(run_id)] = node
        if parent.ended:
            node.parent, node.doubt, node.supplied = None, parent.find_doubt(), parent.supplied
        else:
            parent.open_children += 1
            if parent.subagents:
                parent.subagents.begin(_job_in(input, parent.invocation))
        return node

    def enter(self, run_id: UUID, parent_id: UUID | None, input: object, metadata: Mapping[str, Any]) -> RunNode:
        """Add a model, tool or retriever, which begins an invocation if it has no parent."""
        parent = self.parent(parent_id, input, metadata)
        if parent is None:
            return self.begin(run_id, input, metadata, self._senders.of(metadata, outermost=parent_id is None))
        _note_work(parent)
        if self._has_trusted_job and isinstance(input, list):  # only a model's input is a list
            _check_prompt(parent, input)
        return self.child(run_id, parent, input, metadata)

    def leave(self, run_id: UUID, *, may_leave_work: bool = True) -> RunNode | None:
        """Remove and return a node that has ended, unless it was started more often than it has ended."""
        node = self.running.get(key := key_of(run_id))
        if node is None:
            return None
        if node.starts > 1:
            node.starts -= 1
            return None
        node.ended = True
        if parent := node.parent:
            parent.open_children -= 1
        if may_leave_work and (node.launcher or not (node.starts or node.kind == "tools")):
            self._ended[key] = node, ref(run_id, partial(self._ended.pop, key))
            if node.open_children:
                node.left_work = True
                node.doubt = node.doubt or (None if node.subagents else Voice.unknown(_IN_BACKGROUND))
        return self.running.pop(key)


def key_of(run_id: object) -> object:
    """Return a run id as a key. A UUID's own hash is slow, and a host may give a string."""
    return getattr(run_id, "int", run_id)


def chain_started(node: RunNode, parent: RunNode, input: object) -> None:
    """Tell the invocation about a chain that starts inside `parent`."""
    invocation, metadata = node.invocation, node.metadata
    node.input = input
    if node.path != parent.path:
        # The kind matters only for results, and reading it is slow.
        results_due = invocation.resumes or (invocation.calls is not None and invocation.calls.expects_results)
        node.is_graph_node = True
        may_be_remote = private.may_be_remote()
        node.kind = private.node_kind(metadata) if results_due or may_be_remote else "code"
        if may_be_remote and node.kind == "code":
            node.unseen = private.remote_graphs_of(private.caller())
        _note_work(parent)
    if node.launcher:
        is_first = node.is_graph_node and not parent.has_children and not node.launcher.run.inherited(node.launcher)
        if is_first and metadata.get("langgraph_step", 0) > 1:
            invocation.subagent_started(node.launcher, parent.input, input)
    elif not invocation.is_graph:
        invocation.input = known_input(input) if invocation.input is None else invocation.input
    elif parent.starts:
        invocation.node_started(input, node)
    if node.is_graph_node and invocation.resumes:
        invocation.resumed_node_started(input, node)
    parent.has_children = True


def _is_given_by(launcher: Call, input: object) -> bool:
    """Return whether a runnable's input is a call's arguments, or its only words are one of them."""
    job = _job_in(input)
    return len(job) == 1 and job[0] in (messages.describe(launcher.args), *_texts(launcher))


def _job_in(input: object, invocation: Invocation | None = None) -> list[str]:
    """Return the texts in a runnable's input that say what it is to do, without any that `invocation` will hear."""
    given = payload(known_input(input))
    said = filter(messages.is_human, messages.newest_first(given.messages))
    words = [messages.text_of(each) for each in said if not (invocation and _is_new_voice(each, invocation))]
    return words if given.rest is None else [*words, messages.describe(given.rest)]


def _is_new_voice(message: BaseMessage, invocation: Invocation) -> bool:
    """Return whether a message has a tag and is new to the thread, so that its author becomes a candidate."""
    if message.additional_kwargs.get(USER_ID) is None or messages.text_of(message) in invocation.texts:
        return False
    return not (message.id and invocation.conversation.recognise(key=message.id, recall=False))


def _texts(call: Call) -> list[str]:
    return [value for value in call.args.values() if isinstance(value, str)]


def _check_prompt(node: RunNode, prompt: list[object]) -> None:
    """Doubt the rest of a trusted background job once its model reads anything that the run did not supply."""
    while node.parent:
        node = node.parent
    if node.supplied and not node.supplied.is_whole_prompt(prompt):
        node.doubt, node.supplied = node.doubt or Voice.unknown(_IN_BACKGROUND), None


def _note_work(node: RunNode | None) -> None:
    while node and not node.shows_work:
        node.shows_work, node = True, node.parent


def is_own_node(node: RunNode) -> bool:
    """Return whether `node` is a node of the invocation's own graph, and not of a subgraph."""
    return node.invocation.is_graph and node.parent is not None and node.parent.starts > 0


def release(node: RunNode) -> tuple[Any, FrameType | None]:
    """Take the input and the frame from a node that has ended, which background work may keep for long."""
    held, node.input, node.frame = (node.input, node.frame), None, None
    return held


def known_input(input: object) -> object:
    """Return the input, or None for `{"input": ""}`, which a streamed chain reports before it has any."""
    text = input.get("input") if type(input) is dict and len(input) == 1 else None
    return None if isinstance(text, str) and not text else input
