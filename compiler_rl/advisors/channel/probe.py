"""Finding out what a clang can do by trying it, since versions and vendors do not tell."""

import dataclasses
import functools
import os
import struct

from compiler_rl.advisors.channel.fifo import INCLUDE_DEFAULT, INLINER, Advisor, Channel
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm.options import mllvm
from compiler_rl.llvm.toolchain import Toolchain, install_hint
from compiler_rl.llvm.wire import Header
from compiler_rl.storage import scratch

DEFAULT_FEATURE = "inlining_default"
OVERWRITTEN_FEATURE = "callee_basic_block_count"

# The heuristic inlines `once`, and `crowded` has more live values than any target has registers.
_VALUES = range(40)
_SOURCE = f"""
int other(int);
static int once(int x) {{ return other(x) + 1; }}
int crowded(volatile int *p) {{
  {" ".join(f"int v{i} = p[{i}];" for i in _VALUES)}
  while (once(*p)) {{ {" ".join(f"p[{i}] = v{i};" for i in _VALUES)} }}
  return 0;
}}
"""


@dataclasses.dataclass(frozen=True)
class _FirstQuery:
    header: Header
    observation: bytes


def header(toolchain: Toolchain, advisor: Advisor) -> Header:
    """What `advisor` sends. Raises `InputError` if this clang has no channel for it."""
    return _first_query(toolchain, advisor).header


def reports_default(toolchain: Toolchain) -> bool:
    """Whether `INCLUDE_DEFAULT` works. In LLVM 19 it writes to `OVERWRITTEN_FEATURE` instead."""
    query = _first_query(toolchain, INLINER, INCLUDE_DEFAULT)
    offset = query.header.offsets[DEFAULT_FEATURE]
    return bool(struct.unpack_from("q", query.observation, offset)[0])


def without_default(header: Header) -> Header:
    """`header` without the heuristic's answer, which comes last and is a label, not a feature."""
    features = tuple(spec for spec in header.features if spec.name != DEFAULT_FEATURE)
    return dataclasses.replace(header, features=features)


@functools.cache
def _first_query(toolchain: Toolchain, advisor: Advisor, *options: str) -> _FirstQuery:
    with scratch.directory() as folder, Channel([advisor], folder) as channel:
        source = folder / "probe.c"
        source.write_text(_SOURCE)
        command = [str(toolchain.clang), "-Oz", "-c", str(source), "-o", os.devnull]
        cause = "it never asked for a decision"
        try:
            channel.start([*command, *channel.mllvm_flags(), *mllvm(*options)], timeout=60)
            for query in channel:
                return _FirstQuery(query.header, query.observation)
        except ToolError as error:
            cause = error.cause
    raise InputError(
        f"{toolchain.clang} has no interactive {advisor.name} channel ({cause}). Use LLVM 19 or "
        f"newer: on Debian or Ubuntu, {install_hint()}."
    )
