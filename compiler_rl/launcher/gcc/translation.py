"""The commands of clang and lld that do what a command of GCC does.

GCC itself is asked for its target, ABI, headers and libraries, so its specs and multilibs count.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl.errors import InputError
from compiler_rl.launcher.command import Command
from compiler_rl.llvm import cc1, process
from compiler_rl.llvm.link_inputs import Inputs

_SECONDS = 60
_DRIVER = re.compile(r"(.*-)?(gcc|g\+\+|cc|c\+\+)(-[\d.]+)?")
# These mean the same to clang, and say nothing about the target.
_WITH_VALUE = frozenset(
    {"-I", "-D", "-U", "-include", "-imacros", "-isystem", "-iquote", "-idirafter"}
    | {"-o", "-x", "-MF", "-MT", "-MQ"}
)
_SAME = re.compile(r"-([IDUMgox]|isystem|iquote|idirafter|W[pa],|f\w+-prefix-map=).*|-[cS]")
# Warnings, reports and hints to GCC's own optimiser. The program means the same without them.
_IDLE = re.compile(
    r"""-W(?![pa],).* | -Wa,-a.* | -save-temps.* | -mlibarch=.* | -misa-spec=.* | -mfpu=auto
    | -m(no-)?(thumb-interwork|sched-prolog|riscv-attribute)
    | -f(no-)?(
        (ipa|tree|sched|loop|graphite|diagnostics|dump|analyzer|lto|reorder|partial|devirtualize)\S*
        | message-length=.* | max-errors=.* | working-directory | cyclomatic-complexity
        | callgraph-info.* | fat-lto-objects | use-linker-plugin | move-loop-invariants
        | inline-(limit=.*|small-functions|functions-called-once) | conserve-stack | defer-pop
        | allow-store-data-races | printf-return-value | strict-volatile-bitfields | pch-preprocess
    )""",
    re.VERBOSE,
)
_RENAMED = {
    "-Os": "-Oz",  # It is clang's -Oz that puts size before all else.
    "-fno-tree-loop-distribute-patterns": "-fno-builtin",  # For a program's own memset.
}
_BY_MACRO = {"__SSP__": "-fstack-protector", "__SSP_STRONG__": "-fstack-protector-strong"}
_INTEGERS = re.compile(r"__(U?INT(_LEAST|_FAST)?(\d+|PTR|MAX)|WINT|SIG_ATOMIC)_(TYPE|MAX|MIN)__")
_STANDARDS = {"1990": "90", "1997": "98", "1999": "99", "2017": "17", "2020": "20", "2023": "23"}
# What clang would leave out in silence is an error. Its other warnings are not the build's.
_STRICTNESS = (
    "-Wno-everything", "-Werror=unknown-attributes", "-Werror=ignored-attributes",
    "-Werror=unknown-pragmas", "-Werror=ignored-pragmas", "-Werror=ignored-optimization-argument",
    "-Werror=unused-command-line-argument", "-Werror=option-ignored",
)  # fmt: skip
# lld searches archives again without being told, and refuses one group inside another.
_NOT_FOR_LLD = (
    "-fuse-ld=", "-fno-lto", "--no-warn-rwx-segment", "--warn-rwx-segment", "--start-group",
    "--end-group", "-(", "-)",
)  # fmt: skip


class Configuration(NamedTuple):
    """What GCC makes of a command's flags."""

    triple: str
    macros: Mapping[str, str]
    flags: Sequence[str]  # Of its compiler proper.
    includes: Sequence[str]


def is_gcc(program: str) -> bool:
    is_clang = "clang" in os.path.basename(os.path.realpath(program))
    return bool(_DRIVER.fullmatch(os.path.basename(program))) and not is_clang


def configuration(command: Command, directory: Path) -> Configuration:
    _, asked = _split(command)
    probe = [command.compiler, *asked, "-x", language(command), "-E", "-dM", "-v", os.devnull]
    done = process.run(["env", "LC_ALL=C", *probe], cwd=directory, timeout=_SECONDS)
    triple = re.search(r"^Target: (\S+)", done.stderr, re.MULTILINE)
    proper = re.search(r"^ .*/cc1(?:plus)? (.*)", done.stderr, re.MULTILINE)
    if not (triple and proper):
        raise InputError(f"{command.compiler} does not answer -v as GCC does.")
    folders = done.stderr.partition("<...> search starts here:\n")[2].partition("End of search")[0]
    flags = re.findall(r"(?<!\S)-(?:[fmO]\S*|std=\S+|ansi|pg|D ?\S+)", proper[1])
    return Configuration(
        triple[1],
        macros(done.stdout),
        [each.replace("-D ", "-D") for each in flags],
        [os.path.normpath(each.strip()) for each in folders.splitlines()],
    )


def macros(dump: str) -> dict[str, str]:
    return dict(re.findall(r"^#define (\S+) ?(.*)", dump, re.MULTILINE))


def language(command: Command) -> str:
    is_c = "++" not in os.path.basename(command.compiler) and command.sources[0].endswith(".c")
    return cc1.value_of(command.arguments, "-x") or ("c" if is_c else "c++")


