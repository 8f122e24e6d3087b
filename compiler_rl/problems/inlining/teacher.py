"""The trial-inlining rule, from which a new policy learns more than from LLVM's heuristic."""

import numpy as np

from compiler_rl.advisors.plugin import features
from compiler_rl.problems.rule import Rule

_THRESHOLD = 5  # The heuristic's, under -Oz.
_HUGE_BYTES = 3000  # In a caller, such a body costs far more in spills than any trial shows.


def _inlines(site: np.void) -> float:
    """Inlines if a trial leaves fewer bytes than the call's share of the body that would go."""
    by_heuristic = site["cost_estimate"][0] < _THRESHOLD
    is_full_lto = not site["ir_thin_lto"][0] and site["ir_before_link"][0] + site["ir_at_link"][0]
    if site["ir_callee_bytes"][0] >= _HUGE_BYTES or (is_full_lto and site["ir_before_link"][0]):
        return int(by_heuristic)
    # Only a full-LTO link sees every call, so only there is it safe to inline less.
    return int(site["ir_trial_net_growth"][0] <= 0 or (by_heuristic and not is_full_lto))


TRIAL_RULE = Rule("inlining", _inlines, feature_set=features.TRIAL)
