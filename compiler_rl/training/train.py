"""One invocation of reinforcement learning: a new run, or more of an old one."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import gin

from compiler_rl import progress
from compiler_rl.agents.model import Blueprint, hidden_layers
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.evaluate import report
from compiler_rl.policy.interface import Policy
from compiler_rl.storage import archive
from compiler_rl.training import monitor, run_directory, validation
from compiler_rl.training.batches import OrderedBatches
from compiler_rl.training.budget import Budget
from compiler_rl.training.experience import Experience
from compiler_rl.training.features import Features
from compiler_rl.training.learner import Learner
from compiler_rl.training.loop import BatchesFactory, Loop
from compiler_rl.training.meter import Meter
from compiler_rl.training.start import Starter
from compiler_rl.training.summary import Summary


def train(
    root_dir: Path,
    corpora: Sequence[Corpus],
    collector: Collector,
    budget: Budget,
    *,
    seed: int = 0,
    warm_start: Policy | None = None,
    make_batches: BatchesFactory = OrderedBatches,
) -> Summary:
    """Trains until `budget` ends, resuming the run in `root_dir` if there is one."""
    meter = Meter(collector.executor)
    collector = dataclasses.replace(collector, executor=meter)
    split = validation.split(corpora)
    identity = {
        "problem": collector.problem.name,
        "training corpus": _describe(split.train),
        "validation corpus": _describe(split.validate),
    }
    with run_directory.claim(root_dir) as directory:
        checkpoint = directory.latest()
        if checkpoint:
            run_directory.check_same_run(root_dir, checkpoint.identity, identity)
        elif directory.summary():
            raise InputError(
                f"{root_dir} holds a policy but no run to resume. "
                f"Choose another --root_dir, and start from it with --policy_path {root_dir}."
            )
        summary = checkpoint.summary if checkpoint else _new_summary(collector, split, seed)
        experience = Experience(split.train, collector, summary)
        starter = Starter(split.train, collector, summary.seed, budget)
        if checkpoint:
            learner = starter.learner(Blueprint.of(checkpoint.policy))
            run_directory.check_same_run(root_dir, checkpoint.identity, _identity(learner))
            learner.start_from(checkpoint.policy)
            learner.restore(archive.unnest("learner", checkpoint.state))
            experience.restore(checkpoint.state)
            progress.say(f"Resuming {root_dir} after iteration {summary.iterations}.")
        else:
            learner = starter.fresh(warm_start, experience.absorb)
        summary.algorithm, summary.gin = learner.name, gin.config_str()
        progress.say(f"Validating on {split.describe()}.")
        with monitor.open_monitor(root_dir, budget.share_used()) as display:
            Loop(
                learner=learner,
                experience=experience,
                validator=validation.Validator(split.validate, collector),
                directory=directory,
                identity=identity | _identity(learner),
                summary=summary,
                best_policy=checkpoint.best_policy if checkpoint else learner.policy(),
                budget=budget,
                monitor=display,
                tick=meter.clock_for(summary, budget),
            ).run(collector, make_batches)
        report.write(root_dir)
    if not summary.updates:
        raise Error(
            "The run made no update: the rollouts of a module never differed in cost. "
            "Give it more time or more code."
        )
    return summary


def _new_summary(collector: Collector, split: validation.Split, seed: int) -> Summary:
    return Summary(
        problem=collector.problem.name,
        seed=seed,
        clang=collector.toolchain.identity,
        train_programs=[corpus.name for corpus in split.train],
        validation_programs=[corpus.name for corpus in split.validate],
        held_out=split.held_out,
    )


def _describe(corpora: Sequence[Corpus]) -> str:
    """By content and not by name, so that a corpus can be moved."""
    return " + ".join(f"{len(c.modules)} modules ({c.fingerprint()[:8]})" for c in corpora)


def _identity(learner: Learner) -> dict[str, str]:
    layers = ", ".join(f"{size} {kind}" for size, kind in hidden_layers(learner.policy()))
    excluded = str(sorted(Features().exclude))
    return {"algorithm": learner.name, "network": f"[{layers}]", "Features.exclude": excluded}
