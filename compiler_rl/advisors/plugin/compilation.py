"""Compiling the plugin with the clang that will load it, and trying it out."""

import os
import re
from pathlib import Path

from compiler_rl.advisors.plugin import records, settings
from compiler_rl.advisors.plugin.compiled import Plugin
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.storage import scratch

_OLDEST_MAJOR = 19
_TIMEOUT_SECONDS = 1800
_WITHOUT = "Without the plugin, policies still work through LLVM's channel, only more slowly."

# LLVM's symbols come from the program that loads the plugin. Binding them all at once makes a
# missing one an error of loading, and not a crash in the middle of some later compile.
_LINK_FLAGS = ("-shared", "-s", "-Wl,-z,now,-Bsymbolic-functions,--as-needed")

# Stands in for the plugin without needing a header: it only loads if clang exports LLVM's symbols.
_PROBE = b"""
extern char key __asm__("_ZN4llvm27PluginInlineAdvisorAnalysis3KeyE");
void *probe = &key;
"""

_SAMPLE = b"""
__attribute__((weak)) int other(int x) { return x; }
static int twice(int x) { return other(x) + other(x + 1); }
int sample(int x) { return twice(x) * twice(x + 2); }
"""


def prerequisites(toolchain: Toolchain) -> Path:
    """The folder with the headers of this very LLVM. Takes a moment, unlike compiling the plugin.

    Raises `InputError`, with the cause and the fix, if this toolchain cannot have the plugin.
    """
    if toolchain.major < _OLDEST_MAJOR:
        raise InputError(
            f"The plugin needs LLVM {_OLDEST_MAJOR} or newer, and {toolchain.clang} is "
            f"{toolchain.version}. Name a newer clang with --clang_path."
        )
    # Before the headers, as getting them is in vain if the plugin could not be loaded.
    _require_loading(toolchain)
    _require_no_wrapper(toolchain)
    return _headers(toolchain)


def _require_loading(toolchain: Toolchain) -> None:
    clang = str(toolchain.clang)
    with scratch.directory() as folder:
        probe = folder / "probe.so"
        linking = [clang, "-xc", "-", "-fPIC", "-nostdlib", *_link_flags(toolchain)]
        loading = [clang, f"-fplugin={probe}", "-fsyntax-only", "-xc", os.devnull]
        try:
            process.run([*linking, "-o", str(probe)], stdin=_PROBE, timeout=_TIMEOUT_SECONDS)
        except ToolError as error:
            raise _cannot_compile(toolchain, error) from None
        try:
            process.run(loading, timeout=_TIMEOUT_SECONDS)
        except ToolError as error:
            raise _cannot_load(clang, error.cause) from None


def _require_no_wrapper(toolchain: Toolchain) -> None:
    """A plugin is filed under its clang's file, and would outlive an upgrade behind a wrapper."""
    real = toolchain.clang.resolve()
    with real.open("rb") as file:
        is_script = file.read(2) == b"#!"
    if is_script or not any(name in real.name for name in ("clang", "llvm")):
        raise InputError(
            f"{toolchain.clang} is a wrapper around clang, and the plugin must be made for clang "
            f"itself. Name that with --clang_path, and in your build. {_WITHOUT}"
        )


def _headers(toolchain: Toolchain) -> Path:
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
    command += ["-iquote", str(source), f"-I{include}", *_link_flags(toolchain)]
    try:
        process.run(
            [*command, "-", "-o", str(output)], stdin=unit.encode(), timeout=_TIMEOUT_SECONDS
        )
    except ToolError as error:
        raise _cannot_compile(toolchain, error) from None


def verify(toolchain: Toolchain, plugin: Plugin) -> None:
    """Raises `InputError` unless clang, and lld if there is one, consult `plugin`."""
    with scratch.directory() as folder:
        bitcode = str(folder / "sample.o")
        compiling = [str(toolchain.clang), "-Oz", "-flto", "-fPIC", "-c", "-xc", "-", "-o", bitcode]
        _try(compiling, "-fpass-plugin=", plugin, folder / "compile")
        if linker := _linker(toolchain):
            linking = [str(linker), "-shared", bitcode, "-o", os.devnull]
            _try(linking, "--load-pass-plugin=", plugin, folder / "link")


def works(toolchain: Toolchain, plugin: Plugin) -> bool:
    """False if `plugin` was damaged in the cache, or LLVM's libraries have changed under it."""
    try:
        verify(toolchain, plugin)
    except InputError:
        return False
    return True


def _try(command: list[str], flag: str, plugin: Plugin, folder: Path) -> None:
    attached = settings.attach(plugin, folder, records="records")
    try:
        process.run([*command, f"{flag}{attached}"], stdin=_SAMPLE, timeout=_TIMEOUT_SECONDS)
        if any(stream.decisions for stream in records.read(folder / "records")):
            return
        cause = "it never asked for a decision"
    except ToolError as error:
        cause = error.cause
    raise _cannot_load(command[0], cause)


def _cannot_load(program: str, cause: str) -> InputError:
    return InputError(
        f"{program} cannot load pass plugins ({cause}). Use an LLVM that was built with "
        f"plugin support, such as apt's or conda-forge's. {_WITHOUT}"
    )


def _cannot_compile(toolchain: Toolchain, error: ToolError) -> InputError:
    return InputError(
        f"{toolchain.clang} cannot compile the plugin ({error.cause}). It must be able to "
        "build and link C++ for this machine: install g++, or use LLVM 19 or 22 from apt or "
        f"conda-forge. {_WITHOUT}"
    )


def _link_flags(toolchain: Toolchain) -> list[str]:
    linker = _linker(toolchain)
    return [*_LINK_FLAGS, f"--ld-path={linker}"] if linker else [*_LINK_FLAGS]


def _linker(toolchain: Toolchain) -> Path | None:
    """Only the lld beside clang is surely of the same LLVM."""
    beside = toolchain.clang.resolve().with_name("ld.lld")
    return beside if beside.exists() else None
