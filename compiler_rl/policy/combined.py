"""An inlining policy and one for recipes, applied together with all else that needs no search."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import Actor
from compiler_rl.policy.portable import PortablePolicy


@dataclasses.dataclass(frozen=True, eq=False)
class CombinedPolicy:
    problem = "inlining"

    inlining: PortablePolicy
    recipes: PortablePolicy

    @property
    def metadata(self) -> Mapping[str, Any]:
        return self.inlining.metadata

    def actor(self, header: Header, seed: int | None = None) -> Actor:
        return self.inlining.actor(header, seed)
