"""Learned inlining and register allocation policies for stock clang.

docs/library.md describes the names in `__all__`. The launcher imports this package for every
compile, so each of them is imported only when it is first used.
"""

import sys

from compiler_rl.environment import registration as _registration

TYPE_CHECKING = False  # Importing `typing` would take longer than all of this file.
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from compiler_rl.errors import Error as Error
    from compiler_rl.errors import InputError as InputError
    from compiler_rl.library.evaluation import Evaluation as Evaluation
    from compiler_rl.library.evaluation import evaluate as evaluate
    from compiler_rl.library.extraction import ExtractedCorpus as ExtractedCorpus
    from compiler_rl.library.extraction import extract_corpus as extract_corpus
    from compiler_rl.library.policies import export_policy as export_policy
    from compiler_rl.library.policies import load_policy as load_policy
    from compiler_rl.library.tracing import Traces as Traces
    from compiler_rl.library.tracing import collect_traces as collect_traces
    from compiler_rl.library.training import TrainingResult as TrainingResult
    from compiler_rl.library.training import train as train
    from compiler_rl.library.tuning import TuningResult as TuningResult
    from compiler_rl.library.tuning import tune as tune
    from compiler_rl.policy.interface import Policy as Policy
else:
    ModuleType = type(sys)

_HOMES = {
    "Error": "errors",
    "InputError": "errors",
    "Evaluation": "library.evaluation",
    "evaluate": "library.evaluation",
    "ExtractedCorpus": "library.extraction",
    "extract_corpus": "library.extraction",
    "export_policy": "library.policies",
    "load_policy": "library.policies",
    "Traces": "library.tracing",
    "collect_traces": "library.tracing",
    "TrainingResult": "library.training",
    "train": "library.training",
    "TuningResult": "library.tuning",
    "tune": "library.tuning",
    "Policy": "policy.interface",
}
_ALSO_PACKAGES = ("evaluate", "tune")

if not TYPE_CHECKING:  # Type checkers cannot compute it, and go by the imports above.
    __all__ = list(_HOMES)


def _import(name: str) -> ModuleType:
    __import__(name)
    return sys.modules[name]


def _find(name: str) -> "Any":
    return getattr(_import(f"{__name__}.{_HOMES[name]}"), name)


class _Module(ModuleType):
    def __reduce__(self) -> "tuple[Callable[[str], ModuleType], tuple[str]]":
        """cloudpickle sends a module by its name, but does not recognise a subclass as one."""
        return _import, (self.__name__,)


class _CallablePackage(_Module):
    """A sub-package that stands for the library's function of the same name too.

    Python binds a sub-package to its name here whenever it is first imported, and dotted names
    are looked up through that binding. So the function itself cannot hold the name.
    """

    @property
    def __call__(self) -> "Any":
        return _find(self.__name__.rpartition(".")[2])

    @property
    def __signature__(self) -> "Any":
        return _import("inspect").signature(self.__call__)


class _Package(_Module):
    def __getattr__(self, name: str) -> "Any":
        if name in _ALSO_PACKAGES:
            setattr(self, name, _import(f"{__name__}.{name}"))
        elif name in _HOMES:
            setattr(self, name, _find(name))
        else:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return vars(self)[name]

    def __setattr__(self, name: str, value: object) -> None:
        if name in _ALSO_PACKAGES and type(value) is ModuleType:
            value.__class__ = _CallablePackage
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *_HOMES})


sys.modules[__name__].__class__ = _Package
_registration.install()
