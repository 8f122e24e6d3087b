"""What an off-policy agent can be rewarded for. `training.research` has further objectives."""

from compiler_rl.training.objectives.adversarial import Adversarial
from compiler_rl.training.objectives.objective import Objective

__all__ = ["Adversarial", "Objective"]
