"""Fitting a network to recorded decisions."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import gin
import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from compiler_rl.agents import BCAgentConfig, networks
from compiler_rl.agents.model import Blueprint, Model, hidden_layers
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode
from compiler_rl.settings import require_at_least
from compiler_rl.traces import trajectories

_ROWS = 4
_STAKES = (0.1, 100.0)  # Bytes. One huge move must not decide for all that look like it.
_UNIT_TOLERANCE = 0.05  # A continuous action this close to the teacher's agrees with it.


@gin.configurable(module="training")
@dataclasses.dataclass(frozen=True)
class Cloning:
    steps: int = 3000  # Gradient steps at most; a small sample takes fewer.
    batch_size: int = 512
    max_megabytes: int = 128  # Of observations; larger traces are sampled.

    def __post_init__(self) -> None:
        require_at_least("Cloning", 1, **vars(self))


def bounded_sample(episodes: Iterable[Episode], seed: int, settings: Cloning) -> list[Episode]:
    """A uniform sample of `episodes` that fits in `Cloning.max_megabytes`, in one pass."""
    limit, random = settings.max_megabytes << 20, np.random.default_rng(seed)
    kept: list[tuple[float, Episode]] = []
    share, size = 1.0, 0
    for episode in episodes:
        if (draw := random.random()) < share:
            kept.append((draw, episode))
            size += episode.observations.nbytes
        while size > limit and len(kept) > 1:
            share = 0.9 * max(draw for draw, _ in kept)
            kept = [each for each in kept if each[0] < share] or kept[:1]
            size = sum(each.observations.nbytes for _, each in kept)
    return [episode for _, episode in kept]


def cloning_model(blueprint: Blueprint, seed: int, like: PortablePolicy | None = None) -> Model:
    """A BC agent with the hidden layers of `like`, or with the network that gin chooses."""
    network = None
    if like is not None:
        choose = networks.q_network_for if blueprint.action.is_discrete else networks.actor_for
        hidden = hidden_layers(like)
        network = functools.partial(
            choose(blueprint.specs()["time_step_spec"].observation),
            fc_layer_params=[size for size, _ in hidden],
            activation_fn=tf.keras.activations.get(hidden[0][1] if hidden else None),
        )
    return Model(blueprint, BCAgentConfig, seed, network)


def imitate(
    model: Model,
    steps: Trajectory,
    count: int,
    random: np.random.Generator,
    settings: Cloning,
    chances: np.ndarray | None = None,
) -> float:
    """Makes `count` gradient steps on `steps`, drawn by their `chances`; returns the last loss."""
    length = -(-settings.batch_size // _ROWS)
    for _ in range(count):
        index = random.choice(len(steps.reward), _ROWS * length, p=chances)
        loss = model.train(trajectories.to_rows(steps, index, _ROWS, length))
    return loss


def clone(
    model: Model, episodes: Sequence[Episode], seed: int, settings: Cloning
) -> tuple[PortablePolicy, int]:
    """The policy that imitates `episodes`, and the number of gradient steps that it took."""
    steps = trajectories.concatenate([model.encoder.steps(episode) for episode in episodes])
    count = min(settings.steps, 200 + len(steps.reward) // 10)
    imitate(model, steps, count, np.random.default_rng(seed), settings, _chances(episodes))
    return model.policy(), count


def _chances(episodes: Sequence[Episode]) -> np.ndarray | None:
    """A step of a measured move counts by the bytes at stake, and any other step as one byte."""
    if not any(each.sites for each in episodes):
        return None
    stakes = np.concatenate([np.abs(e.rewards) if e.sites else np.ones(len(e)) for e in episodes])
    weights = np.clip(stakes, *_STAKES).astype(float)
    return weights / weights.sum()


def agreement(policy: PortablePolicy, episodes: Sequence[Episode]) -> float:
    """The share of the decisions in `episodes` that the greedy policy makes alike."""
    matches = []
    for episode in episodes:
        ours, theirs = policy.decide(episode.observations), episode.actions
        if policy.action.is_discrete:
            matches.append(ours == theirs)
        else:
            error = policy.action.to_unit(ours) - policy.action.to_unit(theirs)
            matches.append(np.abs(error) < _UNIT_TOLERANCE)
    return float(np.concatenate(matches).mean())
