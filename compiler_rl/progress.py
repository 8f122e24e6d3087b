"""Progress and warnings, which go to standard error."""

import sys
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    """Prints a line without tearing a progress bar."""
    tqdm.write(message, file=sys.stderr)


def bar(description: str, total: float, unit: str = "module", **options: Any) -> tqdm:
    """A progress bar. In a log file it is redrawn rarely, to keep the log short."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        mininterval=interval,
        maxinterval=interval,
        file=sys.stderr,
        **options,
    )
