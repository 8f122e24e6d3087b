"""The portable policy: a small network that runs on NumPy. Every export derives from it.

    features -> normaliser -> constants appended -> dense layers -> head -> action

Layers act on the last axis. With a mask, therefore, all columns share the weights, and the last
layer gives one score per column.
"""

import dataclasses
import enum
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from compiler_rl.llvm.wire import Header
from compiler_rl.policy import objectives
from compiler_rl.policy.interface import LOC, LOGITS, SCALE, Action, require_features
from compiler_rl.policy.normaliser import Features, Layout, Normaliser

MASKED_SCORE = np.float32(-1e30)
TIE = np.float32(1e-5)  # Scores this close to the best, relative to 1 + |best|, are a tie.
_MEMO_BYTES = 4 << 20

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
}


class Head(enum.StrEnum):
    """What the last layer's outputs mean. Continuous actions are in unit values."""

    CATEGORICAL = "categorical"  # A logit per choice.
    Q = "q"  # A value per choice.
    GAUSSIAN = "gaussian"  # (a, b): Normal(tanh(a), softplus(b)).
    SQUASHED = "squashed"  # (a, b): tanh(Normal(a, exp(b))).
    DETERMINISTIC = "deterministic"  # (a,): tanh(a).

    @property
    def is_discrete(self) -> bool:
        return self in (Head.CATEGORICAL, Head.Q)


@dataclasses.dataclass(frozen=True, eq=False)
class Dense:
    kernel: np.ndarray
    bias: np.ndarray
    activation: str = "linear"


@dataclasses.dataclass(frozen=True)
class Exploration:
    """How the Q and deterministic heads, which have no distribution of their own, sample."""

    epsilon: float = 0.0  # Q: the chance of a uniformly random allowed choice.
    noise: float = 0.0  # Deterministic: the deviation of each step's noise.
    noise_damping: float = 1.0  # Below 1, noise lingers as an Ornstein-Uhlenbeck process.


