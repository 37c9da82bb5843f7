"""Creates the checkpointer's tables. Run it once before the replicas start, which would otherwise race to do so."""

import os

from langgraph.checkpoint.postgres import PostgresSaver

with PostgresSaver.from_conn_string(os.environ["DATABASE_URL"]) as checkpointer:
    checkpointer.setup()
