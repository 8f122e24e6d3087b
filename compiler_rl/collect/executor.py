"""Where tasks run."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Protocol, TypeVar

from compiler_rl.advisors.plugin.compiled import Plugin
from compiler_rl.errors import Error
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.problems.episode import Workspace

T = TypeVar("T")
R = TypeVar("R")


class WorkerLost(Error):
    """A task failed through its worker, which died again and again or has a full disk."""


class Executor(Protocol):
    """Safe to use from several threads."""

    @property
    def toolchain(self) -> Toolchain:
        """This machine's; every worker's is of the same version."""

    @property
    def plugin(self) -> Plugin | None:
        """This machine's, if inlining goes through it; every worker's has the same identity."""

    @property
    def workers(self) -> int:
        """How many tasks can run at once, now."""

    def submit(
        self, function: Callable[[T, Workspace], R], task: T, paths: Mapping[str, Path]
    ) -> Future[R]:
        """Runs `function(task, workspace)` on a worker that has the files in `paths`, by digest.

        `function` is defined at the top of a module, and neither it nor `task` needs TensorFlow.
        """
