"""Training from trace files, with no compiler: cloning, and then any off-policy agent."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_rl.agents.model import Blueprint
from compiler_rl.errors import Error, InputError
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode
from compiler_rl.problems.inlining import moves
from compiler_rl.problems.problem import Problem
from compiler_rl.traces import files
from compiler_rl.training.imitation import cloning
from compiler_rl.training.imitation.features import fit_normaliser
from compiler_rl.training.learners.off_policy import OffPolicy
from compiler_rl.training.learners.regret import Regret
from compiler_rl.training.run import directory as run_directory
from compiler_rl.training.run.summary import Summary
from compiler_rl.training.settings import Settings

_HELD_OUT_EVERY = 10
_EPISODES_PER_UPDATE = 16


def train_bc(
    root_dir: Path,
    traces: Sequence[str | Path],
    problem: Problem,
    seed: int,
    settings: Settings | None = None,
) -> Summary:
    """Clones `traces` into `root_dir`. Without `settings` it takes gin's bindings."""
    settings = settings or Settings.from_gin()
    start, start_cpu = time.monotonic(), time.process_time()
    read = map(moves.better_side, files.read(traces, problem.action.name))
    episodes = cloning.bounded_sample(read, seed, settings.cloning)
    if not episodes:
        raise InputError(f"{', '.join(map(str, traces))} holds no decisions. Collect traces again.")
    with run_directory.claim(root_dir) as directory:
        earlier = directory.summary()
        if earlier and earlier.agreement is None:
            raise InputError(f"{root_dir} holds a training run. Choose another --root_dir.")
        order = np.random.default_rng(seed).permutation(len(episodes))
        held_out, train = (
            [episodes[index] for index in part]
            for part in np.split(order, [len(episodes) // _HELD_OUT_EVERY])
        )
        normaliser = fit_normaliser(problem.action, train, settings.features)
        blueprint = Blueprint(problem.name, problem.action, normaliser, problem.policy_metadata())
        policy, algorithm, updates = _fit(blueprint, train, seed, settings)
        summary = Summary(
            problem=problem.name,
            algorithm=algorithm,
            seed=seed,
            gin=settings.gin_text,
            held_out=bool(held_out),
            updates=updates,
            episodes=len(train),
            decisions=sum(map(len, train)),
            agreement=cloning.agreement(policy, held_out or train),
            wall_seconds=time.monotonic() - start,
            cpu_seconds=time.process_time() - start_cpu,
        )
        directory.publish(summary, policy)
    return summary


def _fit(
    blueprint: Blueprint, episodes: Sequence[Episode], seed: int, settings: Settings
) -> tuple[PortablePolicy, str, int]:
    """The policy, the name of its algorithm, and the number of gradient steps."""
    kind = getattr(settings.training.learner, "__name__", "")
    is_off_policy = kind in (OffPolicy.__name__, Regret.__name__)
    learner = settings.learner(blueprint, seed, lambda: episodes) if is_off_policy else None
    model = cloning.cloning_model(blueprint, seed, like=learner.policy() if learner else None)
    policy, steps = cloning.clone(model, episodes, seed, settings.cloning)
    if not learner:
        return policy, type(model.config).__name__, steps
    learner.start_from(policy)
    for start in range(0, len(episodes), _EPISODES_PER_UPDATE):
        batch = episodes[start : start + _EPISODES_PER_UPDATE]
        if isinstance(learner, Regret):
            statistics = learner.update([*map(moves.by_leaders, batch)])
        else:
            statistics = learner.update([side for each in batch for side in moves.both_sides(each)])
        if not np.isfinite(statistics.get("loss", 0)):
            raise Error("The loss is not finite. Train with a lower learning rate.")
        steps += int(statistics.get("gradient_steps", 0))
    return learner.policy(), learner.name, steps
