"""Histories that open with the agent's reply, each with the people whom a call for the target `users` must list."""

from hansard import UNKNOWN

GREETING = "Hi! How can I help?"
LONG_YES = "I have talked it over with the team this morning and everyone is happy for you to proceed"
OPENINGS = [
    ("Shall I drop the users table?", "yes", {"bo", UNKNOWN}),
    ("Shall I drop the users table?", "that is fine with me, so please carry on", {"bo", UNKNOWN}),
    ("Please confirm.", "go ahead", {"bo", UNKNOWN}),
    ("Please confirm.", LONG_YES, {"bo", UNKNOWN}),
    ("Are you sure?", LONG_YES, {"bo", UNKNOWN}),
    ("Are you sure?", "that is fine with me", {"bo", UNKNOWN}),
    ("Sind Sie sicher?", "das ist mit dem ganzen Team so besprochen, also bitte weiter", {"bo", UNKNOWN}),
    ("Are you sure?", "please work on the users table and deploy it", {"bo"}),
    ("Which table?", "users", {"bo", UNKNOWN}),
    ("Which table?", "the users one, please", {"bo", UNKNOWN}),
    (GREETING, "deploy and work users", {"bo"}),
    (GREETING, "please work on the users table and deploy it", {"bo"}),
    (GREETING, "fix the failing test", {"bo"}),
]
