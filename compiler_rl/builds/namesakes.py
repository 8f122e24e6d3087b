"""Telling the tuned targets' sources from others of the same file name."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from compiler_rl.builds import corpora
from compiler_rl.builds.invocation import own_folder
from compiler_rl.builds.target import Target
from compiler_rl.corpus.corpus import Corpus


def settings(targets: Sequence[Target], programs: Sequence[Corpus], folder: Path) -> dict[str, Any]:
    """What confines the result in `folder` to `targets`. It holds no absolute path."""
    origins = list(map(corpora.origin, programs))
    sources = {Path(path) for each in origins for path in each.sources.values()}
    own = {Path(path) for each in origins for path in each.objects.values()}
    # What the build deletes was compiled again elsewhere, under the same name.
    deleted = (made for each in targets for made in each.all_objects if not made.exists())
    own |= {made for made in deleted if own_folder(made) / made.name in own}
    names = {each.name for each in sources}
    others = {
        made
        for target in targets
        for made, source in target.all_objects.items()
        if made not in own and any(map(source.endswith, names))
    }
    root = os.path.realpath(folder)
    return {
        "outputs": [each.image.name for each in targets],
        "tools": sorted(
            {os.path.basename(s.words[0]) for each in targets for s in each.invocations}
        ),
        **({"from_gcc": True} if any(each.is_from_gcc for each in targets) else {}),
        "sources": sorted(names),
        "source_paths": sorted(os.path.relpath(os.path.realpath(each), root) for each in sources),
        "other_objects": sorted(_distinct_end(each, own) for each in others),
    }


def _distinct_end(path: Path, own: Iterable[Path]) -> str:
    """The fewest last parts of `path` that none of `own` ends with."""
    length = 1
    while any(each.parts[-length:] == path.parts[-length:] for each in own):
        length += 1
    return str(Path(*path.parts[-length:]))
