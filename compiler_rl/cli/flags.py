"""Prints the flags that apply an inlining or recipes policy through the plugin, with no launcher.

The flags name the policy by its content, so compiler caches never return stale code. Give the first
set to every compile and, under LTO or with a tuned policy, the second to the link.

Example:
  CFLAGS="-Oz $(compiler-rl flags --policy_path tuned)"
  LDFLAGS="-fuse-ld=lld $(compiler-rl flags --policy_path tuned --link)"
"""

import shlex
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from compiler_rl import progress
from compiler_rl.advisors import route
from compiler_rl.advisors.plugin import library, loading
from compiler_rl.advisors.request import Flags
from compiler_rl.cli import options as cli_options
from compiler_rl.errors import InputError
from compiler_rl.launcher import link, policies
from compiler_rl.llvm import options, response, toolchain
from compiler_rl.policy import locate
from compiler_rl.storage import files


def define_flags(values: flags.FlagValues) -> None:
    text = "An exported policy, a run's --root_dir, the output of `tune`, or `pretrained`."
    flags.DEFINE_string("policy_path", locate.PRETRAINED, text, flag_values=values)
    flags.DEFINE_bool("link", False, "Print the link's flags instead.", flag_values=values)
    text = "Patterns, separated by spaces, of functions to leave to the heuristic."
    flags.DEFINE_string("exclude", "", text, flag_values=values)
    text = "Leave the functions that a profile shows to be hot to the heuristic."
    flags.DEFINE_bool("skip_hot", False, text, flag_values=values)
    text = "Make it an error if the source has changed since the policy was tuned."
    flags.DEFINE_bool("strict", False, text, flag_values=values)
    text = "A folder for the plugin and the policy that the flags name. Default: in the cache."
    cli_options.define_path(values, "output_path", text, required=False)
    text = "The clang of the build. Default: the newest on PATH."
    flags.DEFINE_string("clang_path", None, text, flag_values=values)


def run(values: flags.FlagValues) -> None:
    for name in policies.names(values.policy_path):
        if (found := locate.load(name)) and found.problem != policies.RECIPES:
            locate.check_problem(found, name, policies.INLINING)
    policy = next(iter(policies.named(values.policy_path)), None)
    if not policy or policy.is_plain:
        print()
        return
    if not policy.is_native or route.needs_channel(policy.metadata):
        raise InputError(
            f"The plugin cannot run {policy.name}: it is MLGO's, reads IR2Vec features, or was "
            "tuned over the channel. Build with compiler-rl-cc, or run `compiler-rl setup` and "
            "then `tune` again in the same folder."
        )
    if note := policy.withdrawal(strict=values.strict):
        progress.say(note)
    plugin = library.build(toolchain.find(values.clang_path))
    inliner = policy.inliner(
        tuple(values.exclude.split()), strict=values.strict, skip_hot=values.skip_hot
    )
    loads = loading.installed(plugin, inliner, values.output_path and Path(values.output_path))
    if not values.link:
        lto = bool(policy.metadata.get("lto"))
        words = [*options.joined(options.for_compile(policy.options, (), lto=lto)), *loads.compile]
    elif policy.metadata.get("lto", True):  # A network does not say what it is for.
        words = _for_link(options.for_link(_for_lto(policy, values.strict), (), lto=True), loads)
        words += options.through_driver(loads.link)
    else:
        words = _for_link(options.for_link(policy.options, (), lto=False), loads)
    print(shlex.join(words))


def _for_lto(policy: policies.Named, strict: bool) -> list[options.Option]:
    """LLVM's options would reach the functions that were compiled for speed too."""
    # A result that records its images was searched with that in mind.
    others = None if "images" in policy.metadata else policy.metadata.get("sources_for_speed")
    unfit = [each for each in policy.options if others and link.reaches_bitcode(each)]
    if others and unfit:
        names = ", ".join(each.name for each in unfit)
        cause = f"{others[0]} is not compiled for size, so LTO cannot take {names}."
        if strict:
            raise InputError(f"{cause} {policy.how_to_refresh}")
        progress.say(f"note: {cause} The flags go without that. {policy.how_to_refresh}")
    return [each for each in policy.options if each not in unfit]


def _for_link(tuned: Sequence[str], loads: Flags) -> list[str]:
    """A shell does not undo quotes in `$(...)`, so flags that need them go into a file."""
    if all(shlex.quote(word) == word for word in tuned):
        return options.through_driver(tuned)
    path = loading.folder_of(loads) / "link-options"
    files.write_bytes(path, response.join(tuned).encode())
    return options.through_driver([f"@{path}"])
