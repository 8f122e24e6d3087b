"""A corpus on disk, in MLGO's layout: the modules of one program.

corpus_description.json   {"modules": [NAME, ...], "has_thinlto": false, ...}
NAME.bc                   bitcode before optimisation
NAME.cmd                  its `-cc1` command line, separated by NULs
NAME.thinlto.bc           its ThinLTO index, if `has_thinlto`
link/                     the program's link, if `has_link`; see stored_link.py
"""

import contextlib
import dataclasses
import functools
import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from compiler_rl.corpus import module_files, replacement, stored_link
from compiler_rl.corpus.flags import CorpusFlags, is_words, with_paths
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import cc1, process, toolchain
from compiler_rl.llvm.link import Link
from compiler_rl.storage import files

DESCRIPTION = "corpus_description.json"
FORMAT_VERSION = 1
LINK = "(link)"  # The name of the link as a module. It is listed among them if it optimises.

_OVERRIDE = "global_command_override"
_UNSPECIFIED = ["<UNSPECIFIED>"]  # mlgo-utils leaves this for the user to fill in.
_NO_EDITS = CorpusFlags()


@dataclasses.dataclass(frozen=True)
class Module:
    """All that a compile depends on, with files named by the SHA-256 of their content."""

    program: str
    name: str
    arguments: tuple[str, ...]  # Without input or output. The driver's, unless `-cc1` is first.
    bitcode: str
    thinlto_index: str | None = None
    link: Link | None = None  # Instead of all the above, for the module that is a link.
    profiles: tuple[str, ...] = ()  # They stay outside the corpus, and may be made anew.
    sources: tuple["Module", ...] = ()  # Of a link: the modules to compile again before it.

    @property
    def content(self) -> tuple[object, ...]:
        """A cache key: equal for modules that compile alike, whatever they are called."""
        optional = filter(None, [self.link, self.profiles, [each.content for each in self.sources]])
        return (self.arguments, self.bitcode, self.thinlto_index, *optional)

    def command(self, clang: Path, paths: Mapping[str, Path], output: Path) -> list[str]:
        if self.link:
            return ["ld.lld", *self.link.arguments, "-o", str(output)]
        arguments = self.arguments
        if arguments[:1] != ("-cc1",):
            arguments = _from_driver(clang, arguments)
        command = [str(clang), *arguments, "-x", "ir", str(paths[self.bitcode])]
        if self.thinlto_index:
            index = paths[self.thinlto_index]
            command += [f"-fthinlto-index={index}", "-mllvm", "-thinlto-assume-merged"]
        return [*command, "-o", str(output)]


def _profiles(arguments: tuple[str, ...]) -> tuple[str, ...]:
    """Clang reports one that is missing."""
    paths = (Path(word.partition("=")[2]) for word in arguments if word.startswith(cc1.PROFILES))
    return tuple(_digest(path, path.stat().st_mtime_ns) for path in paths if path.is_file())


