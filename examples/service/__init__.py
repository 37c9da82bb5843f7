"""An agent behind a web API, run as several replicas. docs/deployment.md describes it."""
