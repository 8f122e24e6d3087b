"""Replacing a corpus all at once or not at all.

The new corpus is written to a hidden folder inside the old one. Renaming that folder to `.incoming`
is the moment at which it counts. Its files are then moved into place, and if that is cut short,
whoever next opens the corpus moves the rest. The corpus's own folder is never renamed: it may be a
mount point or somebody's current folder, and may hold files of the user's, such as profiles.
"""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from compiler_rl.storage import files

LOCK = ".extract.lock"
_INCOMING = ".incoming"
_OBSOLETE = ".obsolete.json"  # In `.incoming`: the old corpus's files that the new one lacks.


@contextlib.contextmanager
def replacing(corpus: Path, own_files: Callable[[Path], Iterable[Path]]) -> Iterator[Path]:
    """Yields an empty folder, whose files replace `own_files(corpus)` if the block succeeds.

    If another process is replacing the same corpus, this waits for it.
    """
    corpus.mkdir(parents=True, exist_ok=True)
    with _locked(corpus):
        _move_in(corpus)
        files.remove_partial_files(corpus)
        staging = files.partial_name(corpus / "next")
        staging.mkdir()
        try:
            yield staging
            old = [str(path.relative_to(corpus)) for path in own_files(corpus)]
            files.write_json(staging / _OBSOLETE, [n for n in old if not (staging / n).exists()])
            staging.rename(corpus / _INCOMING)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        _move_in(corpus)


def finish(corpus: Path) -> None:
    """Completes a replacement that was cut short, or waits for one that is moving its files."""
    if os.path.isdir(corpus / _INCOMING):
        with _locked(corpus):
            _move_in(corpus)


@contextlib.contextmanager
def _locked(corpus: Path) -> Iterator[None]:
    with (corpus / LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            from compiler_rl import progress  # Workers load corpora, and need no progress bars.

            progress.say(f"Waiting for another command that is writing {corpus}.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _move_in(corpus: Path) -> None:
    """Every step can be repeated, so this may be cut short anywhere and run again."""
    incoming = corpus / _INCOMING
    if not incoming.is_dir():
        return
    if (incoming / _OBSOLETE).exists():
        for name in files.read_json(incoming / _OBSOLETE):
            if files.is_below(name):
                _remove(corpus, Path(name))
        (incoming / _OBSOLETE).unlink()
    for path in [path for path in incoming.rglob("*") if path.is_file()]:
        target = corpus / path.relative_to(incoming)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
    shutil.rmtree(incoming)


def _remove(corpus: Path, name: Path) -> None:
    """Removes a file, and the folders that this leaves empty."""
    (corpus / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for folder in name.parents[:-1]:
            (corpus / folder).rmdir()
