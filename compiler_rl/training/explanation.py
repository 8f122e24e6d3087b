"""Ranking features by how much each, taken alone, tells about a policy's decisions."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from compiler_rl.agents.mutual_information import Estimator
from compiler_rl.errors import InputError
from compiler_rl.policy.interface import Action
from compiler_rl.policy.normaliser import Normaliser
from compiler_rl.problems.episode import Episode
from compiler_rl.storage import files
from compiler_rl.training.imitation.features import fit_normaliser
from compiler_rl.training.settings import Settings

FILE_NAME = "explanation.json"
FORMAT_VERSION = 1
_LEAST_ROWS, _MOST_ROWS = 20, 20_000
_MOST_INPUTS = 16  # Of one feature. A wider one is reduced to its principal components.
_LEVELS = 16  # Into which a continuous action is cut.
_MOST_EPOCHS, _MOST_GRADIENT_STEPS, _BATCH_SIZE = 100, 400, 256


def rank(
    action: Action, episodes: Sequence[Episode], seed: int, settings: Settings
) -> tuple[dict[str, float], float]:
    """Each feature's bits, most first, and the bits in a decision, which none can exceed.

    The estimator trains on half of the decisions and is scored on the others.
    """
    random = np.random.default_rng(seed)
    normaliser = fit_normaliser(action, episodes, settings.features)
    inputs, labels = _rows(action, normaliser, episodes, random)
    if len(labels) < _LEAST_ROWS:
        raise InputError(f"{len(labels)} decisions are too few to explain. Give it more code.")
    names = [spec.name for spec in normaliser.layout.features]
    x = _by_feature(normaliser, inputs)
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    one_hot = np.eye(len(counts), dtype=np.float32)[classes]
    y = np.broadcast_to(one_hot, (len(names), *one_hot.shape))
    estimator = Estimator(
        settings.mutual_information,
        x.shape[-1],
        len(counts),
        discrete=True,
        seed=seed,
        members=len(names),
    )
    half = len(labels) // 2
    for _ in range(min(_MOST_GRADIENT_STEPS, _MOST_EPOCHS * math.ceil(half / _BATCH_SIZE))):
        index = random.integers(half, size=_BATCH_SIZE)
        estimator.train(x[:, index], y[:, index], random)
    bits = estimator.pointwise(x[:, half:], y[:, half:], random).mean(axis=1) / math.log(2)
    total = float(np.sum(counts * np.log2(len(labels) / counts)) / len(labels))
    ranking = {
        names[n]: float(np.clip(bits[n], 0, total)) for n in np.argsort(-bits, kind="stable")
    }
    return ranking, total


def write(path: Path, ranking: Mapping[str, float]) -> None:
    check_replaceable(path)
    features = [{"name": name, "bits": round(bits, 4)} for name, bits in ranking.items()]
    content = {"format_version": FORMAT_VERSION, "features": features}
    files.write_text(path, json.dumps(content, indent=2) + "\n")


def check_replaceable(path: Path) -> None:
    files.check_replaceable(path, "an earlier explanation", _is_explanation)


def _is_explanation(path: Path) -> bool:
    try:
        return {"format_version", "features"} <= json.loads(path.read_bytes()).keys()
    except (AttributeError, OSError, ValueError):
        return False


def _rows(
    action: Action, normaliser: Normaliser, episodes: Sequence[Episode], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A bounded sample, in random order, of normalised inputs and what was decided on them."""
    actions = np.concatenate([episode.actions for episode in episodes])
    chosen = random.permutation(len(actions))[: _MOST_ROWS // (4 if action.mask else 1)]
    records = np.concatenate([episode.observations for episode in episodes])[chosen]
    inputs, actions = normaliser(records), actions[chosen]
    if action.mask:  # Columns are alike, so the question is whether a candidate was the one taken.
        step, column = random.permutation(np.argwhere(inputs[..., -1] != 0))[:_MOST_ROWS].T
        return inputs[step, column, :-1], column == actions[step]
    if action.is_discrete:
        return inputs, actions
    edges = np.quantile(actions, np.arange(1, _LEVELS) / _LEVELS)
    return inputs, np.searchsorted(edges, actions)


def _by_feature(normaliser: Normaliser, inputs: np.ndarray) -> np.ndarray:
    """[features, rows, inputs], padded with zeros."""
    layout = normaliser.layout
    ends = np.cumsum([layout.width(spec) for spec in layout.features])
    parts = []
    for channels in np.split(inputs.reshape(len(inputs), 2, -1), ends[:-1], axis=-1):
        part = channels.reshape(len(inputs), -1)
        part = part - part.mean(axis=0)
        if part.shape[1] > _MOST_INPUTS:
            part = part @ np.linalg.eigh(part.T @ part)[1][:, -_MOST_INPUTS:]
        parts.append(part)
    width = max(part.shape[1] for part in parts)
    return np.stack([np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts])
