"""Builds logs line by line, with chosen times and writers, and runs the command line on them."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import hansard

EPOCH = datetime(2026, 9, 1, 10, tzinfo=UTC)


class Script:
    """A session without a chain. Times are seconds after EPOCH, and each method returns the event's id."""

    def __init__(self, sid="s1"):
        self.sid = sid
        self.lines = {}
        self._count = 0

    def add(self, at, type, *, w="w_1", mono=None, id=None, **fields):
        self._count += 1
        id = id or f"e{self._count:04}"
        if type == "turn.start":
            fields["turn_id"] = id
        lines = self.lines.setdefault(w, [])
        ts = (EPOCH + timedelta(seconds=at)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        envelope = {"v": 3, "sid": self.sid, "w": w, "seq": len(lines) + 1, "id": id, "ts": ts}
        lines.append(envelope | {"mono": at if mono is None else mono, "type": type, **fields})
        return id

    def say(self, at, user, text="do it", **fields):
        return self.add(at, "message", user_id=user, text=text, **fields)

    def begin(self, at, context=None, **fields):
        return self.add(at, "turn.start", context_message_ids=context, **fields)

    def act(self, at, turn, name="tool", args=None, **fields):
        return self.add(at, "agent.action", turn_id=turn, kind="tool", name=name, args=args or {}, **fields)

    def result(self, at, action, status="ok", **fields):
        return self.add(at, "agent.action_result", action_id=action, status=status, **fields)

    def reply(self, at, turn, text="done", **fields):
        return self.add(at, "agent.output", turn_id=turn, text=text, **fields)

    def end(self, at, turn, status="ok", **fields):
        return self.add(at, "turn.end", turn_id=turn, status=status, **fields)

    def work(self, start, end, context=None, *, thread=None, w="w_1", **fields):
        """A whole turn with one action. Returns the action's id."""
        turn = self.begin(start, context, thread=thread, w=w)
        action = self.act((start + end) / 2, turn, w=w, **fields)
        self.end(end, turn, w=w)
        return action

    def save(self, root):
        folder = root / self.sid
        folder.mkdir(parents=True, exist_ok=True)
        for writer, lines in self.lines.items():
            (folder / f"{writer}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        return folder

    def verdicts(self, root):
        return hansard.load(self.save(root)).verdicts


def cli(*args, **options):
    """Run `hansard` as a user would."""
    command = [sys.executable, "-m", "hansard", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
