"""A policy against the default heuristic."""
