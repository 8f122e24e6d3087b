"""The names of what an allocation policy can be for, and the compiles that each applies to."""

from compiler_rl.errors import InputError
from compiler_rl.llvm import cc1

STATIC, SIZE, SPEED, STACK = NAMES = ("static", "size", "speed", "stack")
_LEVELS = {
    STATIC: cc1.SPEED_LEVELS,
    SIZE: cc1.SIZE_LEVELS,
    SPEED: cc1.SPEED_LEVELS,
    STACK: (*cc1.SIZE_LEVELS, *cc1.SPEED_LEVELS),
}


def split(objective: str) -> tuple[str, ...]:
    """The names in `objective`, which is one of them or several with commas between."""
    names = tuple(dict.fromkeys(name.strip() for name in str(objective).split(",")))
    if unknown := [name for name in names if name not in NAMES]:
        raise InputError(f"There is no objective {unknown[0]!r}. Choose from {', '.join(NAMES)}.")
    return names


def levels(objective: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(level for name in split(objective) for level in _LEVELS[name]))
