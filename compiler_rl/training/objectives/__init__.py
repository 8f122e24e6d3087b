"""What an agent can be rewarded for: an off-policy agent's objectives, and `bonuses` for any."""

from compiler_rl.training.objectives.adversarial import Adversarial
from compiler_rl.training.objectives.hindsight import Hindsight
from compiler_rl.training.objectives.objective import Objective
from compiler_rl.training.objectives.skills import Skills
from compiler_rl.training.objectives.tasks import Tasks

__all__ = ["Adversarial", "Hindsight", "Objective", "Skills", "Tasks"]