@functools.lru_cache(maxsize=64)
def _from_driver(clang: Path, arguments: tuple[str, ...]) -> tuple[str, ...]:
    """Problems append `-cc1` flags, so an override written for the driver is translated."""
    try:
        plan = process.run([str(clang), *arguments, "-c", "-x", "ir", "-", "-###"], timeout=60)
    except ToolError as error:
        raise InputError(
            f"{error.cause}. Correct CorpusFlags or the corpus's {_OVERRIDE}; "
            "flags for the compiler proper must start with -cc1."
        ) from None
    for _, *job, _source in cc1.jobs(plan.stderr):
        return tuple(cc1.emitting_object(cc1.without_side_effects(job)))
    raise InputError(f"{' '.join(arguments)} compiles nothing. Correct the corpus's {_OVERRIDE}.")


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Opening one reads only its description, so it is quick however many modules it lists."""

    path: Path
    name: str
    modules: tuple[str, ...]
    description: Mapping[str, Any] = dataclasses.field(compare=False, repr=False)
    flags: CorpusFlags = dataclasses.field(default=_NO_EDITS, compare=False, repr=False)

    @functools.cached_property
    def llvm_major(self) -> int | None:
        """The LLVM that made it. MLGO's tools do not record that, but a command line may tell."""
        version = self.description.get("llvm_version")
        if version is None and self.modules:
            with contextlib.suppress(OSError, InputError):
                resources = cc1.value_of(self._stored_command(self.modules[0]), "-resource-dir")
                version = os.path.basename(resources or "")
        major = re.match(r"\d+", str(version))
        return int(major[0]) if major else None

    @functools.cached_property
    def link(self) -> Link | None:
        return stored_link.read(self.path) if self.description.get("has_link") else None

    @property
    def link_stage(self) -> str | None:
        """The module that stands for link-time optimisation, if there is any."""
        return LINK if self.description.get("has_link") and self.description.get("lto") else None

    @property
    def can_load_plugin(self) -> bool:
        """The back ends of distributed ThinLTO ignore plugins."""
        return not self.description.get("has_thinlto")

    def select(self, modules: Iterable[str]) -> "Corpus":
        return dataclasses.replace(self, modules=tuple(modules))

    def load(self, name: str) -> tuple[Module, dict[str, Path]]:
        """The module `name`, and where the files are that it refers to."""
        if name == LINK and self.link:
            return Module(self.name, name, (), "", link=self.link), self._link_paths(self.link)
        suffixes = [".bc", ".thinlto.bc"] if self.description.get("has_thinlto") else [".bc"]
        paths = [_file(self.path, name, suffix) for suffix in suffixes]
        has_checksum = self.description.get("has_checksums") and not self.description.get(_OVERRIDE)
        try:
            digests = [_digest(path, path.stat().st_mtime_ns) for path in paths]
            stored = self._stored_command(name)
            stored = module_files.checked_command(stored, paths[0], digests[0], bool(has_checksum))
        except OSError as error:
            raise InputError(
                f"Cannot read {error.filename}: {error.strerror}. Extract the corpus again."
            ) from None
        edited = self.flags.apply(cc1.without_side_effects(stored))
        arguments = tuple(with_paths(word, self.path / name) for word in edited)
        index = next(iter(digests[1:]), None)
        module = Module(self.name, name, arguments, digests[0], index, None, _profiles(arguments))
        return module, dict(zip(digests, paths, strict=True))

    def load_program(self) -> tuple[Module, dict[str, Path]]:
        """The link with the modules as its `sources`. A damaged one keeps its stored object."""
        link, paths = self.load(LINK)
        sources = []
        for name in self.modules:
            with contextlib.suppress(InputError):
                if name != LINK:
                    module, own = self.load(name)
                    sources.append(module)
                    paths |= own
        return dataclasses.replace(link, sources=tuple(sources)), paths

    @property
    def episodes(self) -> tuple[str, ...]:
        """What training plays. Under LTO only the image can judge a compile, so all is one."""
        return (LINK,) if LINK in self.modules else self.modules

    def _link_paths(self, link: Link) -> dict[str, Path]:
        paths = stored_link.paths(self.path, link)
        for digest, path in paths.items():
            if not path.is_file():
                raise InputError(f"{path} is missing. Extract the corpus again.")
            if _digest(path, path.stat().st_mtime_ns) != digest:
                raise module_files.damaged(path, "its name is not the SHA-256 of its content")
        return paths

    def _stored_command(self, name: str) -> list[str]:
        override = self.description.get(_OVERRIDE)
        if override == _UNSPECIFIED or (override == [] and not _has_command(self.path, name)):
            return []
        if override:
            return list(override)
        path = _file(self.path, name, ".cmd")
        words = os.fsdecode(path.read_bytes()).rstrip("\0").split("\0")
        if not any(words):
            raise module_files.damaged(path, "it is empty")
        return words if words[0] == "-cc1" else ["-cc1", *words]

    def bitcode_bytes(self, name: str) -> int:
        """A cheap measure of how much work the module is; 0 if it is missing."""
        if name == self.link_stage:
            return sum(map(self.bitcode_bytes, set(self.description["modules"]) - {LINK}))
        try:
            return _file(self.path, name, ".bc").stat().st_size
        except OSError:
            return 0

    def fingerprint(self) -> str:
        """Tells corpora apart by module names, sizes and edits, wherever they are stored."""
        listing = [(name, self.bitcode_bytes(name)) for name in self.modules]
        return hashlib.sha256(
            ascii((listing, dataclasses.astuple(self.flags))).encode()
        ).hexdigest()


