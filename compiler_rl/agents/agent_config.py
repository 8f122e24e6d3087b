"""How an agent is built, and what it needs from a trace."""

import abc
from collections.abc import Callable
from typing import Any

import gin
import tensorflow as tf
from tf_agents.agents import TFAgent
from tf_agents.networks import Network
from tf_agents.trajectories import TimeStep

from compiler_rl.agents import networks
from compiler_rl.policy.portable import Head

NetworkFactory = Callable[..., Network]


class AgentConfig(abc.ABC):
    def __init__(self, *, time_step_spec: TimeStep, action_spec: tf.TensorSpec) -> None:
        self._time_step_spec = time_step_spec
        self._action_spec = action_spec

    @property
    def time_step_spec(self) -> TimeStep:
        return self._time_step_spec

    @property
    def action_spec(self) -> tf.TensorSpec:
        return self._action_spec

    @abc.abstractmethod
    def create_agent(self, preprocessing_layers: Any, policy_network: NetworkFactory) -> TFAgent:
        """Builds the agent. The first network that `policy_network` makes is the one exported."""

    def get_policy_info_parsing_dict(self) -> dict[str, tf.io.FixedLenSequenceFeature]:
        """The entries that this agent needs from a trace beside features, action and reward."""
        return {}

    def process_parsed_sequence_and_get_policy_info(
        self, parsed_sequence: dict[str, Any]
    ) -> dict[str, Any]:
        """Takes those entries out of `parsed_sequence`, and returns them as policy info."""
        return {}

    @property
    def is_discrete(self) -> bool:
        return bool(self.action_spec.dtype.is_integer)

    @property
    def head(self) -> Head:
        """What the policy network's outputs mean."""
        return Head.CATEGORICAL if self.is_discrete else Head.GAUSSIAN

    @property
    def importance_ratio_clipping(self) -> float | None:
        """How far from 1 the loss lets an action's likelihood ratio go, if it clips that."""
        return None

    def default_policy_network(self) -> NetworkFactory:
        """The network when gin names none."""
        return networks.actor_for(self.time_step_spec.observation)


@gin.configurable(module="agents")
def create_agent(
    agent_config: AgentConfig,
    preprocessing_layer_creator: Callable[[tf.TensorSpec], Any] | None = None,
    policy_network: NetworkFactory | None = None,
) -> TFAgent:
    """Builds a preprocessing layer per observation, if given a creator, and then the agent."""
    observation = agent_config.time_step_spec.observation
    layers = None
    if preprocessing_layer_creator:
        layers = tf.nest.map_structure(preprocessing_layer_creator, observation)
    return agent_config.create_agent(
        layers, policy_network or agent_config.default_policy_network()
    )
