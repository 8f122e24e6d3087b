"""A Gymnasium environment of ours as a TF-Agents `PyEnvironment`.

TF-Agents' own `GymWrapper` only takes environments of the older Gym.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from tf_agents.environments import py_environment
from tf_agents.specs import array_spec
from tf_agents.trajectories import time_step

from compiler_rl.errors import InputError


class CompilerPyEnvironment(py_environment.PyEnvironment):
    def __init__(self, env: gymnasium.Env, seed: int | None = None) -> None:
        """`env` may have wrappers. `seed` decides the order of its episodes."""
        super().__init__(handle_auto_reset=True)
        self._env, self._seed = env, seed
        self._observation_spec = _spec(env.observation_space, "observation")
        self._action_spec = _spec(env.action_space, "action")
        self._info: dict[str, Any] = {}

    def observation_spec(self) -> Any:
        return self._observation_spec

    def action_spec(self) -> Any:
        return self._action_spec

    def get_info(self) -> dict[str, Any]:
        """The `info` that came with the current time step."""
        return self._info

    def seed(self, seed: int) -> None:
        """Takes effect at the next reset."""
        self._seed = seed

    def close(self) -> None:
        self._env.close()

    def _reset(self) -> time_step.TimeStep:
        observation, self._info = self._env.reset(seed=self._seed)
        self._seed = None
        return time_step.restart(observation)

    def _step(self, action: np.ndarray) -> time_step.TimeStep:
        observation, reward, terminated, truncated, self._info = self._env.step(action)
        if terminated:
            return time_step.termination(observation, reward)
        if truncated:
            return time_step.truncation(observation, reward)
        return time_step.transition(observation, reward)


def _spec(space: gymnasium.Space, name: str) -> Any:
    bounded = array_spec.BoundedArraySpec
    if isinstance(space, spaces.Dict):
        return {key: _spec(each, key) for key, each in space.items()}
    if isinstance(space, spaces.Discrete):
        return bounded((), space.dtype, space.start, space.start + space.n - 1, name)
    if isinstance(space, spaces.MultiBinary):
        return bounded(space.shape, space.dtype, 0, 1, name)
    if isinstance(space, spaces.Box):
        return bounded(space.shape, space.dtype, space.low, space.high, name)
    raise InputError(f"The space {space} has no TF-Agents spec. Remove the wrapper that made it.")
