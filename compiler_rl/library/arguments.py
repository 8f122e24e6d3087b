"""Checks on plain arguments, which no flag parser has seen."""

import numbers
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from compiler_rl.collect import local
from compiler_rl.errors import InputError

PathLike = str | os.PathLike[str]

DEFAULT_MINUTES = 10.0


def path(name: str, value: PathLike) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} is {value!r}. Give a path, as a string or a Path.")
    return Path(value)


def paths(name: str, value: PathLike | Iterable[PathLike]) -> list[Path]:
    """One path, or at least one in a collection."""
    several = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not (found := [path(name, each) for each in several]):
        raise InputError(f"{name} is empty. Give at least one path.")
    return found


def strings(name: str, value: PathLike | Iterable[PathLike]) -> list[str]:
    """One string or path, or any number in a collection."""
    several: Iterable[Any] = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(each, str | os.PathLike) for each in several):
        raise InputError(f"{name} is {value!r}. Give a string, or a list of strings.")
    return [os.fspath(each) for each in several]


def whole(name: str, value: int, minimum: int) -> int:
    """As a plain `int`, since seeds derive from a number's `repr` and NumPy's differs."""
    if not isinstance(value, numbers.Integral) or value < minimum:
        raise InputError(f"{name} is {value!r}. Make it a whole number of at least {minimum}.")
    return int(value)


def optional_whole(name: str, value: int | None, minimum: int) -> int | None:
    return None if value is None else whole(name, value, minimum)


def workers(num_workers: int | None) -> int:
    return optional_whole("num_workers", num_workers, 1) or local.available_cores()


def minutes(
    given: float | None, num_iterations: int | None, default: float = DEFAULT_MINUTES
) -> float | None:
    """The wall-clock budget. There is none if only iterations are given."""
    if given is None:
        return default if num_iterations is None else None
    if not isinstance(given, numbers.Real):
        raise InputError(f"minutes is {given!r}. Make it a number above 0.")
    if not given > 0:
        raise InputError(f"--minutes is {given:g}. Make it more than 0.")
    return float(given)
