"""Linking a program that runs, once from the default's objects and once from a policy's."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import process
from compiler_rl.policy.interface import Policy

PROGRAM = "{program}"
OBJECTS = "{objects}"
_LINK_TIMEOUT_SECONDS = 3600


class Programs(NamedTuple):
    default: Path
    policy: Path


def shell(template: str, program: Path, objects: Sequence[Path] = ()) -> list[str]:
    """The command that runs `template`. Other braces than the two placeholders are the shell's."""
    words = {PROGRAM: shlex.quote(str(program)), OBJECTS: shlex.join(map(str, objects))}
    text = re.sub("|".join(map(re.escape, words)), lambda match: words[match[0]], template)
    return ["/bin/sh", "-c", text]


def link_both(
    corpus: Corpus,
    policy: Policy | None,
    collector: Collector,
    folder: Path,
    link_command: str | None = None,
) -> Programs:
    """Builds `corpus` both ways in the empty `folder`."""
    # Paths of equal length, since a program's name is on its stack and shifts all that follows.
    programs = Programs(folder / "a" / "program", folder / "b" / "program")
    for program in programs:
        program.parent.mkdir()
    names = []
    for index, (_, *rollouts) in enumerate(collector.compare(corpus, policy, {}, keep_object=True)):
        names.append(f"{index}.o")
        for program, rollout in zip(programs, rollouts, strict=True):
            assert rollout.object is not None
            program.with_name(names[-1]).write_bytes(rollout.object)
    clang = shlex.quote(str(collector.toolchain.clang))
    template = link_command or f"{clang} --driver-mode=g++ {OBJECTS} -o {PROGRAM}"
    for program in programs:
        # From a file, because one argument cannot hold the objects of a large program.
        script = program.with_name("link.sh")
        script.write_text(shell(template, program, [*map(program.with_name, names)])[-1])
        try:
            process.run(["/bin/sh", str(script)], timeout=_LINK_TIMEOUT_SECONDS)
        except ToolError as error:
            raise InputError(
                f"Cannot link {corpus.path} with `{template}`:\n{error.stderr[:2000].strip()}\n"
                "Give --benchmark_link the libraries and flags that the program needs."
            ) from None
        if not program.is_file():
            raise InputError(f"`{template}` did not write {PROGRAM}. Correct --benchmark_link.")
    return programs
