"""What `tune` and `shrink` share: their flags, and how a result is told."""

import math
import shlex
import time
from collections.abc import Sequence

from absl import flags

from compiler_rl.advisors import inliners, route
from compiler_rl.cli import options, training_options
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError
from compiler_rl.llvm import options as llvm_options
from compiler_rl.policy import locate, shipped
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.tune import check_command
from compiler_rl.tune.demands import Demands
from compiler_rl.tune.folder import Folder
from compiler_rl.tune.run import Result, Settings


def define(values: flags.FlagValues) -> None:
    options.define_path(
        values, "output_path", "A folder for the result. A search in it is resumed."
    )
    text = (
        "The policy that decides where the result lists nothing: a network, or `default` for "
        "LLVM's heuristic. Default: pretrained-ir with the plugin, else pretrained."
    )
    flags.DEFINE_string("policy_path", None, text, flag_values=values)
    training_options.define_minutes(values)
    text = "Builds with experiments in this invocation. 0 only stores what was found before."
    flags.DEFINE_integer("num_iterations", None, text, 0, flag_values=values)
    text = "The bytes by which a function's stack frame may exceed the plain build's."
    flags.DEFINE_integer("max_frame_growth", None, text, 0, flag_values=values)
    text = "The bytes by which the stack of an entry point may get deeper. -1 sets no bound."
    flags.DEFINE_integer("max_stack_growth", None, text, -1, flag_values=values)
    text = "Search whole-build options too. --nooptions leaves them out."
    flags.DEFINE_boolean("options", True, text, flag_values=values)
    text = "Search each function's register allocation too. --noallocation leaves that out."
    flags.DEFINE_boolean("allocation", True, text, flag_values=values)
    text = (
        f"A shell command that a result must pass. {check_command.PROGRAM} stands for the linked "
        "image, and COMPILER_RL_POLICY is set for a command that builds by itself."
    )
    flags.DEFINE_string("check_command", None, text, flag_values=values)
    options.define_seed(values)
    options.define_compiling(values)


def settings(values: flags.FlagValues) -> Settings:
    """The budget counts from now."""
    minutes = training_options.minutes(values)
    stack = None if values.max_stack_growth == -1 else values.max_stack_growth
    return Settings(
        deadline=None if minutes is None else time.monotonic() + 60 * minutes,
        iterations=values.num_iterations,
        options=values.options,
        allocation=values.allocation,
        demands=Demands(values.max_frame_growth, stack, values.check_command),
        seed=values.seed,
    )


def starting_policy(
    values: flags.FlagValues, folder: Folder, collector: Collector
) -> PortablePolicy | None:
    """None stands for the heuristic. A refreshed result keeps the policy that it started from."""
    metadata = collector.problem.policy_metadata()
    has_plugin = collector.executor.plugin and not route.needs_channel(metadata)
    name = values.policy_path or (shipped.PRETRAINED_IR if has_plugin else shipped.PRETRAINED)
    stored = folder.load_policy()
    if isinstance(stored, NamedPolicy) and not values.policy_path:
        name, network = str(folder.path), stored.network
    else:
        network = None if name == locate.DEFAULT else locate.load_network(name, "inlining")
    if not has_plugin and inliners.needs_plugin(network, getattr(stored, "recipes", {})):
        raise route.refusal(f"Tuning from {name}", collector.toolchain.clang)
    return network


def check_problem(name: str) -> None:
    if name != "inlining":
        raise InputError(
            f"The search covers inlining and allocation together, not {name} alone. Drop --problem."
        )


def saving(result: Result, size: int) -> str:
    return f"{1 - size / result.default_bytes if result.default_bytes else 0:z.2%} smaller"


def print_shortage(result: Result) -> None:
    if result.seconds_short:
        print(
            "The time was too short to search any inlining decision. Run the same command again "
            f"with --minutes {math.ceil(3 * result.seconds_short / 60)} or more."
        )


def print_flags(result: Result, corpora: Sequence[Corpus]) -> bool:
    """Prints the result's options. Returns whether the link needs the result too."""
    is_lto = any(corpus.link and corpus.link.lto for corpus in corpora)
    for_compiles = llvm_options.joined(llvm_options.for_compile(result.options, (), lto=is_lto))
    for_link = llvm_options.through_driver(llvm_options.for_link(result.options, (), lto=is_lto))
    if result.options:
        size = result.options_bytes
        alone = f" Alone they make it {saving(result, size)}." if size else ""
        print(f"The result includes these plain flags, which need nothing but clang.{alone}")
        for stage, words in (("Compiles for size", for_compiles), ("The link", for_link)):
            if words:
                print(f"  {stage}: {shlex.join(words)}")
    return bool(is_lto or for_link)
