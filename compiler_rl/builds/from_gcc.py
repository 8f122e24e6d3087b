"""Carrying a build for GCC over to clang and lld, source by source."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compiler_rl import progress
from compiler_rl.builds import layouts
from compiler_rl.builds.invocation import Invocation, normal, own_folder, without_files
from compiler_rl.corpus import module_files
from compiler_rl.errors import ToolError
from compiler_rl.launcher import command as command_line
from compiler_rl.launcher.gcc import translation
from compiler_rl.llvm import ar, process
from compiler_rl.llvm.link_inputs import Inputs
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.search import kept
from compiler_rl.storage import files, scratch

# Code of both compilers is linked together, so they must agree on all of these.
_ABI = re.compile(
    r"__(SIZEOF_(INT|LONG|LONG_LONG|POINTER|DOUBLE|LONG_DOUBLE|WCHAR_T)|BYTE_ORDER|CHAR_UNSIGNED"
    r"|SIZE_TYPE|PTRDIFF_TYPE|thumb|thumb2)__"
    r"|__ARM_(ARCH|FP|PCS_VFP|SIZEOF_MINIMAL_ENUM|FEATURE_(DSP|MVE|CMSE))"
    r"|__riscv_(xlen|flen|compressed|mul|atomic|abi_rve|float_abi_\w+)"
)
_HALF_PRECISION = 2  # GCC only tells of it with -mfp16-format.


@dataclasses.dataclass(frozen=True)
class Translation:
    toolchain: Toolchain
    workers: int
    keep: Sequence[str] = ()  # Patterns. The sources that match stay GCC's.

    def of(
        self, name: str, steps: Sequence[Invocation], link: Invocation
    ) -> tuple[list[Invocation], Invocation]:
        """The compiles that clang can take over, and lld's link of those and the others."""
        single = [each for step in steps for each in _one_by_one(step)]
        with ThreadPoolExecutor(self.workers) as pool:
            tried = list(pool.map(self._carried, single))
        fattened = {}
        for step, found in zip(single, tried, strict=True):
            if isinstance(found, str):
                progress.say(f"GCC still compiles {step.parsed.sources[0]} of {name}: {found}.")
                if step.parsed.lto and step.outputs[0].is_file():
                    fattened[step.outputs[0].read_bytes()] = _fat_object(step)
        if not link.is_clang:
            lld = str(self.toolchain.tool("ld.lld"))
            words = translation.for_link(link.parsed, lld, link.directory)
            link = dataclasses.replace(link, words=tuple(words))
        carried = [each for each in tried if isinstance(each, Invocation)]
        return carried, _reading(link, fattened) if fattened else link

    def _carried(self, step: Invocation) -> Invocation | str:
        """Or else why it cannot be."""
        if step.is_clang:
            return step
        source = normal(step.directory / step.parsed.sources[0])
        if any(kept.names_file(each, str(source)) for each in self.keep):
            return "--keep names it"
        try:
            words = translation.for_compile(step.parsed, str(self.toolchain.clang), step.directory)
            clangs = dataclasses.replace(step, words=tuple(words))
            return _other_abi(step, clangs) or self._other_layout(step, clangs) or clangs
        except ToolError as error:
            if error.is_from_full_disk:
                raise
            return f"clang says `{error.cause.rpartition('error: ')[2]}`"

    def _other_layout(self, *steps: Invocation) -> str | None:
        """Both make machine code, as that is when assembly is found to be wrong."""
        found = []
        with scratch.directory() as folder:
            for step in steps:
                more = ["-w"] if step is steps[0] else ["-glldb"]
                flags = [*without_files(step), *more, "-gdwarf-5", "-g2", "-fno-lto"]
                _run(step, *flags, "-o", str(folder / "object.o"))
                found.append(layouts.read(self.toolchain, folder / "object.o"))
        return next(
            (f"clang lays out {name} otherwise" for name in layouts.differing(*found)), None
        )


def _run(step: Invocation, *arguments: str) -> str:
    command = [step.words[0], *arguments]
    return process.run(command, cwd=step.directory, timeout=module_files.TIMEOUT_SECONDS).stdout


def _one_by_one(step: Invocation) -> list[Invocation]:
    sources = step.parsed.sources
    return [
        dataclasses.replace(
            step, words=tuple(w for w in step.words if w == own or w not in sources)
        )
        for own in sources
    ]


def _other_abi(gccs: Invocation, clangs: Invocation) -> str | None:
    wanted = translation.configuration(gccs.parsed, gccs.directory).macros
    flags = [each for each in without_files(clangs) if each not in gccs.parsed.sources]
    language = ("-x", translation.language(gccs.parsed))
    dump = _run(clangs, *flags, "-Qunused-arguments", *language, "-E", "-dM", os.devnull)
    given = translation.macros(dump)
    for name in filter(_ABI.fullmatch, sorted({*wanted, *given})):
        if len({_value(name, each.get(name, "0")) for each in (wanted, given)}) > 1:
            return (
                f"{name} is {wanted.get(name, 'unset')}, but for clang {given.get(name, 'unset')}"
            )
    return None


def _value(name: str, text: str) -> int | str:
    ignored = _HALF_PRECISION if name == "__ARM_FP" else 0
    return int(text, 0) & ~ignored if text[:1].isdigit() else text


def _fat_object(step: Invocation) -> bytes:
    words = command_line.parse([step.words[0], *without_files(step)])
    with scratch.directory() as folder:
        _run(step, *translation.for_either_linker(words)[1:], "-o", str(folder / "object.o"))
        return (folder / "object.o").read_bytes()


def _reading(link: Invocation, replacements: Mapping[bytes, bytes]) -> Invocation:
    """`link`, with copies of the objects and archives that hold one of the contents to replace."""
    moved, folders = {}, []
    for name, path in Inputs(link.words[1:], link.directory).files.items():
        members = list(ar.members(path))
        if any(content in replacements for _, content in members):
            content = ar.pack((n, replacements.get(each, each)) for n, each in members)
        elif members or not (content := replacements.get(path.read_bytes(), b"")):
            continue
        copy: Path = own_folder(normal(path)) / path.name
        files.write_bytes(copy, content, durable=False)
        moved[name] = str(copy)
        folders += [f"-L{copy.parent}"] * (name not in link.words)
    program, *arguments = link.words
    return dataclasses.replace(
        link, words=(program, *folders, *(moved.get(w, w) for w in arguments))
    )
