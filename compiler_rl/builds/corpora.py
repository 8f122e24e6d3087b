"""One corpus for each target, made again only as far as the build has changed.

FOLDER/NAME/               the corpus of a target
FOLDER/NAME/origin.json    what it was made from, and what extraction said
FOLDER/.modules/           see corpus/module_cache.py
"""

import contextlib
import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from compiler_rl import progress
from compiler_rl.builds.invocation import normal
from compiler_rl.builds.target import Target
from compiler_rl.corpus import extract as extraction
from compiler_rl.corpus import module_cache
from compiler_rl.corpus.corpus import Corpus, open_corpus
from compiler_rl.corpus.module_cache import ModuleCache
from compiler_rl.corpus.relink import OverflowsError
from compiler_rl.errors import InputError
from compiler_rl.llvm import script_memory, toolchain
from compiler_rl.storage import files

_ORIGIN = "origin.json"
_VERSION = 1
_NO_FILE = "/dev/null/unchecked"  # Nothing can exist there.


@dataclasses.dataclass(frozen=True)
class Origin:
    # Whether the stored link gives the sizes of the user's image. None if that has a policy.
    reproduces: bool | None
    notes: list[str]
    sources: dict[str, str]  # By module, as are the next two.
    objects: dict[str, str]  # Where the build puts them.
    entries: dict[str, str]  # In the module cache.
    products: list[str | None]
    key: str  # Of the commands, and of all that the link reads.
    overflows: bool = False  # Then the stored link has `script_memory.WITH_ROOM`.


def extract(targets: Sequence[Target], folder: Path, workers: int) -> list[Corpus]:
    """The corpora of `targets`, in their order. What limits one is said on standard error."""
    folder = folder.absolute()
    refusal = f"Another command is extracting into {folder}. Wait for it to end."
    with files.sole_use(folder / ".lock", refusal):
        cache = ModuleCache(folder / ".modules")
        corpora = []
        for target, name in zip(targets, _folder_names(targets), strict=True):
            if not _is_current(target, folder / name, cache):
                _extract(target, folder / name, cache, workers)
            corpora.append(open_corpus(folder / name))
            for note in origin(corpora[-1]).notes:
                progress.say(note)
        used = set[str]()
        for path in folder.glob(f"*/{_ORIGIN}"):
            with contextlib.suppress(InputError):
                kept = _read(path)
                used.update(kept.entries.values(), filter(None, kept.products))
        cache.keep_only(used)
    return corpora


def origin(corpus: Corpus) -> Origin:
    """Of a corpus that `extract` returned."""
    return _read(corpus.path / _ORIGIN)


def sources(programs: Sequence[Corpus], targets: Sequence[Target]) -> dict[str, str]:
    """The path of each source, by the name that the search gives its module, if it has one."""
    steps = (step for each in targets for step in each.invocations if not step.is_linker)
    paths = (str(normal(step.directory / name)) for step in steps for name in step.parsed.sources)
    return {each: each for each in paths} | {
        f"{each.name}/{name}" if number else name: path
        for number, each in enumerate(programs)
        for name, path in origin(each).sources.items()
    }


def _read(path: Path) -> Origin:
    value = files.read_json(path)
    try:
        files.check_version(value.pop("format_version"), _VERSION, path)
        return Origin(**value)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Run `shrink` again.") from None


def _folder_names(targets: Sequence[Target]) -> list[str]:
    names: list[str] = []
    for target in targets:
        name = re.sub(r"[^\w.+-]", "_", target.name).lstrip("._") or "target"
        while name in names:
            name += "_"
        names.append(name)
    return names


def _is_current(target: Target, path: Path, cache: ModuleCache) -> bool:
    try:
        corpus = open_corpus(path)
        stored = origin(corpus)
        if stored.key != _key(target, corpus):
            return False
        for name in corpus.modules:
            corpus.load(name)  # This finds damage.
        corpus.load_program()
    except (InputError, OSError):
        return False
    return stored.products == [cache.product(entry) for entry in stored.entries.values()]


def _key(target: Target, corpus: Corpus) -> str:
    programs = dict.fromkeys(each.arguments[0] for each in target.compiles)
    clangs = [toolchain.identify(program).identity for program in programs]
    inputs = [f"/{each.path}" for each in corpus.link.inputs] if corpus.link else []
    paths = dict.fromkeys([str(target.image), *inputs])
    digests = [files.digest(Path(path)) if os.path.isfile(path) else None for path in paths]
    return module_cache.key(target.compiles, target.link, target.has_policy, clangs, digests)


def _extract(
    target: Target, path: Path, cache: ModuleCache, workers: int, *, overflows: bool = False
) -> None:
    (path / _ORIGIN).unlink(missing_ok=True)
    link = target.link
    is_other = target.has_policy or target.is_from_gcc
    if is_other or overflows:  # Extraction compares with the link's output, if there is one.
        room = script_memory.WITH_ROOM * overflows
        link = dataclasses.replace(link, arguments=(*room, *link.arguments, "-o", _NO_FILE))
    try:
        with progress.bar(f"Reading {target.name}", len(target.compiles), leave=False) as bar:
            result = extraction.extract(
                target.compiles,
                path,
                workers=workers,
                advance=bar.update,
                link_command=link,
                cache=cache,
            )
    except InputError as error:
        if isinstance(error, OverflowsError) and not overflows:
            _extract(target, path, cache, workers, overflows=True)
            return
        raise InputError(str(error).replace(_NO_FILE, str(target.image))) from None
    assert result.verdict
    notes = [f"Left out {name}: {cause}" for name, cause in result.failures.items()]
    if is_other and notes:
        raise InputError(
            f"{notes[0]}. The build's own object has a policy, so it cannot stand in for a plain "
            f"one. Build {target.name} without the earlier result, and run this again."
        )
    unchecked = (
        f"{target.image} was built with a policy, so it is not compared. Gains are against the "
        "same commands without that policy."
    )
    for note in result.notes:
        if not ((is_other or overflows) and note == result.verdict.message):
            notes.append(note)
        elif overflows:
            notes.append(f"{target.name} does not fit its memory, so the search ends once it does.")
        elif target.has_policy:
            notes.append(unchecked)
    entries = {name: cache.entry(job) for name, job in result.jobs.items()}
    made = Origin(
        reproduces=result.verdict.reproduces,
        notes=notes,
        sources={
            name: str(normal(job.directory / job.source)) for name, job in result.jobs.items()
        },
        objects={name: str(normal(job.output)) for name, job in result.jobs.items()},
        entries=entries,
        products=[cache.product(entry) for entry in entries.values()],
        key=_key(target, open_corpus(path)),
        overflows=overflows,
    )
    files.write_json(path / _ORIGIN, {"format_version": _VERSION, **dataclasses.asdict(made)})
