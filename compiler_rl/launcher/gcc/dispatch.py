"""Which of a build's commands of GCC go to clang and lld."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from compiler_rl.errors import InputError
from compiler_rl.launcher import command as command_line
from compiler_rl.launcher.command import Command
from compiler_rl.launcher.gcc import translation
from compiler_rl.launcher.link_contents import Contents
from compiler_rl.launcher.policies import Named
from compiler_rl.llvm import cc1, toolchain, wrappers

_ASSEMBLY = (".s", ".S", ".sx")


def applies_to(command: Command) -> bool:
    is_gnu_ld = command.is_linker and not command.is_lld
    return is_gnu_ld or translation.is_gcc(wrappers.behind(command.compiler))


def translated(command: Command, result: Named) -> Command:
    """A source that the result does not have stays GCC's, and so does a link of only such."""
    here = Path.cwd()
    if len(command.sources) + command.links > 1:
        sys.exit(_in_steps(command))
    if not command.links:
        if not result.is_for_source(command.sources[0], command.outputs()[0]):
            return command_line.parse(translation.for_either_linker(command))
        clang = translation.for_compile(command, str(_llvm(result).clang), here)
        return command_line.parse([*command.words[: len(command.wrappers)], *clang])
    is_tuned = result.is_for_output(command.outputs()[0])
    if not (is_tuned or _reads_bitcode(command)):
        return command
    return command_line.parse(
        translation.for_link(command, str(_llvm(result).tool("ld.lld")), here)
    )


def _llvm(result: Named) -> toolchain.Toolchain:
    major = int(str(result.metadata["llvm_version"]).partition(".")[0])
    named = os.environ.get(toolchain.CLANG_VARIABLE) or shutil.which(f"clang-{major}")
    try:
        return toolchain.find(named, major)
    except InputError as error:
        raise InputError(f"{result.name} builds with clang in place of GCC. {error}") from None


def _reads_bitcode(link: Command) -> bool:
    return any(each.is_bitcode for each in Contents(link).objects)


def _in_steps(command: Command) -> int:
    """Runs the launcher for each source by itself, and then for the link."""
    from compiler_rl.storage import scratch

    assembly = [w for w in command.arguments if w.endswith(_ASSEMBLY) and w[0] != "-"]
    sources, start = [*command.sources, *assembly], [sys.argv[0], command.compiler]
    flags = [word for word in cc1.without(command.arguments, {"-o"}) if word not in sources]
    flags = [word for word in flags if word not in command.link_inputs or word[0] == "-"]
    if not command.links:
        return max(subprocess.call([*start, *flags, each]) for each in sources)
    with scratch.directory() as folder:
        objects = {s: f"{folder}/{n}-{os.path.basename(s)}.o" for n, s in enumerate(sources)}
        for source, made in objects.items():
            if status := subprocess.call([*start, *flags, "-c", source, "-o", made]):
                return status
        return subprocess.call([*start, *(objects.get(w, w) for w in command.arguments)])
