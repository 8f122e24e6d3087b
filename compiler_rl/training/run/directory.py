"""The files under `--root_dir`, and the lock that keeps a second run out."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from compiler_rl import progress
from compiler_rl.agents.variables import CheckpointMismatch
from compiler_rl.errors import InputError
from compiler_rl.policy import file
from compiler_rl.policy.earlier import run as earlier
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.storage import archive, files
from compiler_rl.training.run.summary import FORMAT_VERSION, Summary

SUMMARY = "run.json"
LAST_POLICY = "last_policy.npz"
_LOCK = ".compiler-rl.lock"
_OURS = (SUMMARY, file.FILE_NAME, LAST_POLICY, "checkpoints", "report.html", "evaluation.json")
_KIND = "compiler-rl checkpoint"
_VERSION = 2  # Version 1 numbered TensorFlow's variables.
_CHECKPOINTS_KEPT = 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class Checkpoint:
    identity: dict[str, str]  # What must be the same for a run to resume.
    summary: Summary
    policy: PortablePolicy
    best_policy: PortablePolicy
    state: archive.Arrays


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._checkpoints = path / "checkpoints"

    def summary(self) -> Summary | None:
        source = self.path / SUMMARY
        if not source.exists():
            return None
        fields = files.read_json(source)
        try:
            files.check_version(fields.get("format_version"), FORMAT_VERSION, source)
            return Summary(**earlier.summary(fields))
        except (AttributeError, TypeError):
            raise InputError(
                f"{source} is not a run's summary. Choose another --root_dir."
            ) from None

    def publish(self, summary: Summary, best_policy: PortablePolicy) -> None:
        file.save(best_policy, self.path / file.FILE_NAME)
        files.write_json(self.path / SUMMARY, dataclasses.asdict(summary))

    def save(self, checkpoint: Checkpoint) -> None:
        policies = {"policy": checkpoint.policy, "best_policy": checkpoint.best_policy}
        arrays = {key: np.frombuffer(file.encode(each), np.uint8) for key, each in policies.items()}
        meta = {"identity": checkpoint.identity, "summary": dataclasses.asdict(checkpoint.summary)}
        data = archive.pack(_KIND, _VERSION, meta, arrays | archive.nest("state", checkpoint.state))
        newest = self._checkpoints / f"{checkpoint.summary.iterations:09}.npz"
        files.write_bytes(newest, data)
        older = [path for path in self._listing() if path < newest]
        for path in older[_CHECKPOINTS_KEPT - 1 :]:
            path.unlink()
        file.save(checkpoint.policy, self.path / LAST_POLICY)
        self.publish(checkpoint.summary, checkpoint.best_policy)

    def latest(self) -> Checkpoint | None:
        """The newest checkpoint that is whole, or None if there never was one."""
        damage = None
        for path in self._listing():
            try:
                meta, arrays = archive.unpack(path.read_bytes(), path, _KIND, _VERSION)
            except InputError as error:
                if "format version" in str(error):
                    raise
                damage = error
                progress.say(f"{path} is damaged; looking for an earlier checkpoint.")
                continue
            return Checkpoint(
                identity=earlier.identity(meta),
                summary=Summary(**earlier.summary(meta["summary"])),
                policy=file.decode(arrays["policy"].tobytes(), path),
                best_policy=file.decode(arrays["best_policy"].tobytes(), path),
                state=archive.unnest("state", arrays),
            )
        if damage:
            raise InputError(
                f"No checkpoint in {self._checkpoints} is whole. Start a new --root_dir with "
                f"--policy_path {self.path} to go on from this run's best policy."
            )
        return None

    @contextlib.contextmanager
    def explaining_mismatch(self) -> Iterator[None]:
        """Adds the run and the fix to the error of a learner that its checkpoint does not fit."""
        try:
            yield
        except CheckpointMismatch as mismatch:
            raise InputError(
                f"Cannot resume the run in {self.path}. Its checkpoint {mismatch}. Use its "
                f"settings, or start a new --root_dir with --policy_path {self.path}."
            ) from None

    def _listing(self) -> list[Path]:
        return sorted(self._checkpoints.glob("[0-9]" * 9 + ".npz"), reverse=True)


@contextlib.contextmanager
def claim(path: Path) -> Iterator[RunDirectory]:
    """Opens `path` for one run. It may hold other files, but none by the names that a run uses."""
    if not (path / _LOCK).exists() and not RunDirectory(path).summary():
        for name in _OURS:
            if (path / name).exists():
                raise InputError(
                    f"{path} is not a run, and training would overwrite its {name}. "
                    "Choose another --root_dir."
                )
    busy = f"Another run is using {path}. Wait for it, or choose another --root_dir."
    with files.sole_use(path / _LOCK, busy):
        for folder in (path, path / "checkpoints"):
            files.remove_partial_files(folder)
        yield RunDirectory(path)


def check_same_run(path: Path, stored: dict[str, str], wanted: dict[str, str]) -> None:
    differences = [
        f"its {key} is {stored.get(key, 'not recorded')}, not {value}"
        for key, value in wanted.items()
        if stored.get(key) != value
    ]
    if differences:
        raise InputError(
            f"Cannot resume the run in {path}: {'; '.join(differences)}. Use its settings, or "
            f"start a new --root_dir with --policy_path {path}."
        )
