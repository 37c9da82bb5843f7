"""Ways to show a session: text for a terminal, a report, exports."""
