"""Episodes as the `Trajectory` objects that TF-Agents trains on.

Episodes are laid end to end and cut into rows, so short ones are kept. Each row ends with at least
one boundary step of padding, because TF-Agents takes no loss on the last step of a row. Discounts
are 0: a step's reward is its complete credit.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType, TimeStep, Trajectory

from compiler_rl.errors import InputError
from compiler_rl.policy.interface import require_features
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode
from compiler_rl.storage import archive
from compiler_rl.traces import files


class AgentSpecs(Protocol):
    """What encoding needs to know of an agent. Every `agents.AgentConfig` is one."""

    @property
    def time_step_spec(self) -> TimeStep: ...

    @property
    def action_spec(self) -> tf.TensorSpec: ...

    def get_policy_info_parsing_dict(self) -> dict[str, tf.io.FixedLenSequenceFeature]: ...

    def process_parsed_sequence_and_get_policy_info(
        self, parsed_sequence: dict[str, Any]
    ) -> dict[str, Any]: ...


@dataclasses.dataclass(frozen=True)
class Encoder:
    """Turns episodes into steps with the specs of `agent_config`.

    With a `policy`, the observation is its one normalised input and actions are unit values.
    Without, observations are the raw features that the specs name.
    """

    agent_config: AgentSpecs
    policy: PortablePolicy | None = None

    def steps(self, episode: Episode, keep: np.ndarray | slice = slice(None)) -> Trajectory:
        """The steps `keep` of `episode`, as NumPy arrays with one leading axis."""
        step_type = np.full(len(episode), StepType.MID)
        step_type[0] = StepType.FIRST
        actions = episode.actions[keep]
        if self.policy and not self.policy.action.is_discrete:
            actions = self.policy.action.to_unit(actions)
        return Trajectory(
            step_type=step_type[keep],
            observation=self._observation(episode, keep),
            action=_conform(actions, self.agent_config.action_spec),
            policy_info=self._policy_info({k: v[keep] for k, v in episode.policy_info.items()}),
            next_step_type=np.append(step_type[1:], StepType.LAST)[keep],
            reward=episode.rewards[keep],
            discount=np.zeros(len(actions), np.float32),
        )

    def _observation(self, episode: Episode, keep: np.ndarray | slice) -> Any:
        features = episode.observations[keep]
        if self.policy:
            require_features(self.policy.normaliser.layout.specs, episode.specs)
            return self.policy.with_constants(self.policy.normaliser(features))
        specs = self.agent_config.time_step_spec.observation
        named = specs if isinstance(specs, Mapping) else {specs.name: specs}
        if missing := set(named) - {spec.name for spec in episode.specs}:
            raise InputError(f"The trace lacks the features {sorted(missing)}. Check the specs.")
        values = {name: _conform(features[name], spec) for name, spec in named.items()}
        return values if named is specs else values[specs.name]

    def _policy_info(self, info: dict[str, np.ndarray]) -> Any:
        wanted = self.agent_config.get_policy_info_parsing_dict()
        if missing := set(wanted) - set(info):
            raise InputError(
                f"{type(self.agent_config).__name__} needs {', '.join(sorted(missing))}, which "
                "these episodes lack. Collect them with --policy_path naming a policy that samples."
            )
        parsed = {name: _conform(info[name], feature) for name, feature in wanted.items()}
        return self.agent_config.process_parsed_sequence_and_get_policy_info(parsed) or ()


def concatenate(parts: Sequence[Trajectory]) -> Trajectory:
    return tf.nest.map_structure(lambda *arrays: np.concatenate(arrays), *parts)


def take(steps: Trajectory, index: np.ndarray | slice) -> Trajectory:
    return tf.nest.map_structure(lambda array: array[index], steps)


def to_arrays(steps: Trajectory) -> dict[str, np.ndarray]:
    """Steps with one dense observation, under flat names for a checkpoint."""
    arrays = {name: each for name, each in steps._asdict().items() if name != "policy_info"}
    parameters = steps.policy_info["dist_params"] if steps.policy_info else {}
    return arrays | archive.nest("dist_params", parameters)


def from_arrays(arrays: dict[str, np.ndarray]) -> Trajectory:
    parameters = archive.unnest("dist_params", arrays)
    fields = {name: each for name, each in arrays.items() if "/" not in name}
    return Trajectory(policy_info={"dist_params": parameters} if parameters else (), **fields)


def to_rows(steps: Trajectory, index: np.ndarray, rows: int, length: int) -> Trajectory:
    """The steps at `index`, of which there are at most `rows * length`, as [rows, length + 1]."""
    grid = np.full(rows * length, -1)
    grid[: len(index)] = index
    grid = np.pad(grid.reshape(rows, length), ((0, 0), (0, 1)), constant_values=-1)
    # Padding repeats a real step, which keeps every network output and likelihood finite.
    batch, padding = take(steps, grid), grid < 0
    return batch.replace(
        step_type=np.where(padding, StepType.LAST, batch.step_type),
        next_step_type=np.where(padding, StepType.FIRST, batch.next_step_type),
        reward=np.where(padding, np.float32(0), batch.reward),
    )


def dataset(
    paths: Sequence[str | Path],
    agent_config: AgentSpecs,
    *,
    batch_size: int,
    sequence_length: int,
    policy: PortablePolicy | None = None,
) -> tf.data.Dataset:
    """One pass over trace files, as trajectories of shape [batch_size, sequence_length + 1]."""
    encoder, size = Encoder(agent_config, policy), batch_size * sequence_length
    info_names = agent_config.get_policy_info_parsing_dict()

    def batches() -> Iterator[Trajectory]:
        parts, held = [], 0
        for episode in files.read(paths, agent_config.action_spec.name, info_names):
            parts.append(encoder.steps(episode))
            held += len(episode)
            if held >= size:
                steps, full = concatenate(parts), held - held % size
                for index in np.arange(full).reshape(-1, size):
                    yield to_rows(steps, index, batch_size, sequence_length)
                parts, held = [take(steps, slice(full, None))], held - full
        if held:
            yield to_rows(concatenate(parts), np.arange(held), batch_size, sequence_length)

    first = next(batches(), None)
    if first is None:
        raise InputError(f"{', '.join(map(str, paths))} holds no decisions. Collect traces again.")
    signature = tf.nest.map_structure(lambda a: tf.TensorSpec(a.shape, a.dtype), first)
    return tf.data.Dataset.from_generator(batches, output_signature=signature)


def _conform(values: np.ndarray, spec: Any) -> np.ndarray:
    return values.reshape(len(values), *spec.shape).astype(spec.dtype.as_numpy_dtype)
