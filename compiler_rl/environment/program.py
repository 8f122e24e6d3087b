"""The corpora behind an environment, compiled from this process."""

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
from compiler_rl.corpus.corpus import Corpus, open_corpora, toolchain_for
from compiler_rl.errors import InputError
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.problems.episode import ModuleResult, Play, Workspace
from compiler_rl.problems.problem import Problem
from compiler_rl.storage import scratch

PathLike = str | os.PathLike[str]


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
        self, problem: Problem, corpus: Corpus, executor: DirectExecutor, timeout: float
    ) -> None:
        self.problem, self.corpus, self.executor = problem, corpus, executor
        self.collector = Collector(problem, executor, timeout)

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


def open_programs(
    problem: Problem,
    data_path: PathLike | Sequence[PathLike],
    modules: Sequence[str] | None,
    clang_path: PathLike | None,
    timeout: float,
) -> list[Program]:
    given = data_path if isinstance(data_path, list | tuple) else [data_path]
    paths = [Path(each) for each in given if isinstance(each, str | os.PathLike)]
    if not paths or len(paths) < len(given):
        raise InputError(
            f"data_path is {data_path!r}. Give it the folder of a corpus, as "
            "`compiler-rl extract_corpus` writes it, or a list of such folders."
        )
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise InputError(f"timeout is {timeout!r}. Give it a positive number of seconds.")
    corpora = open_corpora(paths)
    if modules is not None:
        corpora = _selected(corpora, modules)
    toolchain = toolchain_for(corpora, os.fspath(clang_path) if clang_path else None)
    problem.check(toolchain, corpora)
    executor = DirectExecutor(toolchain)
    return [Program(problem, corpus, executor, timeout) for corpus in corpora]


def _selected(corpora: Sequence[Corpus], modules: Sequence[str]) -> list[Corpus]:
    if isinstance(modules, str) or not modules:
        raise InputError(f"modules is {modules!r}. Give it a list of names, or leave it out.")
    known = {name for corpus in corpora for name in corpus.modules}
    if unknown := [name for name in modules if name not in known]:
        raise InputError(
            f"The corpus {' or '.join(str(each.path) for each in corpora)} has no module "
            f"{unknown[0]!r}. Its corpus_description.json lists the names, such as "
            f"{corpora[0].modules[0]!r}."
        )
    wanted = dict.fromkeys(modules)
    chosen = [each.select(name for name in wanted if name in each.modules) for each in corpora]
    for corpus in chosen:
        if corpus.modules and corpus.link_stage and corpus.link_stage not in wanted:
            raise InputError(
                f"The corpus {corpus.path} is built with LTO, so only its link can judge a "
                f"decision. Add {corpus.link_stage!r} to modules, or leave modules out."
            )
    return [corpus for corpus in chosen if corpus.modules]


def configured(kind: type[Problem], settings: Mapping[str, object]) -> Problem:
    """The problem with the `settings` that gin would otherwise give it."""
    known = [field.name for field in dataclasses.fields(kind)]
    if unknown := sorted(settings.keys() - set(known)):
        raise InputError(
            f"The {kind.name} environment has no setting {unknown[0]!r}. It takes data_path, "
            f"modules, clang_path, timeout, {', '.join(known)}."
        )
    return kind(**settings)
