"""Learned inlining and register allocation policies for stock clang.

docs/library.md describes the names in `__all__`. The launcher imports this package for every
compile, so each of them is imported only when it is first used.
"""

from compiler_rl import import_hook as _import_hook

TYPE_CHECKING = False  # Importing `typing` would take longer than all of this file.
if TYPE_CHECKING:
    from compiler_rl.errors import Error as Error
    from compiler_rl.errors import InputError as InputError
    from compiler_rl.library.checking import CheckResult as CheckResult
    from compiler_rl.library.checking import check as check
    from compiler_rl.library.diffing import DiffResult as DiffResult
    from compiler_rl.library.diffing import diff as diff
    from compiler_rl.library.evaluation import Evaluation as Evaluation
    from compiler_rl.library.evaluation import evaluate as evaluate
    from compiler_rl.library.extraction import ExtractedCorpus as ExtractedCorpus
    from compiler_rl.library.extraction import extract_corpus as extract_corpus
    from compiler_rl.library.policies import export_policy as export_policy
    from compiler_rl.library.policies import load_policy as load_policy
    from compiler_rl.library.shrinking import ShrinkResult as ShrinkResult
    from compiler_rl.library.shrinking import shrink as shrink
    from compiler_rl.library.tracing import Traces as Traces
    from compiler_rl.library.tracing import collect_traces as collect_traces
    from compiler_rl.library.training import TrainingResult as TrainingResult
    from compiler_rl.library.training import train as train
    from compiler_rl.library.tuning import TuningResult as TuningResult
    from compiler_rl.library.tuning import tune as tune
    from compiler_rl.policy.interface import Policy as Policy

_HOMES = {
    "Error": "errors",
    "InputError": "errors",
    "CheckResult": "library.checking",
    "check": "library.checking",
    "DiffResult": "library.diffing",
    "diff": "library.diffing",
    "ShrinkResult": "library.shrinking",
    "shrink": "library.shrinking",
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

if not TYPE_CHECKING:  # Type checkers cannot compute it, and go by the imports above.
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import importlib

        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})


_import_hook.install()
