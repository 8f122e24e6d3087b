"""BC-Max (Marinov et al., 2024): imitate the best known episode of each module, repeatedly."""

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


@gin.configurable(module="learners", denylist=["setup"])
class BCMax:
    """The candidates are the teacher, the policy, `samples` variants of it, and `policies`.

    A variant has noise of deviation `sigma` on its weights, so it decides all similar sites in
    another way. Noise on single decisions almost never makes a whole module smaller.

    `policies` takes anything that `--policy_path` does, such as the results of `tune`.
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
        self._others = [None, *(locate.load(path, setup.blueprint.problem) for path in policies)]
        self._samples, self._steps, self._max_decisions = samples, steps, max_decisions
        self._seed, self._sigma, self._updates = setup.seed, sigma, 0
        self._best: dict[str, tuple[float, Trajectory]] = {}  # Least recently seen first.

    def policy(self) -> PortablePolicy:
        return self._policy

    def start_from(self, policy: PortablePolicy) -> None:
        self._model.start_from(policy)
        self._policy = self._model.policy()

    def plays(self, seed: int) -> Sequence[Play]:
        weights = self._policy.weights()
        noise = np.random.default_rng(seed).normal(0, self._sigma, (self._samples, len(weights)))
        variants = [self._policy.with_weights(weights + each) for each in noise]
        return [Play(policy=each) for each in (self._policy, *variants, *self._others)]

    def update(self, episodes: Sequence[Episode]) -> Mapping[str, float]:
        records = sum(map(self._consider, episodes))
        if not episodes:
            return {}
        held = sum(len(steps.reward) for _, steps in self._best.values())
        while held > self._max_decisions and len(self._best) > 1:
            held -= len(self._best.pop(next(iter(self._best)))[1].reward)
        random = np.random.default_rng([self._seed, self._updates])
        loss = cloning.imitate(self._model, self._all_steps(), self._steps, random, self._cloning)
        self._updates += 1
        self._policy = self._model.policy()
        return {"loss": loss, "new_best_episodes": records, "decisions_held": held}

    def state(self) -> archive.Arrays:
        state = {"updates": np.array(self._updates), **archive.nest("agent", self._model.state())}
        if self._best:
            state["keys"] = np.array(list(self._best))
            state["costs"] = np.array([cost for cost, _ in self._best.values()])
            state["lengths"] = np.array([len(steps.reward) for _, steps in self._best.values()])
            state |= archive.nest("steps", trajectories.to_arrays(self._all_steps()))
        return state

    def restore(self, state: archive.Arrays) -> None:
        self._updates = int(state["updates"])
        self._model.restore(archive.unnest("agent", state), trained=self._updates > 0)
        if "keys" in state:
            steps = trajectories.from_arrays(archive.unnest("steps", state))
            parts = np.split(np.arange(len(steps.reward)), np.cumsum(state["lengths"])[:-1])
            self._best = {
                str(key): (float(cost), trajectories.take(steps, part))
                for key, cost, part in zip(state["keys"], state["costs"], parts, strict=True)
            }

    def _consider(self, episode: Episode) -> bool:
        key = f"{episode.module}\n{episode.context}"
        known = self._best.pop(key, None)
        if known and known[0] <= episode.cost:
            self._best[key] = known
            return False
        self._best[key] = (episode.cost, self._model.encoder.steps(episode))
        return True

    def _all_steps(self) -> Trajectory:
        return trajectories.concatenate([steps for _, steps in self._best.values()])
