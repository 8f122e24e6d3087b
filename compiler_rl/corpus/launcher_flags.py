"""Taking the launcher's own flags out of a command that a tool such as Bear recorded behind it.

They connect the compiler to a policy, which is gone when the build ends. The rest of the command is
what the user wrote.
"""

import re
from collections.abc import Sequence

_PLUGIN = re.compile(r"(-fpass-plugin=|-fplugin=|(-Wl,)?--?load-pass-plugin=)(.*/)?advisor\.so")
# This holds a digest of the policy, so that a cache of objects misses when the policy changes.
_PLUGIN_OPTIONS = ("-ml-inliner-model-selector=",)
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


def removed(arguments: Sequence[str]) -> list[str]:
    """The arguments of clang's driver or of lld, without those that the launcher added."""
    has_channel = any(_CHANNEL in word for word in arguments)
    has_plugin = any(_PLUGIN.search(word) for word in arguments)
    options = (*(_PLUGIN_OPTIONS if has_plugin else ()), *(_CHANNEL_OPTIONS if has_channel else ()))
    kept: list[str] = []
    for word in arguments:
        if not _PLUGIN.fullmatch(word) and not _JOINED_LEAD.sub("", word).startswith(options):
            kept.append(word)
            continue
        # The words that only passed it on go too, as in `-Xlinker -mllvm -Xlinker OPTION`.
        for leads in (_FORWARDING, ("-mllvm", "--mllvm"), _FORWARDING):
            if kept and kept[-1] in leads:
                kept.pop()
    return kept
