"""The stack frames that a policy made larger or added, as text tables."""

from collections.abc import Sequence

from compiler_rl.llvm.demangle import demangle
from compiler_rl.problems.problem import Score
from compiler_rl.reports import table

_SHOWN = 5  # Per program. The JSON has more.
_NAME_WIDTH = 70
_TITLES = {"stack_frames": "stack frames that grew most", "new_stack_frames": "new stack frames"}


def format_growth(scores: Sequence[Score]) -> str:
    """Empty if no frame grew and none is new."""
    return "\n\n".join(filter(None, (_format(scores, key) for key in _TITLES)))


def _format(scores: Sequence[Score], key: str) -> str:
    frames = [
        (score.name, frame) for score in scores for frame in score.as_json().get(key, [])[:_SHOWN]
    ]
    names = demangle(frame["name"] for _, frame in frames)
    rows = [
        {
            _TITLES[key]: f"{program}: {names[frame['name']][:_NAME_WIDTH]}",
            "default": f"{frame['default_bytes']:,}",
            "policy": f"{frame['policy_bytes']:,}",
        }
        for program, frame in frames
    ]
    return table.format_rows(rows) if rows else ""
