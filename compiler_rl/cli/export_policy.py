"""Writes a policy as a SavedModel, a TFLite model with output_spec.json, and a portable file.

Example:
  compiler-rl export_policy --policy_path runs/mine --output_path policies/mine
"""

from absl import flags

from compiler_rl.cli import options
from compiler_rl.library import policies
from compiler_rl.policy import llvm_form


def define_flags(values: flags.FlagValues) -> None:
    options.define_path(
        values, "policy_path", "A run's --root_dir, an exported policy or `pretrained`."
    )
    options.define_path(values, "output_path", "The folder to write: new, or an earlier export.")


def run(values: flags.FlagValues) -> None:
    policy = policies.network(values.policy_path)
    policies.export_policy(policy, values.output_path)
    print(f"Exported the {policy.problem} policy to {values.output_path}")
    if form := llvm_form.of(policy):
        print(f"{form.describe()} The export is that clone, as LLVM cannot supply the plugin's.")
