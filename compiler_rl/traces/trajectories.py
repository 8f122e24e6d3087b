"""Episodes as the `Trajectory` objects that TF-Agents trains on.

Episodes are laid end to end and cut into rows, so short ones are kept. Each row ends with at least
one boundary step of padding, because TF-Agents takes no loss on the last step of a row. Discounts
are 0: a step's reward is its complete credit.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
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

_BLOCK_BYTES = 128 << 10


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

    def joined_steps(self, parts: Sequence[tuple[Episode, np.ndarray]]) -> Trajectory:
        """The given steps of each episode, end to end. It is faster than `steps` for each."""
        alike = itertools.groupby(
            parts, lambda part: (part[0].observations.dtype, set(part[0].policy_info))
        )
        steps = concatenate([self.steps(_joined(list(group))) for _, group in alike])
        first = np.concatenate([index == 0 for _, index in parts])
        last = np.concatenate([index == len(episode) - 1 for episode, index in parts])
        return steps.replace(
            step_type=np.where(first, StepType.FIRST, StepType.MID),
            next_step_type=np.where(last, StepType.LAST, StepType.MID),
        )

    def _observation(self, episode: Episode, keep: np.ndarray | slice) -> Any:
        features = episode.observations[keep]
        if self.policy:
            require_features(self.policy.normaliser.layout.specs, episode.specs)
            arranged = self.policy.normaliser.layout.arrange(features)
            return self.policy.with_constants(in_blocks(self.policy.normaliser.normalise, arranged))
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


def _joined(parts: Sequence[tuple[Episode, np.ndarray]]) -> Episode:
    first = parts[0][0]
    # NumPy would copy records field by field, and compare the fields' types for each array.
    raw = np.dtype((np.void, first.observations.itemsize))
    records = np.concatenate([each.observations.view(raw).take(index) for each, index in parts])
    return Episode(
        specs=first.specs,
        observations=records.view(first.observations.dtype),
        actions=np.concatenate([each.actions[index] for each, index in parts]),
        policy_info={
            name: np.concatenate([each.policy_info[name].take(index, 0) for each, index in parts])
            for name in first.policy_info
        },
        rewards=np.concatenate([each.rewards[index] for each, index in parts]),
    )


def in_blocks(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """`function(rows)`, in parts that are small enough for its temporaries to stay in the cache."""
    blocks = np.array_split(rows, max(min(rows.nbytes // _BLOCK_BYTES, len(rows)), 1))
    return np.concatenate([*map(function, blocks)])


def concatenate(parts: Sequence[Trajectory]) -> Trajectory:
    return tf.nest.map_structure(lambda *arrays: np.concatenate(arrays), *parts)


def take(steps: Trajectory, index: np.ndarray | slice) -> Trajectory:
    return Trajectory._make(_take(field, index) for field in steps)


def _take(nest: Any, index: np.ndarray | slice) -> Any:
    """The usual kinds of nest are spelled out, because this runs for every gradient step."""
    if isinstance(nest, np.ndarray):
        if isinstance(index, np.ndarray) and index.dtype != bool:
            return nest.take(index, axis=0)
        return nest[index]
    if isinstance(nest, dict):
        return {name: _take(part, index) for name, part in nest.items()}
    return tf.nest.map_structure(lambda array: array[index], nest)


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
    grid = np.full((rows, length + 1), -1)
    grid[:, :length].flat[: len(index)] = index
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
