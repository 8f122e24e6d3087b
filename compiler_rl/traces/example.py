"""One episode as a `SequenceExample`.

There is a feature list per feature, for the action under LLVM's name, for `reward` and per entry
of policy info, as in MLGO's traces. What MLGO has no place for goes into the context, and a trace
without that context is read too.
"""

import functools
import json
from collections.abc import Collection
from typing import Any

import numpy as np
import tensorflow as tf

from compiler_rl.llvm import tensors
from compiler_rl.llvm.wire import TensorSpec
from compiler_rl.policy.interface import LOC, LOGITS, SCALE
from compiler_rl.problems.episode import Episode
from compiler_rl.storage import files

REWARD = "reward"
_CONTEXT = "compiler_rl"
_VERSION = 1
_LABELS = ("cost", "module", "context", "rollout", "policy_version", "task")
_SITES = "sites"
_NOT_FEATURES = (REWARD, "discount", "step_type")
# MLGO's BC-Max traces have these lists too. Their `reward` is the module's size, at every step.
_BC_MAX_ACTION, _BC_MAX_MODULE = "action", "module_name"
_BC_MAX_OTHERS = ("label", "loss", "regret", "horizon")


def encode(episode: Episode, action_name: str) -> tf.train.SequenceExample:
    example = tf.train.SequenceExample()
    context = {
        "version": _VERSION,
        "features": [spec.as_json() for spec in episode.specs],
        **{label: getattr(episode, label) for label in _LABELS},
        **({_SITES: episode.sites} if episode.sites else {}),
    }
    example.context.feature[_CONTEXT].bytes_list.value.append(json.dumps(context).encode())
    columns = {spec.name: episode.observations[spec.name] for spec in episode.specs}
    columns |= {action_name: episode.actions, REWARD: episode.rewards, **episode.policy_info}
    for name, column in columns.items():
        steps = _encode_steps(np.ascontiguousarray(column).reshape(len(episode), -1))
        example.feature_lists.feature_list[name].MergeFromString(steps)
    return example


def _encode_steps(rows: np.ndarray) -> bytes:
    """A serialised `FeatureList`. Values repeat a lot, so each is serialised only once."""
    keys = rows.view(f"V{rows[0].nbytes}").ravel().tolist()
    return b"".join([_encode_step(key, rows.dtype.char) for key in keys])


@functools.lru_cache(maxsize=1 << 14)
def _encode_step(data: bytes, type_code: str) -> bytes:
    values, step = np.frombuffer(data, type_code), tf.train.FeatureList()
    if values.dtype.kind == "f":
        step.feature.add().float_list.value.extend(values.tolist())
    else:
        step.feature.add().int64_list.value.extend(values.astype(np.int64).tolist())
    return step.SerializeToString()


def decode(
    example: tf.train.SequenceExample, action_name: str, info_names: Collection[str] = ()
) -> Episode | None:
    """None for an episode without steps. Raises `ValueError` if it is not an episode at all.

    `info_names` are further lists, beside PPO's, that are policy info and not features.
    """
    lists = dict(example.feature_lists.feature_list)
    labels = _from_bc_max(lists, action_name) if _BC_MAX_MODULE in lists else {}
    if action_name not in lists:
        raise ValueError(f"it has no {action_name}, so it may be for another --problem")
    steps = len(lists[action_name].feature)
    if not steps:
        return None
    columns = {name: _column(name, lists[name], steps) for name in sorted(lists)}
    actions = columns.pop(action_name).reshape(steps)
    rewards = columns.get(REWARD, np.zeros(steps)).astype(np.float32).reshape(steps)
    info = {name: columns.pop(name) for name in {LOGITS, LOC, SCALE, *info_names} & set(columns)}
    if _CONTEXT in example.context.feature:
        context = json.loads(example.context.feature[_CONTEXT].bytes_list.value[0])
        files.check_version(context["version"], _VERSION, "The trace")
        specs = tuple(map(TensorSpec.from_json, context["features"]))
        labels = {label: context[label] for label in _LABELS}
        labels[_SITES] = tuple(map(tuple, context.get(_SITES, ())))
    else:
        specs = tuple(
            TensorSpec(name, "float" if column.dtype.kind == "f" else "int64_t", column.shape[1:])
            for name, column in columns.items()
            if name not in _NOT_FEATURES
        )
    observations = np.zeros(steps, tensors.record_type(specs))
    for spec in specs:
        observations[spec.name] = columns[spec.name].reshape(steps, *spec.shape)
    return Episode(
        specs=specs,
        observations=observations,
        actions=actions,
        rewards=rewards,
        policy_info={
            name: rows[:, 0] if rows.shape[1] == 1 else rows for name, rows in info.items()
        },
        **labels,
    )


def _from_bc_max(lists: dict[str, tf.train.FeatureList], action_name: str) -> dict[str, Any]:
    """Leaves `lists` as they are in any other trace, and returns the episode's labels."""
    try:
        module = lists.pop(_BC_MAX_MODULE).feature[0].bytes_list.value[0].decode(errors="replace")
        cost = lists.pop(REWARD).feature[-1].float_list.value[0]
        lists[action_name] = lists.pop(_BC_MAX_ACTION)
    except LookupError:
        raise ValueError(f"it has {_BC_MAX_MODULE}, but is not a trace of MLGO's BC-Max") from None
    for name in _BC_MAX_OTHERS:
        lists.pop(name, None)
    return {"module": module, "cost": cost}


def _column(name: str, feature_list: tf.train.FeatureList, steps: int) -> np.ndarray:
    """[steps, elements]."""
    features = feature_list.feature
    if len(features) != steps:
        raise ValueError(f"{name} has {len(features)} steps, not {steps}")
    if features[0].HasField("float_list"):
        return np.array([feature.float_list.value[:] for feature in features], np.float32)
    if features[0].HasField("int64_list"):
        return np.array([feature.int64_list.value[:] for feature in features], np.int64)
    raise ValueError(f"{name} does not hold numbers")
