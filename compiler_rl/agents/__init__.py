"""TF-Agents agents, each behind an `AgentConfig`."""

from compiler_rl import tensorflow_setup

tensorflow_setup.load(with_agents=True)

from compiler_rl.agents.agent_config import AgentConfig, create_agent  # noqa: E402
from compiler_rl.agents.bc import BCAgentConfig  # noqa: E402
from compiler_rl.agents.ddpg import DDPGAgentConfig  # noqa: E402
from compiler_rl.agents.distributed_ppo import DistributedPPOAgentConfig  # noqa: E402
from compiler_rl.agents.dqn import DQNAgentConfig  # noqa: E402
from compiler_rl.agents.ppo import PPOAgentConfig  # noqa: E402
from compiler_rl.agents.regret import RegretAgentConfig  # noqa: E402
from compiler_rl.agents.sac import SACAgentConfig  # noqa: E402
from compiler_rl.agents.td3 import TD3AgentConfig, TD3fDAgentConfig  # noqa: E402
from compiler_rl.agents.vpg import VPGAgentConfig  # noqa: E402

__all__ = [
    "AgentConfig",
    "BCAgentConfig",
    "DDPGAgentConfig",
    "DQNAgentConfig",
    "DistributedPPOAgentConfig",
    "PPOAgentConfig",
    "RegretAgentConfig",
    "SACAgentConfig",
    "TD3AgentConfig",
    "TD3fDAgentConfig",
    "VPGAgentConfig",
    "create_agent",
]
