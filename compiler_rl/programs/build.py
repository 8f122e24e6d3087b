"""Fetching a program's source and making its corpus, both kept in the cache."""

import hashlib
import re
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compiler_rl import progress
from compiler_rl.corpus import extract
from compiler_rl.corpus.compile_commands import CompileCommand
from compiler_rl.corpus.corpus import Corpus, open_corpus
from compiler_rl.errors import Error, InputError, ToolError
from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.programs.catalogue import Distribution, Program
from compiler_rl.storage import cache, files

SIZE_FLAGS = ("-Oz", "-DNDEBUG", "-ffunction-sections")


def source_tree(distribution: Distribution) -> Path:
    """The unpacked distribution."""
    tree = cache.directory() / "sources" / f"{distribution.name}-{distribution.version}"
    if tree.is_dir():
        return tree
    tree.parent.mkdir(parents=True, exist_ok=True)
    progress.say(f"Fetching {distribution.name} {distribution.version}")
    with tempfile.TemporaryDirectory(dir=tree.parent) as folder:
        with tarfile.open(_download(distribution, Path(folder))) as archive:
            # Debian 12's Python has no filters. The archive's hash is pinned in any case.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(Path(folder, "unpacked"))
        (root,) = Path(folder, "unpacked").iterdir()
        if not tree.is_dir():  # Another process may have been quicker.
            root.rename(tree)
    return tree


def _download(distribution: Distribution, folder: Path) -> Path:
    name = distribution.name
    # With the hash in a requirements file, pip checks the archive before it runs any of it.
    requirement = folder / "requirement.txt"
    requirement.write_text(f"{name}=={distribution.version} --hash=sha256:{distribution.sha256}\n")
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary", name]
    try:
        process.run([*pip, "-r", str(requirement), "--dest", str(folder)], timeout=900)
    except ToolError as error:
        if "DO NOT MATCH THE HASHES" in error.stderr:
            raise Error(f"{name} does not have its pinned SHA-256. Check pip's index.") from None
        raise Error(f"Cannot fetch {name}. Check that pip reaches its index. {error}") from None
    (archive,) = folder.glob("*.tar.gz")
    return archive


def prepared_tree(program: Program) -> Path:
    """The program's source tree, with the changes that stand in for its configure step."""
    tree = source_tree(program.distribution)
    for template in program.templates:
        text = re.sub(r"(?m)^#cmakedefine.*", "", (tree / template).read_text())
        files.write_text(tree / template.removesuffix(".in"), re.sub(r"@\w+@", "0", text))
    for name, unwanted in program.removals:
        files.write_text(tree / name, files.read_text(tree / name).replace(unwanted, ""))
    return tree


def source_names(program: Program) -> list[str]:
    """The paths of the program's sources from the root of its tree."""
    tree = source_tree(program.distribution)
    found = {str(path.relative_to(tree)) for glob in program.sources for path in tree.glob(glob)}
    sources = [name for name in sorted(found) if not re.search(program.exclude, name)]
    return sources[:: program.every]


def compile_commands(
    program: Program, toolchain: Toolchain, flags: Sequence[str] = SIZE_FLAGS
) -> list[CompileCommand]:
    tree = prepared_tree(program)
    compiler = (str(toolchain.clang), *flags, *program.flags, "-w", "-c")
    return [CompileCommand(tree, tree / name, (*compiler, name)) for name in source_names(program)]


def corpus(
    program: Program, toolchain: Toolchain, workers: int, flags: Sequence[str] = SIZE_FLAGS
) -> Corpus:
    """The corpus of `program` built with `flags`, without a link. See `executable` for one."""
    key = hashlib.sha256(repr((program, toolchain.identity, tuple(flags))).encode()).hexdigest()
    path = cache.directory() / "corpora" / key[:16] / program.name
    try:
        return open_corpus(path)
    except InputError:
        commands = compile_commands(program, toolchain, flags)
    with progress.bar(f"Extracting {program.name}", len(commands)) as bar:
        result = extract.extract(commands, path, workers=workers, advance=bar.update)
    for name, cause in result.failures.items():
        progress.say(f"{program.name}: left out {name}: {cause}")
    return open_corpus(path)
