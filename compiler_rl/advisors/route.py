"""Choosing between the plugin and the channel."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_rl.advisors.plugin import library
from compiler_rl.advisors.plugin.compiled import Plugin
from compiler_rl.errors import InputError
from compiler_rl.llvm import cc1

VARIABLE = "COMPILER_RL_ROUTE"
PLUGIN, CHANNEL = "plugin", "channel"


def forced() -> str | None:
    """The route that the user insists on, if any."""
    name = os.environ.get(VARIABLE, "").strip().lower()
    if name not in ("", PLUGIN, CHANNEL):
        raise InputError(f"{VARIABLE} is {name!r}. Make it {PLUGIN} or {CHANNEL}, or unset it.")
    return name or None


def plugin_for(clang: str | Path) -> Plugin | None:
    """The plugin that serves `clang`, or None if the channel does."""
    route = forced()
    plugin = None if route == CHANNEL else library.find(clang)
    if route == PLUGIN and not plugin:
        raise InputError(f"{VARIABLE} is {PLUGIN}, but {missing(clang)}")
    return plugin


def can_load_plugin(arguments: Sequence[str]) -> bool:
    """The back end of distributed ThinLTO ignores plugins, up to LLVM 22."""
    return not cc1.is_thinlto_back_end(arguments)


def missing(clang: str | Path) -> str:
    command = shlex.join(["compiler-rl", "setup", "--clang_path", str(clang)])
    return f"the plugin is not set up for {clang}. Run: {command}"


def refusal(name: str, clang: str | Path) -> InputError:
    """For `name`, which needs the plugin, in a run that does not load it."""
    if forced() == CHANNEL:
        cause = f"{VARIABLE} is {CHANNEL}. Unset it."
    elif not library.find(clang):
        cause = missing(clang)
    else:
        cause = (
            "the plugin cannot serve here: not with IR2Vec, distributed ThinLTO, or a linker other "
            "than the ELF lld beside clang. Use `pretrained`, which needs no plugin."
        )
    return InputError(f"{name} only works with the plugin, and {cause}")


def needs_channel(metadata: Mapping[str, object]) -> bool:
    """Whether the policy with this `metadata` stays on the channel though the plugin is there.

    Tuned decisions replay on the route that found them, as the two can differ at guarded sites.
    """
    if "ir2vec_vocabulary" in metadata:
        if forced() == PLUGIN:
            raise InputError(f"IR2Vec features only come over the channel. Unset {VARIABLE}.")
        return True
    return "tuned_bytes" in metadata and PLUGIN not in (metadata.get("route"), forced())


def is_from_first_release(metadata: Mapping[str, object]) -> bool:
    """Those tuned decisions also cover the functions of a link that are not built for size."""
    return "tuned_bytes" in metadata and "route" not in metadata
