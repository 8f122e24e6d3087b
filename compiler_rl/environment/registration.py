"""Making the environments' names known to Gymnasium without importing it.

`gymnasium.make("compiler_rl:Inlining-v0")` imports `compiler_rl` and expects that to register the
name. That import does nothing if the package is loaded already, and the launcher cannot afford to
load Gymnasium. So if Gymnasium is not there yet, the names are registered when it arrives.
"""

import sys

TYPE_CHECKING = False  # Even `typing` takes too long to import.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

ENTRY_POINTS = {
    "Inlining-v0": "compiler_rl.environment.inlining:InliningEnv",
    "RegallocEviction-v0": "compiler_rl.environment.allocation:EvictionEnv",
    "RegallocPriority-v0": "compiler_rl.environment.allocation:PriorityEnv",
}


def install() -> None:
    """Registers the environments now if Gymnasium is loaded, and otherwise once it is."""
    if gymnasium := sys.modules.get("gymnasium"):
        _register(gymnasium)
    elif _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def _register(gymnasium: "ModuleType") -> None:
    for name, entry_point in ENTRY_POINTS.items():
        if name not in gymnasium.registry:
            gymnasium.register(name, entry_point)


class _Finder:
    """Leaves the search to the other finders, and puts `_Loader` around Gymnasium's loader."""

    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != "gymnasium":
            return None
        for finder in sys.meta_path[sys.meta_path.index(_Finder) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                spec.loader = spec.loader and _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)
