"""The flags that several subcommands share, and the library's arguments that they stand for."""

from typing import cast

from absl import flags

from compiler_rl.collect import local
from compiler_rl.library.setup import Common, Setup
from compiler_rl.policy import objectives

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
    text = "inlining, recipes, regalloc_eviction, regalloc_priority, or your own problem's module."
    flags.DEFINE_string("problem", Setup.problem, text, flag_values=values)
    text = (
        f"What register allocation is for: {', '.join(objectives.NAMES)}, or several with commas. "
        "Default: as the policy says, else static; in tune, size."
    )
    flags.DEFINE_string("objective", None, text, flag_values=values)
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
    """Defines the flags that `common` reads."""
    define_problem(values)
    define_clang(values)
    define_workers(values)
    define_cluster(values)


def common(values: flags.FlagValues) -> Common:
    """Those flags of `define_compiling` that the command has, as keyword arguments."""
    names = [name for name in Common.__annotations__ if name in values]
    return cast(Common, {name: values[name].value for name in names})


def setup(values: flags.FlagValues) -> Setup:
    """For a command that has no function in the library."""
    return Setup.of(common(values))
