"""Finding the command that links the user's program in a line, a script or a build log.

The text is split as a shell would split it, but it is never given to one.
"""

import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from compiler_rl.corpus import compile_commands, link_record, policy_flags, shell
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import cc1, lld, process, response, toolchain
from compiler_rl.storage import files

_MAX_BYTES = 64 << 20
_TIMEOUT_SECONDS = 60
_LINKER = re.compile(r"(.*-)?ld(\.\w+)?(-\d+)?")
_GCC = re.compile(r"(.*-)?(gcc|g\+\+|cc|c\+\+)(-[\d.]+)?")
# What Ninja, libtool, a prompt, `sh -x` or the log of a CI job puts before a command.
_LOG_PREFIX = re.compile(
    r"^(?:\s*(?:\[[\d\s/%:.]+\]|libtool: link:|[$%>]|\++|\d{4}-\d\d-\d\dT[\d:.]+Z) )+"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_FOLDER_CHANGE = re.compile(r"\S+: (Entering|Leaving) directory [`'\u2018](.*)['\u2019]")
_NOT_LINKING = frozenset({"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "--precompile"})
_PARTIAL = frozenset({"-r", "-Wl,-r", "--relocatable", "-relocatable"})


@dataclasses.dataclass(frozen=True)
class LinkCommand:
    directory: Path
    arguments: tuple[str, ...]  # The linker's, without the program and with no response file.
    linker: str = "ld.lld"  # The program that the build runs.

    @property
    def output(self) -> Path:
        return self.directory / (lld.output(self.arguments) or "a.out")

    @property
    def plain(self) -> policy_flags.Plain:
        return policy_flags.removed(self.arguments, self.directory, is_lld=True)


class _Step(NamedTuple):
    """One simple command of the text."""

    directory: Path
    program: str
    words: list[str]  # With wildcards and response files expanded.
    unresolved: str | None  # A word of it, or of a `cd` before it, that only a shell can work out.

    @property
    def may_link(self) -> bool:
        if _NOT_LINKING.intersection(self.words) and not _LINKER.fullmatch(self.name):
            return False
        return any(word.startswith("@") for word in self.words) or bool(lld.output(self.words))

    @property
    def name(self) -> str:
        return os.path.basename(self.program)


def read(text_or_path: str, directory: Path) -> LinkCommand:
    """The link in shell text, or in a file of it. It runs in `directory` unless the text says."""
    text, source = text_or_path, "--link_command"
    if os.path.isfile(text_or_path):
        path = Path(text_or_path).absolute()
        text, source = files.as_system_text(files.read_text(path, _MAX_BYTES)), text_or_path
        if path.parent.parent.name == "CMakeFiles":  # CMake's link.txt.
            directory = path.parent.parent.parent
    step = _the_link([step for step in _steps(text, directory, source) if step.may_link], source)
    if step.unresolved:
        raise InputError(
            f"The link in {source} depends on {step.unresolved}, which only a shell can work out. "
            "Write its value there, or give the command as the build prints it."
        )
    if not os.path.isdir(step.directory):
        raise InputError(
            f"The link's folder {step.directory} does not exist. Build the program here."
        )
    linker, *arguments = _linker_command(step)
    expanded = response.expand_all(arguments, step.directory)
    return LinkCommand(step.directory, tuple(expanded), linker)


def _the_link(steps: list[_Step], source: str) -> _Step:
    """A log or script may also have other tools, partial links, and one link several times."""
    steps = [step for step in steps if _is_known_tool([step.program])] or steps[-1:]
    steps = [step for step in steps if _PARTIAL.isdisjoint(step.words)] or steps
    by_output = {
        os.path.normpath(step.directory / (lld.output(step.words) or "a.out")): step
        for step in steps
    }
    if not by_output:
        raise InputError(
            f"{source} holds no link command with -o, and names no file that does. Give the "
            "command as the build prints it, or the OUTPUT.link that COMPILER_RL_RECORD_LINK=1 "
            "writes."
        )
    if len(by_output) > 1:
        first, second, *_ = by_output
        raise InputError(
            f"{source} links {len(by_output)} programs, such as {first} and {second}. A corpus is "
            "of one program, so give only the command that links that one."
        )
    return by_output.popitem()[1]


def is_linker(name: str) -> bool:
    """Whether a program of this name is a linker, and not a compiler that runs one."""
    return bool(_LINKER.fullmatch(name))


def _is_known_tool(words: list[str]) -> bool:
    """Whether `words` start with a linker or a compiler."""
    name = os.path.basename(words[0]) if words else ""
    return bool(_LINKER.fullmatch(name)) or compile_commands.is_compiler(name)


def _steps(text: str, directory: Path, source: str) -> Iterator[_Step]:
    entered: list[Path] = []  # The folders that make or Ninja will return to.
    unresolved_folder = None
    for line in _lines(text, source):
        if change := _FOLDER_CHANGE.fullmatch(line.strip()):
            if change[1] == "Entering":
                entered.append(directory)
                # Ninja repeats its `-C FOLDER`, which is relative to a place that the log omits.
                if os.path.isabs(change[2]) or os.path.isdir(directory / change[2]):
                    directory = directory / change[2]
            elif entered:
                directory = entered.pop()
            continue
        try:
            commands = shell.commands(line)
        except ValueError as error:
            if " -o" in line and _is_known_tool(compile_commands.without_wrappers(line.split())):
                raise InputError(f"In {source}, {error}: {line[:200]}. Correct it.") from None
            continue  # A message in a log is not shell text.
        here, outside, stays = directory, [], True
        for words, operator in commands:
            unresolved = next((word.text for word in words if word.needs_shell), None)
            expanded = [each for word in words for each in word.expanded(here)]
            program, *rest = compile_commands.without_wrappers(expanded) or [":"]
            if program in ("cd", "pushd") and rest:
                here, unresolved_folder = here / rest[-1], unresolved_folder or unresolved
            # CMake prints the commands of a link script on the next lines, without their `cd`.
            elif program not in (":", "exit") and "cmake_link_script" not in rest:
                arguments = response.expand(rest, str(here))
                yield _Step(here, program, arguments, unresolved_folder or unresolved)
                stays = False
            if operator == "(":
                outside.append(here)
            elif operator == ")" and outside:
                here = outside.pop()
        # A script's `cd` lasts. In a log, where each line had its own shell, it is never alone.
        directory = here if stays else directory


def _lines(text: str, source: str) -> list[str]:
    """The lines of `text`, joined where they are continued and without what a log adds."""
    if "\0" in text:
        raise InputError(f"{source} is not text. Give the link's command, and not its output.")
    if (recorded := link_record.without_heading(text, source)) != text:
        return [recorded]
    lines = [_LOG_PREFIX.sub("", line) for line in _COLOUR.sub("", text).split("\n")]
    joined = "\n".join(line for line in lines if not line.lstrip().startswith("#"))
    # Blanks after a backslash come from copying out of a terminal. Make drops a recipe's tab.
    joined = re.sub(r"\\[ \t]*\n\t?", "", joined)
    return re.sub(r"(&&|\|\|?)[ \t]*\n", r"\1 ", joined).split("\n")


def _linker_command(step: _Step) -> list[str]:
    """The step itself, or the command that its compiler would run."""
    if _LINKER.fullmatch(step.name):
        return [step.program, *step.words]
    program = str(step.directory / step.program) if "/" in step.program else step.program
    if not _GCC.fullmatch(step.name):
        try:
            toolchain.identify(program)
        except InputError:
            raise InputError(
                f"The link command runs {step.program}, which is neither clang nor a linker nor "
                "GCC on this machine. Give the linker's own command, which `-v` or `-###` makes a "
                "compiler print."
            ) from None
    words = response.expand_all(step.words, step.directory)
    try:
        with response.shortened(words) as arguments:
            command = [program, *arguments, "-###"]
            plan = process.run(command, cwd=step.directory, timeout=_TIMEOUT_SECONDS).stderr
            commands = _gcc_commands(plan) if "COLLECT_GCC=" in plan else cc1.commands(plan)
    except ToolError as error:
        raise InputError(
            f"The link command does not work in {step.directory} ({error.cause}). Build first, and "
            "start the command with `cd FOLDER &&` if it runs elsewhere."
        ) from None
    if len(commands) != 1 or "-cc1" in commands[0]:
        raise InputError(
            "The link command compiles sources too, or links nothing. Compile with -c, and "
            "give the command that links the objects."
        )
    return commands[0]


def _gcc_commands(plan: str) -> list[list[str]]:
    """GCC indents each command, and quotes only the words that need it."""
    lines = (line for line in plan.splitlines() if line.startswith(" "))
    commands = ([word.text for word in shell.commands(line)[0].words] for line in lines)
    return [_behind_collect2(words) for words in commands if words]


def _behind_collect2(command: list[str]) -> list[str]:
    """GCC links through a wrapper, which picks the linker and has flags for GCC's own LTO."""
    if os.path.basename(command[0]) != "collect2":
        return command
    chosen = [word.partition("=")[2] for word in command if word.startswith("-fuse-ld=")]
    own = ("-fuse-ld=", "-flto", "-fno-lto", "-plugin-opt=")
    return [f"ld.{chosen[-1]}" if chosen else "ld", *cc1.without(command[1:], {"-plugin"}, own)]
