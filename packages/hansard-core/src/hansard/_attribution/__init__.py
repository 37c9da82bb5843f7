"""Derives who caused each action and output, from the events alone."""
