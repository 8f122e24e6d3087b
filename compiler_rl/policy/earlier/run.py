"""A training run of an earlier release: its gin settings, and checkpoints of version 1."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

from compiler_rl.storage.archive import Arrays

_EXCLUDE = "Features.exclude"
# A gin file may import a module to make its settings known, and a run keeps such lines.
_MOVED_MODULES = {
    "llvm.channel": "advisors.channel.fifo",
    "llvm.probe": "advisors.channel.probe",
    "problems.regalloc_eviction": "problems.regalloc.eviction",
    "problems.regalloc_priority": "problems.regalloc.priority",
    "training.batches": "training.collection.batches",
    "training.bonuses": "training.research.bonuses",
    "training.budget": "training.run.budget",
    "training.cloning": "training.imitation.cloning",
    "training.demonstrations": "training.replay.demonstrations",
    "training.experience": "training.collection.experience",
    "training.features": "training.imitation.features",
    "training.learners.with_bonus": "training.research.with_bonus",
    "training.meter": "training.run.meter",
    "training.monitor": "training.run.monitor",
    "training.objectives.bonuses": "training.research.bonuses",
    "training.objectives.hindsight": "training.research.hindsight",
    "training.objectives.priorities": "training.research.priorities",
    "training.objectives.skills": "training.research.skills",
    "training.objectives.tasks": "training.research.tasks",
    "training.run_directory": "training.run.directory",
    "training.steps": "training.replay.steps",
    "training.streaming": "training.collection.streaming",
    "training.summary": "training.run.summary",
    "training.validation": "training.collection.split",
}
_IMPORT = re.compile(r"^(?:from compiler_rl\.?([\w.]*) import |import compiler_rl\.)([\w.]+)", re.M)


def summary(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `run.json`, with gin settings that import modules by today's names."""
    return {**stored, "gin": _IMPORT.sub(_moved, stored["gin"])} if "gin" in stored else {**stored}


def _moved(line: re.Match[str]) -> str:
    present = _MOVED_MODULES.get(".".join(filter(None, line.groups())))
    return f"import compiler_rl.{present}" if present else line[0]


def identity(meta: Mapping[str, Any]) -> dict[str, str]:
    """The earliest checkpoints have the excluded features only among the run's gin settings."""
    stored: dict[str, str] = meta["identity"]
    if _EXCLUDE in stored:
        return stored
    bound = re.search(rf"^{_EXCLUDE} =[\s\\]*([(\[].*?[)\]])", meta["summary"]["gin"], re.M | re.S)
    return {**stored, _EXCLUDE: str(sorted(ast.literal_eval(bound[1]) if bound else ()))}


def variables(stored: Arrays, order: Sequence[str | None]) -> Arrays:
    """`stored` by name, as version 1 numbered the variables. Raises `ValueError` on a misfit.

    `order` has their names by number, and None for one that is no longer stored.
    """
    if not (stored and all(name.isdigit() for name in stored)):
        return stored
    if set(stored) != {str(number) for number in range(len(order))}:
        raise ValueError(f"it holds {len(stored)} numbered variables, not {len(order)}")
    return {name: stored[str(number)] for number, name in enumerate(order) if name is not None}
