"""The readers of what earlier releases stored. Each gives it in today's terms.

tuned.py    the result of `tune`, version 1
levers.py   a result's gain by lever, from before a result listed its levers
search.py   the state of a search, versions 1 and 3
run.py      a training run's gin settings and checkpoints

A version that only lacks a field needs no reader: its format gives that field a default.
"""
