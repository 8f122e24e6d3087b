"""Recipes: the passes and back-end options with which each function's machine code is made."""

from compiler_rl.problems.recipes.problem import Recipes

PROBLEM = Recipes
