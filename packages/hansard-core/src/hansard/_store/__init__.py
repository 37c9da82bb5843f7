"""Sessions on disk: segments, the hash chain, the merge, and corrections."""
