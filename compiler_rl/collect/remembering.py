"""A collector that compiles a module once for a policy, however many links that is in."""

import dataclasses
from collections.abc import Iterator

from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.episode import Rollout


@dataclasses.dataclass(frozen=True)
class RememberingCollector(Collector):
    _compared: dict[object, dict[str, tuple[Rollout, Rollout]]] = dataclasses.field(
        default_factory=dict
    )

    def compare(
        self,
        corpus: Corpus,
        policy: Policy | None,
        failures: dict[str, str],
        *,
        keep_object: bool = False,
    ) -> Iterator[tuple[str, Rollout, Rollout]]:
        known = self._compared.setdefault((corpus.name, id(policy), keep_object), {})
        new = corpus.select(name for name in corpus.modules if name not in known)
        for name, default, own in super().compare(new, policy, failures, keep_object=keep_object):
            known[name] = default, own
        return ((name, *known[name]) for name in corpus.modules if name in known)
