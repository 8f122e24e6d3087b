"""What a run of the search is told."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from compiler_rl.credit.judge import MeasuredMove
from compiler_rl.llvm import ir2vec
from compiler_rl.policy import objectives
from compiler_rl.scoring.budget import Amount


@dataclasses.dataclass(frozen=True, kw_only=True)
class Demands:
    """What a result has to meet, besides being better."""

    max_frame_growth: int | None = None
    max_stack_growth: int | None = None  # As `Inspection` takes it.
    check_command: str | None = None
    speed_command: str | None = None
    max_slowdown: Amount | None = None
    keep: tuple[str, ...] = ()  # Patterns of functions and source files.
    # With either of these, the search ends once each image fits.
    max_flash: int | None = None
    max_region: tuple[tuple[str, int], ...] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rules:
    """How every compile is advised. These are the settings of the same names in gin's Inlining."""

    exclude: tuple[str, ...] = ()
    skip_hot: bool = False
    features: str = "llvm"
    vocabulary: ir2vec.Vocabulary | None = None


class Protection(NamedTuple):
    """Patterns of functions, under the names that decisions.txt has for them."""

    guarded: tuple[str, ...] = ()  # Their calls get the heuristic's decisions.
    placed: tuple[str, ...] = ()  # So do these, and nothing is outlined from them.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    objective: str = objectives.SIZE
    deadline: float | None = None  # On the monotonic clock.
    iterations: int | None = None  # In this run, for each lever.
    options: bool = True  # Whether whole-build options are searched and used.
    linker_options: bool = True  # Whether those of lld are among them.
    merging: bool = True  # Whether like functions are merged, at an LTO link with the plugin.
    allocation: bool = True  # Whether recipes are, where the toolchain allows.
    demands: Demands = Demands()
    rules: Rules = Rules()
    timeout: float = 300.0  # Seconds for one compile or link.
    seed: int = 0
    # Gets each measured move of inlining. Some iterations then try moves at random.
    on_move: Callable[[MeasuredMove], object] | None = None
    sources: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Paths, by module.
    # The settings of decisions.txt that leave other targets alone. "outputs" names each target.
    scope: Mapping[str, Any] = dataclasses.field(default_factory=dict)
