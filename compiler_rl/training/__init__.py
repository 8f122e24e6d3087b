"""The training loop, its learners, checkpoints and metrics."""

from compiler_rl import tensorflow_setup

tensorflow_setup.load(with_agents=True)