def for_compile(command: Command, clang: str, directory: Path) -> list[str]:
    found, (same, _) = configuration(command, directory), _split(command)
    mode = ["--driver-mode=g++"] * ("++" in os.path.basename(command.compiler))
    # Clang's own headers take the place of GCC's, so that the others can lead to them.
    own = [n for n, each in enumerate(found.includes) if os.path.isfile(f"{each}/stdint-gcc.h")]
    cut = own[0] if own else len(found.includes)
    before = [*found.includes[:cut], *[str(Path(__file__).with_name("include"))] * bool(own)]
    includes = [
        *(f"-isystem{each}" for each in before),
        *(f"-idirafter{each}" for each in found.includes[cut:]),
    ]
    flags = [*_defaults(found), *_carried(found)]
    return [clang, *mode, *flags, *same, "-nostdlibinc", *includes, *_STRICTNESS]


def for_link(command: Command, lld: str, directory: Path) -> list[str]:
    """`command` runs GCC or its linker, and compiles nothing."""
    linker, arguments = command.compiler, command.arguments
    if not command.is_linker:
        asked = [command.compiler, *arguments, "-fno-lto", "-fno-use-linker-plugin", "-###"]
        lines = process.run(asked, cwd=directory, timeout=_SECONDS).stderr.splitlines()
        linker, *arguments = shlex.split([each for each in lines if each.startswith(" ")][-1])
    kept, inputs = cc1.without(arguments, (), _NOT_FOR_LLD), Inputs(arguments, directory)
    # lld's defaults differ from GNU ld's here. GCC folds equal functions by itself.
    usual = ["--icf=safe", *["--relax-gp"] * ("riscv" in linker)]
    if re.search(r"none-eabi|-elf\b", linker):
        if not inputs.values("script"):
            raise InputError(
                f"The link of {command.outputs()[0]} relies on GNU ld's built-in linker script, "
                "which lld lacks. Save the one that `ld --verbose` prints, and give it with -T."
            )
        usual += ["-z", "norelro", "--target2=rel"]
    return [lld, *usual, *kept]


def for_either_linker(command: Command) -> list[str]:
    """For a compile that stays GCC's. lld cannot read what GCC leaves to its own LTO."""
    return command.with_flags(["-ffat-lto-objects"] * bool(command.lto))


def _split(command: Command) -> tuple[list[str], list[str]]:
    """The arguments that clang takes as they are, and those that GCC is asked about."""
    same, asked = [], []
    words = iter(command.arguments)
    for word in words:
        if word in _WITH_VALUE:
            same += [word, next(words, "")]
        elif word.startswith(("-W", "-save-temps")) and _IDLE.fullmatch(word):
            continue
        elif word in command.sources or _SAME.fullmatch(word):
            same.append(word)
        else:
            asked.append(word)
    return same, asked


def _defaults(found: Configuration) -> Iterator[str]:
    """What GCC does without being told."""
    given, triple = found.macros, found.triple
    yield f"--target={re.sub('^riscv64', 'riscv' + given.get('__riscv_xlen', ''), triple)}"
    kind = "c++" if "__cplusplus" in given else "c"
    year = given.get("__cplusplus", given.get("__STDC_VERSION__", "1990"))[:4]
    yield f"-std={kind.replace('c', 'gnu')}{_STANDARDS.get(year, year[2:])}"
    yield from ["-ffp-contract=off"] * ("__STRICT_ANSI__" in given)
    yield from ["-fomit-frame-pointer"] * ("__OPTIMIZE__" in given)
    yield from ["-fcommon"] * (int(given["__GNUC__"]) < 10 and kind == "c")
    yield "-fPIE" if "__PIE__" in given else "-fPIC" if "__PIC__" in given else "-fno-pic"
    yield "-funsigned-char" if "__CHAR_UNSIGNED__" in given else "-fsigned-char"
    yield from (flag for macro, flag in _BY_MACRO.items() if macro in given)
    if "_FORTIFY_SOURCE" in given:
        yield f"-D_FORTIFY_SOURCE={given['_FORTIFY_SOURCE']}"
    if "__arm__" in given:
        yield "-fshort-enums" if given["__ARM_SIZEOF_MINIMAL_ENUM"] == "1" else "-fno-short-enums"
        yield f"-m{'' if '__ARM_FEATURE_UNALIGNED' in given else 'no-'}unaligned-access"
        yield from ("-meabi", "gnu")  # A program's own library has memcpy, but no __aeabi_memcpy.
    # On bare metal GCC's int32_t is a long, which C++ names and overloads tell from an int.
    for name in filter(_INTEGERS.fullmatch, sorted(given)):
        yield from (f"-U{name}", f"-D{name}={given[name]}")


def _carried(found: Configuration) -> Iterator[str]:
    """Clang refuses any of these that it cannot honour."""
    is_arm = "__arm__" in found.macros
    has_cpu = any(each.startswith("-mcpu=") for each in found.flags)
    for flag in found.flags:
        if flag in _RENAMED:
            yield _RENAMED[flag]
        elif re.fullmatch(r"-flto(=.*)?", flag) or flag == "-fno-lto":
            yield flag.partition("=")[0]
        elif flag.startswith("-march=") and is_arm and has_cpu:
            continue  # GCC derives it, and spells the FPU in its own way.
        elif flag.startswith("-mtune=") and "__riscv" in found.macros:
            continue
        elif not _IDLE.fullmatch(flag):
            yield flag
