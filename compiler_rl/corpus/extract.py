"""Making a corpus from the compile commands of an unmodified build.

Each entry's `-cc1` line is stored, and run once with the optimiser off to get the bitcode. Nothing
is written to the build tree.
"""

import collections
import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compiler_rl.corpus import baseline_link, driver
from compiler_rl.corpus.compile_commands import CompileCommand
from compiler_rl.corpus.corpus import DESCRIPTION, FORMAT_VERSION, Corpus
from compiler_rl.corpus.link_command import LinkCommand
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import cc1, process, toolchain
from compiler_rl.storage import files, scratch

# Use-list order steers the optimiser, so it is kept for the object to come out the same.
_EMIT_BITCODE = ("-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes")
_TIMEOUT_SECONDS = 1800


@dataclasses.dataclass(frozen=True)
class Extraction:
    modules: list[str]
    failures: dict[str, str]  # The cause, by module.
    skipped: int  # Entries that compile no C or C++, such as assembly files.
    notes: list[str]  # What was converted, and what limits the use of this corpus.


def extract(
    commands: Sequence[CompileCommand],
    output: Path,
    *,
    workers: int,
    advance: Callable[[], object] = lambda: None,
    clang_path: str | None = None,
    link_command: LinkCommand | None = None,
) -> Extraction:
    """Writes the corpus of `commands` to `output`, calling `advance` after each entry.

    Each entry is compiled by its own clang, unless `clang_path` names one for all. With
    `link_command`, the corpus holds that link, and only the modules that it reads.
    """
    files.check_replaceable(output, "a corpus made by extract_corpus", _is_ours)
    output = output.absolute()
    if clang_path:
        toolchain.identify(clang_path)
    sources = [command for command in commands if command.is_c_family]
    headers = {made: each.source for each in commands if (made := each.precompiled_header)}
    for _ in range(len(commands) - len(sources)):
        advance()
    if sources and not (output / DESCRIPTION).exists():  # Marks the folder in case this is killed.
        files.write_json(output / DESCRIPTION, {"format_version": FORMAT_VERSION, "modules": []})

    def extract_one(command: CompileCommand, name: str) -> driver.Job | None:
        if job := driver.plan(command, headers, clang_path):
            _write_module(job, command.directory, headers, output / name)
        return job

    modules, failures, summary = [], {}, _Summary()
    objects, has_lto = {}, False
    pool = ThreadPoolExecutor(workers)
    try:
        futures = {
            name: pool.submit(extract_one, command, name)
            for name, command in zip(_module_names(sources), sources, strict=True)
        }
        for name in list(futures):
            try:
                if job := futures.pop(name).result():
                    modules.append(name)
                    summary.add(job)
                    objects[name] = job.output
                    has_lto |= cc1.emits_bitcode(job.arguments)
            except (InputError, ToolError) as error:
                failures[name] = _cause(error)
            advance()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if failures and not modules:
        name, cause = next(iter(failures.items()))
        raise InputError(f"No source compiled. Check that the build works. {name}: {cause}")
    if not modules:
        raise InputError(
            "The compile commands compile no C or C++ source. Generate them from a full build."
        )
    description = {
        "format_version": FORMAT_VERSION,
        "llvm_version": summary.newest.version,
        "has_thinlto": False,
        "modules": modules,
    }
    skipped = len(commands) - len(modules) - len(failures)
    notes = summary.notes()
    if link_command or has_lto:
        corpus = Corpus(output, output.name, tuple(modules), description)
        link = baseline_link.store(
            corpus, link_command, objects, summary.newest, workers, _TIMEOUT_SECONDS, notes
        )
        modules = baseline_link.linked_modules(corpus, link)
        description |= {"modules": modules, "has_link": True, "lto": link.lto}
    files.write_json(output / DESCRIPTION, description)
    if others := [each.source for each in commands if each.has_c_suffix and not each.arguments]:
        notes.append(f"{len(others)} entries of C or C++ files run no compiler, as for {others[0]}")
    return Extraction(modules, failures, skipped, notes)


def _is_ours(path: Path) -> bool:
    try:
        return "format_version" in files.read_json(path / DESCRIPTION)
    except (InputError, TypeError):
        return False


