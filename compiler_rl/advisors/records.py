"""What a session gives back: every inlining decision, with the names of its call site."""

from collections.abc import Mapping
from typing import NamedTuple

from compiler_rl.llvm.wire import Header


class Decision(NamedTuple):
    """One call site. The names are empty if the route could not learn them."""

    caller: str
    callee: str
    wish: bool  # What the policy wanted.
    answer: bool  # What the compiler was told. It differs where the guard overruled the policy.
    default: bool | None  # The heuristic's answer, or with a table its fallback's, if known.
    inlined: bool  # LLVM can still fail to inline a call after a yes.
    unnamed: bool = False  # The policy goes by names, and this site's came only afterwards.
    protected: bool = False  # Under any policy, the guard gives the plain build's answer here.


class Stream(NamedTuple):
    """The decisions of one module, in order. A ThinLTO link has one stream per module."""

    header: Header
    observations: bytes  # The features of each decision in turn, laid out as `header` says.
    decisions: list[Decision]
    outputs: bytes = b""  # From a network that samples: its float32 outputs for each decision.
    triple: str = ""
    fallbacks: int = 0  # How many decisions a tuned policy left to its network.
    source: str = ""  # The name of the module's source file, without its folder.
    # With `Inliner.explain` and the plugin, by each callee's source name: its uses, its
    # instructions and the bytes of its allocas, before any inlining.
    premises: Mapping[str, tuple[int, int, int]] = {}
