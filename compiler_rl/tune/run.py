"""A run of `tune`: its budget, and checking and storing what the search finds."""

import dataclasses
import hashlib
import signal
import time
from collections.abc import Mapping
from typing import Any

from compiler_rl import progress
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import Error, InputError, ToolError
from compiler_rl.llvm import cc1
from compiler_rl.llvm.wire import Header
from compiler_rl.policy import file
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.tuned import TunedPolicy
from compiler_rl.problems.episode import ModuleResult
from compiler_rl.problems.inlining.score import SizeScore
from compiler_rl.tune.build import Builder, BuildError
from compiler_rl.tune.search import Search
from compiler_rl.tune.state import Folder

_CHECK_EVERY = 32  # Iterations. A check costs as much as two.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    deadline: float | None = None  # On the monotonic clock.
    iterations: int | None = None  # In this run.
    max_frame_growth: int | None = None
    seed: int = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    default_bytes: int
    tuned_bytes: int
    iterations: int  # These two count earlier runs in the same folder too.
    cpu_seconds: float


def tune(
    corpus: Corpus,
    network: PortablePolicy,
    folder: Folder,
    collector: Collector,
    settings: Settings,
) -> Result:
    """Searches until the budget is spent. The first Ctrl-C still stores what has been found."""
    run = _Run(corpus, network, folder, collector, settings)
    try:
        run.search()
    except KeyboardInterrupt as interrupt:
        if interrupt.args in ((), (signal.SIGINT,)):
            progress.say("Checking and storing what has been found. Ctrl-C again skips that.")
            run.check()
        raise
    run.check()
    return run.result()


