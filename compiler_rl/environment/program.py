"""The corpus behind an environment, compiled from this process."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path

from compiler_rl import progress
from compiler_rl.advisors import route
from compiler_rl.collect.collector import Collector, Request, check_most_succeeded
from compiler_rl.collect.executor import R, T
from compiler_rl.corpus.corpus import open_corpus, toolchain_for
from compiler_rl.errors import InputError
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.problems.episode import ModuleResult, Play, Workspace
from compiler_rl.problems.problem import Problem
from compiler_rl.storage import scratch


class DirectExecutor:
    """Runs each task at once on the caller's thread. Gymnasium supplies the parallelism."""

    workers = 1

    def __init__(self, toolchain: Toolchain) -> None:
        self.toolchain, self.plugin = toolchain, route.plugin_for(toolchain.clang)

    @contextlib.contextmanager
    def workspace(self, paths: Mapping[str, Path]) -> Iterator[Workspace]:
        with scratch.directory() as folder:
            yield Workspace(self.toolchain, paths, folder, self.plugin)

    def submit(
        self, function: Callable[[T, Workspace], R], task: T, paths: Mapping[str, Path]
    ) -> Future[R]:
        future = Future[R]()
        with self.workspace(paths) as workspace:
            future.set_result(function(task, workspace))
        return future


class Program:
    def __init__(
        self,
        problem: Problem,
        data_path: str | os.PathLike[str],
        modules: Sequence[str] | None,
        clang_path: str | os.PathLike[str] | None,
        timeout: float,
    ) -> None:
        if not isinstance(data_path, str | os.PathLike):
            raise InputError(
                f"data_path is {data_path!r}. Give it the folder of one corpus, as "
                "`compiler-rl extract_corpus` writes it."
            )
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise InputError(f"timeout is {timeout!r}. Give it a positive number of seconds.")
        self.problem, self.corpus = problem, open_corpus(Path(data_path))
        if modules is not None:
            self._select(modules)
        toolchain = toolchain_for([self.corpus], os.fspath(clang_path) if clang_path else None)
        problem.check(toolchain, [self.corpus])
        self.executor = DirectExecutor(toolchain)
        self.collector = Collector(problem, self.executor, timeout)

    def compile(self, module: str, *plays: Play) -> ModuleResult:
        """A play without a policy comes from the cache after its first time."""
        return self.collector.submit(
            Request(self.corpus, module, plays, with_sources=True)
        ).result()

    def survey(self) -> Iterator[ModuleResult]:
        """Each module as the problem's teacher compiles it, apart from those that fail."""
        failures = []
        with progress.bar(f"Compiling {self.corpus.name}", len(self.corpus.episodes)) as bar:
            for module in self.corpus.episodes:
                result = self.compile(module, Play())
                bar.update()
                if result.failure:
                    failures.append(result.failure)
                    progress.say(f"Left out {result.label}: {result.failure.splitlines()[0]}")
                else:
                    yield result
        check_most_succeeded(self.corpus.name, len(self.corpus.episodes), failures)

    def _select(self, modules: Sequence[str]) -> None:
        if isinstance(modules, str) or not modules:
            raise InputError(f"modules is {modules!r}. Give it a list of names, or leave it out.")
        if unknown := [name for name in modules if name not in self.corpus.modules]:
            raise InputError(
                f"The corpus {self.corpus.path} has no module {unknown[0]!r}. Its "
                f"corpus_description.json lists the names, such as {self.corpus.modules[0]!r}."
            )
        if self.corpus.link_stage and self.corpus.link_stage not in modules:
            raise InputError(
                f"The corpus {self.corpus.path} is built with LTO, so only its link can judge a "
                f"decision. Add {self.corpus.link_stage!r} to modules, or leave modules out."
            )
        self.corpus = self.corpus.select(dict.fromkeys(modules))


def configured(kind: type[Problem], settings: Mapping[str, object]) -> Problem:
    """The problem with the `settings` that gin would otherwise give it."""
    known = [field.name for field in dataclasses.fields(kind)]
    if unknown := sorted(settings.keys() - set(known)):
        raise InputError(
            f"The {kind.name} environment has no setting {unknown[0]!r}. It takes data_path, "
            f"modules, clang_path, timeout, {', '.join(known)}."
        )
    return kind(**settings)