def _module_names(commands: Sequence[CompileCommand]) -> list[str]:
    """Each source's path below their common folder, numbered if it is built more than once."""
    root = os.path.commonpath([command.source.parent for command in commands] or [Path("/")])
    names, builds = [], collections.Counter[str]()
    for command in commands:
        name = os.path.relpath(command.source, root)
        builds[name] += 1
        names.append(name if builds[name] == 1 else f"{name}.{builds[name]}")
    return names


def _write_module(
    job: driver.Job, directory: Path, headers: Mapping[Path, Path], stem: Path
) -> None:
    # ThinLTO's bitcode writer forgets use-list order, and may split the module in two.
    front_end = [word for word in job.arguments if word not in (*driver.CODE_ACTIONS, "-flto=thin")]
    with scratch.directory() as folder, files.replacing(Path(f"{stem}.bc"), durable=False) as path:
        # Clang's implicit modules would otherwise be cached in the build tree.
        cache = [f"-fmodules-cache-path={folder}"] if "-fmodules" in front_end else []
        rest = [*cache, *_EMIT_BITCODE, "-x", job.language, job.source, "-o", str(path)]
        try:
            process.run([job.program, *front_end, *rest], cwd=directory, timeout=_TIMEOUT_SECONDS)
        except ToolError:
            textual = _with_textual_headers(front_end, directory, headers)
            if textual == front_end:
                raise
            process.run([job.program, *textual, *rest], cwd=directory, timeout=_TIMEOUT_SECONDS)
    stored = (_anchored(word, directory) for word in job.arguments)
    files.write_bytes(Path(f"{stem}.cmd"), os.fsencode("\0".join(stored)), durable=False)


def _with_textual_headers(
    arguments: list[str], directory: Path, headers: Mapping[Path, Path]
) -> list[str]:
    """Includes the header itself, for a precompiled one that is not built yet or is stale."""
    name = cc1.value_of(arguments, "-include-pch")
    if name is None:
        return arguments
    made = Path(os.path.normpath(directory / name))
    header = headers.get(made, made.with_suffix(""))
    program, *rest = cc1.without(arguments, {"-include-pch"})
    return [program, *rest] if str(header) in rest else [program, "-include", str(header), *rest]


def _anchored(word: str, directory: Path) -> str:
    flag, _, path = word.partition("=")
    return f"{flag}={directory / path}" if word.startswith(cc1.PROFILES) else word


def _cause(error: InputError | ToolError) -> str:
    if not isinstance(error, ToolError):
        return str(error)
    if "file not found" in error.cause or "no such file" in error.cause:
        return f"{error.cause}. If the build generates that file, build first, then extract."
    return error.cause


class _Summary:
    """What the user should know about the modules as a whole."""

    def __init__(self) -> None:
        self._clangs: dict[str, toolchain.Toolchain] = {}
        self._levels = collections.Counter[str]()
        self._replaced = collections.Counter[tuple[str, Path]]()
        self._dropped: set[str] = set()

    @property
    def newest(self) -> toolchain.Toolchain:
        return max(self._clangs.values(), key=lambda clang: clang.major)

    def add(self, job: driver.Job) -> None:
        self._clangs[job.clang.version] = job.clang
        self._levels[cc1.optimisation_level(job.arguments)] += 1
        self._dropped.update(job.dropped)
        if job.replaced:
            self._replaced[job.replaced, job.clang.clang] += 1

    def notes(self) -> list[str]:
        notes = [
            f"{compiler} is not a clang on this machine, so {clang} compiled its {count} modules. "
            "Gains will be against clang, and using a policy takes a build with clang."
            for (compiler, clang), count in self._replaced.items()
        ]
        if self._dropped:
            notes.append(f"Dropped flags that clang refuses: {' '.join(sorted(self._dropped))}")
        if len(self._clangs) > 1:
            notes.append(
                f"The modules are from clang {' and '.join(self._clangs)}, and one clang must "
                "compile them all. Extract again with --clang_path."
            )
        for level, count in self._levels.items():
            if level not in cc1.SIZE_LEVELS:
                use = "make no decisions" if level == "-O0" else "suit register allocation only"
                notes.append(
                    f"{count} of {self._levels.total()} modules are built with {level}, so they "
                    f"{use}. An inlining policy is for -Oz or -Os: put -Oz last in the build's "
                    "flags and extract again."
                )
        return notes
