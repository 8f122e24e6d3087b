"""One invocation of reinforcement learning: a new run, or more of an old one."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

from compiler_rl import progress
from compiler_rl.advisors import inliners
from compiler_rl.advisors.plugin import features
from compiler_rl.agents.model import Blueprint, hidden_layers
from compiler_rl.agents.variables import CheckpointMismatch
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.policy import llvm_form, locate, shipped
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.reports import report
from compiler_rl.storage import archive
from compiler_rl.training.collection import split as splitting
from compiler_rl.training.collection.batches import OrderedBatches
from compiler_rl.training.collection.experience import Experience
from compiler_rl.training.collection.streaming import StreamingBatches
from compiler_rl.training.collection.validation import Validator
from compiler_rl.training.imitation.features import Features
from compiler_rl.training.learner import Learner
from compiler_rl.training.loop import BatchesFactory, Loop
from compiler_rl.training.run import directory as run_directory
from compiler_rl.training.run import monitor
from compiler_rl.training.run.budget import Budget
from compiler_rl.training.run.meter import Meter
from compiler_rl.training.run.summary import Summary
from compiler_rl.training.settings import Settings
from compiler_rl.training.start import Starter


def train(
    root_dir: Path,
    corpora: Sequence[Corpus],
    collector: Collector,
    budget: Budget,
    *,
    seed: int = 0,
    warm_start: Policy | None = None,
    settings: Settings | None = None,
    make_batches: BatchesFactory | None = None,
) -> Summary:
    """Trains until `budget` ends, resuming the run in `root_dir` if there is one.

    Without `settings` it takes gin's bindings, and without `make_batches` it repeats exactly.
    """
    settings = settings or Settings.from_gin()
    make_batches = make_batches or functools.partial(OrderedBatches, batching=settings.batching)
    meter = Meter(collector.executor)
    collector = dataclasses.replace(collector, executor=meter)
    with run_directory.claim(root_dir) as directory, directory.explaining_mismatch():
        checkpoint = directory.latest()
        earlier = checkpoint.summary if checkpoint else None
        split = splitting.split(corpora, settings.validation, earlier)
        identity = _task(collector, split)
        if checkpoint:
            run_directory.check_same_run(root_dir, checkpoint.identity, identity)
        elif directory.summary():
            raise InputError(
                f"{root_dir} holds a policy but no run to resume. "
                f"Choose another --root_dir, and start from it with --policy_path {root_dir}."
            )
        summary = earlier or _new_summary(collector, split, seed)
        experience = Experience(
            split.train,
            collector,
            summary,
            settings.batching,
            settings.training.reward,
            split.spared,
        )
        starter = Starter(split.train, collector, summary.seed, budget, settings)
        if checkpoint:
            learner = starter.learner(Blueprint.of(checkpoint.policy))
            run_directory.check_same_run(
                root_dir, checkpoint.identity, _identity(learner, settings.features)
            )
            _restore(checkpoint, learner, experience)
            progress.say(f"Resuming {root_dir} after iteration {summary.iterations}.")
        else:
            learner = starter.fresh(warm_start, experience.absorb)
        summary.algorithm, summary.gin = learner.name, settings.gin_text
        progress.say(f"Validating on {split.describe()}.")
        validator = Validator(split, collector, settings.validation)

        def distil(policy: PortablePolicy) -> PortablePolicy:
            clone = starter.on_llvm_features(policy)
            form = llvm_form.Form(clone, validator.gain(clone), summary.best_gain or 0.0)
            return llvm_form.added(policy, form)

        reads_plugin = inliners.features_of(learner.policy()) != features.LLVM
        with monitor.open_monitor(root_dir, budget.share_used()) as display:
            Loop(
                learner=learner,
                experience=experience,
                validator=validator,
                directory=directory,
                identity=identity | _identity(learner, settings.features),
                summary=summary,
                best_policy=checkpoint.best_policy if checkpoint else learner.policy(),
                budget=budget,
                monitor=display,
                checkpoint_seconds=settings.training.checkpoint_seconds,
                tick=meter.clock_for(summary, budget),
                shipped=_shipped(collector, corpora),
                distil=distil if reads_plugin and not learner.policy().models else None,
            ).run(collector, make_batches)
        report.write(root_dir)
    if not summary.updates:
        raise Error(
            "The run made no update: the rollouts of a module never differed in cost. "
            "Give it more time or more code."
        )
    return summary


def streaming_batches(settings: Settings) -> BatchesFactory:
    """The `make_batches` for a cluster: an update takes whichever modules finish first."""
    return functools.partial(
        StreamingBatches, batching=settings.batching, settings=settings.streaming
    )


def _task(collector: Collector, split: splitting.Split) -> dict[str, str]:
    problem = collector.problem
    objective = problem.policy_metadata().get("objective", "static")
    return {
        "problem": problem.name + (f" for {objective}" if objective != "static" else ""),
        "training corpus": _describe(split.train),
        "validation corpus": _describe(split.validate),
    }


def _shipped(collector: Collector, corpora: Sequence[Corpus]) -> dict[str, PortablePolicy]:
    """The policies in the package that could do this run's job."""
    problem = collector.problem
    has_plugin = collector.has_plugin and all(each.can_load_plugin for each in corpora)
    return {
        name: policy
        for name in shipped.CURRENT
        if (policy := locate.load_network(name)).problem == problem.name
        if policy.metadata.get("objective") == problem.policy_metadata().get("objective")
        if has_plugin or inliners.features_of(policy) == features.LLVM
    }


def _restore(
    checkpoint: run_directory.Checkpoint, learner: Learner, experience: Experience
) -> None:
    learner.start_from(checkpoint.policy)
    try:
        learner.restore(archive.unnest("learner", checkpoint.state))
        experience.restore(checkpoint.state)
    except KeyError as missing:
        raise CheckpointMismatch(f"lacks the entry {missing}") from None


def _new_summary(collector: Collector, split: splitting.Split, seed: int) -> Summary:
    return Summary(
        problem=collector.problem.name,
        seed=seed,
        clang=collector.toolchain.identity,
        train_programs=[corpus.name for corpus in split.train],
        validation_programs=[corpus.name for corpus in split.validate],
        held_out=split.held_out,
        held_out_modules=sum(map(len, split.spared.values())),
    )


def _describe(corpora: Sequence[Corpus]) -> str:
    """By content and not by name, so that a corpus can be moved."""
    return " + ".join(f"{len(c.modules)} modules ({c.fingerprint()[:8]})" for c in corpora)


def _identity(learner: Learner, settings: Features) -> dict[str, str]:
    layers = ", ".join(f"{size} {kind}" for size, kind in hidden_layers(learner.policy()))
    excluded = str(sorted(settings.exclude))
    return {"algorithm": learner.name, "network": f"[{layers}]", "Features.exclude": excluded}
