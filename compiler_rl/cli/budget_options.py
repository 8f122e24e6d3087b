"""The flags that set a budget, which `diff` and `evaluate` share."""

from typing import Any

from absl import flags

_FLAGS = {
    "max_flash": "Exit with 1 if flash is larger than this: bytes, or as in 64K or 1M.",
    "max_ram": "Exit with 1 if RAM is larger than this.",
    "max_growth": "Exit with 1 if flash grew by more than this: bytes, or as in 2K or 0.5%.",
}


def define(values: flags.FlagValues) -> None:
    for name, text in _FLAGS.items():
        flags.DEFINE_string(name, None, text, flag_values=values)


def limits(values: flags.FlagValues) -> dict[str, Any]:
    """The flags as the library's keyword arguments."""
    return {name: values[name].value for name in _FLAGS}
