"""Methods that work, but have not paid on the compiler. docs/agents.md has the figures.

Importing this package makes them known to gin. Nothing else in training imports them.
"""

from compiler_rl.training.research import bonuses, hindsight, priorities, skills, tasks, with_bonus

__all__ = ["bonuses", "hindsight", "priorities", "skills", "tasks", "with_bonus"]
