"""BC-Max (Marinov et al., 2024): imitate whichever candidate did best, repeatedly."""

import dataclasses
from collections.abc import Mapping, Sequence

import gin
import numpy as np
from tf_agents.trajectories import Trajectory

from compiler_rl.policy import locate
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode, Play
from compiler_rl.settings import require_at_least
from compiler_rl.storage import archive
from compiler_rl.traces import trajectories
from compiler_rl.training.imitation import cloning
from compiler_rl.training.learner import Setup

_GIVEN = 1  # The tag of the plays of `policies`.
_SETTLED_PER_WINNER = 4  # How many are held.
_SETTLED_SHARE = 0.2  # Of each batch. Without those steps, the network forgets its warm start.


@gin.configurable(module="learners", denylist=["setup"])
class BCMax:
    """The candidates are the teacher, the policy, `samples` variants of it, and `policies`.

    A variant has noise of deviation `sigma` on its weights, so it decides all similar sites in
    another way. No candidate is the best throughout a module, so they are compared site by site,
    and a winning decision weighs as much as it saved. The rest follow the cheapest candidate.

    `policies` takes anything that `--policy_path` does, such as the results of `tune`. Where one
    of them is the cheapest, all its decisions win, as they were found to work together.
    """

    name = "BCMax"

    def __init__(
        self,
        setup: Setup,
        samples: int = 3,
        policies: Sequence[str] = (),
        steps: int = 40,
        max_decisions: int = 200_000,
        sigma: float = 0.08,
    ) -> None:
        require_at_least("BCMax", 1, samples=samples, steps=steps, max_decisions=max_decisions)
        self._model = cloning.cloning_model(setup.blueprint, setup.seed)
        self._cloning = setup.cloning
        self._policy = self._model.policy()
        self._given = [locate.load(path, setup.blueprint.problem) for path in policies]
        self._samples, self._steps, self._max_decisions = samples, steps, max_decisions
        self._seed, self._sigma, self._updates = setup.seed, sigma, 0
        self._held: Trajectory | None = None  # Oldest first. Those that won have a reward above 0.

    def policy(self) -> PortablePolicy:
        return self._policy

    def start_from(self, policy: PortablePolicy) -> None:
        self._model.start_from(policy)
        self._policy = self._model.policy()

    def plays(self, seed: int) -> Sequence[Play]:
        weights = self._policy.weights()
        noise = np.random.default_rng(seed).normal(0, self._sigma, (self._samples, len(weights)))
        variants = [self._policy.with_weights(weights + each) for each in noise]
        given = [Play(policy=each, tag=_GIVEN) for each in self._given]
        return [*(Play(policy=each) for each in (self._policy, *variants, None)), *given]

    def update(self, episodes: Sequence[Episode]) -> Mapping[str, float]:
        cheapest = {_task(each): each for each in sorted(episodes, key=lambda each: -each.cost)}
        given = [each for each in cheapest.values() if each.tag == _GIVEN]
        contested = [each for each in episodes if cheapest[_task(each)].tag != _GIVEN]
        winners = [(each, each.rewards > 0) for each in (*contested, *map(_evened, given))]
        if not (count := sum(int(won.sum()) for _, won in winners)):
            return {}
        random = np.random.default_rng([self._seed, self._updates])
        share = _SETTLED_PER_WINNER * count / sum(map(len, cheapest.values()))
        settled = [(each, random.random(len(each)) < share) for each in cheapest.values()]
        settled = [(dataclasses.replace(e, rewards=0 * e.rewards), kept) for e, kept in settled]
        fresh = [self._model.encoder.steps(*part) for part in (*winners, *settled) if part[1].any()]
        held = trajectories.concatenate([self._held, *fresh] if self._held else fresh)
        self._held = held = trajectories.take(held, slice(-self._max_decisions, None))
        chances = _chances(held.reward.astype(float))
        loss = cloning.imitate(self._model, held, self._steps, random, self._cloning, chances)
        self._updates += 1
        self._policy = self._model.policy()
        return {"loss": loss, "new_winners": count, "decisions_held": len(chances)}

    def state(self) -> archive.Arrays:
        state = {"updates": np.array(self._updates), **archive.nest("agent", self._model.state())}
        if self._held:
            state |= archive.nest("steps", trajectories.to_arrays(self._held))
        return state

    def restore(self, state: archive.Arrays) -> None:
        self._updates = int(state["updates"])
        self._model.restore(archive.unnest("agent", state), trained=self._updates > 0)
        if held := archive.unnest("steps", state):
            self._held = trajectories.from_arrays(held)


def _task(episode: Episode) -> tuple[str, ...]:
    """Costs are comparable only within one, as the census moves on."""
    return episode.task, episode.module, episode.context


def _evened(episode: Episode) -> Episode:
    share = np.abs(episode.rewards).mean()
    return dataclasses.replace(episode, rewards=np.full_like(episode.rewards, share))


def _chances(rewards: np.ndarray) -> np.ndarray:
    won = rewards > 0
    chances = np.full(len(rewards), _SETTLED_SHARE / max((~won).sum(), 1))
    chances[won] = (1 - _SETTLED_SHARE) * rewards[won] / rewards[won].sum()
    return chances / chances.sum()
