"""Choosing the features that a policy reads, and fitting their normaliser."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import gin
import numpy as np

from compiler_rl.advisors.channel import probe
from compiler_rl.errors import InputError
from compiler_rl.policy import buckets
from compiler_rl.policy.interface import Action, require_features
from compiler_rl.policy.normaliser import Layout, Normaliser
from compiler_rl.problems.episode import Episode

_FITTING_BYTES = 32 << 20


@gin.configurable(module="training")
@dataclasses.dataclass(frozen=True)
class Features:
    exclude: Sequence[str] = ()  # Features that the policy must not see.
    vocabulary: str | None = None  # A folder of MLGO's *.buckets files, to take quantiles from.


def fit_normaliser(action: Action, episodes: Sequence[Episode], settings: Features) -> Normaliser:
    specs = {spec.name: spec for spec in episodes[0].specs}
    if unknown := {*settings.exclude, *filter(None, [action.mask])} - set(specs):
        raise InputError(
            f"There is no feature {', '.join(sorted(unknown))}. Check Features.exclude and "
            f"--problem. The features are: {', '.join(specs)}."
        )
    # The default decision is a label: LLVM's release mode does not supply it.
    hidden = {*settings.exclude, probe.DEFAULT_FEATURE, action.mask}
    inputs = tuple(spec for name, spec in specs.items() if name not in hidden)
    layout = Layout(inputs, specs[action.mask] if action.mask else None)
    for episode in episodes:
        require_features(layout.specs, episode.specs)
    stride = 1 + sum(episode.observations.nbytes for episode in episodes) // _FITTING_BYTES
    # Each episode starts elsewhere, or those that all ask the same series would hide some of it.
    kept = [each.observations[number % stride :: stride] for number, each in enumerate(episodes)]
    sample = {
        spec.name: np.concatenate([each[spec.name].reshape(-1, spec.size) for each in kept])
        for spec in layout.specs
    }
    vocabulary = buckets.load(Path(settings.vocabulary)) if settings.vocabulary else None
    return Normaliser.fit(layout, sample, vocabulary)
