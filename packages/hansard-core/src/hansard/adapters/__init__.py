"""These modules forward to the adapters, which are published separately."""
