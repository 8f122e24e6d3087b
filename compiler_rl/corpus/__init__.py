"""Extracting, loading and sampling the modules of a program."""
