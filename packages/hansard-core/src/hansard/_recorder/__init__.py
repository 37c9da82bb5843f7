"""The recorder offers sessions, turns and actions. It writes facts and knows nothing of verdicts."""
