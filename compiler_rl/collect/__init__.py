"""Running episodes on an executor."""
