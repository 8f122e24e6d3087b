"""The inlining problem."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from compiler_rl.corpus.corpus import Corpus, Module
from compiler_rl.llvm import channel, probe
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy.interface import Action, Policy
from compiler_rl.problems.episode import Play, Rollout, Workspace
from compiler_rl.problems.inlining import rollout, score
from compiler_rl.problems.inlining.reward import LinkAwareReward
from compiler_rl.problems.problem import Problem

if TYPE_CHECKING:
    from compiler_rl.collect.collector import Collector


@dataclasses.dataclass(frozen=True)
class Inlining(Problem):
    name = "inlining"
    advisor = channel.INLINER
    action = Action("inlining_decision", choices=2)
    optimisation_levels = ("-Oz", "-Os")

    def check(self, toolchain: Toolchain, corpora: Sequence[Corpus]) -> None:
        probe.header(toolchain, self.advisor)

    def play(self, module: Module, play: Play, workspace: Workspace, timeout: float) -> Rollout:
        return rollout.play(module, play, workspace, timeout)

    def reward(self, corpora: Sequence[Corpus], collector: "Collector") -> LinkAwareReward:
        return LinkAwareReward()

    def evaluate(
        self, corpus: Corpus, policy: Policy | None, collector: "Collector"
    ) -> score.SizeScore:
        return score.measure(corpus, policy, collector)
