"""What the optimiser last made of each module, kept so that recipes can be tried without it."""

import contextlib
import hashlib
import weakref
from collections.abc import Mapping
from pathlib import Path

from compiler_rl.storage import files, scratch


class Snapshots:
    """A link with ThinLTO has a file for each of its modules. The plugin names the files."""

    def __init__(self) -> None:
        cleanup = contextlib.ExitStack()
        self._folder = cleanup.enter_context(scratch.directory())
        weakref.finalize(self, cleanup.close)
        self._latest: dict[object, tuple[object, dict[str, str]]] = {}

    def find(self, module: object, inputs: object) -> tuple[dict[str, str], dict[str, Path]]:
        """The digest of each file, and the files by digest, if they were made from `inputs`."""
        made_from, digests = self._latest.get(module, (None, {}))
        digests = digests if made_from == inputs else {}
        return digests, {each: self._folder / each for each in digests.values()}

    def keep(self, module: object, inputs: object, made: Mapping[str, bytes]) -> None:
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in made.items()}
        for name, digest in digests.items():
            files.write_bytes(self._folder / digest, made[name], durable=False)
        _, earlier = self._latest.get(module, (None, {}))
        self._latest[module] = inputs, digests
        used = {digest for _, each in list(self._latest.values()) for digest in each.values()}
        for digest in set(earlier.values()) - used:
            (self._folder / digest).unlink(missing_ok=True)