@dataclasses.dataclass(frozen=True, eq=False)
class PortablePolicy:
    problem: str
    action: Action
    normaliser: Normaliser
    layers: tuple[Dense, ...]
    head: Head
    constants: tuple[float, ...] = ()  # Further inputs, such as a goal.
    exploration: Exploration = dataclasses.field(default_factory=Exploration)
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # If the network has several tasks or skills, the `constants` of each. It has the first's.
    models: Mapping[str, tuple[float, ...]] = dataclasses.field(default_factory=dict)

    def select(self, name: str) -> "PortablePolicy":
        """One of `models`, as an ordinary policy. A task becomes its objective."""
        task = {"objective": name} if name in objectives.NAMES else {}
        metadata = {**self.metadata, **task}
        return dataclasses.replace(self, constants=self.models[name], metadata=metadata, models={})

    def with_constants(self, inputs: np.ndarray) -> np.ndarray:
        if not self.constants:
            return inputs
        shape = (*inputs.shape[:-1], len(self.constants))
        return np.concatenate([inputs, np.full(shape, self.constants, np.float32)], axis=-1)

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """The network's [batch, outputs] for normalised `inputs`."""
        values = self.with_constants(inputs)
        for layer in self.layers:
            values = ACTIVATIONS[layer.activation](values @ layer.kernel + layer.bias)
        if self.action.mask:
            return np.where(inputs[..., -1] != 0, values[..., 0], MASKED_SCORE)
        return values

    def greedy(self, outputs: np.ndarray) -> np.ndarray:
        """The best action for each row of `outputs`, as the compiler takes it."""
        if self.action.mask:
            # Equal columns are common, and rounding must not choose among them: the first wins.
            best = outputs.max(axis=-1, keepdims=True)
            outputs = np.minimum(outputs, best - TIE * (1 + np.abs(best)))
        if self.head.is_discrete:
            return outputs.argmax(axis=-1)
        return self.action.from_unit(np.tanh(outputs[..., 0]))

    def decide(self, features: Features) -> np.ndarray:
        """The greedy action for a batch of raw features."""
        return self.greedy(self.outputs(self.normaliser(features)))

    def sampling_info(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        """The policy info of actions that were sampled from `outputs`."""
        if self.head == Head.CATEGORICAL:
            return {LOGITS: outputs}
        if self.head == Head.GAUSSIAN:
            return {LOC: np.tanh(outputs[:, 0]), SCALE: np.logaddexp(0, outputs[:, 1])}
        return {}

    def actor(self, header: Header, seed: int | None = None) -> "_Actor":
        require_features(self.normaliser.layout.specs, header.features)
        return _Actor(self, header, seed)

    def with_columns(self, count: int) -> "PortablePolicy":
        """The same policy for a mask of another length, as all columns share the weights."""
        layout = self.normaliser.layout
        if not layout.mask or layout.mask.size == count:
            return self
        *features, mask = (
            dataclasses.replace(spec, shape=(1, count)) if layout.is_per_column(spec) else spec
            for spec in layout.specs
        )
        return dataclasses.replace(
            self,
            action=dataclasses.replace(self.action, choices=count),
            normaliser=dataclasses.replace(self.normaliser, layout=Layout(tuple(features), mask)),
        )

    def weights(self) -> np.ndarray:
        """Every kernel and bias as one vector."""
        return np.concatenate([a.ravel() for each in self.layers for a in (each.kernel, each.bias)])

    def with_weights(self, weights: np.ndarray) -> "PortablePolicy":
        layers, rest = [], weights.astype(np.float32)
        for layer in self.layers:
            kernel, bias, rest = np.split(rest, np.cumsum([layer.kernel.size, layer.bias.size]))
            layers.append(Dense(kernel.reshape(layer.kernel.shape), bias, layer.activation))
        return dataclasses.replace(self, layers=tuple(layers))


@functools.lru_cache(maxsize=2)
def _known_outputs(*network: object) -> dict[bytes, np.ndarray]:
    """Template code asks the same question again and again, and so do a module's rollouts."""
    return {}


class _Actor:
    def __init__(self, policy: PortablePolicy, header: Header, seed: int | None) -> None:
        self._policy = policy
        self._read = policy.normaliser.layout.reader(header)
        self._random = None if seed is None else np.random.default_rng(seed)
        self._outputs: list[np.ndarray] = []
        self._known = _known_outputs(policy.normaliser, policy.layers, policy.constants)
        self._noise = 0.0

    def act(self, observation: bytes) -> float:
        policy = self._policy
        outputs = self._evaluate(self._read(observation))
        if self._random is None:
            return policy.greedy(outputs).item()
        self._outputs.append(outputs)
        if policy.head.is_discrete:
            return self._sample_choice(outputs, self._random)
        return policy.action.from_unit(np.asarray(self._sample_unit(outputs, self._random))).item()

    def policy_info(self) -> dict[str, np.ndarray]:
        return self._policy.sampling_info(np.stack(self._outputs)) if self._outputs else {}

    def _evaluate(self, arranged: np.ndarray) -> np.ndarray:
        key = arranged.tobytes()
        outputs = self._known.get(key)
        if outputs is None:
            outputs = self._policy.outputs(self._policy.normaliser.normalise(arranged))[0]
            if len(key) * len(self._known) >= _MEMO_BYTES:
                self._known.clear()
            self._known[key] = outputs
        return outputs

    def _sample_choice(self, scores: np.ndarray, random: "np.random.Generator") -> int:
        if self._policy.head == Head.CATEGORICAL:
            return int((scores + random.gumbel(size=len(scores))).argmax())
        if random.random() < self._policy.exploration.epsilon:
            return int(random.choice(np.flatnonzero(scores > MASKED_SCORE)))
        return int(scores.argmax())

    def _sample_unit(self, outputs: np.ndarray, random: "np.random.Generator") -> float:
        draw = random.standard_normal()
        if self._policy.head == Head.GAUSSIAN:
            # Not clipped: the likelihood of the stored action must be the one it was drawn with.
            return np.tanh(outputs[0]) + np.logaddexp(0, outputs[1]) * draw
        if self._policy.head == Head.SQUASHED:
            return np.tanh(outputs[0] + np.exp(outputs[1]) * draw)
        settings = self._policy.exploration
        self._noise = (1 - settings.noise_damping) * self._noise + settings.noise * draw
        return np.clip(np.tanh(outputs[0]) + self._noise, -1, 1)
