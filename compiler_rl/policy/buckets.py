"""MLGO's vocabularies: per feature, a `<name>.buckets` file with a quantile boundary per line."""

import math
from pathlib import Path

from compiler_rl.errors import InputError
from compiler_rl.storage import files


def load(folder: str | Path) -> dict[str, list[float]]:
    """The boundaries by feature name, as `Normaliser.fit` takes them."""
    paths = sorted(Path(folder).glob("*.buckets"))
    if not paths:
        raise InputError(
            f"{folder} is not a folder of *.buckets files. Name the folder that MLGO's "
            "generate_vocab wrote, or name none: quantiles are then fitted to the training data."
        )
    return {path.stem: _read(path) for path in paths}


def _read(path: Path) -> list[float]:
    advice = "It must hold one finite number per line. Correct it or remove it."
    boundaries = []
    for number, line in enumerate(files.read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            boundary = float(line)
        except ValueError:
            boundary = math.nan
        if not math.isfinite(boundary):
            raise InputError(f"{path}:{number} is {line[:40]!r}. {advice}")
        boundaries.append(boundary)
    if not boundaries:
        raise InputError(f"{path} is empty. {advice}")
    return boundaries
