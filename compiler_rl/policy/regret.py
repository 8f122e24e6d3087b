"""Networks whose scores are in bytes.

The *regret* of an answer is the bytes by which the other answer would have been smaller, or 0. Such
a network scores each answer with minus the logarithm of its expected regret. So the best score is
the smaller program on average, and it also tells what trying the other answer is worth.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

KEY = "scores_regret"  # In the metadata.


def is_scored_by(metadata: Mapping[str, Any]) -> bool:
    return bool(metadata.get(KEY))


def expected(scores: "np.ndarray") -> "np.ndarray":
    """In bytes, for each answer. A score far out is a network's extrapolation, and is cut short."""
    return math.e ** -scores.clip(-8, 8)
