"""The search's measured moves as episodes, and what a learner makes of those."""

import dataclasses

import numpy as np

from compiler_rl.credit.judge import MeasuredMove
from compiler_rl.problems.episode import Episode


def as_episode(move: MeasuredMove, program: str) -> Episode | None:
    """A step for each call that it flipped. The steps share the saving equally."""
    sites = move.sites()
    if not sites:
        return None
    seen = [(site.features, site.decision) for _, site in sites if site.features]
    return Episode(
        specs=seen[0][0].specs,
        observations=np.array([features.of(decision) for features, decision in seen]),
        actions=np.array([flip.inline for flip, _ in sites], np.int64),
        rewards=np.full(len(sites), -move.bytes / len(sites), np.float32),
        cost=float(move.bytes),
        module=program,
        sites=tuple((flip.caller, flip.callee) for flip, _ in sites),
    )


def better_side(episode: Episode) -> Episode:
    """Of a move that lost, the answers that it replaced. Any other episode stays as it is."""
    return _undone(episode) if episode.sites and episode.cost >= 0 else episode


def both_sides(episode: Episode) -> list[Episode]:
    """A move and its undoing, each rewarded against their mean, as two rollouts would be."""
    if not episode.sites:
        return [episode]
    half = dataclasses.replace(episode, rewards=episode.rewards / 2, cost=episode.cost / 2)
    return [half, _undone(half)]


def by_leaders(move: Episode) -> Episode:
    """With only the answers that the others follow from, as single_moves.py measures them."""
    steps = np.arange(len(move))
    if move.sites and "ir_freed_bytes" in (move.observations.dtype.names or ()):
        frees, inlined = (
            move.observations[name].ravel() for name in ("ir_freed_bytes", "ir_callee_inlined")
        )
        latest_first = np.argsort(-inlined, kind="stable")
        first = {move.sites[step][1]: step for step in latest_first if frees[step]}
        steps = np.array([step for step in steps if first.get(move.sites[step][1], step) == step])
    return dataclasses.replace(
        move,
        observations=move.observations[steps],
        actions=move.actions[steps],
        rewards=np.full(len(steps), move.rewards.sum() / len(steps), np.float32),
        is_measured=bool(move.sites),
        sites=(),
    )


def _undone(move: Episode) -> Episode:
    return dataclasses.replace(
        move, actions=1 - move.actions, rewards=-move.rewards, cost=-move.cost
    )
