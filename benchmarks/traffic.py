"""Realistic traffic: exchanges of a chat message, tool calls with their results, and a reply."""

import gzip
import json
import random
from itertools import accumulate, cycle

PEOPLE = ("priya", "sam", "jordan", "lee", "noor")
COMMON = (
    "the a to of and in is it for on that this we you can with be not at have was are from please when now after again "
    "check deploy restart build service error log request timeout cluster release branch config cache queue database "
    "token key user failed passed slow staging production rollback merge review ticket alert latency café ✓"
)
TOOLS = ("search_logs", "read_file", "deploy", "query_db", "http_get", "restart_service", "create_ticket")


class Generator:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        rare = ["".join(rng.choices("etaoinshrdlucmfwypvbgk", k=rng.randint(4, 10))) for _ in range(3000)]
        self.words = COMMON.split() + rare
        self.weights = list(accumulate(1 / rank for rank in range(3, len(self.words) + 3)))

    def prose(self, length):
        return " ".join(self.rng.choices(self.words, cum_weights=self.weights, k=length))

    def name(self):
        word, number = self.rng.choice(self.words), self.rng.getrandbits(160)
        return self.rng.choice(
            [
                f"{word}-{number % 1000}",
                f"src/{word}/{self.prose(1)}.py",
                f"OPS-{number % 10000}",
                f"{number:040x}",
                f"https://{word}.example.com/v2/items?page={number % 50}",
            ]
        )

    def result(self):
        """Between 0.1 and 5 kB, with each order of magnitude equally likely: text, JSON, or JSON as text."""
        size, shape = int(100 * 50 ** self.rng.random()), self.rng.random()
        if shape < 0.5:
            return "\n".join(f"{self.prose(9)} {self.name()}" for _ in range(size // 75 + 1))[:size]
        rows = [{"id": self.name(), "count": size + n, "ok": True, "note": self.prose(6)} for n in range(size // 100)]
        return {"rows": rows} if shape < 0.75 else json.dumps(rows)

    def exchange(self):
        rng, subject = self.rng, self.name()
        steps = [
            {
                "tool": rng.choice(TOOLS),
                "args": {
                    "target": subject,
                    "query": self.prose(4),
                    "options": {"limit": rng.randint(1, 500), "dry_run": False, "tags": self.prose(2).split()},
                },
                "result": self.result(),
            }
            for _ in range(rng.randint(0, 3))
        ]
        return {"text": f"{self.prose(rng.randint(4, 30))} {subject}", "steps": [*steps, {"say": self.prose(25)}]}


def exchanges(source=None):
    """Endless exchanges: generated, or from a gzipped JSON list of conversations in the same shape."""
    if source:
        with gzip.open(source) as file:
            return cycle(exchange for conversation in json.load(file) for exchange in conversation)
    return iter(Generator(seed=1).exchange, None)


def enough(stream, events):
    """Exchanges from `stream`, with their speakers, until they amount to this many events."""
    rng = random.Random(events)
    while events > 0:
        exchange = next(stream)
        events -= 3 + sum(1 if "say" in step else 2 for step in exchange["steps"])
        yield rng.choice(PEOPLE), exchange
