"""The flags that several subcommands share, and what is made from them."""

import contextlib
import dataclasses
import importlib.util
from collections.abc import Iterator, Sequence
from pathlib import Path

import gin
from absl import flags

from compiler_rl import configuration, progress
from compiler_rl.collect import local
from compiler_rl.collect.cluster.settings import Cluster, Scheduler
from compiler_rl.collect.collector import Collector
from compiler_rl.collect.executor import Executor
from compiler_rl.corpus import corpus
from compiler_rl.errors import InputError
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy import locate
from compiler_rl.problems.problem import Problem
from compiler_rl.problems.regalloc import objective
from compiler_rl.problems.regalloc.problem import RegisterAllocation

gin.register(Cluster, module="collect")

_TLS_FLAGS = {
    "tls_ca_file": "The certificate authority of a tls:// scheduler, as a PEM file.",
    "tls_cert": "This client's certificate for a tls:// scheduler, as a PEM file.",
    "tls_key": "The private key of --tls_cert, unless that file holds it too.",
}


def define_path(values: flags.FlagValues, name: str, text: str, *, required: bool = True) -> None:
    flags.DEFINE_string(name, None, text, flag_values=values, required=required)


def define_corpora(values: flags.FlagValues, *, required: bool = True) -> None:
    text = "A corpus folder. Repeat the flag for several programs."
    flags.DEFINE_multi_string("data_path", None, text, flag_values=values, required=required)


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
    text = (
        "What register allocation is for. Default: as the policy says, else static; in tune, size."
    )
    flags.DEFINE_enum("objective", None, objective.NAMES, text, flag_values=values)
    text = "A gin file: a path, or a shipped name like inlining/dqn.gin. May be repeated."
    flags.DEFINE_multi_string("gin_files", [], text, flag_values=values)
    text = "A gin binding like Collector.timeout=600. May be repeated."
    flags.DEFINE_multi_string("gin_bindings", [], text, flag_values=values)


def define_cluster(values: flags.FlagValues) -> None:
    text = "Compile on the workers of this Dask scheduler, as in tcp://HOST:8786."
    flags.DEFINE_string("scheduler_address", None, text, flag_values=values)
    for name, text in _TLS_FLAGS.items():
        define_path(values, name, text, required=False)


def define_compiling(values: flags.FlagValues) -> None:
    """Defines the flags that `open_collector` reads."""
    define_problem(values)
    define_clang(values)
    define_workers(values)
    define_cluster(values)


def load_problem(values: flags.FlagValues) -> Problem:
    configuration.load(values.gin_files, values.gin_bindings)
    return chosen_problem(values)


def chosen_problem(values: flags.FlagValues) -> Problem:
    """--problem under the gin settings that have been loaded, with its objective."""
    problem = configuration.problem(values.problem)
    if not isinstance(problem, RegisterAllocation):
        if values.objective not in (None, objective.SIZE):
            raise InputError(
                f"--objective {values.objective} is for register allocation. Add --problem "
                "regalloc_eviction or regalloc_priority."
            )
        return problem
    name = values.objective
    if not name and problem.objective == objective.STATIC and "policy_path" in values:
        policy = locate.load(values.policy_path or locate.DEFAULT, problem.name)
        name = policy.metadata.get("objective") if policy else None
    return dataclasses.replace(problem, objective=name or problem.objective)


def load_corpora(values: flags.FlagValues) -> list[corpus.Corpus]:
    """Call it after `load_problem`, which reads the gin settings."""
    paths = [Path(path) for path in values.data_path]
    return corpus.open_corpora(paths, configuration.corpus_flags())


@contextlib.contextmanager
def open_collector(
    values: flags.FlagValues,
    problem: Problem,
    corpora: Sequence[corpus.Corpus],
    *,
    on_dask: bool = False,
    check: bool = True,
) -> Iterator[Collector]:
    """With `on_dask` and no --scheduler_address, it starts a cluster on this machine."""
    toolchain = corpus.toolchain_for(corpora, values.clang_path)
    if check:
        problem.check(toolchain, corpora)
    with _open_executor(values, toolchain, on_dask) as executor:
        yield configuration.collector(problem, executor)


@contextlib.contextmanager
def _open_executor(
    values: flags.FlagValues, toolchain: Toolchain, on_dask: bool
) -> Iterator[Executor]:
    scheduler = _scheduler(values)
    if not scheduler and not on_dask:
        with local.LocalExecutor(toolchain, values.num_workers) as executor:
            yield executor
        return
    if not importlib.util.find_spec("distributed"):
        raise InputError("This needs Dask. Install it: pip install distributed")

    from compiler_rl.collect.cluster import loopback
    from compiler_rl.collect.cluster.executor import DaskExecutor

    settings = Cluster(**configuration.bound(Cluster))
    with contextlib.ExitStack() as stack:
        scheduler = scheduler or stack.enter_context(
            loopback.cluster(toolchain, values.num_workers)
        )
        yield stack.enter_context(DaskExecutor(toolchain, scheduler, settings))


def _scheduler(values: flags.FlagValues) -> Scheduler | None:
    ca_file, cert, key = (Path(path) if (path := values[n].value) else None for n in _TLS_FLAGS)
    if values.scheduler_address is not None:
        return Scheduler(values.scheduler_address, ca_file, cert, key)
    if ca_file or cert or key:
        raise InputError("The --tls_ flags are for joining a cluster. Add --scheduler_address.")
    return None


@contextlib.contextmanager
def showing_progress(collector: Collector, description: str, total: int) -> Iterator[Collector]:
    """`collector`, with a progress bar over the modules that it streams."""
    with progress.bar(description, total) as bar:
        yield dataclasses.replace(collector, on_result=lambda result: bar.update())
