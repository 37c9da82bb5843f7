"""Questions about one session or many, answered from corrected events and their verdicts."""
