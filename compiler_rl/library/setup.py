"""The arguments that every function that compiles takes, and what is made from them."""

import contextlib
import dataclasses
import importlib
import importlib.util
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self, TypedDict

from compiler_rl import configuration
from compiler_rl.collect import local
from compiler_rl.collect.cluster.settings import Scheduler
from compiler_rl.collect.collector import Collector
from compiler_rl.collect.executor import Executor
from compiler_rl.corpus import corpus
from compiler_rl.errors import InputError
from compiler_rl.library import arguments, policies
from compiler_rl.library.arguments import PathLike
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy import locate, objectives
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.problem import Problem
from compiler_rl.problems.regalloc.problem import RegisterAllocation
from compiler_rl.storage import cache


class Common(TypedDict, total=False):
    """The fields of `Setup`, as the type of keyword arguments."""

    problem: str
    objective: str | None
    gin_files: PathLike | Sequence[PathLike]
    gin_bindings: str | Sequence[str]
    clang_path: PathLike | None
    num_workers: int | None
    scheduler_address: str | None
    tls_ca_file: PathLike | None
    tls_cert: PathLike | None
    tls_key: PathLike | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Setup:
    problem: str = "inlining"
    objective: str | None = None
    gin_files: PathLike | Sequence[PathLike] = ()
    gin_bindings: str | Sequence[str] = ()
    clang_path: PathLike | None = None
    num_workers: int | None = None  # One per core.
    scheduler_address: str | None = None
    tls_ca_file: PathLike | None = None
    tls_cert: PathLike | None = None
    tls_key: PathLike | None = None

    @classmethod
    def of(cls, common: Common) -> Self:
        known = [field.name for field in dataclasses.fields(cls)]
        if unknown := [name for name in common if name not in known]:
            raise InputError(
                f"There is no argument {unknown[0]!r}. Besides its own, the function takes "
                f"{', '.join(known)}."
            )
        return cls(**common)

    def __post_init__(self) -> None:
        if self.objective is not None:
            object.__setattr__(self, "objective", ",".join(objectives.split(self.objective)))
        arguments.workers(self.num_workers)
        cache.limit_bytes()  # A mistake in it is reported now, and not by a worker.

    def load_gin(self, default_files: Sequence[str] = ()) -> None:
        """The methods below read gin, so this comes first."""
        configuration.register_problem(self.problem)
        configuration.load(
            arguments.strings("gin_files", self.gin_files) or default_files,
            arguments.strings("gin_bindings", self.gin_bindings),
        )

    def load_training_gin(self, default_name: str) -> None:
        """Loads TensorFlow, then the gin files, or `<problem>/<default_name>` if none is given."""
        importlib.import_module("compiler_rl.training")
        default = f"{self.problem}/{default_name}"
        self.load_gin([default] if (configuration.GIN_DIRECTORY / default).exists() else [])

    def problem_and_policy(
        self, source: policies.Source = locate.DEFAULT
    ) -> tuple[Problem, Policy | None]:
        """Without an objective, register allocation takes the one that the policy is for."""
        problem = configuration.problem(self.problem)
        if not isinstance(problem, RegisterAllocation):
            if self.objective not in (None, objectives.SIZE):
                raise InputError(
                    f"--objective {self.objective} is for register allocation. Add --problem "
                    "regalloc_eviction or regalloc_priority."
                )
            return problem, policies.resolve(source, problem)
        name, policy = self.objective, policies.resolve(source, problem)
        if not name and problem.objective == objectives.STATIC and policy:
            name = policy.metadata.get("objective")
        return dataclasses.replace(problem, objective=name or problem.objective), policy

    def toolchain(self, corpora: Sequence[corpus.Corpus]) -> Toolchain:
        clang_path = os.fspath(self.clang_path) if self.clang_path else None
        return corpus.toolchain_for(corpora, clang_path)

    @contextlib.contextmanager
    def open_collector(
        self,
        problem: Problem,
        corpora: Sequence[corpus.Corpus],
        *,
        on_dask: bool = False,
        check: bool = True,
    ) -> Iterator[Collector]:
        """With `on_dask` and no `scheduler_address`, it starts a cluster on this machine."""
        toolchain = self.toolchain(corpora)
        if check:
            problem.check(toolchain, corpora)
        with self._open_executor(toolchain, on_dask) as executor:
            yield configuration.collector(problem, executor)

    @contextlib.contextmanager
    def _open_executor(self, toolchain: Toolchain, on_dask: bool) -> Iterator[Executor]:
        scheduler, workers = self._scheduler(), arguments.workers(self.num_workers)
        if not scheduler and not on_dask:
            with local.LocalExecutor(toolchain, workers) as executor:
                yield executor
            return
        if not importlib.util.find_spec("distributed"):
            raise InputError("This needs Dask. Install it: pip install distributed")

        from compiler_rl.collect.cluster import loopback
        from compiler_rl.collect.cluster.executor import DaskExecutor

        settings = configuration.cluster()
        with contextlib.ExitStack() as stack:
            scheduler = scheduler or stack.enter_context(loopback.cluster(toolchain, workers))
            yield stack.enter_context(DaskExecutor(toolchain, scheduler, settings))

    def _scheduler(self) -> Scheduler | None:
        given = (self.tls_ca_file, self.tls_cert, self.tls_key)
        ca_file, cert, key = (Path(path) if path else None for path in given)
        if self.scheduler_address is not None:
            return Scheduler(self.scheduler_address, ca_file, cert, key)
        if ca_file or cert or key:
            raise InputError("The --tls_ flags are for joining a cluster. Add --scheduler_address.")
        return None


def open_corpora(data_path: PathLike | Sequence[PathLike]) -> list[corpus.Corpus]:
    """Call it after `Setup.load_gin`, as gin can edit a corpus's flags."""
    paths = arguments.paths("data_path", data_path)
    return corpus.open_corpora(paths, configuration.corpus_flags())
