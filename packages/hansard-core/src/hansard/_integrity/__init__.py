"""Checks that a log is as it was written: the chain, references, seals, and the record of pruning."""
