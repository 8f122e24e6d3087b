"""Refusing settings and actions that an agent cannot work with."""

import math
from collections.abc import Collection

from compiler_rl.agents.agent_config import AgentConfig
from compiler_rl.errors import InputError


def require_action(config: AgentConfig, *, discrete: bool) -> None:
    if config.is_discrete != discrete:
        wanted, found = ("discrete", "continuous") if discrete else ("continuous", "discrete")
        raise InputError(
            f"{type(config).__name__} needs a {wanted} action, but "
            f"{config.action_spec.name or 'this one'} is {found}. Check --problem, or choose "
            "an agent that takes either kind: PPO, VPG or SAC."
        )


def require_between(owner: str, low: float, high: float = math.inf, /, **values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, int | float) or not low <= value <= high:
            span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise InputError(
                f"The gin setting {owner}.{name} is {value!r}. Make it a number {span}."
            )


def require_one_of(owner: str, choices: Collection[str], /, **values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, str) or value not in choices:
            raise InputError(
                f"The gin setting {owner}.{name} is {value!r}. "
                f"Make it one of {', '.join(map(repr, choices))}."
            )