class _Run:
    def __init__(
        self,
        corpus: Corpus,
        network: PortablePolicy,
        folder: Folder,
        collector: Collector,
        settings: Settings,
    ) -> None:
        self._corpus, self._network = corpus, network
        self._folder, self._settings = folder, settings
        self._collector = dataclasses.replace(collector, on_result=self._count)
        self._state, stored = folder.load_state(), folder.load_policy()
        known = self._state.tables.keys() - {LINK}
        if known and known.isdisjoint(corpus.modules):
            raise InputError(
                f"{folder.path} holds the search of another program: {corpus.name} has none of "
                "its modules. Choose another --output_path."
            )
        self._other_seconds = self._state.cpu_seconds - time.process_time()

        self._builder = Builder(corpus, collector, network, settings.max_frame_growth)
        for cause in self._builder.left_out.values():
            progress.say(f"Left out: {cause}")
        started = time.monotonic()
        self._search = Search(self._builder, self._state, settings.seed)
        self._build_seconds = time.monotonic() - started
        self._setting = self._describe_setting()
        # The stored policy is the one to beat only if it was made for this very build.
        same = stored and stored.metadata.get("setting") == self._setting
        self._best: Mapping[str, Any] = stored.metadata if stored and same else {}
        self._checked: int | None = None  # The iteration.
        if not self._best:
            self.check()

    def search(self) -> None:
        state, settings = self._state, self._settings
        last = None if settings.iterations is None else state.iterations + settings.iterations
        while state.iterations != last:
            started, saving = time.monotonic(), self._search.saving
            # One build for this iteration, and two for the last check.
            if settings.deadline and started + 3 * self._build_seconds > settings.deadline:
                return
            if not self._search.step():
                progress.say("There is nothing left to try.")
                return
            self._build_seconds = max(time.monotonic() - started, 0.8 * self._build_seconds)
            self._save()
            if self._search.saving > saving:
                self._say(f"about {self._search.saving / self._best['default_bytes']:z.2%} smaller")
            if state.iterations % _CHECK_EVERY == 0:
                self.check()

    def check(self) -> None:
        """Replays the findings as a stored policy, links, and stores it if it is the best yet."""
        if self._checked == self._state.iterations:
            return
        self._search.settle()
        try:
            self._offer(self._builder.decisions())
        except BuildError as error:
            progress.say(f"Not stored, because {error}")
        if not self._best:
            by_module = reversed(self._builder.default_decisions.values())
            self._offer({key: answer for each in by_module for key, answer in each.items()})
        if not self._best:
            raise Error(
                f"Even the default's decisions do not replay to the default's size in "
                f"{self._corpus.name}. Check that its compiles give the same objects every time."
            )
        self._checked = self._state.iterations
        self._save()

    def result(self) -> Result:
        return Result(
            default_bytes=self._best["default_bytes"],
            tuned_bytes=self._best["tuned_bytes"],
            iterations=self._state.iterations,
            cpu_seconds=self._state.cpu_seconds,
        )

    def _offer(self, decisions: Mapping[int, bool]) -> None:
        policy = TunedPolicy.of(decisions, self._network, self._network.metadata)
        score = self._collector.problem.evaluate(self._corpus, _Strict(policy), self._collector)
        assert isinstance(score, SizeScore)
        verdict = f"{score.policy_bytes:,} bytes linked, {score.gain:z.2%} smaller"
        verdict += f" (objects: {score.default_object_bytes:,} -> {score.policy_object_bytes:,})"
        if flaw := self._find_flaw(score):
            self._say(f"{verdict}; not stored, because {flaw}")
            return
        self._say(verdict)
        first, _ = self._corpus.load(next(iter(self._builder.default.modules)))
        self._best = {
            **self._network.metadata,
            "llvm_version": self._collector.toolchain.version,
            "triple": cc1.value_of(first.arguments, "-triple"),
            "program": self._corpus.name,
            "setting": self._setting,
            "default_bytes": score.default_bytes,
            "tuned_bytes": score.policy_bytes,
        }
        self._folder.save_policy(dataclasses.replace(policy, metadata=self._best))

    def _find_flaw(self, score: SizeScore) -> str | None:
        for module, cause in score.failures.items():
            if module not in self._builder.left_out:
                return f"{module} failed: {cause}"
        limit = self._settings.max_frame_growth
        for frame in score.stack_frames:
            if limit is not None and frame.policy_bytes > frame.default_bytes + limit:
                return f"the stack frame of {frame.name} grows to {frame.policy_bytes} bytes"
        if score.policy_bytes > self._best.get("tuned_bytes", score.default_bytes):
            return f"{'the stored policy' if self._best else 'the default'} is smaller"
        return None

    def _describe_setting(self) -> str:
        """A digest of all that the size of a stored policy's build depends on."""
        names = [*self._builder.default.modules, *([LINK] if self._corpus.link else [])]
        parts = (
            [self._corpus.load(name)[0].content for name in names],
            self._collector.toolchain.version,
            self._collector.problem,
            self._settings.max_frame_growth,
        )
        return hashlib.sha256(ascii(parts).encode() + file.encode(self._network)).hexdigest()

    def _count(self, result: ModuleResult) -> None:
        self._other_seconds += result.compiler_seconds + result.worker_seconds

    def _cpu_seconds(self) -> float:
        return self._other_seconds + self._builder.cpu_seconds + time.process_time()

    def _save(self) -> None:
        self._state.cpu_seconds = self._cpu_seconds()
        self._folder.save_state(self._state)

    def _say(self, news: str) -> None:
        minutes = self._cpu_seconds() / 60
        progress.say(f"Iteration {self._state.iterations}, {minutes:.1f} CPU-minutes: {news}")


@dataclasses.dataclass(frozen=True)
class _Strict:
    """`policy`, but a compile fails where it would fall back on its network."""

    policy: TunedPolicy
    problem = "inlining"

    @property
    def metadata(self) -> Mapping[str, Any]:
        return self.policy.metadata

    def actor(self, header: Header, seed: int | None = None) -> "_StrictActor":
        return _StrictActor(self.policy, header)


class _StrictActor:
    def __init__(self, policy: TunedPolicy, header: Header) -> None:
        self._actor = policy.actor(header)
        self.policy_info = self._actor.policy_info

    def act(self, observation: bytes) -> float:
        answer = self._actor.act(observation)
        if self._actor.fallbacks:
            raise ToolError("the compiler asked a question that the search never met", ())
        return answer
