"""Learning from the episodes of the current policy, as PPO does."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

import gin
import numpy as np
from tf_agents.trajectories import Trajectory

from compiler_rl.agents import AgentConfig, PPOAgentConfig
from compiler_rl.agents.model import Model
from compiler_rl.agents.off_policy import OffPolicyAgentConfig
from compiler_rl.collect.task import derive_seed
from compiler_rl.errors import InputError
from compiler_rl.policy.interface import LOGITS
from compiler_rl.policy.portable import Head, PortablePolicy
from compiler_rl.problems.episode import Episode, Play
from compiler_rl.settings import require_at_least
from compiler_rl.storage import archive
from compiler_rl.traces import trajectories
from compiler_rl.training.learner import Setup
from compiler_rl.training.learners.window import Window

_ROWS = 4
_NEGLIGIBLE = np.float32(1e-12)  # TF-Agents takes a step whose reward is exactly 0 for padding.


@gin.configurable(module="learners", denylist=["setup"])
class OnPolicy:
    """Samples `rollouts` of each module, and trains on `epochs` times as many steps as are new.

    With a `window`, the batches are drawn from that many of the latest steps instead of from
    the new ones alone. That averages out noise; the agent must weigh by importance, as PPO does.

    A step without reward has no policy gradient, so only `unrewarded_share` of them are kept, for
    the entropy bonus to act on.

    With `departures_only`, a step that took its likeliest choice counts as unrewarded. Its reward
    is mostly the doing of other steps, and if that is negative, PPO moves to the other choice
    though no rollout has tried it.
    """

    def __init__(
        self,
        setup: Setup,
        agent_config: Callable[..., AgentConfig] = PPOAgentConfig,
        rollouts: int = 4,
        epochs: int = 4,
        batch_size: int = 1024,
        window: int = 0,
        unrewarded_share: float = 0.0,
        departures_only: bool = False,
    ) -> None:
        require_at_least("OnPolicy", 2, rollouts=rollouts)
        require_at_least("OnPolicy", 1, epochs=epochs, batch_size=batch_size)
        require_at_least("OnPolicy", 0, window=window)
        self._model = Model(setup.blueprint, agent_config, setup.seed)
        if isinstance(self._model.config, OffPolicyAgentConfig):
            raise InputError(
                f"{type(self._model.config).__name__} learns from a replay buffer. "
                "Bind it to OffPolicy.agent_config, and Training.learner to @learners.OffPolicy."
            )
        self._seed = setup.seed
        self._clip = self._model.config.importance_ratio_clipping
        self._rollouts, self._epochs, self._batch_size = rollouts, epochs, batch_size
        self._policy = self._model.policy()
        self._window = Window(window) if window else None
        self._unrewarded_share, self._departures_only = unrewarded_share, departures_only
        self._updates = 0
        self.name = type(self._model.config).__name__

    def policy(self) -> PortablePolicy:
        return self._policy

    def start_from(self, policy: PortablePolicy) -> None:
        self._model.start_from(policy)
        self._policy = self._model.policy()

    def plays(self, seed: int) -> Sequence[Play]:
        return [
            Play(policy=self._policy, seed=derive_seed(seed, rollout))
            for rollout in range(self._rollouts)
        ]

    def update(self, episodes: Sequence[Episode]) -> Mapping[str, float]:
        if self._departures_only:
            episodes = list(map(_rewarding_departures, episodes))
        rewarded = sum(int(np.count_nonzero(episode.rewards)) for episode in episodes)
        if not rewarded:
            return {}
        random = np.random.default_rng([self._seed, self._updates])
        steps = self._select(episodes, random)
        count = len(steps.reward)
        length = math.ceil(self._batch_size / _ROWS)
        pool = self._remember(steps)
        size = len(pool.reward)
        batches = -(-count // self._batch_size)
        losses = [
            self._model.train(trajectories.to_rows(pool, index, _ROWS, length))
            for _ in range(self._epochs)
            for index in np.array_split(
                random.choice(size, min(size, batches * self._batch_size), replace=False), batches
            )
        ]
        self._updates += 1
        self._policy = self._model.policy()
        return {"loss": float(np.mean(losses)), "rewarded_steps": rewarded, **self._drift(steps)}

    def state(self) -> archive.Arrays:
        state = {"updates": np.array(self._updates), **archive.nest("agent", self._model.state())}
        if self._window and (recent := self._window.steps()):
            state |= archive.nest("recent", trajectories.to_arrays(recent))
        return state

    def restore(self, state: archive.Arrays) -> None:
        self._updates = int(state["updates"])
        self._model.restore(archive.unnest("agent", state), trained=self._updates > 0)
        if self._window and (recent := archive.unnest("recent", state)):
            self._window.add(trajectories.from_arrays(recent))

    def _select(self, episodes: Sequence[Episode], random: np.random.Generator) -> Trajectory:
        parts = []
        for episode in episodes:
            keep = episode.rewards != 0
            if self._unrewarded_share:
                keep |= random.random(len(episode)) < self._unrewarded_share
            if keep.any():
                parts.append((episode, np.flatnonzero(keep)))
        steps = self._model.encoder.joined_steps(parts)
        return steps.replace(reward=np.where(steps.reward == 0, _NEGLIGIBLE, steps.reward))

    def _remember(self, steps: Trajectory) -> Trajectory:
        """The steps to train on: `steps`, and as many earlier ones as the window has room for."""
        if not self._window:
            return steps
        self._window.add(steps)
        return self._window.steps()

    def _drift(self, steps: Trajectory) -> dict[str, float]:
        """How far the policy now is from the one that sampled `steps`."""
        if not steps.policy_info:
            return {}
        before = steps.policy_info["dist_params"]
        outputs = trajectories.in_blocks(self._policy.outputs, steps.observation)
        if self._policy.head == Head.CATEGORICAL:
            old, new = (x - np.logaddexp.reduce(x, 1)[:, None] for x in (before["logits"], outputs))
            log_ratio = (new - old)[np.arange(len(new)), steps.action]
            entropy = -(np.exp(new) * new).sum(axis=1)
        else:
            loc, scale = np.tanh(outputs[:, 0]), np.logaddexp(0, outputs[:, 1])
            old = ((steps.action - before["loc"]) / before["scale"]) ** 2 / 2
            new = ((steps.action - loc) / scale) ** 2 / 2
            log_ratio = old - new + np.log(before["scale"] / scale)
            entropy = np.log(scale * math.sqrt(2 * math.pi * math.e))
        change = np.expm1(log_ratio)
        drift = {"kl": float(np.mean(change - log_ratio)), "entropy": float(entropy.mean())}
        if self._clip is not None:
            drift["clip_fraction"] = float(np.mean(np.abs(change) > self._clip))
        return drift


def _rewarding_departures(episode: Episode) -> Episode:
    if LOGITS not in episode.policy_info:
        return episode
    departed = episode.actions != episode.policy_info[LOGITS].argmax(axis=-1)
    return dataclasses.replace(episode, rewards=episode.rewards * departed)
