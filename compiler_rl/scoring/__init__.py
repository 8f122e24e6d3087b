"""A policy against the default: its scores, the budget that they must meet, and its run time."""
