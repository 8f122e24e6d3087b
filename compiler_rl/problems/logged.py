"""Episodes from the training logs of a development-mode clang."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from compiler_rl.advisors.channel import probe
from compiler_rl.errors import InputError
from compiler_rl.llvm import log, tensors
from compiler_rl.policy.interface import LOC, LOGITS, SCALE, Action
from compiler_rl.problems.episode import Episode

_POLICY_INFO = (LOGITS, LOC, SCALE)  # Logged for an MLGO model under training.


def episodes(path: Path, action: Action) -> Iterator[Episode]:
    """One per context. The action is the logged decision: without a model, the heuristic's.

    Rewards are 0, since a reward compares two compiles and a log holds one.
    """
    for context in log.read(path):
        rows, offered = context.observations, context.header.offsets
        for name in filter(None, (action.name, action.mask)):
            if name not in offered:
                raise InputError(
                    f"The log {path} has no {name}. Give --problem the advisor that wrote it."
                )
        actions = rows[action.name].reshape(len(rows), -1)
        if actions.shape[1] != 1 or not _in_range(actions, action):
            raise InputError(f"The log {path} has an impossible {action.name}. Write it again.")
        kept = _allowed(rows, actions.astype(action.dtype), action)
        if not kept.any():
            continue
        rows = rows if kept.all() else rows[kept]
        labels = {action.name, probe.DEFAULT_FEATURE, *_POLICY_INFO}
        specs = tuple(spec for spec in context.header.features if spec.name not in labels)
        info = {name: rows[name].reshape(len(rows), -1) for name in _POLICY_INFO if name in offered}
        yield Episode(
            specs=specs,
            observations=rows[[spec.name for spec in specs]].astype(tensors.record_type(specs)),
            actions=actions[kept, 0].astype(action.dtype),
            policy_info={
                name: each if name == LOGITS else each[:, 0] for name, each in info.items()
            },
            rewards=np.zeros(len(rows), np.float32),
            # The allocator logs 0 until the end, then its score. The inliner logs size changes.
            cost=float(context.outcomes.sum()),
            module=str(path),
            context=context.name,
            task=str(path),
        )


def _in_range(actions: np.ndarray, action: Action) -> bool:
    if action.is_discrete:
        return bool(((actions >= 0) & (actions < action.choices)).all())
    return bool(np.isfinite(actions).all())


def _allowed(rows: np.ndarray, actions: np.ndarray, action: Action) -> np.ndarray:
    """The heuristic is not bound by the mask, and a policy cannot learn what the mask forbids."""
    if not action.mask:
        return np.ones(len(rows), bool)
    return np.take_along_axis(rows[action.mask].reshape(len(rows), -1), actions, 1)[:, 0] != 0
