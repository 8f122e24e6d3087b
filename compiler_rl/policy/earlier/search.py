"""The state of a search of version 1 or 3, which had no state for each lever."""

from typing import Any

from compiler_rl.llvm import options
from compiler_rl.policy import withdrawn

_OF_INLINING = ("tables", "measured", "names", "shared", "edits", "sizes", "stuck", "tried")


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has only inlining."""
    chosen, dropped = withdrawn.options(options.stored(stored))
    # What was tried was judged beside the options that are gone.
    tried = [] if dropped else stored.get("tried_options", [])
    inlining = {key: stored[key] for key in _OF_INLINING} | {"yields": stored.get("yields", {})}
    levers = {
        "options": {**options.as_metadata(chosen), "tried": tried},
        "inlining": inlining if stored["tables"] else None,
        "allocation": withdrawn.recipes(stored.get("recipes", {}))[0],
    }
    return {"levers": levers, "modules": list(stored["tables"]), "curve": stored.get("curve", [])}
