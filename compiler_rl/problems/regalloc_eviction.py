"""The former name of `problems.regalloc.eviction`, kept for code and gin files that import it."""

from compiler_rl.problems.regalloc.eviction import *  # noqa: F403
