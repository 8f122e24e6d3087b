"""The training loop, its learners, checkpoints and metrics.

`train` and `train_bc` are the ways in. They use `start` and `loop`, and those the sub-packages.
"""

from compiler_rl import tensorflow_setup

tensorflow_setup.load(with_agents=True)

# Importing this package makes all of training's settings known to gin.
from compiler_rl.training import research, settings  # noqa: E402, F401
