"""Learning from a replay buffer, as DQN, SAC, DDPG and TD3 do."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

import gin
import numpy as np
import tensorflow as tf

from compiler_rl.agents import AgentConfig, DQNAgentConfig
from compiler_rl.agents.model import Model
from compiler_rl.agents.off_policy import DEMONSTRATION, OffPolicyAgentConfig
from compiler_rl.collect.task import derive_seed
from compiler_rl.errors import InputError
from compiler_rl.policy.portable import Head, PortablePolicy
from compiler_rl.problems.episode import Episode, Play
from compiler_rl.settings import require_at_least, require_between
from compiler_rl.storage import archive
from compiler_rl.training.learner import Setup
from compiler_rl.training.objectives import Objective
from compiler_rl.training.replay.buffer import ReplayBuffer, Transitions
from compiler_rl.training.replay.priority import Priority
from compiler_rl.training.replay.steps import Steps

_MAX_GRADIENT_STEPS = 200  # Per update, so that one huge module does not hold up the workers.


@gin.configurable(module="learners", denylist=["setup"])
class OffPolicy:
    """Samples `rollouts` of each module, then replays `replay_ratio` steps for each new one.

    `kept_gap` is advantage learning (Bellemare et al., 2016), for a Q-network: an action's target
    is lowered by this share of the amount by which its value is below the best one's.

    With a `priority`, steps rank for replay by their episode's score, and not by their own error.
    """

    def __init__(
        self,
        setup: Setup,
        agent_config: Callable[..., AgentConfig] = DQNAgentConfig,
        objective: Callable[[Setup], Objective] = Objective,
        rollouts: int = 4,
        replay_ratio: int = 16,
        batch_size: int = 256,
        kept_gap: float = 0.0,
        priority: Callable[[Setup], Priority] | None = None,
    ) -> None:
        require_at_least("OffPolicy", 2, rollouts=rollouts, batch_size=batch_size)
        require_at_least("OffPolicy", 1, replay_ratio=replay_ratio)
        require_between("OffPolicy", 0, 1, kept_gap=kept_gap)
        if priority and not setup.replay.priority_exponent:
            raise InputError(
                "OffPolicy.priority has no effect while Replay.priority_exponent is 0. Try 0.7."
            )
        self._objective, self._priority = objective(setup), priority(setup) if priority else None
        blueprint = dataclasses.replace(
            setup.blueprint, constants=self._objective.constants, models=self._objective.models
        )
        # XLA would take seconds to compile a step, and save a millisecond on each.
        self._model = Model(blueprint, agent_config, setup.seed, xla=False)
        config = self._model.config
        if not isinstance(config, OffPolicyAgentConfig):
            raise InputError(
                f"{type(config).__name__} cannot learn from a replay buffer. "
                "Bind it to OnPolicy.agent_config, and Training.learner to @learners.OnPolicy."
            )
        self._exploration = config.exploration
        self._seed = setup.seed
        self._rollouts, self._replay_ratio, self._batch_size = rollouts, replay_ratio, batch_size
        self._settings = setup.replay
        self._buffer = ReplayBuffer(self._settings)
        self._updates = 0
        self._read_policy()
        self._kept_gap = kept_gap if self._policy.head == Head.Q else 0.0
        shown = setup.demonstration_settings
        self._shown_per_batch = min(math.ceil(shown.share * batch_size), batch_size - 1)
        self._demonstrations: Steps | None = None
        if shown.share or self._objective.uses_demonstrations:
            self._demonstrations = shown.load(
                self._policy, setup.demonstrations, setup.seed, setup.cloning, setup.replay
            )
        self.name = type(config).__name__
        if type(self._objective) is not Objective:
            self.name += f" + {type(self._objective).__name__}"
        if self._objective.models:
            self.name += f" ({', '.join(self._objective.models)})"
        if self._priority:
            self.name += f" by {type(self._priority).__name__}"

    def policy(self) -> PortablePolicy:
        return self._policy

    def start_from(self, policy: PortablePolicy) -> None:
        self._model.start_from(policy)
        self._read_policy()

    def plays(self, seed: int) -> Sequence[Play]:
        tags = self._objective.choose(self._rollouts, np.random.default_rng(seed)).tolist()
        return [
            Play(policy=self._players[tag], seed=derive_seed(seed, rollout), tag=tag)
            for rollout, tag in enumerate(tags)
        ]

    def update(self, episodes: Sequence[Episode]) -> Mapping[str, float]:
        random = np.random.default_rng([self._seed, self._updates])
        self._objective.observe(episodes)
        if not (fresh := self._store(episodes, random)):
            return {}
        statistics = self._objective.update(self._buffer.steps, self._demonstrations, random)
        count = math.ceil(fresh * self._replay_ratio / self._batch_size)
        training = self._replay(min(count, _MAX_GRADIENT_STEPS), random)
        self._updates += 1
        self._read_policy()
        return {**statistics, **training, "new_steps": fresh, "stored_steps": len(self._buffer)}

    def state(self) -> archive.Arrays:
        return {
            "updates": np.array(self._updates),
            **archive.nest("agent", self._model.state()),
            **archive.nest("replay", self._buffer.state()),
            **archive.nest("objective", self._objective.state()),
            **archive.nest("priority", self._priority.state() if self._priority else {}),
        }

    def restore(self, state: archive.Arrays) -> None:
        self._updates = int(state["updates"])
        self._model.restore(archive.unnest("agent", state), trained=self._updates > 0)
        self._buffer.restore(archive.unnest("replay", state))
        self._objective.restore(archive.unnest("objective", state))
        if self._priority:
            self._priority.restore(archive.unnest("priority", state))

    def _read_policy(self) -> None:
        self._policy = dataclasses.replace(self._model.policy(), exploration=self._exploration)
        self._players = [*map(self._policy.select, self._policy.models)] or [self._policy]

    def _store(self, episodes: Sequence[Episode], random: np.random.Generator) -> int:
        """Returns the number of steps that were worth keeping."""
        if self._objective.uses_problem_reward and not self._settings.discount:
            # A reward of exactly 0 means that the rollouts did not put this decision to the test.
            rewarded = (each for each in episodes if each.rewards.any())
            parts = [Steps.of(each, self._policy, each.rewards != 0) for each in rewarded]
        else:
            parts = [Steps.of(each, self._policy) for each in episodes]
        if not parts:
            return 0
        steps = Steps.join(parts)
        if self._priority:
            self._buffer.add(steps, self._priority.scores(steps, random)[steps.episode_numbers()])
        else:
            self._buffer.add(steps)
        return len(steps)

    def _replay(self, count: int, random: np.random.Generator) -> dict[str, float]:
        """Makes `count` gradient steps. A batch has the agent's own steps first."""
        own = self._batch_size - self._shown_per_batch
        steps = self._buffer.steps
        indices, weights = self._buffer.sample(count, own, random)
        if self._shown_per_batch and self._demonstrations:
            shape = (count, self._shown_per_batch)
            shown = len(steps) + random.integers(len(self._demonstrations), size=shape)
            indices = np.hstack([indices, shown])
            weights = np.hstack([weights, np.ones(shape, np.float32)])
            steps = Steps.join([steps, self._demonstrations])
        steps = self._objective.label(steps, random)
        # Bytes and log ratios alike become about 1, so one set of learning rates serves all.
        scale = steps.reward_scale()
        rewards = steps.reward / scale
        if self._kept_gap:
            # The steps have their own constants by now.
            values = dataclasses.replace(self._policy, constants=()).outputs(steps.observation)
            rewards -= self._kept_gap * (
                values.max(axis=1) - values[range(len(steps)), steps.action]
            )
        steps = dataclasses.replace(steps, reward=rewards)
        transitions = Transitions(steps, self._settings)
        info = {DEMONSTRATION: (np.arange(self._batch_size) >= own).astype(np.float32)}
        losses = []
        for index, weight in zip(indices, weights, strict=True):
            batch = transitions[index]
            batch = batch._replace(action_step=batch.action_step._replace(info=info))
            try:
                loss, errors = self._model.train_weighted(batch, weight)
            except tf.errors.InvalidArgumentError as error:
                if "inf or nan" not in error.message:
                    raise
                return {"loss": math.nan}  # The loop explains it.
            if not self._priority:
                self._buffer.record_errors(index[:own], errors[:own])
            losses.append(loss)
        return {"loss": float(np.mean(losses)), "gradient_steps": count, "reward_scale": scale}
