"""Links: whether a policy has a say in one, and what lld must be told.

Only the linker knows all its inputs, so nothing is guessed from the command line. The plugin is
simply handed to it. For the channel, which must be set up for the kind of LTO, lld is asked first.
"""

import functools
import itertools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl.advisors import route
from compiler_rl.errors import InputError
from compiler_rl.launcher import driver, notes, policies
from compiler_rl.launcher.command import Command
from compiler_rl.launcher.link_contents import Contents
from compiler_rl.launcher.plan import Plan, note_other_level
from compiler_rl.launcher.policies import Named
from compiler_rl.llvm import cc1, lld, options
from compiler_rl.policy import withdrawn


class _Bitcode(NamedTuple):
    lto: str
    for_size: int  # Numbers of functions.
    for_speed: int


def add_to(plan: Plan, named: Sequence[Named], contents: Contents, *, strict: bool) -> None:
    """Extends `plan` to the link of its command."""
    command, linker, arguments = plan.command, contents.linker, contents.arguments
    if strict:
        _check_tuned(named, command, linker, arguments)
    chosen = [option for policy in named for option in policy.options]
    if lld.is_elf_lld(linker):
        fitting = (_fitting_options(policy, plan, contents, strict=strict) for policy in named)
        flags = options.for_link(itertools.chain(*fitting), arguments, lto=True)
        plan.option_flags = plan.option_flags._replace(link=flags)
    elif options.for_link(chosen, arguments, lto=False):
        notes.say_once("linker options", f"note: the tuned flags for lld do not fit {linker}.")
    if not lld.is_lld(linker) and not command.lto:
        return  # Other linkers read no bitcode unless the driver gives them LLVM's own plugin.
    if any(word.startswith("--thinlto-distributor") for word in arguments):
        cause = "a ThinLTO distributor runs this link's compiles, so no policy decides in them."
        notes.say_once("distributor", f"note: {cause}")
        return
    if plan.plugin and len(named) == 1 and named[0].is_native and _is_clangs_lld(command, linker):
        plan.policies[policies.INLINING], plan.advises_link = named[0], True
        return
    if not (found := _find_bitcode(command)):
        return
    if not (named := [each for each in named if each.late or not each.skips_link]):
        return
    advising = [each for each in named if _applies(each, found)]
    if not advising:
        level = "-Oz" if found.for_size > found.for_speed else "-O2"
        note_other_level(named, "the code in this link", level)
        return
    if not lld.is_lld(linker):
        raise InputError(
            f"This is an LTO link, and {linker} cannot consult a policy. Add -fuse-ld=lld (for "
            "ELF, Mach-O or WebAssembly), or link without compiler-rl-cc."
        )
    if plan.plugin and not _is_clangs_lld(command, linker):
        if route.forced():
            raise InputError(
                f"{linker} cannot load the plugin, as it is not the ELF linker beside "
                f"{command.compiler}. Link with that one, or unset {route.VARIABLE}."
            )
        plan.plugin = None
    plan.policies |= {each.problem_name: each for each in advising}
    plan.lto, plan.advises_link = found.lto, True


def _fitting_options(
    policy: Named, plan: Plan, contents: Contents, *, strict: bool
) -> list[options.Option]:
    """LLVM's options reach every function of an LTO link, whichever compile it came from."""
    if not (for_llvm := list(filter(reaches_bitcode, policy.options))):
        return list(policy.options)
    command, unfit = plan.command, for_llvm
    bitcode = [each for each in contents.objects if each.is_bitcode]
    own = command.sources if command.lto else []
    others = itertools.chain(
        own if policy.problem_name not in plan.policies else (),
        (e.name for e in bitcode if not e.is_from(policy.digest) and contents.is_linked(e)),
    )
    if other := next(others, None):
        cause = f"was not compiled for size with {policy.name}"
    else:
        unfit = withdrawn.unfit(for_llvm, ["-fcf-protection"], "")
        tracked = itertools.chain(
            own if withdrawn.unfit(unfit, command.arguments, "") else (),
            (e.name for e in bitcode if unfit and e.has_landing_pads and contents.is_linked(e)),
        )
        other, cause = next(tracked, None), "was compiled with -fcf-protection"
    if not other:
        return list(policy.options)
    cause = f"{other} {cause}, so LTO cannot take {', '.join(each.name for each in unfit)}."
    fix = f"Compile it as it was tuned, or else the result is stale. {policy.how_to_refresh}"
    if strict:
        raise InputError(f"{cause} {fix}")
    notes.say(f"note: {cause} The link goes on without that. {fix}")
    return [each for each in policy.options if each not in unfit]


