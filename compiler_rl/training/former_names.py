"""The names that the first release gave to modules which now lie in sub-packages.

A gin file may import a module to make its settings known, and `run.json` keeps such lines.
"""

import importlib
import sys

PRESENT_NAMES = {
    "batches": "collection.batches",
    "bonuses": "objectives.bonuses",
    "budget": "run.budget",
    "cloning": "imitation.cloning",
    "demonstrations": "replay.demonstrations",
    "experience": "collection.experience",
    "features": "imitation.features",
    "meter": "run.meter",
    "monitor": "run.monitor",
    "run_directory": "run.directory",
    "steps": "replay.steps",
    "streaming": "collection.streaming",
    "summary": "run.summary",
    "validation": "collection.validation",
}


def install() -> None:
    """Makes `compiler_rl.training.<former name>` the same module as its present name."""
    for former, present in PRESENT_NAMES.items():
        module = importlib.import_module(f"{__package__}.{present}")
        sys.modules[f"{__package__}.{former}"] = module
        setattr(sys.modules[__package__], former, module)
