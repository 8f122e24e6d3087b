"""The plugin takes a while to compile, so all tests share the one of `compiler-rl setup`."""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from compiler_rl.advisors.plugin import library, policy, records
from compiler_rl.advisors.plugin.settings import attach
from compiler_rl.policy import shipped
from compiler_rl.storage import cache
from tests import support

PRETRAINED = shipped.path("pretrained-v1")
SHAPES = sorted(support.SHAPES.glob("*.cpp"))
NO_INLINING = ("-mllvm", "-inline-threshold=-100000")  # Leaves it all to the link.

# Taken when tests are collected, before any of them has been given a cache of its own.
_USUAL_CACHE = cache.directory()


@functools.cache
def shared(clang):
    """The plugin of the toolchain `clang`. A test's own cache does not learn of it."""
    with mock.patch.dict(os.environ, COMPILER_RL_CACHE=str(_USUAL_CACHE)):
        return library.build(clang)


def install(clang, cache_folder=None):
    """Leaves `cache_folder`, or else the cache in use, as `compiler-rl setup` would."""
    plugin = shared(clang)
    path = (cache_folder or cache.directory()) / plugin.path.relative_to(_USUAL_CACHE)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(plugin.path, path)
    return plugin._replace(path=path)


class Build:
    """Runs of one clang, and of its lld, in a folder of their own.

    With `settings`, even empty ones, they load the plugin and keep its records. A `policy`
    that is a `Path` is a policy.npz.
    """

    def __init__(self, clang, parent, settings=None):
        self.clang, self.folder = clang, Path(tempfile.mkdtemp(dir=parent))
        self.compile_flags, self.link_flags = [], []
        if settings is not None:
            if isinstance(file := settings.get("policy"), Path):
                converted = policy.as_json(file.read_bytes(), str(file))
                (self.folder / "policy.json").write_bytes(converted)
                settings = {**settings, "policy": "policy.json"}
            path = attach(shared(clang), self.folder, **{"records": "records", **settings})
            self.compile_flags = [f"-fpass-plugin={path}"]
            self.link_flags = [f"-Wl,--load-pass-plugin={path}"]

    def run(self, *words, status=0):
        """Returns what clang wrote to stderr."""
        command = [self.clang.clang, *words]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done.stderr

    def compile(self, source, *flags):
        output = self.folder / f"{source.stem}.o"
        self.run("-Oz", *flags, *self.compile_flags, "-c", source, "-o", output)
        return output

    def link(self, objects, *flags):
        linker = f"--ld-path={self.clang.tool('ld.lld')}"
        self.run("-Oz", linker, *flags, *self.link_flags, *objects, "-o", "program")
        return self.folder / "program"

    def streams(self):
        return records.read(self.folder / "records")

    def decisions(self):
        return [decision for stream in self.streams() for decision in stream.decisions]
