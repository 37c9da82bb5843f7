"""`find`: its filters, the index of a session's actions, the cache of that index, and the search itself."""
