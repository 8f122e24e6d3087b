"""A static library as the product. It is measured by a link that keeps all of it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from compiler_rl.builds.invocation import Invocation, normal, own_folder
from compiler_rl.errors import InputError
from compiler_rl.llvm import ar, link, process, toolchain

_ARCHIVER = re.compile(r"(.*-)?ar(-[\d.]+)?")


def made_by(words: Sequence[str], directory: Path) -> list[Path]:
    """The archive that a command writes, if it runs `ar`."""
    if not (words and _ARCHIVER.fullmatch(os.path.basename(words[0]))):
        return []
    adds = any(re.fullmatch(r"-?[a-zA-Z]*[qr][a-zA-Z]*", word) for word in words[1:3])
    return [normal(directory / word) for word in words[1:] if adds and word.endswith(".a")][:1]


def link_of(archive: Path, steps: Sequence[Invocation]) -> Invocation:
    """Runs that link. `steps` include the compiles of the library."""
    if any(ar.members(archive, ar.BITCODE)):
        raise InputError(
            f"{archive.name} holds bitcode for LTO, so its code is only made when a program is "
            "linked. Name such a program with --target, or build the library without -flto."
        )
    compiles = [each for each in steps if each.compiles]
    clang = next((each.words[0] for each in compiles if each.is_clang), None)
    words = (
        str(toolchain.find(clang).tool("ld.lld")), *link.PLAIN_LINK, "--noinhibit-exec",
        "--whole-archive", str(archive), "-o", str(own_folder(archive) / archive.name),
    )  # fmt: skip
    process.run(words, timeout=link.TIMEOUT_SECONDS)
    has_policy = any(each.has_policy for each in compiles)
    return Invocation(archive.parent, words, has_policy, is_from_path=True)
