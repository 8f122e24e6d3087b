"""Taking the flags that apply a policy out of a command, so that a corpus is the plain build's.

They get there from `compiler-rl flags`, or when a tool such as Bear records what the launcher runs.
The rest of the command is what the user wrote.
"""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl.errors import InputError
from compiler_rl.llvm import options
from compiler_rl.storage import files

_PLUGIN = re.compile(
    r"(?:-fpass-plugin=|-fplugin=|(?:-Wl,)?--?load-pass-plugin=)(?P<folder>.*/)?advisor\.so"
)
# This holds a digest of the policy, so that a cache of objects misses when the policy changes.
_PLUGIN_OPTIONS = ("-ml-inliner-model-selector=",)
_SETTINGS_NAME = "advisor.json"  # Beside the plugin.
_CHANNEL = "-interactive-channel-base="
# LLVM's options that go with the channel. Without the plugin or a channel, they are the user's own.
_CHANNEL_OPTIONS = (
    "-enable-ml-inliner=",
    "-inliner-interactive-",
    "-ml-advisor-size-increase-threshold=",
    "-regalloc-enable-advisor=",
    "-regalloc-enable-priority-advisor=",
    "-regalloc-evict-interactive-",
    "-regalloc-priority-interactive-",
    "-print-before=",
    "-ir-dump-directory=",
    "-ml-inliner-ir2vec-vocab-file=",
    "-ir2vec-vocab-path=",
)
_JOINED_LEAD = re.compile(r"^(-Wl,)?--?(mllvm[=,]|plugin-opt=)")
_FORWARDING = ("-Xclang", "-Xlinker")


class Plain(NamedTuple):
    arguments: list[str]
    had_policy: bool
    # The policy could not be read, so any options that `tune` chose look like the user's own.
    may_be_tuned: bool


class _TunedOptions(NamedTuple):
    """`tune` chooses none that the user sets, so wherever one of these stands, it is ours."""

    llvm: frozenset[str] = frozenset()
    linker: tuple[tuple[str, ...], ...] = ()


def removed(arguments: Sequence[str], directory: Path, *, is_lld: bool = False) -> Plain:
    """The arguments of clang's driver or of lld, run in `directory`, without those of a policy."""
    has_channel = any(_CHANNEL in word for word in arguments)
    plugin = next(filter(None, map(_PLUGIN.fullmatch, arguments)), None)
    if not has_channel and not plugin:
        return Plain(list(arguments), had_policy=False, may_be_tuned=False)
    found = _tuned_options(directory / (plugin["folder"] or "")) if plugin else None
    tuned = found or _TunedOptions()
    ours = (*(_PLUGIN_OPTIONS if plugin else ()), *(_CHANNEL_OPTIONS if has_channel else ()))
    kept: list[str] = []
    for word in arguments:
        option = _JOINED_LEAD.sub("", word)
        if _PLUGIN.fullmatch(word) or option.startswith(ours) or option in tuned.llvm:
            # The words that only passed it on go too, as in `-Xlinker -mllvm -Xlinker OPTION`.
            for leads in (_FORWARDING, ("-mllvm", "--mllvm"), _FORWARDING):
                if kept and kept[-1] in leads:
                    kept.pop()
            continue
        kept.append(word)
        for flags in tuned.linker if is_lld else ():
            if tuple(kept[-len(flags) :]) == flags:
                del kept[-len(flags) :]
    return Plain(kept, had_policy=True, may_be_tuned=found is None)


def _tuned_options(folder: Path) -> _TunedOptions | None:
    try:
        return _read_options(folder, folder.stat().st_mtime_ns)
    except (InputError, OSError, ValueError):
        return None


@functools.lru_cache(maxsize=16)
def _read_options(folder: Path, modified: int) -> _TunedOptions:
    chosen = options.stored(files.read_json(folder / _SETTINGS_NAME))
    return _TunedOptions(
        frozenset(flag for each in chosen if each.stage != options.LINKER for flag in each.flags),
        tuple(each.flags for each in chosen if each.stage == options.LINKER),
    )
