"""Making a corpus from the compile commands of an unmodified build.

Clang's driver says which `-cc1` line stands behind each entry. That line is stored, and run once
with the optimiser off to get the bitcode. Nothing is written to the build tree.
"""

import collections
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from compiler_rl.corpus import driver, module_files, relink, replacement, stored_link
from compiler_rl.corpus.baseline_link import BaselineLink
from compiler_rl.corpus.compile_commands import CompileCommand
from compiler_rl.corpus.corpus import DESCRIPTION, FORMAT_VERSION, Corpus
from compiler_rl.corpus.link_command import LinkCommand
from compiler_rl.corpus.module_cache import ModuleCache
from compiler_rl.errors import Error, InputError, ToolError
from compiler_rl.llvm import cc1, process, toolchain
from compiler_rl.storage import files, scratch

Item = TypeVar("Item")
Result = TypeVar("Result")
_Planned = tuple[Path, driver.Job | Error]  # A source, and how to compile it or why one cannot.

# Clang reads its flags, the files that they name and the bitcode, but neither optimises nor writes.
_ONLY_READ = ("-emit-llvm-only", "-disable-llvm-passes")


@dataclasses.dataclass(frozen=True)
class Extraction:
    modules: list[str]
    failures: dict[str, str]  # The cause, by module.
    skipped: int  # Entries that compile no C or C++, such as assembly files.
    notes: list[str]  # What was converted, and what limits the use of this corpus.
    jobs: dict[str, driver.Job]  # By module.
    verdict: relink.Verdict | None  # On the user's link. Its message is among the notes.


@dataclasses.dataclass
class _Plan:
    """What clang says about the entries of a database."""

    jobs: dict[str, driver.Job]  # By module.
    failures: dict[str, str]
    skipped: int
    headers: Mapping[Path, Path]  # The source of each precompiled header.


def extract(
    commands: Sequence[CompileCommand],
    output: Path,
    *,
    workers: int,
    advance: Callable[[], object] = lambda: None,
    clang_path: str | None = None,
    link_command: LinkCommand | None = None,
    cache: ModuleCache | None = None,
) -> Extraction:
    """Writes the corpus of `commands` to `output`, calling `advance` after each entry.

    Each entry is compiled by its own clang, unless `clang_path` names one for all. With
    `link_command`, the corpus holds that link, and only the modules that it reads. An earlier
    corpus at `output` stays whole unless this succeeds. A corpus with a link takes the modules
    that it can from `cache`.
    """
    files.check_replaceable(output, "a corpus made by extract_corpus", _is_ours)
    if clang_path:
        toolchain.identify(clang_path)
    plan = _plan(commands, clang_path, workers)
    _check_any(plan.jobs, plan.failures)
    clang = max((job.clang for job in plan.jobs.values()), key=lambda each: each.major)
    description: dict[str, object] = {
        "format_version": FORMAT_VERSION,
        "llvm_version": clang.version,
        "has_thinlto": False,
        "has_checksums": True,
    }
    with (
        replacement.replacing(output.absolute(), _own_files) as staging,
        scratch.directory() as folder,
    ):
        has_lto = any(cc1.emits_bitcode(job.arguments) for job in plan.jobs.values())
        has_link = link_command or has_lto
        link = BaselineLink(link_command, plan.jobs, clang, folder) if has_link else None
        names = link.modules if link else list(plan.jobs)
        for _ in range(len(commands) - len(names)):
            advance()
        corpus = Corpus(staging, output.name, tuple(names), description)
        modules = _write_modules(corpus, plan, clang, link, workers, advance, cache)
        _check_any(modules, plan.failures)
        if link:
            description |= {"has_link": True, "lto": link.store(staging).lto}
        files.write_json(staging / DESCRIPTION, {**description, "modules": modules})
    notes = [*_notes([plan.jobs[name] for name in modules]), *(link.notes if link else ())]
    sources = [name for name in modules if plan.jobs[name].may_be_tuned]
    if unknown := sources or ["the link"] * bool(link_command and link_command.plain.may_be_tuned):
        notes.append(
            f"The command of {unknown[0]} applies a policy that cannot be read now. Its flags are "
            "removed, but any options that `tune` chose stay. If it was a tuned policy, extract "
            "from a build without one."
        )
    if others := [each.source for each in commands if each.has_c_suffix and not each.arguments]:
        notes.append(f"{len(others)} entries of C or C++ files run no compiler, as for {others[0]}")
    jobs = {name: plan.jobs[name] for name in modules}
    verdict = link.verdict if link else None
    return Extraction(modules, plan.failures, plan.skipped, notes, jobs, verdict)


def _plan(commands: Sequence[CompileCommand], clang_path: str | None, workers: int) -> _Plan:
    headers = {made: each.source for each in commands if (made := each.precompiled_header)}
    compiles = [each for each in commands if each.arguments and not each.precompiled_header]
    skipped = len(commands) - len(compiles)
    found: list[_Planned] = []
    for command, job in _each(lambda c: driver.plan(c, headers, clang_path), compiles, workers):
        if isinstance(job, driver.Job) or (job and command.seems_c_family):
            found.append((command.source, job))
        else:
            skipped += 1
    found = _each_compile_once(found)
    names = _module_names([source for source, _ in found])
    planned = {name: job for name, (_, job) in zip(names, found, strict=True)}
    jobs = {name: job for name, job in planned.items() if isinstance(job, driver.Job)}
    failures = {name: _cause(error) for name, error in planned.items() if isinstance(error, Error)}
    return _Plan(jobs, failures, skipped, headers)


