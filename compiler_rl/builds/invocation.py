"""One run of a compiler or linker in a build, as it would be without launchers and caches."""

import dataclasses
import functools
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_rl.corpus import compile_commands, link_command, module_cache, policy_flags, shell
from compiler_rl.errors import InputError
from compiler_rl.launcher import command as command_line
from compiler_rl.llvm import cc1, lld, response, toolchain, wrappers
from compiler_rl.storage import cache

_LAUNCHER = "compiler-rl-cc"
_RESULT_MACRO = "-DCOMPILER_RL_RESULT="  # See use.cmake.
_PARTIAL = frozenset({"-r", "-Wl,-r", "--relocatable", "-relocatable"})
_FILE_FLAGS = ("-o", "--output", "-MF", "-MT", "-MQ", "-MJ", "--serialize-diagnostics")
_FILE_PREFIXES = (
    "-MD", "-MMD", "-MP", "-MF", "-MT", "-MQ", "-MJ", "-Wp,-M", "--output=", "-save-temps",
    "--save-temps", "-ftime-trace", "-foptimization-record-file",
)  # fmt: skip
_SHARED = frozenset({"-shared", "--shared", "-Bshareable", "-Wl,-shared"})


@dataclasses.dataclass(frozen=True)
class Invocation:
    directory: Path
    words: tuple[str, ...]  # The program first, and no response file.
    has_policy: bool  # Whether the build ran it with one.
    is_from_path: bool = False  # Whether the build is known to look for the program on PATH.

    @functools.cached_property
    def parsed(self) -> command_line.Command:
        return command_line.parse(list(self.words))

    @property
    def is_linker(self) -> bool:
        return link_command.is_linker(os.path.basename(self.words[0]))

    @property
    def is_clang(self) -> bool:
        try:
            return not self.is_linker and bool(toolchain.identify(self.words[0]))
        except InputError:
            return False

    @property
    def compiles(self) -> bool:
        """Whether it only compiles, and leaves the link to another command."""
        return not self.is_linker and self.parsed.makes_code and not self.parsed.links

    @property
    def links(self) -> bool:
        """Whether it makes a program or a shared library."""
        if not _PARTIAL.isdisjoint(self.words):
            return False
        if self.is_linker:
            return bool(lld.output(self.words))
        has_input = self.parsed.sources or self.parsed.link_inputs
        return bool(self.parsed.makes_code and self.parsed.links and has_input)

    @property
    def is_shared(self) -> bool:
        return not _SHARED.isdisjoint(self.words)

    @property
    def output_names(self) -> list[str]:
        """As the command spells them."""
        return [lld.output(self.words) or "a.out"] if self.is_linker else self.parsed.outputs()

    @property
    def outputs(self) -> tuple[Path, ...]:
        return tuple(normal(self.directory / name) for name in self.output_names)


def without_files(step: Invocation) -> list[str]:
    """The arguments of a compile without any policy, and without those that name what it writes."""
    plain = policy_flags.removed(step.words[1:], step.directory).arguments
    joined = f"-o{step.parsed.output}"
    return [word for word in cc1.without(plain, _FILE_FLAGS, _FILE_PREFIXES) if word != joined]


def normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def own_folder(output: Path) -> Path:
    """A folder in the cache, for what stands in for this file of the build."""
    folder = cache.directory() / "objects" / module_cache.key(str(output))[:16]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def of_words(words: Sequence[str], directory: Path, path: str | None = None) -> Invocation | None:
    """None unless `words` run a compiler or a linker. `path` is the build's own PATH."""
    rest = compile_commands.without_wrappers(list(words))
    if rest[1:3] == ["-E", "__run_co_compile"] and "--" in rest:  # CMake with clang-tidy.
        rest = compile_commands.without_wrappers(rest[rest.index("--") + 1 :])
    if not rest or not _is_tool(rest[0]) or rest[1:2] in (["-cc1"], ["-cc1as"]):
        return None
    before = words[: len(words) - len(rest)]
    arguments = response.expand_all(rest[1:], directory)
    is_linker = link_command.is_linker(os.path.basename(rest[0]))
    plain = policy_flags.removed(arguments, directory, is_lld=is_linker)
    program, is_shim = _program(rest[0], directory, path)
    launched = is_shim or any(_LAUNCHER in word for word in before)
    has_policy = plain.had_policy or (launched and "COMPILER_RL_POLICY=default" not in before)
    # Extraction removes the flags of a policy itself, and knows which of them it cannot tell apart.
    kept = [word for word in arguments if not word.startswith(_RESULT_MACRO)]
    return Invocation(directory, (program, *kept), has_policy)


def of_line(line: str, directory: Path) -> Iterator[Invocation]:
    """Those in one line of a build tool's, which is shell text."""
    try:
        commands = shell.commands(line)
    except ValueError:
        return  # A custom step may use syntax that a compile or link never does.
    for command in commands:
        words = [word.text for word in command.words]
        if words[:1] == ["cd"] and len(words) == 2:
            directory = directory / words[1]
        elif found := of_words(words, directory) or _behind_launcher(words, directory):
            yield found


def _behind_launcher(words: list[str], directory: Path) -> Invocation | None:
    """CMake lets a project put any program before the compiler."""
    for index, word in enumerate(words):
        if os.path.isabs(word) and _is_tool(word) and lld.output(words[index:]):
            found = of_words(words[index:], directory)
            launched = any(_LAUNCHER in each for each in words[:index])
            return found and dataclasses.replace(found, has_policy=found.has_policy or launched)
    return None


def _is_tool(program: str) -> bool:
    name = os.path.basename(program)
    return compile_commands.is_compiler(name) or link_command.is_linker(name)


@functools.cache
def _program(word: str, directory: Path, path: str | None) -> tuple[str, bool]:
    """The file that `word` runs in the end, and whether one of our shims is on the way."""
    first = str(directory / word) if "/" in word else shutil.which(word, path=path)
    return wrappers.behind(word, path, str(directory)), bool(first and wrappers.is_shim(first))
