"""A loaded policy as the `Inliner` of a session."""

import dataclasses
import functools
from collections.abc import Sequence

from compiler_rl.advisors.request import Inliner
from compiler_rl.policy import file, tuned
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import TablePolicy


def of(
    policy: Policy | None, *, seed: int | None = None, exclude: Sequence[str] = (), record: bool
) -> Inliner:
    """Without a policy, the heuristic answers."""
    rules = Inliner(None, seed=seed, exclude=tuple(exclude), record=record)
    if policy is None:
        return rules
    is_table = isinstance(policy, TablePolicy)
    return rules._replace(
        load=lambda: policy,
        policy_file=_encoded(policy.network if isinstance(policy, TablePolicy) else policy),
        table=policy.as_settings if isinstance(policy, TablePolicy) else None,
        metadata=policy.metadata,
        needs_names=is_table or getattr(policy, "needs_names", False),
    )


def _encoded(policy: Policy) -> bytes | None:
    """None for a policy that only Python can run. A subclass may decide in its own way."""
    if type(policy) is PortablePolicy or type(policy) is tuned.TunedPolicy:
        return _encode(policy)
    return None


@functools.lru_cache(maxsize=4)
def _encode(policy: PortablePolicy | tuned.TunedPolicy) -> bytes:
    if isinstance(policy, tuned.TunedPolicy):
        return tuned.encode(policy)
    # A user's own problem may play the inliner under another name.
    return file.encode(dataclasses.replace(policy, problem="inlining"))
