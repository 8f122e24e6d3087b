"""Between the workers and the learner: which modules to ask for, and what their results teach."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_rl import progress
from compiler_rl.collect.collector import Collector, Request, check_most_succeeded
from compiler_rl.collect.task import derive_seed
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.corpus.sampler import Sampler
from compiler_rl.errors import Error, InputError
from compiler_rl.problems.episode import Episode, ModuleResult
from compiler_rl.problems.problem import PreparedReward, RewardFactory
from compiler_rl.storage import archive
from compiler_rl.training.collection.batches import Batching
from compiler_rl.training.learner import Learner
from compiler_rl.training.run.summary import Summary

_FAILURE_WINDOW = 64  # Training stops if most of this many tasks in a row failed.


class Experience:
    def __init__(
        self,
        corpora: Sequence[Corpus],
        collector: Collector,
        summary: Summary,
        batching: Batching,
        make_reward: RewardFactory | None = None,
        spared: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`spared` has, by program, the modules that are never drawn."""
        self.work = 0.0  # Counted, in the sampler's units.
        self._sampler = Sampler(corpora, spared)
        self._reward = reward = (make_reward or collector.problem.reward)(corpora, collector)
        self._preparation = reward.preparation if isinstance(reward, PreparedReward) else None
        sizes = self._sampler.work_by_program()
        if unknown := sorted(batching.emphasis.keys() - sizes.keys()):
            raise InputError(f"Batching.emphasis names {unknown}. The run trains on {[*sizes]}.")
        largest, balance = max(sizes.values()), batching.program_balance
        self._weights = {name: (largest / size) ** balance for name, size in sizes.items()}
        self._explore = collector.problem.explore
        self._batching = batching
        self._summary = summary
        self._recent = collections.deque[str | None](maxlen=_FAILURE_WINDOW)

    def requests(self, learner: Learner, number: int) -> list[Request]:
        """Batch `number`, under the learner's policy of this moment."""
        summary = self._summary
        seed = derive_seed(summary.seed, number)
        modules = self._sampler.draw(self._batching.modules, seed, self._batching.emphasis)
        if not modules:
            cause = next(iter(summary.failures.values()), "none has a decision to make")
            raise Error(f"No module is left to train on: {cause}")
        requests = []
        for slot, (corpus, name) in enumerate(modules):
            plays = self._explore(learner.plays(derive_seed(summary.seed, number, name, slot)))
            plays = [dataclasses.replace(play, version=summary.updates) for play in plays]
            prepare = self._preparation(corpus.name, name) if self._preparation else None
            task = f"{number}.{slot}"
            requests.append(Request(corpus, name, plays, task, prepare, with_sources=True))
        return requests

    def absorb(self, result: ModuleResult) -> list[Episode]:
        """The rewarded episodes of `result`. A failed module gives none."""
        module = (result.program, result.name)
        self._recent.append(result.failure)
        if result.failure:
            if self._summary.add_failure(result.label, result.failure):
                progress.say(f"{result.label} failed and is skipped: {result.failure}")
            if self._sampler.record_failure(*module):
                progress.say(f"{result.label} keeps failing and is set aside.")
            check_most_succeeded("recent batches", _FAILURE_WINDOW, [*filter(None, self._recent)])
            return []
        self.work += self._sampler.work_of(*module) * len(result.rollouts)
        episodes = [
            dataclasses.replace(each, rewards=each.rewards * self._weights[result.program])
            for each in self._reward.assign(result)
        ]
        if not episodes:
            self._sampler.record_idle(*module)
        elif len(result.rollouts) > 1:
            signal = sum(float(np.abs(episode.rewards).sum()) for episode in episodes)
            self._sampler.record(*module, signal / len(result.rollouts))
        return episodes

    def state(self) -> archive.Arrays:
        sampler, reward = self._sampler.state(), self._reward.state()
        return archive.nest("sampler", sampler) | archive.nest("reward", reward)

    def restore(self, state: archive.Arrays) -> None:
        self._sampler.restore(archive.unnest("sampler", state))
        self._reward.restore(archive.unnest("reward", state))