def reaches_bitcode(option: options.Option) -> bool:
    return option.stage != options.LINKER or any(
        flag.lstrip("-").startswith(("lto-", "mllvm", "plugin-opt")) for flag in option.flags
    )


def is_thin(command: Command) -> bool:
    found = _find_bitcode(command)
    return bool(found and found.lto == "thin")


def _check_tuned(
    named: Sequence[Named], command: Command, linker: str, arguments: Sequence[str]
) -> None:
    """Raises `InputError` if this link would leave out a part of a tuned result."""
    for policy in named:
        if not policy.is_tuned:
            continue
        if options.for_link(policy.options, arguments, lto=False) and not lld.is_elf_lld(linker):
            cause = f"its flags are for lld, and this link uses {linker}"
        elif policy.metadata.get("lto") and not _find_bitcode(command):
            cause = "it was tuned with LTO, and this link has no bitcode"
        else:
            continue
        raise InputError(
            f"{policy.name} does not apply to the link of {command.outputs()[0]}: {cause}. Build "
            "with the flags that were tuned, or unset COMPILER_RL_STRICT."
        )


def cache_directory(command: Command, digest: str) -> tuple[str, Path] | None:
    """A ThinLTO cache for this policy alone, inside the user's, and the flag that names one."""
    cache = lld.cache_directory(driver.link_command(command))
    return (cache[0], Path(cache[1], f"compiler-rl-{digest}")) if cache else None


def _applies(policy: Named, found: _Bitcode) -> bool:
    """The inliner can be advised function by function, but the register allocator cannot."""
    if policy.problem_name == policies.INLINING:
        return bool(found.for_size if "-Oz" in policy.levels else found.for_speed)
    return ("-Oz" if found.for_size > found.for_speed else "-O2") in policy.levels


def _is_clangs_lld(command: Command, linker: str) -> bool:
    """Only the ELF lld beside clang takes the plugin that was compiled for that clang."""
    paths = (shutil.which(each) or each for each in (linker, command.clang_path))
    return (
        lld.is_elf_lld(linker) and len({os.path.dirname(os.path.realpath(p)) for p in paths}) == 1
    )


@functools.cache
def _find_bitcode(command: Command) -> _Bitcode | None:
    """What the link optimises. None if it optimises nothing."""
    from compiler_rl.advisors.channel import link_survey

    linker, *arguments = driver.link_command(command)
    if any("thinlto-index-only" in word for word in arguments):
        return None  # Distributed ThinLTO optimises in later compiles.
    if not lld.is_lld(linker):  # Its flags are much like lld's.
        linker = str(driver.llvm(command).tool("ld.lld"))
    # The objects of this command's own sources do not exist yet.
    unmade = {cc1.value_of(job, "-o") for job in driver.commands(command)[:-1]}
    kept = [word for word in lld.without_side_effects(arguments) if word not in unmade]
    found = link_survey.survey([linker, *kept], partial=bool(unmade))
    for_size, for_speed = len(found.for_size), len(found.for_speed)
    lto = "full" if link_survey.FULL_LTO_MODULE in found.modules else "thin"
    if command.sources and command.lto:
        own_is_for_size = command.level in cc1.SIZE_LEVELS
        return _Bitcode(command.lto, for_size + own_is_for_size, for_speed + (not own_is_for_size))
    return _Bitcode(lto, for_size, for_speed) if for_size + for_speed else None
