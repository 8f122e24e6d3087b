"""A corpus on disk, in MLGO's layout: the modules of one program.

corpus_description.json   {"modules": [NAME, ...], "has_thinlto": false, ...}
NAME.bc                   bitcode before optimisation
NAME.cmd                  its `-cc1` command line, separated by NULs
NAME.thinlto.bc           its ThinLTO index, if `has_thinlto`
"""

import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from compiler_rl.errors import InputError
from compiler_rl.llvm import cc1, toolchain
from compiler_rl.storage import files

DESCRIPTION = "corpus_description.json"
FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Module:
    """All that a compile depends on, with files named by the SHA-256 of their content."""

    program: str
    name: str
    arguments: tuple[str, ...]  # From `-cc1` on, without input or output.
    bitcode: str
    thinlto_index: str | None = None

    @property
    def content(self) -> tuple[object, ...]:
        """A cache key: equal for modules that compile alike, whatever they are called."""
        return (self.arguments, self.bitcode, self.thinlto_index)

    def command(self, clang: Path, paths: Mapping[str, Path], output: Path) -> list[str]:
        command = [str(clang), *self.arguments, "-x", "ir", str(paths[self.bitcode])]
        if self.thinlto_index:
            index = paths[self.thinlto_index]
            command += [f"-fthinlto-index={index}", "-mllvm", "-thinlto-assume-merged"]
        return [*command, "-o", str(output)]


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Opening one reads only its description, so it is quick however many modules it lists."""

    path: Path
    name: str
    modules: tuple[str, ...]
    description: Mapping[str, Any] = dataclasses.field(compare=False, repr=False)

    @property
    def llvm_major(self) -> int | None:
        """The LLVM that made it; unknown for a corpus from MLGO's tools."""
        major = re.match(r"\d+", str(self.description.get("llvm_version")))
        return int(major[0]) if major else None

    def select(self, modules: Iterable[str]) -> "Corpus":
        return dataclasses.replace(self, modules=tuple(modules))

    def load(self, name: str) -> tuple[Module, dict[str, Path]]:
        """The module `name`, and where the files are that it refers to."""
        suffixes = [".bc", ".thinlto.bc"] if self.description.get("has_thinlto") else [".bc"]
        paths = [self.path / f"{name}{suffix}" for suffix in suffixes]
        try:
            digests = [_digest(path, path.stat().st_mtime_ns) for path in paths]
            arguments = self.description.get("global_command_override") or os.fsdecode(
                (self.path / f"{name}.cmd").read_bytes()
            ).rstrip("\0").split("\0")
        except OSError as error:
            raise InputError(
                f"Cannot read {error.filename}: {error.strerror}. Extract the corpus again."
            ) from None
        module = Module(self.name, name, tuple(cc1.without_side_effects(arguments)), *digests)
        return module, dict(zip(digests, paths, strict=True))

    def bitcode_bytes(self, name: str) -> int:
        """A cheap measure of how much work the module is; 0 if it is missing."""
        try:
            return (self.path / f"{name}.bc").stat().st_size
        except OSError:
            return 0

    def fingerprint(self) -> str:
        """Tells corpora apart by module names and sizes, wherever they are stored."""
        listing = [(name, self.bitcode_bytes(name)) for name in self.modules]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()


@functools.lru_cache(maxsize=1 << 16)
def _digest(path: Path, modified: int) -> str:
    return files.digest(path)


def open_corpus(path: Path) -> Corpus:
    source = path / DESCRIPTION
    if not source.is_file():
        raise InputError(
            f"{path} is not a corpus: it has no {DESCRIPTION}. "
            "Make one with `compiler-rl extract_corpus`."
        )
    description = files.read_json(source)
    names = description.get("modules") if isinstance(description, dict) else None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f'{source} has no "modules" list of names. Extract the corpus again.')
    files.check_version(description.get("format_version", 1), FORMAT_VERSION, source)
    if not names:
        raise InputError(
            f"The corpus {path} is empty. Extract it again from a build that compiles C or C++."
        )
    for name in names:
        if name.startswith("/") or "\0" in name or ".." in PurePosixPath(name).parts:
            raise InputError(
                f"{source} lists {name!r}, which is outside the corpus. Remove that entry."
            )
    path = path.resolve()
    return Corpus(path, path.name, tuple(dict.fromkeys(names)), description)


def open_corpora(paths: Sequence[Path]) -> list[Corpus]:
    """Opens several programs. Those in folders of the same name are numbered."""
    corpora: dict[str, Corpus] = {}
    for corpus in map(open_corpus, paths):
        if any(corpus.path == other.path for other in corpora.values()):
            raise InputError(f"The corpus {corpus.path} is given twice. Give it once.")
        name = corpus.name if corpus.name not in corpora else f"{corpus.name}#{len(corpora) + 1}"
        corpora[name] = dataclasses.replace(corpus, name=name)
    return list(corpora.values())


def toolchain_for(corpora: Sequence[Corpus], clang_path: str | None = None) -> toolchain.Toolchain:
    """A clang that can read all of `corpora`, of the version that made them if there is one."""
    newest = max(corpora, key=lambda corpus: corpus.llvm_major or 0)
    found = toolchain.find(clang_path, newest.llvm_major)
    if newest.llvm_major and newest.llvm_major > found.major:
        raise InputError(
            f"The corpus {newest.path} is from LLVM {newest.llvm_major}, which is newer than "
            f"{found.clang} (LLVM {found.major}). Give --clang_path a clang {newest.llvm_major} "
            f"({toolchain.install_hint(newest.llvm_major)}), or extract the corpus with this one."
        )
    return found
