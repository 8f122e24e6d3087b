"""Checks on the values that gin fills in."""

from compiler_rl.errors import InputError


def require_at_least(owner: str, minimum: int, **values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, int) or value < minimum:
            raise InputError(
                f"The gin setting {owner}.{name} is {value!r}. "
                f"Make it a whole number of at least {minimum}."
            )
