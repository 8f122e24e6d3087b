"""What `scoring` measured, as text tables."""

import statistics
from collections.abc import Sequence

from compiler_rl.llvm.demangle import demangle
from compiler_rl.problems.problem import Score
from compiler_rl.reports import table
from compiler_rl.scoring.benchmark import Comparison, Output, Ratio

_SHOWN = 5  # Per program. The JSON has more.
_NAME_WIDTH = 70
_TITLES = {"stack_frames": "stack frames that grew most", "new_stack_frames": "new stack frames"}
_VERDICTS = {
    Output.SAME: "Both builds print the same output.",
    Output.DIFFERS: "The builds print different output.",
    Output.VARIES: "Output was not compared: the default build's varies from run to run.",
}


def format_scores(scores: Sequence[Score]) -> str:
    return table.format_rows(
        [{"program": s.name, **s.row(), "failed modules": str(len(s.failures))} for s in scores]
    )


def format_benchmark(timing: Comparison) -> str:
    clocks = {"wall time": timing.wall_time, "CPU time": timing.cpu_time}
    rows = [{"benchmark": name, **_cells(ratio)} for name, ratio in clocks.items()]
    return f"{table.format_rows(rows)}\n{_VERDICTS[timing.output]}"


def _cells(ratio: Ratio) -> dict[str, str]:
    return {
        "default": f"{statistics.geometric_mean(ratio.default_seconds):.4f} s",
        "policy": f"{statistics.geometric_mean(ratio.policy_seconds):.4f} s",
        "ratio": f"{ratio.ratio:.4f}",
        "95% interval": f"{ratio.low:.4f} to {ratio.high:.4f}",
    }


def format_growth(scores: Sequence[Score]) -> str:
    """The stack frames that a policy made larger or added. Empty if there are none."""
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
