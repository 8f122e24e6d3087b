"""Behavioural cloning from trace files."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_rl.agents.model import Blueprint
from compiler_rl.errors import InputError
from compiler_rl.problems.problem import Problem
from compiler_rl.traces import files
from compiler_rl.training.imitation import cloning
from compiler_rl.training.imitation.features import fit_normaliser
from compiler_rl.training.run import directory as run_directory
from compiler_rl.training.run.summary import Summary
from compiler_rl.training.settings import Settings

_HELD_OUT_EVERY = 10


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
    episodes = cloning.bounded_sample(
        files.read(traces, problem.action.name), seed, settings.cloning
    )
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
        model = cloning.cloning_model(blueprint, seed)
        policy, updates = cloning.clone(model, train, seed, settings.cloning)
        summary = Summary(
            problem=problem.name,
            algorithm=type(model.config).__name__,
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
