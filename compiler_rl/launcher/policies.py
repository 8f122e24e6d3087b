"""The policies that COMPILER_RL_POLICY names, known by their files before NumPy is imported."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from compiler_rl.errors import Error, InputError
from compiler_rl.llvm.cc1 import SIZE_LEVELS

if TYPE_CHECKING:
    from compiler_rl.advisors.channel.fifo import Advisor
    from compiler_rl.policy.interface import Policy
    from compiler_rl.problems.problem import Problem

_INLINING = "inlining"

_FILE_NAME = "policy.npz"
_PRETRAINED = Path(__file__).parent.parent / "policy" / "pretrained" / _FILE_NAME
_MAX_PEEK_BYTES = 16 << 20


class Named(NamedTuple):
    name: str
    files: tuple[Path, ...]
    digest: str
    problem_name: str
    metadata: Mapping[str, Any]

    def problem(self) -> "Problem":
        _limit_threads()
        from compiler_rl import problems

        return problems.find(self.problem_name)()

    # Importing a problem imports NumPy, which most compiles can do while clang parses.
    @property
    def advisor(self) -> "Advisor":
        from compiler_rl.advisors.channel.fifo import INLINER

        return INLINER if self.problem_name == _INLINING else self.problem().advisor

    @property
    def levels(self) -> tuple[str, ...]:
        return SIZE_LEVELS if self.problem_name == _INLINING else self.problem().optimisation_levels

    def load(self) -> "Policy":
        policy = _load(self.name)
        if _digest(self.files) != self.digest:  # A cache would file the object under the old one.
            raise Error(f"The policy {self.name} changed during this compile. Build again.")
        return policy


def named(setting: str) -> list[Named]:
    """At most one policy per problem; none for `default`."""
    found: dict[str, Named] = {}
    for name in (setting or "pretrained").split(":"):
        if name in ("", "default"):
            continue
        policy = _identify(name)
        if (other := found.setdefault(policy.problem_name, policy)) is not policy:
            raise InputError(
                f"COMPILER_RL_POLICY names two policies for {policy.problem_name}, {other.name} "
                f"and {name}. Keep one."
            )
    return list(found.values())


def _identify(name: str) -> Named:
    path = _PRETRAINED if name == "pretrained" else Path(name)
    if not path.exists():
        where = "" if path.is_absolute() else f" (the compiler runs in {os.getcwd()})"
        raise InputError(
            f"There is no policy at {path}{where}. Set COMPILER_RL_POLICY to an absolute path, "
            "`pretrained` or `default`."
        )
    if (path / _FILE_NAME).exists():
        path /= _FILE_NAME
    files = tuple(sorted(filter(Path.is_file, path.iterdir()))) if path.is_dir() else (path,)
    digest = _digest(files)
    try:
        meta = _peek(path)
        return Named(name, files, digest, meta.get("problem", _INLINING), dict(meta["metadata"]))
    except Exception:  # Another format, or damage. The real reader knows which, and how to say it.
        policy = _load(name)
        return Named(name, files, digest, policy.problem, policy.metadata)


def _peek(path: Path) -> dict[str, Any]:
    """The JSON of a `storage.archive` file whose checksums are right."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_PEEK_BYTES:
            raise ValueError("too large to check at every compile")
        if archive.testzip():
            raise ValueError("wrong checksum")
        entry = io.BytesIO(archive.read("meta.npy"))
    entry.seek(10)
    entry.readline()  # The rest of the .npy header.
    return json.load(entry)


def _load(name: str) -> "Policy":
    _limit_threads()
    from compiler_rl.policy import locate

    policy = locate.load(name)
    assert policy
    return policy


def _limit_threads() -> None:
    """The build has a job for every core, so BLAS's threads would only spin beside them."""
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"


def _digest(files: tuple[Path, ...]) -> str:
    total = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()
