"""The steps that a policy for recipes is asked about, for each function.

A policy names them by its features, so what a name stands for must never change. The reasons why
each is safe are in search/levers: in recipes/steps.toml, or with its option in options.toml.
"""

from collections.abc import Container

PROBLEM = "recipes"
OLDEST_FOR_RECIPES = 21  # The first LLVM to install the header of the allocator's advisor.

# By the feature that is 1 in the question about them.
STEPS = {
    "step_no_licm": ("skip:early-machinelicm",),
    "step_no_strength_reduction": ("skip:loop-reduce",),
    "step_no_block_placement": ("skip:block-placement",),
    "step_no_codegen_prepare": ("skip:codegenprepare",),
    "step_no_cse": ("skip:machine-cse",),
    "step_local_cse": ("set:csuses-threshold=0",),
    "step_no_sinking": ("skip:machine-sink",),
    "step_no_splits_to_sink": ("set:machine-sink-split=false",),
    "step_no_scheduler": ("skip:machine-scheduler",),
    "step_merge_short_tails": ("set:tail-merge-size=1",),
    "step_split_for_size": ("set:split-spill-mode=size",),
    "step_no_speed_fixups": (
        "skip:x86-fixup-setcc",
        "skip:x86-fixup-leas",
        "skip:x86-fixup-inst-tuning",
    ),
    "step_optsize": ("attr:optsize",),
}


def among(features: Container[str]) -> dict[str, tuple[str, ...]]:
    """Those that a network with these `features` is asked about, in the plugin's order."""
    return {name: STEPS[name] for name in sorted(STEPS) if name in features}
