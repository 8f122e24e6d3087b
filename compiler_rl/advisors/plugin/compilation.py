"""Compiling the plugin with the clang that will load it, and trying it out."""

import os
import re
from pathlib import Path

from compiler_rl.advisors.plugin import records, settings
from compiler_rl.advisors.plugin.library import Plugin
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import Toolchain

_OLDEST_MAJOR = 19
_TIMEOUT_SECONDS = 1800
_WITHOUT = "Without the plugin, policies still work through LLVM's channel, only more slowly."

# LLVM's symbols come from the program that loads the plugin. Binding them all at once makes a
# missing one an error of loading, and not a crash in the middle of some later compile.
_LINK_FLAGS = ("-shared", "-s", "-Wl,-z,now,-Bsymbolic-functions,--as-needed")

_SAMPLE = b"""
__attribute__((weak)) int other(int x) { return x; }
static int twice(int x) { return other(x) + other(x + 1); }
int sample(int x) { return twice(x) * twice(x + 2); }
"""


def headers(toolchain: Toolchain) -> Path:
    """The folder with the headers of this very LLVM. Raises `InputError` if there is none."""
    if toolchain.major < _OLDEST_MAJOR:
        raise InputError(
            f"The plugin needs LLVM {_OLDEST_MAJOR} or newer, and {toolchain.clang} is "
            f"{toolchain.version}. Name a newer clang with --clang_path."
        )
    folder = toolchain.clang.resolve().parent.parent / "include"
    try:
        text = (folder / "llvm" / "Config" / "llvm-config.h").read_text(errors="replace")
    except OSError:
        text = ""
    found = re.search(r'LLVM_VERSION_STRING "([\d.]+)', text)
    if not found or found[1] != toolchain.version:
        has = f"has those of LLVM {found[1]}" if found else "does not have them"
        raise InputError(
            f"The plugin needs the headers of LLVM {toolchain.version}, and {folder} {has}. "
            f"Install them with `sudo apt-get install llvm-{toolchain.major}-dev` on Debian or "
            f"Ubuntu, or as `llvmdev={toolchain.version}` from conda-forge, and run "
            f"`compiler-rl setup`. {_WITHOUT}"
        )
    return folder


def compile_source(toolchain: Toolchain, source: Path, include: Path, output: Path) -> None:
    """Compiles all files as one, since nearly all the time goes into LLVM's headers."""
    unit = "".join(f'#include "{path.name}"\n' for path in sorted(source.glob("*.cpp")))
    command = [str(toolchain.clang), "--driver-mode=g++"]
    command += (source / "compile_flags.txt").read_text().split()
    command += ["-iquote", str(source), f"-I{include}", *_LINK_FLAGS, "-", "-o", str(output)]
    if linker := _linker(toolchain):
        command.append(f"--ld-path={linker}")
    try:
        process.run(command, stdin=unit.encode(), timeout=_TIMEOUT_SECONDS)
    except ToolError as error:
        raise InputError(
            f"{toolchain.clang} cannot compile the plugin ({error.cause}). It must be able to "
            "build C++ for this machine: install g++, or use LLVM 19 or 22 from apt or "
            f"conda-forge. {_WITHOUT}"
        ) from None


def verify(toolchain: Toolchain, plugin: Plugin, folder: Path) -> None:
    """Raises `InputError` unless clang, and lld if there is one, consult `plugin`."""
    bitcode = str(folder / "sample.o")
    compiling = [str(toolchain.clang), "-Oz", "-flto", "-fPIC", "-c", "-xc", "-", "-o", bitcode]
    _try(compiling, "-fpass-plugin=", plugin, folder / "compile")
    if linker := _linker(toolchain):
        linking = [str(linker), "-shared", bitcode, "-o", os.devnull]
        _try(linking, "--load-pass-plugin=", plugin, folder / "link")


def _try(command: list[str], flag: str, plugin: Plugin, folder: Path) -> None:
    attached = settings.attach(plugin, folder, records="records")
    try:
        process.run([*command, f"{flag}{attached}"], stdin=_SAMPLE, timeout=_TIMEOUT_SECONDS)
        if any(stream.decisions for stream in records.read(folder / "records")):
            return
        cause = "it never asked for a decision"
    except ToolError as error:
        cause = error.cause
    raise InputError(
        f"{command[0]} cannot load pass plugins ({cause}). Use an LLVM that was built with "
        f"plugin support, such as apt's or conda-forge's. {_WITHOUT}"
    )


def _linker(toolchain: Toolchain) -> Path | None:
    """Only the lld beside clang is surely of the same LLVM."""
    beside = toolchain.clang.resolve().with_name("ld.lld")
    return beside if beside.exists() else None
