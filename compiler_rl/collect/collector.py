"""Sending modules to an executor and taking back their results."""

import collections
import contextlib
import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path

from compiler_rl.advisors import route
from compiler_rl.collect import task
from compiler_rl.collect.executor import Executor, WorkerLost
from compiler_rl.corpus.corpus import LINK, Corpus, Module
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.episode import ModuleResult, Play, Rollout
from compiler_rl.problems.problem import Problem
from compiler_rl.storage import scratch

_TASKS_AHEAD_PER_WORKER = 8


@dataclasses.dataclass(frozen=True)
class Request:
    corpus: Corpus
    module: str
    plays: Sequence[Play]
    id: str = ""  # Of the task; the module's name will do if it is asked for only once.
    prepare: Callable[[ModuleResult], ModuleResult] | None = None  # See `PreparedReward`.
    with_sources: bool = False  # Whether a link compiles its modules again first.


@dataclasses.dataclass(frozen=True)
class Pending:
    request: Request
    future: Future[ModuleResult]

    def result(self) -> ModuleResult:
        try:
            return self.future.result()
        except WorkerLost as error:
            return _failed(self.request, str(error))


@dataclasses.dataclass(frozen=True)
class Collector:
    problem: Problem
    executor: Executor
    timeout: float = 300.0  # Seconds for one compile.
    on_result: Callable[[ModuleResult], object] = lambda result: None  # Hears of streamed results.

    @property
    def toolchain(self) -> Toolchain:
        return self.executor.toolchain

    @property
    def has_plugin(self) -> bool:
        """Whether the workers have it, and the problem's settings allow it."""
        needs_channel = route.needs_channel(self.problem.policy_metadata())
        return bool(self.executor.plugin) and not needs_channel

    def submit(self, request: Request) -> Pending:
        try:
            is_whole = request.with_sources and request.module == LINK
            corpus = request.corpus
            module, paths = corpus.load_program() if is_whole else corpus.load(request.module)
        except InputError as error:
            future = Future[ModuleResult]()
            future.set_result(_failed(request, str(error)))
            return Pending(request, future)
        name = request.id or f"{module.program}/{module.name}"
        plays = tuple(request.plays)
        work = task.Task(name, self.problem, module, plays, self.timeout, request.prepare)
        return Pending(request, self.executor.submit(task.run, work, paths))

    def stream(self, requests: Iterable[Request]) -> Iterator[ModuleResult]:
        """The results in order, with a bounded number of tasks under way."""
        waiting = collections.deque[Pending]()
        remaining = iter(requests)
        try:
            while True:
                limit = _TASKS_AHEAD_PER_WORKER * max(self.executor.workers, 1)
                while len(waiting) < limit and (request := next(remaining, None)):
                    waiting.append(self.submit(request))
                if not waiting:
                    return
                result = waiting.popleft().result()
                self.on_result(result)
                yield result
        finally:
            for pending in waiting:
                pending.future.cancel()

    def compare(
        self,
        corpus: Corpus,
        policy: Policy | None,
        failures: dict[str, str],
        *,
        keep_object: bool = False,
    ) -> Iterator[tuple[str, Rollout, Rollout]]:
        """See `problems.runner.Runner`."""
        default = Play(record=False, keep_object=keep_object, for_reward=False)
        plays = [default, dataclasses.replace(default, policy=policy)]
        for result in self.stream(Request(corpus, name, plays) for name in corpus.modules):
            if result.failure:
                failures[result.name] = result.failure
                result = self.submit(Request(corpus, result.name, [default])).result()
            if not result.failure:
                yield result.name, result.rollouts[0], result.rollouts[-1]
        check_most_succeeded(corpus.name, len(corpus.modules), list(failures.values()))

    def link(self, corpus: Corpus, objects: Mapping[str, bytes], play: Play) -> ModuleResult:
        """See `problems.runner.Runner`."""
        with staged_link(corpus, objects) as (module, paths):
            work = task.Task(f"{corpus.name}/{LINK}", self.problem, module, (play,), self.timeout)
            return self.executor.submit(task.run, work, paths).result()


@contextlib.contextmanager
def staged_link(
    corpus: Corpus, objects: Mapping[str, bytes]
) -> Iterator[tuple[Module, dict[str, Path]]]:
    """The link of `corpus` with `objects`, given by module, and the files that it reads."""
    module, paths = corpus.load(LINK)
    assert module.link
    digests = {name: hashlib.sha256(code).hexdigest() for name, code in objects.items()}
    with scratch.directory() as folder:
        for name, digest in digests.items():
            if digest not in paths:
                paths[digest] = folder / digest
                paths[digest].write_bytes(objects[name])
        yield dataclasses.replace(module, link=module.link.with_objects(digests)), paths


def check_most_succeeded(what: str, attempts: int, failures: Sequence[str]) -> None:
    if 2 * len(failures) <= attempts:
        return
    message = f"{len(failures)} of {attempts} modules of {what} failed. The first: {failures[0]}"
    if "Producer: 'LLVM" in failures[0] or "unknown argument" in failures[0]:
        raise InputError(
            f"{message}\nThe corpus seems to be from another LLVM, probably a newer one. "
            "Give --clang_path the clang that made it."
        )
    raise Error(message)


def _failed(request: Request, cause: str) -> ModuleResult:
    return ModuleResult(program=request.corpus.name, name=request.module, failure=cause)
