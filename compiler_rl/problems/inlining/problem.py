"""The inlining problem."""

import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from compiler_rl.advisors import inliners
from compiler_rl.advisors.channel import fifo, probe
from compiler_rl.advisors.plugin import features as feature_sets
from compiler_rl.advisors.request import SKIPS_LINK, WAITS_FOR_LINK, Inliner
from compiler_rl.corpus.corpus import LINK, Corpus, Module
from compiler_rl.errors import InputError
from compiler_rl.llvm import cc1, ir2vec
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy.interface import Action, Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Play, Rollout, Workspace, around_greedy
from compiler_rl.problems.inlining import compilation, exploration, image, rollout, score, teacher
from compiler_rl.problems.inlining.exploration import Variation
from compiler_rl.problems.inlining.reward import LinkAwareReward
from compiler_rl.problems.problem import Problem, Reward
from compiler_rl.problems.runner import Runner

_NOT_ELF = re.compile(r"^wasm|-apple-|-darwin|-windows(?!.*-elf)|-aix|-zos|-macho$")


@dataclasses.dataclass(frozen=True)
class Inlining(Problem):
    name = "inlining"
    advisor = fifo.INLINER
    action = Action("inlining_decision", choices=2)
    optimisation_levels = cc1.SIZE_LEVELS
    teacher_is_default = True

    # Shell patterns for the functions whose call sites are left to the heuristic.
    exclude: Sequence[str] = ()
    # With a profile, leaves the call sites in hot functions to the heuristic.
    skip_hot: bool = dataclasses.field(default=False, kw_only=True)
    # Makes a new policy leave the compiles of a full-LTO build to the heuristic.
    waits_for_link: bool = dataclasses.field(default=False, kw_only=True)
    # What a new policy reads: "llvm", or with the plugin also "ir", "trial" or "code".
    features: str = dataclasses.field(default=feature_sets.LLVM, kw_only=True)
    # The path of an IR2Vec vocabulary (LLVM 22). It is read at once, so that tasks carry it.
    ir2vec_vocabulary: str | ir2vec.Vocabulary | None = None

    def __post_init__(self) -> None:
        patterns = self.exclude.split() if isinstance(self.exclude, str) else self.exclude
        if not isinstance(patterns, list | tuple) or not all(isinstance(p, str) for p in patterns):
            raise InputError("Inlining.exclude must be a list of strings, like ['isr_*'].")
        object.__setattr__(self, "exclude", tuple(patterns))
        if self.features not in feature_sets.SETS:
            raise InputError(f"Inlining.features must be one of {feature_sets.SETS}.")
        if isinstance(self.ir2vec_vocabulary, str):
            object.__setattr__(self, "ir2vec_vocabulary", ir2vec.read(Path(self.ir2vec_vocabulary)))

    @property
    def vocabulary(self) -> ir2vec.Vocabulary | None:
        assert not isinstance(self.ir2vec_vocabulary, str)
        return self.ir2vec_vocabulary

    def inliner(self, policy: Policy | None, *, seed: int | None = None, record: bool) -> Inliner:
        """`policy` under these settings, and under those that a tuned result brings."""
        about = policy.metadata if policy else {}
        return inliners.of(
            policy,
            seed=seed,
            exclude=(*self.exclude, *about.get("guarded", ())),
            placed=about.get("placed", ()),
            skip_hot=self.skip_hot,
            waits_for_link=self.waits_for_link,
            features=self.features if record or policy else feature_sets.LLVM,
            record=record,
        )

    def offers(self, feature: str) -> bool:
        needed = feature_sets.smallest_set_with([feature])
        return feature_sets.largest(needed, self.features) == self.features

    def rules(self) -> dict[str, Policy]:
        return dict(teacher.RULES)

    def policy_metadata(self) -> dict[str, Any]:
        metadata: dict[str, Any] = {WAITS_FOR_LINK: True} if self.waits_for_link else {}
        return metadata | (self.vocabulary.as_metadata() if self.vocabulary else {})

    def check(self, toolchain: Toolchain, corpora: Sequence[Corpus]) -> None:
        probe.header(toolchain, self.advisor)
        if self.vocabulary:
            ir2vec.check(toolchain)
        for corpus in corpora:
            try:
                module, _ = corpus.load(corpus.modules[0])
            except InputError:
                continue  # Collecting reports that module, and goes on with the others.
            if _NOT_ELF.search(triple := cc1.value_of(module.arguments, "-triple") or ""):
                raise InputError(
                    f"The corpus {corpus.path} is for {triple}, and sizes can only be measured in "
                    "ELF objects. Extract it for an ELF target; compiler-rl-cc can then apply the "
                    f"policy to a build for {triple}."
                )
            names = [name for name in corpus.modules if name != LINK] or [LINK]
            if not any(_may_be_advised(corpus, name) for name in names):
                raise InputError(
                    f"The corpus {corpus.path} is built with "
                    f"{cc1.optimisation_level(module.arguments)}, and inlining policies are only "
                    "for -Oz and -Os. Put one of them last in the build's flags and extract again."
                )

    def play(self, module: Module, play: Play, workspace: Workspace, timeout: float) -> Rollout:
        if play.policy and play.policy.metadata.get("plain"):  # A search that found nothing.
            play = dataclasses.replace(play, policy=None)
        inliner_of = functools.partial(self._inliner_of, play)
        known = play.policy.compiles if isinstance(play.policy, Variation) else {}
        played = rollout.play(module, play, inliner_of, workspace, timeout, self.vocabulary, known)
        if isinstance(play.policy, Variation):
            played = dataclasses.replace(played, is_variation=True)
            return rollout.with_scores(played, play.policy.network)
        if play.is_base or (play.record and _skips_link(play.policy)):
            return rollout.with_scores(played, play.policy)
        return played

    def _inliner_of(self, play: Play, stage: str) -> Inliner | None:
        if isinstance(play.policy, Variation):
            usual = self.inliner(play.policy.network, record=True)
            own = self.inliner(play.policy.of(stage), record=True)
            # A move has the features of the first rollout, and computing them again takes long.
            features = feature_sets.LLVM if play.for_moves else usual.features
            return own._replace(features=features, waits_for_link=usual.waits_for_link)
        if not (play.policy or play.record):
            return None
        inliner = self.inliner(play.policy, seed=play.seed, record=play.record)
        least = feature_sets.IR if play.for_moves else feature_sets.LLVM
        features = feature_sets.largest(inliner.features, least)
        return inliner._replace(explain=play.explain, features=features)

    def explore(self, plays: Sequence[Play]) -> Sequence[Play]:
        return around_greedy(plays)

    def variations(
        self,
        first: Rollout,
        module: Module,
        plays: Sequence[Play],
        workspace: Workspace,
        timeout: float,
    ) -> Iterator[Rollout]:
        for number, play in enumerate(plays):
            assert isinstance(play.policy, PortablePolicy) and play.seed is not None
            if not first.episodes:
                yield first
                continue
            if "" in first.measurement.names and not play.for_moves:  # A table goes by names.
                yield self.play(module, play, workspace, timeout)
                continue
            if not number:
                base = exploration.Base(play.policy, first.measurement, first.episodes[0])
            moves = base.planner.plan(play.seed) if play.for_moves else None
            varied = (
                exploration.vary(base, play.seed)
                if moves is None
                else Variation.making(base, moves)
            )
            played = self.play(module, dataclasses.replace(play, policy=varied), workspace, timeout)
            measurement = dataclasses.replace(played.measurement, moves=moves)
            yield dataclasses.replace(played, measurement=measurement)

    def reward(self, corpora: Sequence[Corpus], collector: Runner) -> Reward:
        return LinkAwareReward(
            {
                (corpus.name, module): placement
                for corpus in corpora
                if LINK not in corpus.episodes  # Such an episode has its own image.
                for module, placement in image.placements(corpus, collector).items()
            }
        )

    def evaluate(self, corpus: Corpus, policy: Policy | None, collector: Runner) -> score.SizeScore:
        return score.measure(corpus, policy, collector)

    def gain_on_part(
        self, corpus: Corpus, part: Sequence[str], policy: Policy, collector: Runner
    ) -> float:
        if not corpus.link:
            return super().gain_on_part(corpus, part, policy, collector)
        return score.share_of_gain(corpus, part, policy, collector)


def _skips_link(policy: Policy | None) -> bool:
    """Then it has given no scores there."""
    return type(policy) is PortablePolicy and bool(policy.metadata.get(SKIPS_LINK))


def _may_be_advised(corpus: Corpus, name: str) -> bool:
    try:
        return compilation.is_advised(corpus.load(name)[0])
    except InputError:
        return True
