"""TF-Agents agents, each behind an `AgentConfig`."""

from compiler_rl import tensorflow_setup

tensorflow_setup.load(with_agents=True)

from compiler_rl.agents.agent_config import AgentConfig, create_agent  # noqa: E402
from compiler_rl.agents.bc import BCAgentConfig  # noqa: E402
from compiler_rl.agents.dqn import DQNAgentConfig  # noqa: E402
from compiler_rl.agents.ppo import PPOAgentConfig  # noqa: E402

__all__ = ["AgentConfig", "BCAgentConfig", "DQNAgentConfig", "PPOAgentConfig", "create_agent"]
