"""Decisions as flat arrays, for the learners that keep or relabel them."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from compiler_rl.policy.interface import Action, require_features
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode


@dataclasses.dataclass(frozen=True, eq=False)
class Steps:
    """Episodes laid end to end. Only the first may lack its beginning."""

    observation: np.ndarray  # Normalised, without the policy's constants.
    action: np.ndarray  # A choice, or a unit value.
    reward: np.ndarray
    cost: np.ndarray  # Of the step's episode.
    following: np.ndarray  # How many more steps of its episode come after it.
    # These two are also of the step's episode. Left out, they are 0 and have no columns.
    tag: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    achieved: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        if self.achieved.ndim == 1:
            object.__setattr__(self, "achieved", np.zeros((len(self), 0), np.float32))
        if not len(self.tag):
            object.__setattr__(self, "tag", np.zeros(len(self), np.int64))

    @classmethod
    def of(
        cls, episode: Episode, policy: PortablePolicy, keep: np.ndarray | slice = slice(None)
    ) -> "Steps":
        require_features(policy.normaliser.layout.specs, episode.specs)
        actions = episode.actions[keep]
        if not policy.action.is_discrete:
            actions = np.clip(policy.action.to_unit(actions), -1, 1)
        return cls(
            observation=policy.normaliser(episode.observations[keep]).astype(np.float32),
            action=actions.astype(policy.action.dtype),
            reward=episode.rewards[keep].astype(np.float32),
            cost=np.full(len(actions), episode.cost, np.float32),
            following=np.arange(len(actions), dtype=np.int32)[::-1],
            tag=np.full(len(actions), episode.tag, np.int64),
            achieved=np.tile(np.array(episode.achieved, np.float32), (len(actions), 1)),
        )

    @classmethod
    def join(cls, parts: Sequence["Steps"]) -> "Steps":
        """Steps that do not tell what they achieved, such as a trace's, count as the default."""
        width = max(part.achieved.shape[1] for part in parts)
        filled = [
            vars(part) | {"achieved": np.ones((len(part), width), np.float32)}
            if part.achieved.shape[1] < width
            else vars(part)
            for part in parts
        ]
        columns = zip(*(each.values() for each in filled), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.action)

    def __getitem__(self, index: np.ndarray | slice) -> "Steps":
        return Steps(*(array[index] for array in vars(self).values()))

    def episode_numbers(self) -> np.ndarray:
        ends = self.following == 0
        return np.cumsum(ends) - ends

    def reward_scale(self) -> float:
        """The rewards' root mean square, or 1 if they are all 0."""
        return float(np.sqrt(np.mean(np.square(self.reward, dtype=np.float64)))) or 1.0

    def decisions(self, action: Action) -> np.ndarray:
        """Each observation with its action, as [steps, `decision_size`]."""
        if action.mask:
            return self.observation[np.arange(len(self)), self.action]
        return np.hstack([self.observation, self.action_inputs(action)])

    def action_inputs(self, action: Action) -> np.ndarray:
        """Each action as a network's input: one-hot, or its unit value."""
        if action.is_discrete:
            return np.eye(action.choices, dtype=np.float32)[self.action]
        return self.action[:, None]


def decision_size(action: Action, observation_shape: Sequence[int]) -> int:
    return observation_shape[-1] + (0 if action.mask else max(action.choices, 1))
