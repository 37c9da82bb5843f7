"""What a log is made of: events, ids, errors, and the values that events carry."""

from os.path import dirname

from hansard._model.namesake import warn_of_namesake

# Here, because every part of Hansard imports this package, and the namesake may have replaced the one above it.
warn_of_namesake(dirname(dirname(dirname(__file__))))
