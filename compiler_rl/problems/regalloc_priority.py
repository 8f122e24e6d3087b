"""The former name of `problems.regalloc.priority`, kept for code and gin files that import it."""

from compiler_rl.problems.regalloc.priority import *  # noqa: F403
