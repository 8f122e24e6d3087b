"""The names of functions."""

import re

_LTO_SUFFIX = re.compile(r"(\.llvm)?\.\d+$")


def source_name(symbol: str) -> str:
    """`symbol` without what LTO adds to keep the names of static functions apart."""
    return _LTO_SUFFIX.sub("", symbol) if "." in symbol else symbol
