"""Policy iteration on measured moves: change single answers, measure, and fit what they cost."""

import dataclasses
from collections.abc import Mapping, Sequence

import gin
import numpy as np
from tf_agents.trajectories import Trajectory

from compiler_rl.agents import RegretAgentConfig
from compiler_rl.agents.model import Model
from compiler_rl.collect.task import derive_seed
from compiler_rl.policy import regret
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode, Play
from compiler_rl.settings import require_at_least, require_between
from compiler_rl.storage import archive
from compiler_rl.traces import trajectories
from compiler_rl.training.learner import Setup
from compiler_rl.training.learners.window import Window

_ROWS, _LENGTH = 4, 128
_HEURISTIC, _CALLER_BYTES = "ir_heuristic", "ir_caller_bytes"
# Any change to a huge function has a large effect by chance, and all its calls share that luck.
_LARGE_CALLER, _MOST_CAUTION = 5000, 20
_CLONE_WORTH = 0.05  # Of `prior_moves`, if the start's scores are not regrets.
_LEAST_STEPS = 16  # Of an update.
_PULL_INTERVAL = 16  # In steps.
# The policy's weights are a running mean over this share of the steps so far, and these at most.
_AVERAGED_SHARE, _AVERAGED_STEPS = 0.2, 1000


@gin.configurable(module="learners", denylist=["setup"])
class Regret:
    """Builds each module once, and `variations` more times with other answers here and there.

    It keeps the latest `window` moves, and draws `epochs` of them for each new one. Beside them it
    trains on the scores of the policy that it started from, which count as `prior_moves`. So a few
    moves change little, and nothing where none was measured. If those scores are regrets, weight
    decay pulls toward that policy too, which keeps what it knows of other code.

    Where the features have the heuristic's answer, a loss from departing counts `caution` times,
    and more in a huge caller. The policy then follows the heuristic wherever it is unsure. A
    departure also costs `toll` bytes, as many that are each harmless can do harm together. The
    copies of a template share that, as they share what the departure saves.
    """

    name = "Regret"

    def __init__(
        self,
        setup: Setup,
        variations: int = 5,
        epochs: int = 64,
        window: int = 400_000,
        prior_moves: int = 20_000,
        caution: float = 1.3,
        toll: float = 2.0,
    ) -> None:
        require_at_least("Regret", 1, variations=variations, epochs=epochs, window=window)
        require_between("Regret", 1, 100, caution=caution)
        require_between("Regret", 0, 100, toll=toll)
        require_at_least("Regret", 0, prior_moves=prior_moves)
        self._model = Model(setup.blueprint, RegretAgentConfig, setup.seed)
        self._seed, self._variations, self._epochs = setup.seed, variations, epochs
        self._caution, self._toll = caution, toll
        self._prior_moves, self._prior_worth = prior_moves, 0.0
        self._moves, self._priors = Window(window), Window(window // 4 + 2)
        untrained = self._model.policy()
        metadata = {**untrained.metadata, regret.KEY: True}
        self._policy = self._start = dataclasses.replace(untrained, metadata=metadata)
        self._is_fitted, self._steps = False, 0

    def policy(self) -> PortablePolicy:
        if self._is_fitted:
            return self._policy
        return dataclasses.replace(self._policy, metadata=self._model.policy().metadata)

    def start_from(self, policy: PortablePolicy) -> None:
        self._model.start_from(policy)
        self._policy = self._start = self._policy.with_weights(self._model.policy().weights())
        self._is_fitted = regret.is_scored_by(policy.metadata)
        self._prior_worth = 1 if self._is_fitted else _CLONE_WORTH

    def plays(self, seed: int) -> Sequence[Play]:
        policy, seeds = self.policy(), (derive_seed(seed, n) for n in range(1 + self._variations))
        return [Play(policy=policy, seed=each, for_moves=True) for each in seeds]

    def update(self, episodes: Sequence[Episode]) -> Mapping[str, float]:
        if not any(each.is_measured and each.rewards.any() for each in episodes):
            return {}
        measured = [self._cautious(each) for each in episodes if each.is_measured]
        random = np.random.default_rng([self._seed, self._steps])
        new = self._model.encoder.joined_steps([(each, np.arange(len(each))) for each in measured])
        count = len(new.reward)
        self._moves.add(new)
        self._add_priors([each for each in episodes if not each.is_measured], count, random)
        steps = max(count * self._epochs // (_ROWS * _LENGTH), _LEAST_STEPS)
        losses = [self._step(number, random) for number in range(self._steps, self._steps + steps)]
        self._steps += steps
        share = -np.expm1(-steps / min(_AVERAGED_SHARE * self._steps, _AVERAGED_STEPS))
        weights = self._policy.weights()
        weights += share * (self._model.policy().weights() - weights)
        before, self._policy = self._policy, self._policy.with_weights(weights)
        self._is_fitted = True
        counts = {"moves": count, "gradient_steps": steps}
        return {"loss": float(np.mean(losses)), **counts, **_drift(before, self._policy, new)}

    def state(self) -> archive.Arrays:
        state = archive.nest("agent", self._model.state()) | {
            "steps": np.array(self._steps),
            "prior_worth": np.array(self._prior_worth),
            "start": self._start.weights(),
        }
        for name, window in self._windows().items():
            if steps := window.steps():
                halved = steps.replace(observation=steps.observation.astype(np.float16))
                state |= archive.nest(name, trajectories.to_arrays(halved))
        return state

    def restore(self, state: archive.Arrays) -> None:
        self._steps, self._prior_worth = int(state["steps"]), float(state["prior_worth"])
        self._start = self._start.with_weights(state["start"])
        self._model.restore(archive.unnest("agent", state), trained=self._steps > 0)
        for name, window in self._windows().items():
            if stored := archive.unnest(name, state):
                steps = trajectories.from_arrays(stored)
                window.add(steps.replace(observation=steps.observation.astype(np.float32)))

    @property
    def _starts_from_regrets(self) -> bool:
        return self._prior_worth > _CLONE_WORTH

    def _step(self, number: int, random: np.random.Generator) -> float:
        loss = self._model.train(self._batch(random))
        if self._starts_from_regrets and number % _PULL_INTERVAL == 0:
            self._give_back(_PULL_INTERVAL)
        return loss

    def _give_back(self, steps: int) -> None:
        """What weight decay takes of the start's kernels, so that it pulls toward those."""
        assert isinstance(self._model.config, RegretAgentConfig)
        share, now = steps * self._model.config.decay_per_step, self._model.policy()
        layers = (
            dataclasses.replace(own, kernel=own.kernel + share * first.kernel)
            for own, first in zip(now.layers, self._start.layers, strict=True)
        )
        self._model.start_from(dataclasses.replace(now, layers=tuple(layers)))

    def _windows(self) -> dict[str, Window]:
        return {"moves": self._moves, "priors": self._priors}

    def _cautious(self, moves: Episode) -> Episode:
        if _HEURISTIC not in (moves.observations.dtype.names or ()):
            return moves
        departs = moves.actions != moves.observations[_HEURISTIC].ravel()
        direction = np.where(departs, 1, -1)
        saved = direction * moves.rewards
        size = moves.observations[_CALLER_BYTES].ravel() / _LARGE_CALLER
        caution = self._caution * np.minimum(1 + size**2, _MOST_CAUTION)
        toll = self._toll * moves.shares
        rewards = direction * (np.where(saved < 0, caution * saved, saved) - toll)
        return dataclasses.replace(moves, rewards=rewards.astype(np.float32))

    def _add_priors(self, seen: Sequence[Episode], count: int, random: np.random.Generator) -> None:
        """Two steps for each of a sample, whose mean regrets are those that the start expects."""
        share = count / 4 / max(sum(map(len, seen)), 1)
        parts = [(each, np.flatnonzero(random.random(len(each)) < share)) for each in seen]
        if parts := [part for part in parts if len(part[1])]:
            steps = self._model.encoder.joined_steps(parts)
            regrets = regret.expected(self._start.outputs(steps.observation))
            for answer in (0, 1):
                actions = np.full_like(steps.action, answer)
                self._priors.add(steps.replace(action=actions, reward=-2 * regrets[:, answer]))

    def _batch(self, random: np.random.Generator) -> Trajectory:
        moves, priors, size = self._moves.steps(), self._priors.steps(), _ROWS * _LENGTH
        assert moves
        weight = self._prior_moves * self._prior_worth * bool(priors)
        held = random.binomial(size, weight / (weight + len(moves.reward)))
        drawn = [
            trajectories.take(pool, random.integers(len(pool.reward), size=count))
            for pool, count in ((moves, size - held), (priors, held))
            if pool
        ]
        return trajectories.to_rows(
            trajectories.concatenate(drawn), np.arange(size), _ROWS, _LENGTH
        )


def _drift(before: PortablePolicy, after: PortablePolicy, steps: Trajectory) -> dict[str, float]:
    outputs = (trajectories.in_blocks(each.outputs, steps.observation) for each in (before, after))
    old, new = (each - np.logaddexp.reduce(each, 1)[:, None] for each in outputs)
    return {
        "kl": float((np.exp(old) * (old - new)).sum(axis=1).mean()),
        "entropy": float(-(np.exp(new) * new).sum(axis=1).mean()),
    }
