"""Training a network elsewhere that a build can use.

A portable policy is a normaliser followed by dense layers. `NetworkInputs` shows an agent what the
normaliser gives, so the dense layers that the agent learns complete such a policy.
"""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from compiler_rl.corpus import corpus
from compiler_rl.environment.base import CompilerEnv
from compiler_rl.environment.observations import Observation
from compiler_rl.errors import InputError
from compiler_rl.policy import file
from compiler_rl.policy.interface import require_features
from compiler_rl.policy.normaliser import LOG_LIMIT, Layout, Normaliser
from compiler_rl.policy.portable import ACTIVATIONS, Dense, Head, PortablePolicy
from compiler_rl.problems.episode import Play
from compiler_rl.storage import files

# The normaliser is fitted on at most so many modules, and so many decisions of each.
_MODULES, _DECISIONS = 64, 2000

Layer = tuple[ArrayLike, ArrayLike, str]  # The kernel as [inputs, outputs], bias and activation.


class NetworkInputs(gymnasium.ObservationWrapper, gymnasium.utils.RecordConstructorArgs):
    """Observations as one float32 array: [inputs], or for eviction [columns, inputs]."""

    def __init__(self, env: gymnasium.Env, normaliser: Normaliser | None = None) -> None:
        """Without a `normaliser`, it fits one. That is the same for all copies of `env`."""
        gymnasium.utils.RecordConstructorArgs.__init__(self, normaliser=normaliser)
        gymnasium.ObservationWrapper.__init__(self, env)
        if not (
            isinstance(env.unwrapped, CompilerEnv)
            and isinstance(env.observation_space, spaces.Dict)
        ):
            raise InputError(
                "NetworkInputs reads the named features of a compiler_rl environment. Put it "
                "around that environment before any wrapper that changes observations."
            )
        self._core = env.unwrapped
        self.normaliser = normaliser or _fit(self._core)
        layout = self.normaliser.layout
        require_features(layout.specs, self._core.header.features)
        self._names = [spec.name for spec in layout.specs]
        sizes = [spec.size for spec in layout.specs]
        places = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        self._index = layout.arrange(dict(zip(self._names, places, strict=True)))[0].astype(np.intp)
        self.observation_space = spaces.Box(
            -LOG_LIMIT, LOG_LIMIT, self.normaliser.shape, np.float32
        )

    def observation(self, observation: Observation) -> np.ndarray:
        values = np.concatenate([observation[name] for name in self._names])
        return self.normaliser.normalise(values[self._index])

    def policy(self, layers: Sequence[Layer]) -> PortablePolicy:
        """The policy that runs `layers` on these observations.

        The last layer gives two logits or values for inlining, and one score for each column for
        eviction. For priority it gives one number, whose tanh is the action.
        """
        problem, action = self._core.problem, self._core.problem.action
        if mask := self.normaliser.layout.mask:
            action = dataclasses.replace(action, choices=mask.size)
        outputs = action.choices if action.is_discrete and not mask else 1
        return PortablePolicy(
            problem.name,
            action,
            self.normaliser,
            _dense(layers, self.normaliser.shape[-1], outputs),
            Head.CATEGORICAL if action.is_discrete else Head.DETERMINISTIC,
            metadata=_metadata(self._core),
        )

    def save_policy(self, layers: Sequence[Layer], path: str | os.PathLike[str]) -> None:
        """Writes the file that `--policy_path` and COMPILER_RL_POLICY can name."""
        policy = self.policy(layers)
        files.check_replaceable(Path(path), "policy file", _is_policy)
        file.save(policy, Path(path))


def _fit(env: CompilerEnv) -> Normaliser:
    random, rows = np.random.default_rng(0), []
    modules = list(dict.fromkeys((each.program, each.module) for each in env.subjects))
    for index in random.permutation(len(modules))[:_MODULES]:
        program, module = modules[index]
        for rollout in env.programs[program].compile(module, Play()).rollouts:
            seen = np.concatenate([episode.observations for episode in rollout.episodes])
            limit = _DECISIONS * max(_MODULES // len(modules), 1)
            rows.append(seen[random.permutation(len(seen))[:limit]])
    problem = env.problem
    specs = {spec.name: spec for spec in env.header.features if problem.offers(spec.name)}
    mask = specs.pop(problem.action.mask) if problem.action.mask else None
    return Normaliser.fit(Layout(tuple(specs.values()), mask), np.concatenate(rows))


def _dense(layers: Sequence[Layer], inputs: int, outputs: int) -> tuple[Dense, ...]:
    dense = []
    for number, layer in enumerate(layers):
        try:
            weights, offsets, activation = layer
            kernel, bias = np.asarray(weights, np.float32), np.asarray(offsets, np.float32)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"Layer {number} cannot be read ({error}). Give it as (kernel, bias, activation), "
                "with NumPy arrays."
            ) from None
        if not isinstance(activation, str) or activation not in ACTIVATIONS:
            raise InputError(
                f"Layer {number} has the activation {activation!r}, which a policy cannot run. "
                f"Train with one of {', '.join(ACTIVATIONS)}."
            )
        if bias.ndim != 1 or kernel.shape != (inputs, len(bias)):
            raise InputError(
                f"Layer {number} gets {inputs} inputs, and has a kernel of shape {kernel.shape} "
                f"and a bias of shape {bias.shape}. Give the kernel as [inputs, outputs], which "
                "for PyTorch is weight.T. For eviction, the layers must read one column."
            )
        if not (np.isfinite(kernel).all() and np.isfinite(bias).all()):
            raise InputError(f"Layer {number} is not finite. Train with a lower learning rate.")
        dense.append(Dense(kernel.copy(), bias.copy(), activation))
        inputs = len(bias)
    if not dense or inputs != outputs:
        raise InputError(
            f"The layers end in {inputs} outputs, and this problem takes {outputs}. Give all the "
            "layers from the observation to the action."
        )
    return tuple(dense)


def _metadata(env: CompilerEnv) -> dict[str, Any]:
    programs = list(env.programs.values())
    return {
        "llvm_version": programs[0].executor.toolchain.version,
        **env.problem.policy_metadata(),
        **corpus.as_metadata([each.corpus for each in programs]),
    }


def _is_policy(path: Path) -> bool:
    try:
        return path.is_file() and bool(file.decode(file.read_bounded(path), path))
    except InputError:
        return False
