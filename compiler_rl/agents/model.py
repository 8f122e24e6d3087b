"""An agent together with the portable policy that its network stands for."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import gin
import numpy as np
import tensorflow as tf
from tf_agents.networks import Network
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import Trajectory, Transition, time_step

from compiler_rl.agents import variables
from compiler_rl.agents.agent_config import AgentConfig, NetworkFactory, create_agent
from compiler_rl.agents.compiled import Compiled
from compiler_rl.agents.weights import Weights
from compiler_rl.errors import InputError
from compiler_rl.policy.interface import Action
from compiler_rl.policy.normaliser import Normaliser
from compiler_rl.policy.portable import Dense, PortablePolicy
from compiler_rl.storage.archive import Arrays
from compiler_rl.traces.trajectories import Encoder


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """All of a policy that is settled before it has a network."""

    problem: str
    action: Action
    normaliser: Normaliser
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    constants: tuple[float, ...] = ()
    models: Mapping[str, tuple[float, ...]] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, policy: PortablePolicy) -> "Blueprint":
        return cls(policy.problem, policy.action, policy.normaliser, policy.metadata)

    def specs(self) -> dict[str, Any]:
        """The arguments of an `AgentConfig`: one dense observation, and a choice or unit value."""
        *columns, inputs = self.normaliser.shape
        shape = (*columns, inputs + len(self.constants))
        action = self.action
        bounds = (0, action.choices - 1) if action.is_discrete else (-1, 1)
        return {
            "time_step_spec": time_step.time_step_spec(tf.TensorSpec(shape, name="observation")),
            "action_spec": tensor_spec.BoundedTensorSpec((), action.dtype, *bounds, action.name),
        }


class Model:
    def __init__(
        self,
        blueprint: Blueprint,
        agent_config: Callable[..., AgentConfig],
        seed: int,
        policy_network: NetworkFactory | None = None,
        xla: bool = True,
    ) -> None:
        tf.keras.utils.set_random_seed(seed % 2**31)
        # PPO orders its weights by their layers' numbered names, and sums in that order. Counting
        # afresh makes both the same whatever this process has built before.
        tf.keras.backend.reset_uids()
        self.config = agent_config(**blueprint.specs())
        bound = gin.get_bindings(create_agent)
        creator = bound.get("preprocessing_layer_creator")
        preprocessing = creator and creator(self.config.time_step_spec.observation)
        factory = (
            policy_network or bound.get("policy_network") or self.config.default_policy_network()
        )
        built: list[Network] = []

        @functools.wraps(factory, updated=())
        def remembering(*arguments: Any, **options: Any) -> Network:
            built.append(factory(*arguments, **options))
            return built[-1]

        try:
            self.agent = create_agent(
                self.config, creator and (lambda _: preprocessing), remembering
            )
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{type(self.config).__name__} cannot be built for {blueprint.problem}: "
                f"{str(error).strip().splitlines()[0]} Check the gin settings."
            ) from None
        self.agent.initialize()
        self._weights = Weights(built[0], self.config.head, preprocessing)
        self._template = PortablePolicy(
            layers=self._weights.read(), head=self.config.head, **vars(blueprint)
        )
        self._weights.verify(self._template)
        self.encoder = Encoder(self.config, self._template)
        one_device = getattr(self.agent, "replicas", 1) == 1  # XLA compiles for one.
        self._train = Compiled(self._train_step, xla=xla and one_device)
        self._unapplied_state: Arrays | None = None

    def policy(self) -> PortablePolicy:
        return dataclasses.replace(self._template, layers=self._weights.read())

    def start_from(self, policy: PortablePolicy) -> None:
        """Takes over the greedy decisions of `policy`, which has the same hidden layers."""
        self._weights.write(transplant(policy, self.policy()).layers)
        self.agent.initialize()  # Brings target networks along.

    def train(self, experience: Trajectory) -> float:
        """One gradient step; returns the loss. Each new batch shape is compiled once."""
        return self.train_weighted(experience, None)[0]

    def train_weighted(
        self, experience: Trajectory | Transition, weights: np.ndarray | None
    ) -> tuple[float, np.ndarray]:
        """`train` with a weight per row; also returns the rows' TD errors, if there are any."""
        if self._unapplied_state is not None:
            # Optimisers make their variables when the step is first traced.
            self._train.trace(experience, weights)
            order = variables.in_breadth_first_order(self.agent)
            variables.restore(self.agent, self._unapplied_state, order)
            self._unapplied_state = None
        loss, *errors = self._train(experience, weights)
        return float(loss), errors[0].numpy() if errors else np.zeros(0)

    def state(self) -> Arrays:
        if self._unapplied_state is not None:
            return self._unapplied_state
        if not self._train.traced:
            return {}
        return variables.state(self.agent)

    def restore(self, state: Arrays, *, trained: bool = False) -> None:
        """Follows `start_from` with the policy of the same moment.

        The state is empty if no gradient step was made yet, which `trained` rules out. One that
        does not fit raises `CheckpointMismatch` at the next step, when all variables exist.
        """
        self._unapplied_state = state if state or trained else None

    def _train_step(self, experience: Any, weights: tf.Tensor | None) -> list[tf.Tensor]:
        info = self.agent.train(experience, weights)
        return [info.loss, *tf.nest.flatten(getattr(info.extra, "td_error", ()))]


def hidden_layers(policy: PortablePolicy) -> list[tuple[int, str]]:
    return [(len(layer.bias), layer.activation) for layer in policy.layers[:-1]]


def transplant(source: PortablePolicy, target: PortablePolicy) -> PortablePolicy:
    """`target` with the weights of `source`, across differences in head and constants."""
    layers = list(source.layers)
    if source.constants != target.constants:
        first, inputs = layers[0], source.normaliser.shape[-1]
        bias = first.bias + np.array(source.constants, np.float32) @ first.kernel[inputs:]
        kernel = np.pad(first.kernel[:inputs], ((0, len(target.constants)), (0, 0)))
        layers[0] = Dense(kernel, bias, first.activation)
    if source.head != target.head and not target.head.is_discrete:
        last, own = layers[-1], target.layers[-1]  # The deviation stays the target's own.
        kernel = np.hstack([last.kernel[:, :1], own.kernel[:, 1:]])
        layers[-1] = Dense(kernel, np.append(last.bias[:1], own.bias[1:]))
    return dataclasses.replace(target, layers=tuple(layers))
