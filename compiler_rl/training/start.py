"""Starting a run, with a warm start, or taking one up from its checkpoint."""

import collections
import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from compiler_rl import progress
from compiler_rl.advisors.plugin.features import LLVM, smallest_set_with
from compiler_rl.advisors.request import SKIPS_LINK
from compiler_rl.agents.model import Blueprint, hidden_layers
from compiler_rl.collect.collector import Collector, Request, check_most_succeeded
from compiler_rl.corpus.corpus import Corpus, as_metadata
from compiler_rl.policy import llvm_form, locate, regret
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode, ModuleResult, Play
from compiler_rl.problems.problem import no_decisions
from compiler_rl.training.imitation import cloning
from compiler_rl.training.imitation.features import Features, fit_normaliser
from compiler_rl.training.learner import Learner
from compiler_rl.training.run.budget import Budget
from compiler_rl.training.settings import Settings

# Of a budget in minutes. A network that needs no cloning only gets a glance at the features.
_SURVEY_SHARE, _GLANCE_SHARE, _DISTILLING_SHARE = 0.25, 0.01, 0.1


@dataclasses.dataclass(frozen=True)
class Starter:
    corpora: Sequence[Corpus]
    collector: Collector
    seed: int
    budget: Budget
    settings: Settings

    def fresh(self, policy: Policy | None, observe: Callable[[ModuleResult], object]) -> Learner:
        """A learner that decides as `policy` does, or as the teacher does if there is none."""
        network = policy if isinstance(policy, PortablePolicy) else None
        share = _GLANCE_SHARE if network else _SURVEY_SHARE
        episodes = self._survey(policy or self._teacher(), observe, share=share)
        problem, action = self.collector.problem, self.collector.problem.action
        for spec in episodes[0].specs:
            if spec.name == action.mask:  # The compiler says how many choices there are.
                action = dataclasses.replace(action, choices=spec.size)
                network = network and network.with_columns(spec.size)
        features = self.settings.features
        if network and (ignored := _ignored_feature_settings(network, features)):
            progress.say(
                f"The policy to start from brings its own features, so there is no effect from "
                f"{' or '.join(ignored)}. Start without --policy_path to change them."
            )
        withheld = (spec.name for spec in episodes[0].specs if not problem.offers(spec.name))
        features = dataclasses.replace(features, exclude=(*features.exclude, *withheld))
        normaliser = network.normaliser if network else fit_normaliser(action, episodes, features)
        metadata = {**(network.metadata if network else {}), **self._metadata()}
        metadata = _without_claims(metadata)
        blueprint = Blueprint(problem.name, action, normaliser, metadata)
        learner = self.learner(blueprint)
        if network is None or hidden_layers(network) != hidden_layers(learner.policy()):
            if network and self.budget.minutes:
                episodes = self._survey(policy, observe)
            model = cloning.cloning_model(blueprint, self.seed, like=learner.policy())
            network, _ = cloning.clone(model, episodes, self.seed, self.settings.cloning)
            progress.say(
                f"Warm start: agrees with {cloning.agreement(network, episodes):.2%} of the "
                f"{sum(map(len, episodes)):,} decisions that it was cloned from."
            )
        learner.start_from(network)
        return learner

    def on_llvm_features(self, policy: PortablePolicy) -> PortablePolicy:
        """A clone of `policy` that reads none of the plugin's features."""
        episodes = self._survey(policy, lambda result: None, "Distilling", _DISTILLING_SHARE)
        features = self.settings.features
        names = (spec.name for spec in episodes[0].specs)
        withheld = (name for name in names if smallest_set_with([name]) != LLVM)
        features = dataclasses.replace(features, exclude=(*features.exclude, *withheld))
        normaliser = fit_normaliser(policy.action, episodes, features)
        blueprint = Blueprint(
            policy.problem, policy.action, normaliser, _without_claims(policy.metadata)
        )
        model = cloning.cloning_model(blueprint, self.seed, like=policy)
        return cloning.clone(model, episodes, self.seed, self.settings.cloning)[0]

    def learner(self, blueprint: Blueprint) -> Learner:
        demonstrations = functools.cache(lambda: self._survey(self._teacher(), lambda result: None))
        return self.settings.learner(blueprint, self.seed, demonstrations)

    def _teacher(self) -> Policy | None:
        problem, name = self.collector.problem, self.settings.training.teacher
        return problem.rules().get(name) or locate.load(name, problem.name)

    def _survey(
        self,
        policy: Policy | None,
        observe: Callable[[ModuleResult], object],
        title: str = "Warm start",
        share: float = _SURVEY_SHARE,
    ) -> list[Episode]:
        """The episodes of one greedy compile of each of a bounded sample of modules."""
        modules = [(corpus, name) for corpus in self.corpora for name in corpus.episodes]
        kinds = {each.name: _kind(each) for each in self.corpora}
        turns = collections.defaultdict[object, Iterator[int]](itertools.count)
        # The kinds take turns, as the normaliser silences a feature that it never sees vary.
        shuffled = np.random.default_rng(self.seed).permutation(len(modules))
        order = sorted(shuffled, key=lambda index: next(turns[kinds[modules[index][0].name]]))
        order = order[: self.settings.training.warm_start_modules]
        minutes = self.budget.minutes or float("inf")
        deadline = time.monotonic() + share * 60 * minutes
        failures: list[str] = []
        attempts = itertools.count()

        def episodes() -> Iterator[Episode]:
            chosen = (modules[index] for index in order)
            requests = (
                Request(c, name, [Play(policy=policy)], with_sources=True) for c, name in chosen
            )
            found = False
            with progress.bar(title, len(order), leave=False) as bar:
                for result in self.collector.stream(requests):
                    bar.update()
                    next(attempts)
                    observe(result)
                    failures.extend([result.failure] if result.failure else [])
                    for rollout in result.rollouts:
                        found = found or bool(rollout.episodes)
                        yield from rollout.episodes
                    if found and time.monotonic() > deadline:
                        return

        sample = cloning.bounded_sample(episodes(), self.seed, self.settings.cloning)
        check_most_succeeded("the corpus", next(attempts), failures)
        if not sample:
            raise no_decisions(self.collector.problem)
        return sample

    def _metadata(self) -> dict[str, Any]:
        return {
            "llvm_version": self.collector.toolchain.version,
            **self.collector.problem.policy_metadata(),
            **as_metadata(self.corpora),
        }


def _kind(corpus: Corpus) -> tuple[object, ...]:
    return as_metadata([corpus]).get("triple"), corpus.link and corpus.link.lto


def _without_claims(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Without what only holds for the weights that it came with."""
    claims = (llvm_form.KEY, regret.KEY, SKIPS_LINK)
    return {key: each for key, each in metadata.items() if key not in claims}


def _ignored_feature_settings(network: PortablePolicy, settings: Features) -> list[str]:
    """Those of `settings` that `network` overrules, in the words of a message."""
    read = {spec.name for spec in network.normaliser.layout.features}
    ignored = ["Features.vocabulary"] if settings.vocabulary else []
    if names := [name for name in settings.exclude if name in read]:
        ignored.append(f"the exclusion of {', '.join(names)} in Features.exclude")
    return ignored
