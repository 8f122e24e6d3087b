"""The folder that `tune` writes: the result, to be committed, and below it what is not to be.

decisions.txt, network-*.npz   the result
.search/                       the state of the search, its lock, corpora, images and the report
"""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from compiler_rl.errors import InputError
from compiler_rl.policy import decisions, file, locate
from compiler_rl.policy.earlier import tuned
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.search import state
from compiler_rl.search.state import State
from compiler_rl.storage import files

GCC, PLAIN, TUNED = "gcc", "plain", "tuned"
_PRIVATE, _LOCK = ".search", "tune.lock"


@dataclasses.dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def private(self) -> Path:
        return self.path / _PRIVATE

    @property
    def corpora(self) -> Path:
        return self.private / "corpora"

    def prepared(self) -> Path:
        """`private`, made if need be, and hidden from git."""
        files.write_text(self.private / ".gitignore", "*\n")
        return self.private

    def load_state(self) -> State:
        for source in (self.private / state.FILE_NAME, self.path / state.FILE_NAME):
            if source.exists():
                return state.decode(source.read_bytes(), source)
        return State()

    def save_state(self, searched: State) -> None:
        files.write_bytes(self.private / state.FILE_NAME, state.encode(searched))

    def load_policy(self) -> Policy | None:
        """The result, of any version."""
        names = (decisions.FILE_NAME, file.FILE_NAME)
        return locate.load(self.path) if any((self.path / n).exists() for n in names) else None

    def save_policy(self, policy: NamedPolicy) -> None:
        """Takes the place of the earlier result, in one step."""
        settings, name = dict(policy.decisions.settings), None
        if policy.network:
            data = file.encode(policy.network)
            name = settings["network"] = f"network-{hashlib.sha256(data).hexdigest()[:12]}.npz"
            files.write_bytes(self.path / name, data)
        text = decisions.encode(policy.decisions._replace(settings=settings))
        target = self.path / decisions.FILE_NAME
        if not target.exists() or target.read_bytes() != text.encode():  # Or all would rebuild.
            files.write_text(target, text)
        for path in self.path.glob("network-*.npz"):
            if path.name != name:
                path.unlink()
        for former in (file.FILE_NAME, state.FILE_NAME):  # Of version 1.
            if (self.path / former).exists():
                (self.path / former).replace(self.private / f"former-{former}")

    def image(self, kind: str, number: int) -> Path:
        """Where the GCC, PLAIN or TUNED image of a target is kept."""
        return self.private / f"{kind}-{number}.elf"

    def save_images(self, images: Mapping[str, Sequence[bytes]]) -> None:
        for kind, codes in images.items():
            for number, code in enumerate(codes):
                files.write_bytes(self.image(kind, number), code, durable=False)


@contextlib.contextmanager
def claim(path: Path) -> Iterator[Folder]:
    """Opens `path` for one search."""
    if ":" in str(path.absolute()):
        raise InputError(
            f"{path.absolute()} has a colon in it, which separates policies in COMPILER_RL_POLICY. "
            "Choose another --output_path."
        )
    files.check_replaceable(path, "the folder of an earlier `tune`", _is_ours)
    busy = f"Another `tune` is using {path}. Wait for it, or choose another --output_path."
    folder = Folder(path)
    with files.sole_use(folder.private / _LOCK, busy):
        for each in (path, folder.prepared()):
            files.remove_partial_files(each)
        (path / _LOCK).unlink(missing_ok=True)
        yield folder


def _is_ours(path: Path) -> bool:
    policy = path / file.FILE_NAME
    if policy.exists():
        return tuned.is_tuned(file.read_bounded(policy))
    ours = (decisions.FILE_NAME, f"{_PRIVATE}/{_LOCK}", _LOCK, state.FILE_NAME)
    return any((path / name).exists() for name in ours)
