"""The names of functions."""

import re

MERGED = ".joint"  # Added to a function's symbol, it names the body that it shares with others.
DEVIRTUALISED = (
    ".llvm.merged"  # LTO adds it to a static function that it has come to call directly.
)

_SUFFIX = re.compile(r"(\.(constprop|isra|part|lto_priv)\.\d+)+(\.cold)?$|(\.llvm)?\.\d+$")


def member_name(symbol: str) -> str:
    """The source name of `symbol`, or of the member that it names if it is a merged body's."""
    return source_name(symbol.removesuffix(MERGED))


def source_name(symbol: str) -> str:
    """`symbol` without what LTO adds to keep static functions apart, or GCC to name a clone."""
    return _SUFFIX.sub("", symbol.removesuffix(DEVIRTUALISED)) if "." in symbol else symbol
