"""What a problem may ask of whoever runs its compiles. `collect.Collector` is one such."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from compiler_rl.corpus.corpus import Corpus
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.episode import ModuleResult, Play, Rollout


class Runner(Protocol):
    @property
    def toolchain(self) -> Toolchain: ...

    def compare(
        self,
        corpus: Corpus,
        policy: Policy | None,
        failures: dict[str, str],
        *,
        keep_object: bool = False,
    ) -> Iterator[tuple[str, Rollout, Rollout]]:
        """Each module's name, default rollout and greedy rollout.

        A module that fails under the policy counts at its default. One that fails even without it
        is left out. Either way, its cause goes into `failures`.
        """

    def link(self, corpus: Corpus, objects: Mapping[str, bytes], play: Play) -> ModuleResult:
        """Runs the link that `corpus` holds, with `objects` in place of those modules' own."""
