"""The flags that several subcommands share, and what is made from them."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags

from compiler_rl import configuration, progress
from compiler_rl.collect import local
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus import corpus
from compiler_rl.problems.problem import Problem


def define_path(values: flags.FlagValues, name: str, text: str, *, required: bool = True) -> None:
    flags.DEFINE_string(name, None, text, flag_values=values, required=required)


def define_corpora(values: flags.FlagValues) -> None:
    text = "A corpus folder. Repeat the flag for several programs."
    flags.DEFINE_multi_string("data_path", None, text, flag_values=values, required=True)


def define_policy(values: flags.FlagValues, default: str | None, *, required: bool = False) -> None:
    text = "An exported policy, a run's --root_dir, `pretrained` or `default`."
    flags.DEFINE_string("policy_path", default, text, flag_values=values, required=required)


def define_clang(values: flags.FlagValues) -> None:
    text = (
        "The clang to use. Default: $COMPILER_RL_CLANG, else the corpus's version, else the newest."
    )
    flags.DEFINE_string("clang_path", None, text, flag_values=values)


def define_workers(values: flags.FlagValues) -> None:
    cores = local.available_cores()
    flags.DEFINE_integer("num_workers", cores, "Compiles at once.", 1, flag_values=values)


def define_seed(values: flags.FlagValues) -> None:
    flags.DEFINE_integer("seed", 0, "Seeds all sampling.", 0, flag_values=values)


def define_problem(values: flags.FlagValues) -> None:
    """Defines --problem and the gin flags."""
    text = "inlining, regalloc_eviction or regalloc_priority."
    flags.DEFINE_string("problem", "inlining", text, flag_values=values)
    text = "A gin file: a path, or a shipped name like inlining/dqn.gin. May be repeated."
    flags.DEFINE_multi_string("gin_files", [], text, flag_values=values)
    text = "A gin binding like Collector.timeout=600. May be repeated."
    flags.DEFINE_multi_string("gin_bindings", [], text, flag_values=values)


def define_compiling(values: flags.FlagValues) -> None:
    """Defines the flags that `open_collector` reads."""
    define_problem(values)
    define_clang(values)
    define_workers(values)


def load_problem(values: flags.FlagValues) -> Problem:
    configuration.load(values.gin_files, values.gin_bindings)
    return configuration.problem(values.problem)


def load_corpora(values: flags.FlagValues) -> list[corpus.Corpus]:
    """Call it after `load_problem`, which reads the gin settings."""
    paths = [Path(path) for path in values.data_path]
    return corpus.open_corpora(paths, configuration.corpus_flags())


@contextlib.contextmanager
def open_collector(
    values: flags.FlagValues, problem: Problem, corpora: Sequence[corpus.Corpus]
) -> Iterator[Collector]:
    toolchain = corpus.toolchain_for(corpora, values.clang_path)
    problem.check(toolchain, corpora)
    with local.LocalExecutor(toolchain, values.num_workers) as executor:
        yield configuration.collector(problem, executor)


@contextlib.contextmanager
def showing_progress(collector: Collector, description: str, total: int) -> Iterator[Collector]:
    """`collector`, with a progress bar over the modules that it streams."""
    with progress.bar(description, total) as bar:
        yield dataclasses.replace(collector, on_result=lambda result: bar.update())
