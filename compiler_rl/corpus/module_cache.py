"""Keeping modules between extractions, so that only what was edited is compiled again.

KEY.json             for one compile: the digest of each file that it read, and its PRODUCT
PRODUCT.{bc,cmd,o}   the module's two files, and its object without a policy

Compiles that differ only in flags of the preprocessor, and give the same bitcode, share a product.
Meson, for one, gives each target an `-I` of its own.
"""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from compiler_rl.corpus import driver, module_files
from compiler_rl.errors import InputError
from compiler_rl.llvm import cc1
from compiler_rl.storage import files, scratch

_VERSION = 1  # Part of every key.
_FRONT_END_WITH_VALUE = frozenset({"-I", "-D", "-U", "-isystem", "-iquote", "-idirafter"})
_FOLDERS = ("-fdebug-compilation-dir=", "-fcoverage-compilation-dir=")
# No depfile lists what inline assembly reads.
_ASSEMBLER_READS = re.compile(rb'\.incbin\b|\.include\s+\\"')
_OWN_FILE = re.compile(r"([0-9a-f]{64})\.(json|bc|cmd|o)")


def key(*parts: object) -> str:
    return hashlib.sha256(ascii((_VERSION, parts)).encode()).hexdigest()


class ModuleCache:
    """Reads each source and header once, so make a new one after they may have changed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._digests: dict[str, str | None] = {}
        self._with_assembly: set[str] = set()

    def write(
        self,
        job: driver.Job,
        headers: Mapping[Path, Path],
        stem: Path,
        compile_again: Callable[[], bytes],
    ) -> bytes:
        """Does what `module_files.write` does, and returns the object of `compile_again`."""
        entry = self.entry(job)
        if (product := self.product(entry)) and (code := self._restore(product, stem)):
            return code
        (self._folder / f"{entry}.json").unlink(missing_ok=True)
        with scratch.directory() as folder:
            module_files.write(job, headers, stem, folder / "depfile")
            read = self._files_read(job, folder / "depfile")
        if read is None:
            return compile_again()
        back_end = cc1.without(job.arguments, _FRONT_END_WITH_VALUE, _FOLDERS)
        profiles = [self._digest(path) for path in _profiles(job)]
        product = key(job.clang.identity, back_end, profiles, files.digest(Path(f"{stem}.bc")))
        if not (code := self._restore(product, stem)):
            code = compile_again()
            kept = {suffix: Path(f"{stem}{suffix}").read_bytes() for suffix in (".bc", ".cmd")}
            for suffix, data in {**kept, ".o": code}.items():
                files.write_bytes(self._folder / f"{product}{suffix}", data, durable=False)
        files.write_json(self._folder / f"{entry}.json", {"product": product, "read": read})
        return code

    def entry(self, job: driver.Job) -> str:
        """The name under which `job` is kept, whatever its sources hold."""
        return key(job.clang.identity, str(job.directory), job.arguments, job.language, job.source)

    def product(self, entry: str) -> str | None:
        """What the compile `entry` gave, if none of its files has changed since."""
        with contextlib.suppress(InputError, KeyError, TypeError, AttributeError):
            stored = files.read_json(self._folder / f"{entry}.json")
            if all(self._digest(path) == digest for path, digest in stored["read"].items()):
                return str(stored["product"])
        return None

    def keep_only(self, names: Collection[str]) -> None:
        """Removes every entry and product but these."""
        for path in self._folder.glob("*"):
            if (own := _OWN_FILE.fullmatch(path.name)) and own[1] not in names:
                path.unlink(missing_ok=True)

    def _restore(self, product: str, stem: Path) -> bytes | None:
        kept = self._folder / product
        try:
            words = os.fsdecode(kept.with_suffix(".cmd").read_bytes()).split("\0")
            bitcode = kept.with_suffix(".bc")
            module_files.checked_command(words, bitcode, files.digest(bitcode), has_checksum=True)
            code = kept.with_suffix(".o").read_bytes()
        except (OSError, InputError):
            return None
        stem.parent.mkdir(parents=True, exist_ok=True)
        for suffix in (".bc", ".cmd"):
            shutil.copyfile(kept.with_suffix(suffix), f"{stem}{suffix}")
        return code

    def _files_read(self, job: driver.Job, depfile: Path) -> dict[str, str | None] | None:
        """Their digests by path, or None if `depfile` may not name them all."""
        uses_modules = any(word.startswith(("-fmodules", "-fmodule-")) for word in job.arguments)
        if job.first_half or uses_modules or not depfile.is_file():
            return None
        rule = os.fsdecode(depfile.read_bytes()).replace("\\\n", " ")
        names = re.findall(r"(?:\\ |\S)+", rule)[1:]
        names = [re.sub(r"\\([ #])|\$(\$)", r"\1\2", name) for name in names]
        paths = [str(job.directory / name) for name in (job.source, *names, *_profiles(job))]
        read = {path: self._digest(path) for path in paths}
        return read if all(read.values()) and self._with_assembly.isdisjoint(read) else None

    def _digest(self, path: str) -> str | None:
        if path not in self._digests:
            try:
                data = Path(path).read_bytes()
            except OSError:
                return None
            if _ASSEMBLER_READS.search(data):
                self._with_assembly.add(path)
            self._digests[path] = hashlib.sha256(data).hexdigest()
        return self._digests[path]


def _profiles(job: driver.Job) -> list[str]:
    words = (word for word in job.arguments if word.startswith(cc1.PROFILES))
    return [str(job.directory / word.partition("=")[2]) for word in words]
