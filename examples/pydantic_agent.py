"""Three people share a Pydantic AI agent. A scripted model stands in for a real one, so this needs no key."""

import subprocess
import sys
import tempfile

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import hansard
from hansard.guards import only, second_person
from hansard_pydantic_ai import HansardCapability, said

SCRIPT = [
    ToolCallPart("read_logs", {"service": "payments"}),
    TextPart("Payments is timing out on its database."),
    ToolCallPart("restart", {"service": "payments"}),
    TextPart("I may not restart payments for a request that jordan is part of."),
    ToolCallPart("deploy", {"version": "v2.4.1"}),
    TextPart("v2.4.1 is live."),
]


def make_agent(audit):
    steps = iter(SCRIPT)
    model = FunctionModel(lambda messages, info: ModelResponse([next(steps)]))
    agent = Agent(model, output_type=[str, DeferredToolRequests], capabilities=[audit])

    @agent.tool_plain
    def read_logs(service: str) -> str:
        """Read a service's recent log."""
        return f"{service}: database timeout"

    @agent.tool_plain
    def restart(service: str) -> str:
        """Restart a service."""
        return f"{service} restarted"

    @agent.tool_plain(requires_approval=True)
    def deploy(version: str) -> str:
        """Deploy a version."""
        return f"{version} deployed, {hansard.current().verdict.statement()}"

    return agent


def main(root):
    with hansard.session(root, agent="ops-bot") as sess:
        guards = [only("restart", {"priya", "sam"}), second_person("deploy")]
        agent = make_agent(HansardCapability(sess, guards=guards))

        result = agent.run_sync([said("priya", "read the payments logs")], conversation_id="incidents")

        # Two messages arrived together, so the restart may be either person's. One of them is not allowed.
        queued = [said("sam", "payments is still slow"), said("jordan", "just restart payments")]
        result = agent.run_sync(queued, message_history=result.all_messages())

        result = agent.run_sync([said("sam", "deploy v2.4.1")], message_history=result.all_messages())
        agent.run_sync(
            message_history=result.all_messages(),
            deferred_tool_results=result.output.build_results(approve_all=True),
            metadata={"hansard_user_id": "priya"},
        )
    subprocess.run([sys.executable, "-m", "hansard", "replay", sess.dir], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if len(sys.argv) > 1 else scratch)
