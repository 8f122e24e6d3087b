"""The plugin takes a while to compile, so all tests share the one of `compiler-rl setup`."""

import functools
import os
import shutil
from unittest import mock

from compiler_rl.advisors.plugin import library
from compiler_rl.storage import cache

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
