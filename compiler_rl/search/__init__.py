"""Searching one program for its smallest build. docs/tune.md explains the method."""
