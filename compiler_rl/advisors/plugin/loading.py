"""The flags that load the plugin, and a lasting home for it with a policy that a build names."""

import hashlib
import os
import shutil
from pathlib import Path

from compiler_rl.advisors.plugin import features
from compiler_rl.advisors.plugin.compiled import Plugin
from compiler_rl.advisors.request import Flags, Inliner
from compiler_rl.storage import cache

_POLICY_NAME, _LIBRARY_NAME = "policy.json", "advisor.so"


def flags(library: str) -> Flags:
    # The ThinLTO cache hashes LLVM's options but not the plugins. So the name goes into an option
    # too, one that only a clang with a built-in model reads.
    name = f"-ml-inliner-model-selector={os.path.basename(os.path.dirname(library))}"
    return Flags([f"-fpass-plugin={library}"], [f"--load-pass-plugin={library}", "-mllvm", name])


def folder_of(loads: Flags) -> Path:
    """Where the library is that `loads` name."""
    return Path(loads.compile[0].partition("=")[2]).parent


def attach(plugin: Plugin, folder: Path, inliner: Inliner, **further: object) -> Path:
    """Puts `inliner` into `folder`, and returns the name by which to load the plugin for it."""
    from compiler_rl.advisors.plugin import policy, settings

    if inliner.policy_file:
        (folder / _POLICY_NAME).write_bytes(policy.as_json(inliner.policy_file, inliner.name))
        further["policy"] = _POLICY_NAME
    for more in filter(None, (inliner.settings, inliner.late)):
        further |= more()
    further["options"] = inliner.metadata.get("options")
    return settings.attach(plugin, folder, **_rules(inliner), **further)


def installed(plugin: Plugin, inliner: Inliner, root: Path | None = None) -> Flags:
    """The flags that apply `inliner`, which is native, with no further process.

    They name a folder below `root` by the content of the plugin, the policy and the rules. So a
    compiler cache, which hashes the flags, never returns code from another policy.
    """
    described = ascii((plugin.identity, inliner.identity, _rules(inliner))).encode()
    digest = hashlib.sha256(described + (inliner.policy_file or b"")).hexdigest()
    folder = (root or cache.directory() / "plugins" / "policies").absolute() / digest[:32]
    if not (folder / _LIBRARY_NAME).exists():
        _install(plugin, inliner, folder)
    return flags(str(folder / _LIBRARY_NAME))


def _rules(inliner: Inliner) -> dict[str, object]:
    return {
        "exclude": list(inliner.exclude),
        "placed": list(inliner.placed),
        "mark": inliner.mark,
        "strict": inliner.strict,
        "seed": inliner.seed,
        "skip_hot": inliner.skip_hot,
        "waits_for_link": inliner.waits_for_link,
        "skips_link": inliner.skips_link,
        "features": None if inliner.features == features.LLVM else inliner.features,
    }


def _install(plugin: Plugin, inliner: Inliner, folder: Path) -> None:
    import tempfile  # Not at the top, where every compile of a build would pay for it.

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as partial:
        library = attach(plugin, Path(partial), inliner)
        library.unlink()  # A copy keeps working where the cache is not, as in a sandbox.
        shutil.copy(plugin.path, library)
        # The library comes last, as it marks the folder as complete.
        for path in sorted(Path(partial).iterdir(), key=library.__eq__):
            path.replace(folder / path.name)
