"""Refusing an action that an agent cannot work with."""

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
