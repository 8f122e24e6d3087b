"""Saving and restoring TensorFlow variables by name.

A variable's name is the shortest chain of attributes that leads to it from its owner, such as
`_actor_net._encoder._postprocessing_layers.1.kernel`. An optimiser's slot is named after the weight
that it belongs to, as in `_optimizer._momentums.of._actor_net...kernel`. Keras's own names will not
do: they count the layers that the process has made so far.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from compiler_rl.errors import InputError
from compiler_rl.policy.earlier import run as earlier
from compiler_rl.storage.archive import Arrays

_DIFFERENCES_SHOWN = 3


class CheckpointMismatch(InputError):
    """A stored state does not fit the learner. The message goes on from "the checkpoint ..."."""


def state(owner: tf.Module) -> Arrays:
    """The value of every variable of `owner` by name, except for learning rates."""
    return {name: np.asarray(variable) for name, variable in _named(owner).items()}


def restore(owner: tf.Module, stored: Arrays, first_order: Sequence[tf.Variable]) -> None:
    """Assigns all of `owner`'s variables, or none: then it raises `CheckpointMismatch`.

    Checkpoints of version 1 numbered the variables instead, in `first_order`.
    """
    variables = _named(owner)
    names = {id(variable): name for name, variable in variables.items()}
    try:
        stored = earlier.variables(stored, [names.get(id(each)) for each in first_order])
    except ValueError as error:
        raise _mismatch(str(error)) from None
    differences = [f"it lacks {name}" for name in variables if name not in stored]
    differences += [f"nothing here takes its {name}" for name in stored if name not in variables]
    differences += [
        f"its {name} is {_describe(stored[name])}, not {_describe(np.asarray(variable))}"
        for name, variable in variables.items()
        if name in stored and _describe(stored[name]) != _describe(np.asarray(variable))
    ]
    if differences:
        more = len(differences) - _DIFFERENCES_SHOWN
        shown = "; ".join(differences[:_DIFFERENCES_SHOWN])
        raise _mismatch(f"{shown}; and {more} more" if more > 0 else shown)
    for name, variable in variables.items():
        variable.assign(stored[name])


def in_breadth_first_order(owner: tf.Module) -> list[tf.Variable]:
    return [each for _, each in _parts(owner) if isinstance(each, tf.Variable)]


def _named(owner: tf.Module) -> dict[str, tf.Variable]:
    parts = _parts(owner)
    variables = [each for _, each in parts if isinstance(each, tf.Variable)]
    paths = {id(each): path for path, each in parts}
    names = dict(paths)
    for path, optimizer in parts:
        if isinstance(optimizer, tf.keras.optimizers.Optimizer):
            for kind, weight, slot in _slots(optimizer, variables):
                names[id(slot)] = f"{path}.{kind}.of.{paths[id(weight)]}"
    # A learning rate is a setting, which the user may change on resuming.
    return {names[id(each)]: each for each in variables if "learning_rate" not in each.name}


def _parts(owner: tf.Module) -> list[tuple[str, object]]:
    """Everything that TensorFlow tracks under `owner`, breadth first, each with its path."""
    parts: list[tuple[str, object]] = [("", owner)]
    seen = {id(owner)}
    for path, part in parts:  # It grows as it is read.
        for name, child in tf.train.TrackableView.children(part).items():
            if id(child) not in seen:
                seen.add(id(child))
                parts.append((f"{path}.{name}" if path else name, child))
    return parts


def _slots(
    optimizer: tf.keras.optimizers.Optimizer, variables: Sequence[tf.Variable]
) -> list[tuple[str, tf.Variable, tf.Variable]]:
    """(kind, weight, slot). Keras keeps a list for each kind of slot, with one entry per weight."""
    places = getattr(optimizer, "_index_dict", {})
    return [
        (kind, weight, slots[places[key]])
        for kind, slots in vars(optimizer).items()
        if kind != "_variables" and isinstance(slots, list) and len(slots) == len(places)
        for weight in variables
        if (key := optimizer._var_key(weight)) in places
        and isinstance(slots[places[key]], tf.Variable)
        and slots[places[key]] is not weight
    ]


def _describe(value: np.ndarray) -> str:
    return f"{value.dtype}{list(value.shape)}"


def _mismatch(differences: str) -> CheckpointMismatch:
    return CheckpointMismatch(f"is of another network, critic or optimiser: {differences}")
