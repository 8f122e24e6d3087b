"""A loaded policy as the `Inliner` of a session."""

import functools
from collections.abc import Sequence

from compiler_rl.advisors.plugin import features as feature_sets
from compiler_rl.advisors.plugin import policy as plugin_policy
from compiler_rl.advisors.request import SKIPS_LINK, WAITS_FOR_LINK, Inliner
from compiler_rl.policy import file, shipped
from compiler_rl.policy.combined import CombinedPolicy
from compiler_rl.policy.decisions import Recipes
from compiler_rl.policy.earlier import tuned
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import NamedPolicy, TablePolicy


def of(
    policy: Policy | None,
    *,
    seed: int | None = None,
    exclude: Sequence[str] = (),
    placed: Sequence[str] = (),
    skip_hot: bool = False,
    waits_for_link: bool = False,
    features: str = feature_sets.LLVM,
    record: bool,
) -> Inliner:
    """Without a policy, the heuristic answers. `features` are wanted even if it reads fewer."""
    rules = Inliner(
        None,
        seed=seed,
        exclude=tuple(exclude),
        placed=tuple(placed),
        skip_hot=skip_hot,
        waits_for_link=waits_for_link,
        features=feature_sets.largest(features, features_of(policy)),
        record=record,
    )
    if policy is None:
        return rules
    rules = rules._replace(load=lambda: policy, metadata=policy.metadata)
    if isinstance(policy, CombinedPolicy):
        return rules._replace(
            policy_file=_encoded(policy.inlining),
            late=lambda: {**chooser(policy.recipes), **shipped.SIZE_SETTINGS},
        )
    if not isinstance(policy, TablePolicy | NamedPolicy):
        needs_names = getattr(policy, "needs_names", False)
        return rules._replace(
            policy_file=_encoded(policy),
            needs_names=needs_names,
            waits_for_link=waits_for_link or bool(policy.metadata.get(WAITS_FOR_LINK)),
            skips_link=bool(policy.metadata.get(SKIPS_LINK)),
        )
    encoded = _encoded(policy.network) if policy.network else None
    return rules._replace(
        policy_file=encoded,
        settings=policy.as_settings if encoded or not policy.network else None,
        needs_names=True,
        features=features,  # The plugin gives the network its own, and only when that is asked.
        needs_plugin=needs_plugin(policy.network, policy.recipes),
    )


def chooser(recipes: PortablePolicy) -> dict[str, object]:
    """The plugin's settings that apply a network for recipes."""
    return plugin_policy.as_chooser(_encode(recipes), "The policy for recipes")


def needs_plugin(network: PortablePolicy | None, recipes: Recipes) -> bool:
    """Whether decisions by name that come with these cannot be applied over the channel."""
    return bool(recipes) or not network or features_of(network) != feature_sets.LLVM


def features_of(policy: Policy | None) -> str:
    """The set of features that `policy` reads, as far as it tells."""
    policy = policy.inlining if isinstance(policy, CombinedPolicy) else policy
    if not isinstance(policy, PortablePolicy):
        return getattr(policy, "feature_set", feature_sets.LLVM)
    return feature_sets.smallest_set_with(spec.name for spec in policy.normaliser.layout.specs)


def _encoded(policy: Policy) -> bytes | None:
    """None for a policy that only Python can run. A subclass may decide in its own way."""
    if type(policy) is PortablePolicy or type(policy) is tuned.TunedPolicy:
        return _encode(policy)
    return None


@functools.lru_cache(maxsize=4)
def _encode(policy: PortablePolicy | tuned.TunedPolicy) -> bytes:
    if isinstance(policy, tuned.TunedPolicy):
        return tuned.encode(policy)
    return file.encode(policy)
