"""Inlining for size. An episode is one module, and the cost is the linked program's size."""

from compiler_rl.problems.inlining.problem import Inlining

PROBLEM = Inlining
