"""Giving the plugin its settings. docs/plugin.md lists them.

lld cannot pass options to a plugin, and flags cannot carry an environment. So the plugin reads the
JSON file beside the name that it was loaded by, and each use of it gets a name of its own.
"""

import json
import os
from pathlib import Path
from typing import Any

from compiler_rl.advisors.plugin.compiled import Plugin
from compiler_rl.storage import files

LIBRARY_NAME = "advisor.so"
SETTINGS_NAME = "advisor.json"
_VERSION = 1


def attach(plugin: Plugin, folder: Path, **settings: Any) -> Path:
    """Returns the path to give to `-fpass-plugin=` or `--load-pass-plugin=`.

    A setting that is None is left out. Paths in settings may be relative to `folder`.
    """
    given = {key: value for key, value in settings.items() if value is not None}
    text = json.dumps({"version": _VERSION, **given}, default=os.fspath)
    files.write_bytes(folder / SETTINGS_NAME, text.encode(), durable=False)
    link = folder / LIBRARY_NAME
    partial = files.partial_name(link)
    partial.symlink_to(plugin.path)
    partial.replace(link)
    return link
