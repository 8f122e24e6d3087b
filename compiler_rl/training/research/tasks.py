"""Several tasks in one goal-conditioned agent, as in CURIOUS (Colas et al., 2019)."""

import dataclasses
from collections.abc import Mapping, Sequence

import gin
import numpy as np

from compiler_rl.errors import InputError
from compiler_rl.policy import objectives
from compiler_rl.problems.episode import Episode
from compiler_rl.settings import require_at_least, require_between
from compiler_rl.storage.archive import Arrays
from compiler_rl.training.learner import Setup
from compiler_rl.training.objectives.objective import Objective
from compiler_rl.training.replay.steps import Steps
from compiler_rl.training.research import hindsight

_RESOLUTION = 0.01  # A goal's input is linear within about this share of the default's cost.


@gin.configurable(module="objectives", denylist=["setup"])
class Tasks(Objective):
    """Each of the problem's objectives is a task, and the network is told a task and a goal.

    A compile measures all tasks, so replay can give an episode any of them. Goals and rewards are
    those of `Hindsight`. For collection and replay alike, `random_share` of the tasks are drawn at
    random, and the rest by how fast the rate of success has changed over `window` episodes.
    """

    def __init__(
        self,
        setup: Setup,
        goal: float = 0.99,
        relabelled: float = 0.8,
        random_share: float = 0.4,
        window: int = 1000,
    ) -> None:
        hindsight.check(self, setup, goal, relabelled)
        require_between("Tasks", 0, 1, random_share=random_share)
        require_at_least("Tasks", 2, window=window)
        if not (objective := setup.blueprint.metadata.get("objective")):
            raise InputError("Tasks needs objectives to learn. Add --objective size,stack, say.")
        self._names = objectives.split(objective)
        self._goal, self._relabelled = np.float32(goal), relabelled
        self._progress = LearningProgress(len(self._names), window, random_share)
        tasks = np.arange(len(self._names))
        inputs = self._inputs(tasks, np.full(len(tasks), self._goal)).tolist()
        self.models = dict(zip(self._names, map(tuple, inputs), strict=True))
        self.constants = self.models[self._names[0]]

    def choose(self, rollouts: int, random: np.random.Generator) -> np.ndarray:
        return self._progress.draw(1, random).repeat(rollouts)

    def observe(self, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            self._progress.record(episode.tag, bool(episode.achieved[episode.tag] <= self._goal))

    def update(
        self, steps: Steps, demonstrations: Steps | None, random: np.random.Generator
    ) -> Mapping[str, float]:
        kinds = {"share": self._progress.chances(), "success": self._progress.success()}
        return {
            f"{kind}_{name}": float(value)
            for kind, values in kinds.items()
            for name, value in zip(self._names, values, strict=True)
        }

    def label(self, steps: Steps, random: np.random.Generator) -> Steps:
        achieved = steps.achieved[steps.following == 0]
        tasks = self._progress.draw(len(achieved), random)
        goals, rewards = hindsight.relabel(achieved, tasks, self._goal, self._relabelled, random)
        numbers = steps.episode_numbers()
        observation = np.hstack([steps.observation, self._inputs(tasks, goals)[numbers]])
        return dataclasses.replace(steps, observation=observation, reward=rewards[numbers])

    def state(self) -> Arrays:
        return {"outcomes": self._progress.outcomes.copy()}

    def restore(self, state: Arrays) -> None:
        for task, outcomes in enumerate(state["outcomes"]):  # The window may have changed.
            for outcome in outcomes:
                self._progress.record(task, outcome)

    def _inputs(self, tasks: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """A size moves by a per cent where a frame doubles, and both must show."""
        scaled = np.arcsinh(np.log(goals) / _RESOLUTION) / 2
        return np.column_stack([np.eye(len(self._names))[tasks], scaled]).astype(np.float32)


class LearningProgress:
    """A task's progress is its success in the newer half of a window, less that in the older.

    The sign is dropped, so that a task that is being forgotten comes back.
    """

    def __init__(self, tasks: int, window: int, random_share: float) -> None:
        self.outcomes = np.full((tasks, window), np.nan)  # The newest last.
        self._random_share = random_share

    def record(self, task: int, success: float) -> None:
        self.outcomes[task] = np.append(self.outcomes[task, 1:], success)

    def success(self) -> np.ndarray:
        return np.array([each.mean() if len(each) else 0.0 for each in self._known()])

    def chances(self) -> np.ndarray:
        halves = [np.array_split(each, 2) for each in self._known()]
        progress = np.array(
            [abs(new.mean() - old.mean()) if len(new) else 0 for old, new in halves]
        )
        even = np.full(len(progress), 1 / len(progress))
        earned = progress / progress.sum() if progress.any() else even
        return self._random_share * even + (1 - self._random_share) * earned

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        return random.choice(len(self.outcomes), count, p=self.chances())

    def _known(self) -> list[np.ndarray]:
        return [each[~np.isnan(each)] for each in self.outcomes]
