"""Building a module, or an LTO link, with recipes, and finding what its functions are like."""

import collections
import dataclasses
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from compiler_rl.advisors import route
from compiler_rl.advisors.request import Inliner
from compiler_rl.binary.size.image import Image
from compiler_rl.binary.size.placement import Placement
from compiler_rl.corpus.corpus import Module
from compiler_rl.credit.program import by_source_name
from compiler_rl.llvm import cc1, tensors
from compiler_rl.llvm.wire import TensorSpec
from compiler_rl.problems.episode import Workspace
from compiler_rl.problems.inlining import compilation
from compiler_rl.problems.inlining.measurement import Measurement
from compiler_rl.storage import cache


@dataclasses.dataclass(frozen=True)
class Code:
    object: bytes  # Of a link, the image.
    sizes: Mapping[str, float]  # By function. Namesakes count as one, as they share a recipe.


@dataclasses.dataclass(frozen=True)
class Survey:
    """The functions that a policy has a say in, as plain clang has them."""

    features: tuple[str, ...]
    # Functions that look alike to a policy are one group, so that twins still fold. By its first
    # name, each has its members and their features.
    groups: Mapping[str, tuple[tuple[str, ...], tuple[int, ...]]]
    plain: Code

    def sizes(self, code: Code) -> dict[str, float]:
        """By group."""
        return {
            first: sum(code.sizes.get(name, 0) for name in members)
            for first, (members, _) in self.groups.items()
        }

    def specs(self, steps: Mapping[str, object]) -> tuple[TensorSpec, ...]:
        return tuple(TensorSpec(name, "int64_t") for name in (*self.features, *steps))

    def questions(self, group: str, steps: Mapping[str, object]) -> np.ndarray:
        """The observation for each of `steps`."""
        own = np.tile(np.array(self.groups[group][1], np.int64), (len(steps), 1))
        rows = np.hstack([own, np.eye(len(steps), dtype=np.int64)])
        return tensors.to_records(self.specs(steps), [rows.tobytes()])


def survey(module: Module, workspace: Workspace, timeout: float) -> Survey:
    key = ("recipes survey", workspace.identity, module.content)
    return cache.cached(key, lambda: _survey(module, workspace, timeout))


def build(
    module: Module, settings: Mapping[str, Any], workspace: Workspace, timeout: float
) -> Code:
    """`settings` are the plugin's."""
    if not workspace.plugin:
        raise route.refusal("The problem recipes", workspace.toolchain.clang)
    inliner = Inliner(None, late=lambda: settings, name="The problem recipes")
    output = compilation.run(module, inliner, workspace, timeout)
    if module.link:
        image = Image(output.content, module.link.arguments)
        measured = Measurement(objects=output.lto_objects, image=image)
    else:
        is_bitcode = cc1.emits_bitcode(module.arguments)
        measured = Measurement(objects=() if is_bitcode else (output.content,))
    costs = by_source_name(measured.costs(Placement()).items())
    return Code(output.content, {name: c.size for name, c in costs.items() if c.is_function})


def _survey(module: Module, workspace: Workspace, timeout: float) -> Survey:
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as folder:
        plain = build(module, {"surveys": folder}, workspace, timeout)
        parts = [json.loads(path.read_bytes()) for path in Path(folder).iterdir()]
    seen = dict(sorted((name, tuple(row)) for each in parts for name, row in each["functions"]))
    alike = collections.defaultdict[tuple[int, ...], list[str]](list)
    for name in sorted(seen.keys() & plain.sizes.keys()):
        alike[seen[name]].append(name)
    groups = {
        names[0]: (tuple(names), row)
        for row, names in alike.items()
        if any(plain.sizes[name] for name in names)
    }
    return Survey(tuple(parts[0]["features"]) if parts else (), groups, plain)
