"""Rules from which a new policy learns more than from LLVM's heuristic."""

import functools

import numpy as np

from compiler_rl.advisors.plugin import features
from compiler_rl.policy import locate, shipped
from compiler_rl.problems.rule import Rule

_THRESHOLD = 5  # The heuristic's, under -Oz.
_HUGE_BYTES = 3000  # In a caller, such a body costs far more in spills than any trial shows.


_network = functools.cache(locate.load_network)


def _by_heuristic(site: np.void) -> bool:
    return bool(site["cost_estimate"][0] < _THRESHOLD)


def _is_full_lto(site: np.void) -> bool:
    return not site["ir_thin_lto"][0] and bool(site["ir_before_link"][0] + site["ir_at_link"][0])


def _by_trial(site: np.void) -> float:
    """Inlines if a trial leaves fewer bytes than the call's share of the body that would go."""
    is_full_lto = _is_full_lto(site)
    if site["ir_callee_bytes"][0] >= _HUGE_BYTES or (is_full_lto and site["ir_before_link"][0]):
        return int(_by_heuristic(site))
    # Only a full-LTO link sees every call, so only there is it safe to inline less.
    return int(site["ir_trial_net_growth"][0] <= 0 or (_by_heuristic(site) and not is_full_lto))


def _templates_only(site: np.void) -> float:
    """The first shipped policy gains on templates and inline functions, and loses on the rest."""
    if _by_heuristic(site) or _is_full_lto(site) or not site["ir_callee_mergeable"][0]:
        return int(_by_heuristic(site))
    return int(_network(shipped.PRETRAINED_V1).decide(np.array([site]))[0])


RULES = {
    "trial-rule": Rule("inlining", _by_trial, feature_set=features.TRIAL),
    "templates-only": Rule("inlining", _templates_only, feature_set=features.IR),
}
