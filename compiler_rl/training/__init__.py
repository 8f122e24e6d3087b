"""The training loop, its learners, checkpoints and metrics."""

from compiler_rl import tensorflow_setup

tensorflow_setup.load(with_agents=True)

# Importing this package makes all of training's settings known to gin.
from compiler_rl.training import batches, start, validation  # noqa: E402, F401
