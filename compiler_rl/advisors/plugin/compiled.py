"""A plugin that has been compiled."""

from pathlib import Path
from typing import NamedTuple


class Plugin(NamedTuple):
    path: Path
    identity: str  # Equal on two machines with the same LLVM and the same source of ours.
