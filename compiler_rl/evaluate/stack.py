"""The stack frames that a policy made larger, as a text table."""

from collections.abc import Sequence

from compiler_rl.evaluate import table
from compiler_rl.llvm.demangle import demangle
from compiler_rl.problems.problem import Score

_SHOWN = 5  # Per program. The JSON has more.
_NAME_WIDTH = 70


def format_growth(scores: Sequence[Score]) -> str:
    """Empty if no frame grew."""
    frames = [
        (score.name, frame)
        for score in scores
        for frame in score.as_json().get("stack_frames", [])[:_SHOWN]
    ]
    names = demangle(frame["name"] for _, frame in frames)
    rows = [
        {
            "stack frames that grew most": f"{program}: {names[frame['name']][:_NAME_WIDTH]}",
            "default": f"{frame['default_bytes']:,}",
            "policy": f"{frame['policy_bytes']:,}",
        }
        for program, frame in frames
    ]
    return table.format_rows(rows) if rows else ""
