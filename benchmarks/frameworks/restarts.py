"""A resume in a thread that has had many restarts: restarts.py ROOT RESTARTS"""

import json
import shutil
import statistics
import sys
import time

from benchmarks.frameworks.resume import APPROVE, REQUEST, agent
from hansard import per_thread
from hansard.kit import Kit
from hansard_langgraph import HansardCallbackHandler


def after_a_restart(root, given):
    """The CPU time of one invocation by a new handler, from opening its log."""
    began = time.process_time()
    with per_thread(root, agent="bench") as logs:
        config = {"callbacks": [HansardCallbackHandler(logs)], "metadata": {"hansard_user_id": "priya"}}
        agent.invoke(given, config | {"configurable": {"thread_id": "ops"}})
    return time.process_time() - began


for _ in range(int(sys.argv[2])):
    with per_thread(f"{sys.argv[1]}/first", agent="bench") as logs:
        conversation = Kit(logs).conversation("ops")
        conversation.begin([conversation.hear("priya", "hello")]).end(answered=True)
seconds = []
for number in range(7):
    root = shutil.copytree(f"{sys.argv[1]}/first", f"{sys.argv[1]}/{number}")
    after_a_restart(root, REQUEST)
    seconds.append(after_a_restart(root, APPROVE))
    agent.checkpointer.delete_thread("ops")
print(json.dumps(statistics.median(seconds)))
