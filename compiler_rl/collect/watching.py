"""Showing how far a collector has come."""

import contextlib
import dataclasses
from collections.abc import Iterator

from compiler_rl import progress
from compiler_rl.collect.collector import Collector


@contextlib.contextmanager
def showing_progress(collector: Collector, description: str, total: int) -> Iterator[Collector]:
    """`collector`, with a progress bar over the modules that it streams."""
    with progress.bar(description, total) as bar:
        yield dataclasses.replace(collector, on_result=lambda result: bar.update())
