"""The options and recipe steps that earlier releases stored, and that can make wrong code.

They are known by their flags, as a name may have passed to a safe option. The launcher imports this
for every compile.
"""

import re
from collections.abc import Iterable, Sequence

from compiler_rl.llvm.options import Option
from compiler_rl.policy.decisions import Recipes

# Numbers are reports in llvm-project's tracker.
_KEYS = frozenset(
    {
        # Keeps one function's alias tags for both, and makes a naked or interrupt function call its
        # twin. Functions that take their own address merge too (213206).
        "enable-merge-functions",
        "enable-global-merge-func",  # Crashes on RISC-V interrupt handlers.
        "enable-gvn-sink",  # Crashes on thread-locals, and its output differs from run to run.
        "max-store-memcpy",  # Makes a program's own memcpy call itself.
        # These run code that no default pipeline runs.
        "apply-ext-tsp-for-size",
        "sink-insts-to-avoid-spills",  # 77971
        "pre-RA-sched",  # 127784
        # These turn branch-free code into branches, whose time can depend on a secret.
        "ifcvt-limit",
        "x86-br-merging-base-cost",
        # These change the heuristic, which decides the very calls that the guard protects.
        "inline-threshold",
        "inline-call-penalty",
    }
)
# In a pipeline for lld. Ahead of the optimiser, mergefunc loses stores (123462). No default
# pipeline runs gvn-hoist either.
_PASSES = re.compile(r"\b(mergefunc|gvn-sink|gvn-hoist)\b")
_STEP = "pass:sink"  # Moves a variable-length array into a scope that frees it.

_OUTLINER = "enable-machine-outliner"
_BRANCH_TRACKING = "-fcf-protection"


def options(chosen: Iterable[Option]) -> tuple[tuple[Option, ...], tuple[Option, ...]]:
    """Those of `chosen` that are kept, and those that are dropped."""
    chosen = tuple(chosen)
    dropped = tuple(filter(_is_withdrawn, chosen))
    return tuple(each for each in chosen if each not in dropped), dropped


def recipes(stored: Recipes) -> tuple[dict[str, tuple[str, ...]], tuple[str, ...]]:
    """The recipes that are kept, and the names of the functions that lose theirs.

    A recipe goes as a whole, as its other steps were chosen for the code that this one made.
    """
    kept = {name: steps for name, steps in stored.items() if _STEP not in steps}
    return kept, tuple(sorted(stored.keys() - kept.keys()))


def names(chosen: Iterable[Option], text: bytes = b"") -> list[str]:
    """What is withdrawn of a result, given its options and the `text` of its decisions.txt."""
    has_step = re.search(rf"{_STEP}(?!\S)".encode(), text)
    return [each.name for each in options(chosen)[1]] + [_STEP] * bool(has_step)


def unfit(chosen: Iterable[Option], arguments: Sequence[str], triple: str) -> list[Option]:
    """Those of `chosen` that would make wrong code of a compile with these `arguments`.

    The x86 outliner takes endbr64 out of function entries, and corrupts Windows' unwind data
    (210009).
    """
    level = next((w for w in reversed(arguments) if w.startswith(_BRANCH_TRACKING)), "=none")
    is_unfit = not level.endswith("=none") or re.search("windows|mingw|cygwin|uefi", triple)
    return [each for each in chosen if is_unfit and _OUTLINER in each.keys]


def _is_withdrawn(option: Option) -> bool:
    if _OUTLINER in option.keys:  # Release 0.1.0 chose it without a look at that flag.
        return _BRANCH_TRACKING not in option.unless
    return not _KEYS.isdisjoint(option.keys) or any(map(_PASSES.search, option.flags))
