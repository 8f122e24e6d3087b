"""The functions that `compiler_rl` exports and the commands call. See docs/library.md.

An argument has the name of its flag, so one message serves both. Importing a module here loads no
TensorFlow: the functions that need it import it when they run.
"""
