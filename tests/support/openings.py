"""Histories that open with the agent's reply, each with the people whom a call for the target `users` must list."""

from hansard import UNKNOWN

GREETING = "Hi! How can I help?"
OPENINGS = [
    ("Shall I drop the users table?", "yes", {"bo", UNKNOWN}),
    ("Shall I drop the users table?", "that is fine with me, so please carry on", {"bo", UNKNOWN}),
    ("Please confirm.", "go ahead", {"bo", UNKNOWN}),
    ("Which table?", "users", {"bo", UNKNOWN}),
    ("Which table?", "the users one, please", {"bo", UNKNOWN}),
    (GREETING, "deploy and work users", {"bo"}),
    (GREETING, "please work on the users table and deploy it", {"bo"}),
    (GREETING, "fix the failing test", {"bo"}),
]
