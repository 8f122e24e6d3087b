"""What has to happen when a script imports Gymnasium or TF-Agents after `compiler_rl`.

`gymnasium.make("compiler_rl:Inlining-v0")` imports `compiler_rl` and expects that to register the
name. That import does nothing if the package is loaded already, Gymnasium 1.0 has no plugins, and
the launcher cannot afford to load it. So the names are registered when it arrives.

TF-Agents needs Keras 2. To choose that for every script would break those that use Keras 3, and
the builds that they start.
"""

import os
import sys

TYPE_CHECKING = False  # Even `typing` takes too long to import.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def install() -> None:
    if gymnasium := sys.modules.get("gymnasium"):
        _register(gymnasium)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def _register(gymnasium: "ModuleType") -> None:
    from compiler_rl.environment import registration

    registration.register(gymnasium)


class _Finder:
    """Leaves the search to the other finders, and puts `_Loader` around the two loaders."""

    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in ("gymnasium", "tf_agents"):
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
        if module.__name__ == "tf_agents":
            os.environ["TF_USE_LEGACY_KERAS"] = "1"
        self._loader.exec_module(module)
        if module.__name__ == "gymnasium":
            _register(module)
