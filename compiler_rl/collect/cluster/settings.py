"""Where a cluster is, and how it is used."""

import dataclasses
from pathlib import Path

from compiler_rl.settings import require_positive


@dataclasses.dataclass(frozen=True)
class Scheduler:
    """TLS files that are not given here come from Dask's own configuration."""

    address: str
    ca_file: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    connect_seconds: float = 10.0


@dataclasses.dataclass(frozen=True)
class Cluster:
    cache_megabytes: float = 2048  # Of modules and policies, on each worker's disk.
    wait_seconds: float = 1800  # Without any usable worker, before the command gives up.

    def __post_init__(self) -> None:
        require_positive("Cluster", **vars(self))