@functools.lru_cache(maxsize=1 << 16)
def _digest(path: Path, modified: int) -> str:
    return files.digest(path)


def _has_command(path: Path, name: str) -> bool:
    return _file(path, name, ".cmd").is_file()


def _file(folder: Path, name: str, suffix: str) -> Path:
    """A copy by way of macOS may have composed or decomposed the accents in a file's name."""
    path = folder / f"{name}{suffix}"
    if name.isascii() or path.exists():
        return path
    forms = (folder / unicodedata.normalize(form, name + suffix) for form in ("NFC", "NFD"))
    return next(filter(Path.exists, forms), path)


def open_corpus(path: Path, flags: CorpusFlags = _NO_EDITS) -> Corpus:
    replacement.finish(path)
    source = path / DESCRIPTION
    if not source.is_file():
        raise InputError(
            f"{path} is not a corpus: it has no {DESCRIPTION}. "
            "Make one with `compiler-rl extract_corpus`."
        )
    description = files.read_json(source)
    names = description.get("modules") if isinstance(description, dict) else None
    if names is None or not is_words(names):
        raise InputError(f'{source} has no "modules" list of names. Extract the corpus again.')
    files.check_version(description.get("format_version", 1), FORMAT_VERSION, source)
    if not names:
        raise InputError(
            f"The corpus {path} is empty. Extract it again from a build that compiles C or C++."
        )
    for name in names:
        if not name or name.startswith("/") or "\0" in name or ".." in PurePosixPath(name).parts:
            raise InputError(
                f"{source} lists {name!r}, which is outside the corpus. Remove that entry."
            )
    if not isinstance(description.get("has_thinlto") or False, int):
        raise InputError(f'"has_thinlto" in {source} must be true or false, without quotes.')
    override = description.get(_OVERRIDE)
    if override is not None and not is_words(override):
        raise InputError(f'"{_OVERRIDE}" in {source} must be a list of strings. Correct it.')
    blank = override == _UNSPECIFIED or (override == [] and not _has_command(path, names[0]))
    if blank and not flags.add:
        raise InputError(
            f'The corpus {path} has no command lines. Fill in "{_OVERRIDE}" in {source}, or pass '
            "--gin_bindings \"CorpusFlags.add=['-Oz']\" with the flags of the build."
        )
    path = path.resolve()
    corpus = Corpus(path, path.name, tuple(dict.fromkeys(names)), description, flags)
    return corpus.select([*corpus.modules, LINK]) if corpus.link_stage else corpus


def has_lto(path: Path) -> bool:
    """Whether the corpus at `path` has a link that optimises. `open_corpus` reports any damage."""
    with contextlib.suppress(InputError):
        return open_corpus(path).link_stage is not None
    return False


def open_corpora(paths: Sequence[Path], flags: CorpusFlags = _NO_EDITS) -> list[Corpus]:
    """Opens several programs. Those in folders of the same name are numbered."""
    corpora: dict[str, Corpus] = {}
    for corpus in (open_corpus(path, flags) for path in paths):
        if any(corpus.path == other.path for other in corpora.values()):
            raise InputError(f"The corpus {corpus.path} is given twice. Give it once.")
        name = corpus.name if corpus.name not in corpora else f"{corpus.name}#{len(corpora) + 1}"
        corpora[name] = dataclasses.replace(corpus, name=name)
    return list(corpora.values())


def as_metadata(corpora: Sequence[Corpus]) -> dict[str, Any]:
    """What a policy records of the programs that it was trained on."""
    triples = list(dict.fromkeys(filter(None, map(_triple, corpora))))
    targets = {"triple": triples[0], "triples": triples} if triples else {}
    return {"programs": [corpus.name for corpus in corpora], **targets}


def _triple(corpus: Corpus) -> str | None:
    for name in corpus.modules:
        with contextlib.suppress(InputError):
            if triple := cc1.value_of(corpus.load(name)[0].arguments, "-triple"):
                return triple
    return None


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