def _each_compile_once(found: list[_Planned]) -> list[_Planned]:
    """Behind the launcher or ccache, Bear records a compile twice. The user's own words count."""
    plain = {(s, j.output) for s, j in found if isinstance(j, driver.Job) and not j.had_policy}
    distinct: dict[object, _Planned] = {}
    for source, job in found:
        if isinstance(job, Error):
            distinct[job] = source, job
        elif not job.had_policy or (source, job.output) not in plain:
            distinct.setdefault((job.arguments, source, job.output), (source, job))
    return list(distinct.values())


def _write_modules(
    corpus: Corpus,
    plan: _Plan,
    clang: toolchain.Toolchain,
    link: BaselineLink | None,
    workers: int,
    advance: Callable[[], object],
    cache: ModuleCache | None,
) -> list[str]:
    """Writes the modules of `corpus`, and returns those that compile again from what is stored.

    A link needs the object of each, which is then the check too. The others go to `plan.failures`.
    """

    def write(name: str) -> bytes:
        job, stem = plan.jobs[name], corpus.path / name
        if cache and link:
            return cache.write(job, plan.headers, stem, lambda: compile_again(name))
        module_files.write(job, plan.headers, stem)
        return compile_again(name)

    def compile_again(name: str) -> bytes:
        module, paths = corpus.load(name)
        with scratch.directory() as folder:  # Where a relative name finds nothing.
            made = folder / "module.o"
            command = module.command(clang.clang, paths, made)
            if not link:
                command = [*(w for w in command if w not in driver.CODE_ACTIONS), *_ONLY_READ]
            try:
                process.run(command, cwd=folder, timeout=module_files.TIMEOUT_SECONDS)
            except ToolError as error:
                reason = f"it does not compile again from its bitcode, as {error.reason}"
                raise ToolError(reason, error.command, error.stderr) from None
            return made.read_bytes() if link else b""

    written = []
    for name, code in _each(write, corpus.modules, workers):
        if isinstance(code, Error):
            plan.failures[name] = _cause(code)
            for suffix in (".bc", ".cmd"):
                (corpus.path / f"{name}{suffix}").unlink(missing_ok=True)
        else:
            written.append(name)
            if link:
                link.add_default(name, code)
        advance()
    return written


def _each(
    work: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Iterator[tuple[Item, Result | Error]]:
    """Each item in order, with its result or the error that belongs to it alone."""
    pool = ThreadPoolExecutor(workers)
    try:
        futures = collections.deque(pool.submit(work, item) for item in items)
        for item in items:
            try:
                yield item, futures.popleft().result()
            except (InputError, ToolError) as error:
                # A corpus without the modules that did not fit on the disk would look whole.
                if isinstance(error, ToolError) and error.is_from_full_disk:
                    raise Error(error.cause) from None
                yield item, error
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _check_any(modules: Iterable[str], failures: Mapping[str, str]) -> None:
    if any(modules):
        return
    for name, cause in failures.items():
        raise InputError(f"No source compiled. Check that the build works. {name}: {cause}")
    raise InputError(
        "The compile commands compile no C or C++ source. Generate them from a full build."
    )


def _is_ours(path: Path) -> bool:
    try:
        return "format_version" in files.read_json(path / DESCRIPTION)
    except (InputError, TypeError):  # A first extraction may have failed or been killed.
        return (path / replacement.LOCK).exists()


def _own_files(corpus: Path) -> list[Path]:
    """The files of the earlier extraction at `corpus`, if any."""
    try:
        names = files.read_json(corpus / DESCRIPTION)["modules"]
        modules = [corpus / f"{name}{suffix}" for name in names for suffix in (".bc", ".cmd")]
    except (InputError, KeyError, TypeError):
        modules = []
    return [path for path in modules if path.is_relative_to(corpus)] + stored_link.own_files(corpus)


def _module_names(sources: Sequence[Path]) -> list[str]:
    """Each source's path below their common folder, numbered if it is built more than once."""
    root = os.path.commonpath([source.parent for source in sources] or [Path("/")])
    names, builds = [], collections.Counter[str]()
    for source in sources:
        name = os.path.relpath(source, root)
        builds[name] += 1
        names.append(name if builds[name] == 1 else f"{name}.{builds[name]}")
    return names


def _cause(error: Error) -> str:
    if not isinstance(error, ToolError):
        return str(error)
    if "file not found" in error.cause or "no such file" in error.cause:
        return f"{error.cause}. If the build generates that file, build first, then extract."
    return error.cause


def _notes(jobs: Sequence[driver.Job]) -> list[str]:
    """What the user should know about the modules as a whole."""
    replaced = collections.Counter((job.replaced, job.clang.clang) for job in jobs if job.replaced)
    notes = [
        f"{compiler} is not a clang on this machine, so {clang} compiled its {count} modules. "
        "Gains will be against clang, and using a policy takes a build with clang."
        for (compiler, clang), count in replaced.items()
    ]
    if dropped := {flag for job in jobs for flag in job.dropped}:
        notes.append(f"Dropped flags that clang refuses: {' '.join(sorted(dropped))}")
    if len(versions := dict.fromkeys(job.clang.version for job in jobs)) > 1:
        notes.append(
            f"The modules are from clang {' and '.join(versions)}, and one clang must "
            "compile them all. Extract again with --clang_path."
        )
    levels = collections.Counter(cc1.optimisation_level(job.arguments) for job in jobs)
    for level, count in levels.items():
        if level not in cc1.SIZE_LEVELS:
            use = "make no decisions" if level == "-O0" else "suit register allocation only"
            notes.append(
                f"{count} of {len(jobs)} modules are built with {level}, so they {use}. An "
                "inlining policy is for -Oz or -Os: put -Oz last in the build's flags and extract "
                "again."
            )
    return notes
