"""Loading and exporting policies, and what an argument called `policy` may be."""

import os
from pathlib import Path
from typing import cast

from compiler_rl.advisors import inliners
from compiler_rl.advisors.plugin import features, steps
from compiler_rl.errors import InputError
from compiler_rl.library import arguments
from compiler_rl.library.arguments import PathLike
from compiler_rl.library.function_policy import Function, FunctionPolicy
from compiler_rl.policy import llvm_form, locate
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.problem import Problem

Source = PathLike | Policy | Function


def load_policy(policy_path: PathLike) -> Policy:
    """Reads a run's folder, an export, a tuned result, a policy file, or a shipped policy."""
    if not (policy := locate.load(_name(policy_path))):
        raise InputError(
            "`default` is LLVM's own heuristic, which cannot be loaded. "
            'Give the other functions policy="default".'
        )
    return policy


def export_policy(policy: PathLike | Policy, output_path: PathLike) -> Path:
    """Writes a network as a SavedModel, a TFLite model and a portable file. Returns the folder.

    `output_path` must be new, empty or an earlier export. Of a run's policy that reads the
    plugin's features, it writes the clone on LLVM's own features that the run has made.
    """
    chosen, output = network(policy), arguments.path("output_path", output_path)
    if chosen.problem == steps.PROBLEM:
        raise InputError(
            "LLVM has no advisor for recipes, so no model for them can be built into it. Apply the "
            "run's folder with compiler-rl-cc or `compiler-rl flags`."
        )
    if form := llvm_form.of(chosen):
        chosen = form.clone
    elif inliners.features_of(chosen) != features.LLVM:
        raise InputError(
            "This policy reads the plugin's ir_ features, which LLVM cannot supply to a model that "
            "is built into it. Apply it with compiler-rl-cc. To export it, give it to "
            "train_locally, which ends by cloning its best policy on LLVM's own features."
        )

    from compiler_rl import export  # Only now, so that mistakes need no TensorFlow.

    export.export(chosen, output)
    return output


def resolve(source: Source, problem: Problem) -> Policy | None:
    """None stands for the default heuristic."""
    if isinstance(source, str | os.PathLike):
        return locate.load(_name(source), problem.name)
    if hasattr(source, "actor") and hasattr(source, "problem"):
        policy = cast(Policy, source)
        _check_problem(policy, problem.name)
        return policy
    if callable(source):
        return FunctionPolicy.of(source, problem.name, problem.action)
    raise InputError(
        f'policy is {source!r}. Give a path, "pretrained", "default", what load_policy returns, '
        "or a function from features to an action."
    )


def network(source: PathLike | Policy, problem: str | None = None) -> PortablePolicy:
    """For the functions that need the weights."""
    if isinstance(source, str | os.PathLike):
        return locate.load_network(_name(source), problem)
    if not isinstance(source, PortablePolicy):
        raise InputError(
            f"policy is a {type(source).__name__}, and not a network that compiler-rl trained. "
            'Give a run\'s root_dir, an exported policy or "pretrained".'
        )
    _check_problem(source, problem)
    return source


def _name(given: PathLike) -> str | Path:
    """Only a string can name a shipped policy. A `Path` is always a file or a folder."""
    return given if isinstance(given, str) else arguments.path("policy_path", given)


def _check_problem(policy: Policy, problem: str | None) -> None:
    if problem and policy.problem != problem:
        raise InputError(
            f"The policy is for {policy.problem}, not {problem}. "
            f"Give problem={policy.problem!r}, or another policy."
        )
