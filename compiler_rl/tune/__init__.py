"""Searching the inlining decisions of one program. docs/tune.md explains the method."""
