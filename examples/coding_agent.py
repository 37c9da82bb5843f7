"""Priya, Sam and Jordan share one coding agent. Sam cuts in while it is working for Priya.

    python examples/coding_agent.py [FOLDER]

It runs the real Claude Agent SDK against a scripted model, so it needs no key. The log goes in FOLDER, or ./sessions.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from claude_agent_sdk import (
    ClaudeAgentOptions,
    ClaudeSDKClient,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)
from scripted_api import say, serve, use

import hansard
from hansard_claude_sdk import HansardHooks


async def converse(sess: hansard.Session, project: Path) -> None:
    hooks = HansardHooks(sess)
    replies = iter(
        [
            [use("Write", file_path=str(project / "hello.py"), content="print('hello')\n")],
            [use("Bash", command="mv hello.py greet.py")],
            [say("I wrote the script, and renamed it to greet.py.")],
            [use("Bash", command="rm greet.py")],
            [say("Lee did not allow that.")],
        ]
    )

    async def ask_lee(
        tool: str, args: dict[str, str], context: ToolPermissionContext
    ) -> PermissionResultAllow | PermissionResultDeny:
        if tool == "Write":  # while Lee makes up their mind, Sam speaks
            await client.query(hooks.prompt("sam", "call it greet.py instead"))
        destructive = args.get("command", "").startswith("rm ")
        return hooks.review("lee", PermissionResultDeny() if destructive else PermissionResultAllow(), args, context)

    with hooks, serve(lambda messages: next(replies)) as env:
        options = ClaudeAgentOptions(
            env=env, cwd=project, setting_sources=[], permission_mode="default", can_use_tool=ask_lee
        )
        async with ClaudeSDKClient(hooks.attach(options)) as client:
            for user, text in [("priya", "write a hello-world script"), ("jordan", "delete greet.py")]:
                await client.query(hooks.prompt(user, text))
                async for _ in hooks.watch(client.receive_response()):
                    pass


def main() -> None:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else "sessions")
    with tempfile.TemporaryDirectory() as home, hansard.session(root, agent="coding-agent") as sess:
        # The SDK hands this process's whole environment to its CLI, with any real key or endpoint that is in it.
        os.environ.clear()
        os.environ.update(HOME=home, PATH=os.defpath)
        project = Path(home, "project")
        project.mkdir()
        asyncio.run(converse(sess, project))

    view = hansard.load(sess.dir)
    for event in view.events:
        if event.type == "agent.action":
            verdict = view.verdicts[event.id]
            reviews = "".join(f"; {review.decision} by {review.user_id}" for review in verdict.reviews)
            print(f"{event.args.get('command', event.name):22} {verdict.statement(str)}{reviews}")
    print(f"\nFor the whole story: hansard replay {sess.dir}")


if __name__ == "__main__":
    main()
