"""The latest steps, for an on-policy learner to draw its batches from."""

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from compiler_rl.traces import trajectories


class Window:
    """Holds the latest `size` steps, or all of the latest addition if that has more.

    The steps lie in arrays with room to spare, so that an addition seldom copies the earlier ones.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._store: Trajectory | None = None
        self._start = self._end = 0

    def steps(self) -> Trajectory | None:
        """The oldest first. Later additions leave the arrays as they are."""
        if self._store is None:
            return None
        return trajectories.take(self._store, slice(self._start, self._end))

    def add(self, new: Trajectory) -> None:
        count = len(new.reward)
        self._start = min(max(self._start, self._end + count - self._size), self._end)
        if self._store is None or self._end + count > len(self._store.reward):
            kept, needed = self.steps(), self._end - self._start + count
            self._store = tf.nest.map_structure(
                lambda array: np.empty((2 * needed, *array.shape[1:]), array.dtype), new
            )
            self._start = self._end = 0
            if kept is not None:
                self._append(kept)
        self._append(new)

    def _append(self, steps: Trajectory) -> None:
        start, self._end = self._end, self._end + len(steps.reward)
        for target, source in zip(*map(tf.nest.flatten, (self._store, steps)), strict=True):
            target[start : self._end] = source
