"""What makes a whole episode worth replaying. Only the order of the scores matters."""

from typing import Protocol

import numpy as np

from compiler_rl.storage.archive import Arrays
from compiler_rl.training.replay.steps import Steps


class Priority(Protocol):
    def scores(self, steps: Steps, random: np.random.Generator) -> np.ndarray:
        """One for each of the new episodes in `steps`."""

    def state(self) -> Arrays: ...

    def restore(self, state: Arrays) -> None: ...
