"""The old name of `advisors.channel.fifo`, which problems outside the package may import."""

from compiler_rl.advisors.channel.fifo import (
    EVICTION,
    INLINER,
    MAX_DECISIONS,
    PRIORITY,
    AdvisedError,
    Advisor,
    Channel,
    Query,
)
from compiler_rl.llvm.options import mllvm

__all__ = [
    "EVICTION",
    "INLINER",
    "MAX_DECISIONS",
    "PRIORITY",
    "AdvisedError",
    "Advisor",
    "Channel",
    "Query",
    "mllvm",
]
