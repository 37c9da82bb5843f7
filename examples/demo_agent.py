"""The demo's agent, its tools, and what four people say to it."""

import logging
import shlex
import sys
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from scripted_model import ScriptedModel, ask

import hansard
from hansard.guards import only
from hansard_langgraph import HansardCallbackHandler

PROMPT = "You look after a folder for a team. Use your tools to do what is asked, and answer in one short sentence."


class ModelError(Exception):
    """The user's own model could not be used."""


def play(sess: hansard.Session, model: BaseChatModel, folder: Path) -> None:
    logging.getLogger("langchain_core.callbacks").setLevel(logging.ERROR)  # LangChain warns of each refusal
    agent = build(model, tools(folder))
    handler = HansardCallbackHandler(sess, guards=[only("deploy", {"priya", "sam"})])
    config = {"callbacks": [handler], "configurable": {"thread_id": "ops"}}

    def send(*said: tuple[str, str]) -> None:
        messages = [HumanMessage(text, additional_kwargs={"hansard_user_id": user}) for user, text in said]
        result = agent.invoke({"messages": messages}, config)
        while paused := result.get("__interrupt__"):  # jordan signs off every deploy
            approval = Command(resume={request.id: True for request in paused})
            result = agent.invoke(approval, config | {"metadata": {"hansard_user_id": "jordan"}})

    try:
        send(("priya", "Put retries = 5 in payments.conf."))
        send(("sam", "Deploy payments.conf to production."))
        # These two arrive together, so the model reads both before it acts.
        send(("priya", "Can we clear out the old log?"), ("jordan", "The disk is nearly full, free some space."))
        # Alex may not deploy, and a message from Sam that arrives at the same time does not change that.
        send(("alex", "Deploy payments.conf again."), ("sam", "Thanks, all."))
    except Exception as error:
        if isinstance(model, ScriptedModel):
            raise
        raise ModelError(f"the model failed (is its API key set?): {_first_line(error)}") from error


def build(model: BaseChatModel, tools: list[BaseTool]) -> CompiledStateGraph:
    """An ordinary tool-calling agent. All that it knows of Hansard is to tell its model of a refusal."""

    def tell(refusal: hansard.Refused) -> str:
        return str(refusal)

    def think(state: MessagesState) -> MessagesState:
        return {"messages": [model.bind_tools(tools).invoke([SystemMessage(PROMPT), *state["messages"]])]}

    graph = StateGraph(MessagesState).add_node(think).add_node(ToolNode(tools, handle_tool_errors=tell))
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    return graph.compile(InMemorySaver())


def tools(folder: Path) -> list[BaseTool]:
    """Tools that really work, on the files directly in `folder` and nowhere else."""
    (folder / "old.log").write_text("GET /health 200\n" * 4096)

    def file(name: str) -> Path:
        return folder / Path(name).name

    @tool
    def list_files() -> dict[str, int]:
        """List the files, with their sizes in bytes."""
        return {path.name: path.stat().st_size for path in sorted(folder.iterdir())}

    @tool
    def write_file(name: str, text: str) -> str:
        """Create or replace a file."""
        return f"wrote {file(name).write_text(text)} bytes"

    @tool
    def deploy(name: str) -> str:
        """Deploy a file to production."""
        if not interrupt(f"Deploy {name}?"):
            return "the deploy was refused"
        if not file(name).is_file():
            return f"there is no {name}"
        file(f"live-{file(name).name}").write_bytes(file(name).read_bytes())
        return f"{name} is live"

    @tool
    def delete_file(name: str) -> str:
        """Delete a file."""
        if not file(name).is_file():
            return f"there is no {name}"
        size = file(name).stat().st_size
        file(name).unlink()
        return f"freed {size} bytes"

    return [list_files, write_file, deploy, delete_file]


def scripted_model() -> BaseChatModel:
    return ScriptedModel(
        replies=[
            ask("write_file", name="payments.conf", text="retries = 5"),
            "payments.conf now has 5 retries.",
            ask("deploy", name="payments.conf"),
            "payments.conf is in production.",
            ask("delete_file", name="old.log"),
            "I deleted old.log.",
            ask("deploy", name="payments.conf"),
            "I can't: only Priya and Sam may deploy.",
        ]
    )


def own_model(spec: str) -> BaseChatModel:
    from langchain.chat_models import init_chat_model

    provider, _, name = spec.partition(":")
    if not (provider and name):
        raise ModelError(f"--model takes PROVIDER:NAME, such as openai:gpt-5, not {spec!r}")
    try:
        return init_chat_model(name, model_provider=provider)
    except ImportError as error:
        pip = f"{shlex.quote(sys.executable)} -m pip"
        raise ModelError(f"{provider}'s package is missing: {_first_line(error).replace('`pip', '`' + pip)}") from error
    except Exception as error:
        raise ModelError(f"cannot use {spec}: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
