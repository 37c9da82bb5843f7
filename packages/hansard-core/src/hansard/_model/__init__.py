"""This layer defines what a log is made of: events, ids, errors, and the values that events carry."""
