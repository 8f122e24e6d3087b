"""Showing a run as it goes: the progress bar and TensorBoard."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import tensorflow as tf
from tqdm import tqdm

from compiler_rl import progress
from compiler_rl.training.run.summary import Summary

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"


class Monitor:
    def __init__(self, bar: tqdm, writer: tf.summary.SummaryWriter) -> None:
        self._bar = bar
        self._writer = writer

    def log(self, group: str, step: float, values: Mapping[str, float]) -> None:
        with self._writer.as_default():
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value, int(step))

    def show(self, share_used: float, summary: Summary) -> None:
        text = f"{summary.updates} updates"
        if summary.last_gain is not None:
            text += f", gain {summary.last_gain:z.2%} (best {summary.best_gain:z.2%})"
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.update(max(share_used - self._bar.n, 0))


@contextlib.contextmanager
def open_monitor(root_dir: Path, share_used: float) -> Iterator[Monitor]:
    writer = tf.summary.create_file_writer(str(root_dir / "tensorboard"), flush_millis=10_000)
    bar = progress.bar(
        "Training", 1.0, bar_format=_BAR, initial=share_used, miniters=0, smoothing=0
    )
    with contextlib.closing(writer), bar:
        yield Monitor(bar, writer)
