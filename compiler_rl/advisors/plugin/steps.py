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
    "step_no_type_promotion": ("skip:type-promotion",),
    "step_no_grouped_accesses": ("skip:arm-prera-ldst-opt", "skip:x86-optimize-leas"),
    "step_no_constant_hoisting": ("skip:consthoist",),
    "step_no_splits_of_constants": ("set:huge-size-for-split=0",),
    "step_split_critical_edges": ("set:phi-elim-split-all-critical-edges=true",),
    "step_no_edge_splitting": ("set:disable-phi-elim-edge-splitting=true",),
    "step_no_preheaders": ("set:disable-preheader-prot=true",),
    "step_reverse_assignment": ("set:greedy-reverse-local-assignment=true",),
    "step_schedule_top_down": ("set:misched-prera-direction=topdown",),
    "step_share_common_code": ("pass:simplifycfg<hoist-common-insts;sink-common-insts>",),
    "step_gvn": ("pass:gvn",),
    "step_reassociate": ("pass:reassociate",),
    "step_combine": ("pass:instcombine<no-verify-fixpoint>",),
    "step_rotate_loops": (
        "pass:loop(loop-rotate)",
        "pass:instcombine<no-verify-fixpoint>",
        "pass:simplifycfg",
    ),
    # Of the first 40 seeds, these did best as a set on zlib, libfdt and Zopfli for three targets.
    **{f"step_order_{seed}": (f"order:{seed}",) for seed in (9, 15, 18, 23, 34, 35)},
    **{f"step_tweak_{seed}": (f"tweak:{seed}",) for seed in (1, 2)},
}


def among(features: Container[str]) -> dict[str, tuple[str, ...]]:
    """Those that a network with these `features` is asked about, in the plugin's order."""
    return {name: STEPS[name] for name in sorted(STEPS) if name in features}
