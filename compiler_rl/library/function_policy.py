"""A plain Python function, from named features to an action, as a policy.

Workers are fresh interpreters, which cannot import a function from a script or a notebook. So it
travels by value, with cloudpickle. Workers import this module, so it must not import gin.
"""

import dataclasses
import math
import pickle
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, Self

import numpy as np

from compiler_rl.errors import InputError
from compiler_rl.llvm import tensors
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import Action, Actor

# A feature of one element is an `int` or a `float`, and any other a read-only NumPy array.
Function = Callable[[dict[str, Any]], Any]


@dataclasses.dataclass(frozen=True)
class FunctionPolicy:
    problem: str
    action: Action
    name: str
    pickled: bytes = dataclasses.field(repr=False)
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, function: Function, problem: str, action: Action) -> Self:
        import cloudpickle  # Late, as most calls have no function to send.

        name = getattr(function, "__name__", type(function).__name__)
        try:
            return cls(problem, action, name, cloudpickle.dumps(function))
        except Exception as error:  # An object's `__reduce__` may raise anything.
            raise InputError(
                f"The policy {name} cannot be sent to the workers: {error}. Make such an object "
                "inside the function, and not in a variable that the function refers to."
            ) from None

    def actor(self, header: Header, seed: int | None = None) -> Actor:
        """Each gets its own copy, so what a closure keeps does not pass between modules."""
        try:
            function = pickle.loads(self.pickled)
        except Exception as error:  # Unpickling imports the user's modules.
            raise InputError(
                f"A worker cannot load the policy {self.name}: {error!r}. "
                "Install the modules that it uses where the workers run."
            ) from None
        return _Actor(self, function, tensors.record_type(header.features))


class _Features(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise _NoSuchFeature(name)


class _NoSuchFeature(KeyError):
    """Tells a wrong feature name from a `KeyError` in the function's own tables."""


@dataclasses.dataclass(frozen=True)
class _Actor:
    policy: FunctionPolicy
    function: Function
    record: np.dtype

    def act(self, observation: bytes) -> float:
        values = np.frombuffer(observation, self.record)[0]
        arrays = {name: values[name] for name in self.record.names or ()}
        features = _Features((k, v.item() if v.size == 1 else v) for k, v in arrays.items())
        return self._checked(self._ask(features), arrays)

    def policy_info(self) -> dict[str, np.ndarray]:
        return {}

    def _ask(self, features: _Features) -> object:
        try:
            return self.function(features)
        except _NoSuchFeature as missing:
            hint = ""
            if str(missing.args[0]).startswith("ir_"):
                hint = " With the plugin, the gin binding Inlining.features='trial' adds the rest."
            raise InputError(
                f"The policy {self.policy.name} reads the feature {missing}, which is not "
                f"supplied. Choose from {', '.join(self.record.names or ())}.{hint}"
            ) from None
        # As text, since an exception of the script's own class could not be sent back.
        except (Exception, SystemExit) as error:
            frames = error.__traceback__ and error.__traceback__.tb_next
            lines = "".join(traceback.format_exception(type(error), error, frames))
            raise InputError(
                f"The policy {self.policy.name} raised an exception. Correct it.\n{lines.rstrip()}"
            ) from None

    def _checked(self, answer: object, arrays: Mapping[str, np.ndarray]) -> float:
        action, number = self.policy.action, _number(answer)
        if action.is_discrete:
            mask = arrays[action.mask].ravel() if action.mask else np.ones(action.choices)
            allowed = np.flatnonzero(mask).tolist()
            if number in allowed:
                return int(number)
            wanted = f"one of {allowed}" + (f", where {action.mask} is 1" if action.mask else "")
        elif math.isnan(number):
            wanted = "a number"
        else:
            return number
        raise InputError(
            f"The policy {self.policy.name} returned {answer!r} for {action.name}. "
            f"Make it return {wanted}."
        )


def _number(answer: Any) -> float:
    """Of a scalar, or of an array or tensor with one element. Anything else is NaN."""
    try:
        array = np.asarray(answer)
        return float(array.item()) if array.dtype.kind in "biuf" else math.nan
    except (TypeError, ValueError, RuntimeError):
        return math.nan
