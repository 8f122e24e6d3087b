"""The names of functions."""

import re

MERGED = ".merged"  # Added to a function's symbol, it names the body that it shares with others.

_LTO_SUFFIX = re.compile(r"(\.llvm)?\.\d+$")


def member_name(symbol: str) -> str:
    """The source name of `symbol`, or of the member that it names if it is a merged body's."""
    return source_name(symbol.removesuffix(MERGED))


def source_name(symbol: str) -> str:
    """`symbol` without what LTO adds to keep the names of static functions apart."""
    return _LTO_SUFFIX.sub("", symbol) if "." in symbol else symbol
