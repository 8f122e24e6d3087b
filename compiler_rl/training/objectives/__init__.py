"""What an off-policy agent can be rewarded for."""

from compiler_rl.training.objectives.adversarial import Adversarial
from compiler_rl.training.objectives.hindsight import Hindsight
from compiler_rl.training.objectives.objective import Objective

__all__ = ["Adversarial", "Hindsight", "Objective"]
