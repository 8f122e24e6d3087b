"""The settings of a result of 0.1.0, which had three levers and did not list them."""

from collections.abc import Mapping
from typing import Any


def upgraded(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """It has `options_bytes` only with options, and `inlining_bytes` only with recipes."""
    if "levers" in settings or settings.get("plain"):
        return settings
    return {
        "levers": ["options", "inlining", "allocation"],
        "options_bytes": settings["default_bytes"],
        "inlining_bytes": settings["tuned_bytes"],
        **settings,
    }
