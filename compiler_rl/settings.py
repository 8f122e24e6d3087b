"""Checks on the values that gin fills in."""

import math
from collections.abc import Collection

from compiler_rl.errors import InputError


def require_at_least(owner: str, minimum: int, **values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, int) or value < minimum:
            raise InputError(
                f"The gin setting {owner}.{name} is {value!r}. "
                f"Make it a whole number of at least {minimum}."
            )


def require_between(owner: str, low: float, high: float = math.inf, /, **values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, int | float) or not low <= value <= high:
            span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise InputError(
                f"The gin setting {owner}.{name} is {value!r}. Make it a number {span}."
            )


def require_one_of(owner: str, choices: Collection[str], /, **values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, str) or value not in choices:
            raise InputError(
                f"The gin setting {owner}.{name} is {value!r}. "
                f"Make it one of {', '.join(map(repr, choices))}."
            )


def require_positive(owner: str, /, **values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, int | float) or not value > 0:
            raise InputError(
                f"The gin setting {owner}.{name} is {value!r}. Make it a number above 0."
            )
