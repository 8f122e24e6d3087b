"""What a compile is asked to do, and what it gives back."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from compiler_rl.advisors.plugin.compiled import Plugin
from compiler_rl.corpus.corpus import Module
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.llvm.wire import TensorSpec
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy

M = TypeVar("M")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Play:
    """One way to compile a module."""

    # Without a policy, a recorded play follows the problem's teacher, and any other is plain clang.
    policy: Policy | None = None
    seed: int | None = None  # Without a seed, the policy is greedy.
    version: int = 0  # Of the policy: the number of updates behind it.
    tag: int = 0  # Comes back on the episodes, for a learner to recognise them by.
    record: bool = True
    keep_object: bool = False
    for_reward: bool = True  # If not, what only the reward needs may be left unmeasured.
    explain: bool = False  # Whether records say what a tuned result's starting policy wanted.
    is_base: bool = False  # Whether the task's other plays vary this one.
    varies: bool = False  # Whether it only departs here and there from its task's first play.
    for_moves: bool = False  # Whether those departures are to come back as measured moves.


def around_greedy(plays: Sequence[Play]) -> Sequence[Play]:
    """If all sample one network, the first is greedy instead and the others vary that."""
    is_sampled = all(each.policy is plays[0].policy and each.seed is not None for each in plays)
    if not (len(plays) > 1 and is_sampled and type(plays[0].policy) is PortablePolicy):
        return plays
    first, *others = plays
    return [
        dataclasses.replace(first, seed=None, is_base=True),
        *(dataclasses.replace(each, varies=True) for each in others),
    ]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Episode:
    """The decisions in one context: a module, or one of its functions. It has at least one."""

    specs: tuple[TensorSpec, ...]
    observations: np.ndarray  # One record of `specs` per step; index it by feature name.
    actions: np.ndarray  # As the compiler takes them.
    policy_info: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    # Each step's complete credit, higher being better: later steps' rewards are not to be added.
    rewards: np.ndarray
    cost: float = 0.0  # Of the whole context, lower being better. Comparable between rollouts.
    achieved: tuple[float, ...] = ()  # Of an allocation: by objective, cost over the default's.
    module: str = ""
    context: str = ""
    rollout: int = 0  # The index of its play in the task.
    policy_version: int = 0
    tag: int = 0
    task: str = ""  # The same for the rollouts that are each other's baseline.
    # Only if it is one move of the search: the caller and the callee of each step.
    sites: tuple[tuple[str, str], ...] = ()
    # Whether each step is a move of its own, which earns what it saved against the other answer.
    is_measured: bool = False
    # By such a move, the share of its caller that the module pays for, if others have copies.
    shares: np.ndarray | float = 1.0

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def id(self) -> str:
        """Unique within a run."""
        return f"{self.task}/{self.rollout}/{self.context}"


def flipped(base: Episode, steps: np.ndarray, saved: np.ndarray) -> Episode:
    """The measured moves that gave the other answer at these `steps` of `base`."""
    return dataclasses.replace(
        base,
        observations=base.observations[steps],
        actions=1 - base.actions[steps],
        policy_info={},
        rewards=saved.astype(np.float32),
        is_measured=True,
    )


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Rollout(Generic[M]):
    """The result of one play. Its episodes have no rewards until a `Reward` assigns them."""

    episodes: tuple[Episode, ...] = ()
    measurement: M  # What the problem's reward and score are computed from.
    cost: float = 0.0  # Of the module alone, for display: bytes of its object, say.
    object: bytes | None = None
    is_variation: bool = False  # Of the module's first rollout, which alone is its baseline.


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class ModuleResult:
    """A rollout per play, or the reason why there are none."""

    program: str
    name: str
    rollouts: tuple[Rollout[Any], ...] = ()
    prepared: object = None  # What the worker has worked out for the reward.
    failure: str | None = None  # The cause, then a command that reproduces it.
    compiler_seconds: float = 0.0  # CPU time in clang.
    worker_seconds: float = 0.0  # CPU time in Python.

    @property
    def label(self) -> str:
        return f"{self.program}/{self.name}"


@dataclasses.dataclass(frozen=True)
class Workspace:
    """What a worker lends to a task."""

    toolchain: Toolchain
    paths: Mapping[str, Path]  # Where the task's files are on this machine, by digest.
    scratch: Path  # An empty folder, removed after the task.
    plugin: Plugin | None = None  # Without it, inlining goes over the channel.

    @property
    def identity(self) -> tuple[str, str | None]:
        """For cache keys: what a result depends on, apart from its task."""
        return self.toolchain.identity, self.plugin and self.plugin.identity

    def command(self, module: Module, output: Path) -> list[str]:
        return module.command(self.toolchain.clang, self.paths, output)
