"""Reading optimisation records: each inlining decision's call site, and each stack frame."""

import re
from pathlib import Path
from typing import NamedTuple

_DECISION = re.compile(
    rb"\nName: +(InliningSuccess|InliningAttemptedAndUnsuccessful|In(?:l)?iningNotAttempted)\w*\n"
    rb"(?:(?!Function:).*\n)*Function: +(.*)\n(?:Hotness:.*\n)?Args:\n  - Callee: +(.*)"
)
_FRAME = re.compile(
    rb"\nName: +StackSize\n(?:(?!Function:).*\n)*Function: +(.*)\n(?:Hotness:.*\n)?Args:\n"
    rb"  - NumStackBytes: +'?(\d+)"
)

DECISIONS = "inline-ml"
FRAMES = "prolog-?epilog"


class CallSite(NamedTuple):
    caller: str
    callee: str
    inlined: bool


def record_flags(path: Path, passes: str) -> list[str]:
    """The `-cc1` flags that write the remarks of `passes` to `path` as YAML."""
    return ["-opt-record-file", str(path), "-opt-record-passes", passes]


def link_record_flags(path: Path, passes: str) -> list[str]:
    """`record_flags` for lld."""
    return ["--opt-remarks-filename", str(path), "--opt-remarks-passes", passes]


def written(path: Path) -> list[Path]:
    """The files that a run asked to write `path` wrote: for ThinLTO, one per module, in order."""
    prefix = f"{path.name}.thin."
    thin = path.parent.glob(f"{prefix}*")
    ordered = sorted(thin, key=lambda each: int(each.name.removeprefix(prefix).partition(".")[0]))
    return [each for each in (path, *ordered) if each.exists()]


def frames(records: bytes) -> dict[str, int]:
    """The bytes of each function's stack frame, without what it allocates at run time."""
    return {unquote(name): int(size) for name, size in _FRAME.findall(records)}


def call_sites(path: Path) -> list[CallSite]:
    """The call sites of an `inline-ml` record file, in the order of their decisions."""
    return [
        CallSite(unquote(caller), unquote(callee), outcome == b"InliningSuccess")
        for outcome, caller, callee in _DECISION.findall(path.read_bytes())
    ]


def unquote(scalar: bytes) -> str:
    """The symbol name in a YAML scalar."""
    if scalar[:1] == b"'":
        scalar = scalar[1:-1].replace(b"''", b"'")
    elif scalar[:1] == b'"':
        scalar = scalar[1:-1].removeprefix(b"\\x01")  # Marks a name given with `asm`.
    return scalar.decode(errors="replace")
