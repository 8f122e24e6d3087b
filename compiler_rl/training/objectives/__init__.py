"""What an off-policy agent can be rewarded for."""

from compiler_rl.training.objectives.objective import Objective

__all__ = ["Objective"]
