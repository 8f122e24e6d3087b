"""Building a result from the user's own sources, and checking those very images."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from compiler_rl.binary import loaded
from compiler_rl.binary.elf import Elf
from compiler_rl.errors import Error, ToolError
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.search.demands import Checks
from compiler_rl.search.folder import Folder
from compiler_rl.storage import scratch

REPEATS = "two builds from source give the same image"
AS_MEASURED = "that is the image that was measured"


class SourceBuild(Protocol):
    def images(self, policy: str | Path | None, *settings: str) -> list[bytes]:
        """Of each target, and plain without a `policy`. `settings` are the launcher's."""


class Rejected(Error):
    """The result must not be stored. The message is a clause that says why."""


class Verified(NamedTuple):
    plain: Sequence[bytes]
    tuned: Sequence[bytes]
    checked: Sequence[str] = ()


class Verification:
    def __init__(
        self, source: SourceBuild, plain: Sequence[bytes], checks: Checks, *, skip_hot: bool
    ) -> None:
        """`plain` are the images that the search made of the corpora."""
        self._source, self._plain, self._checks = source, plain, checks
        self._settings = (
            "COMPILER_RL_STRICT=1",
            "COMPILER_RL_EXCLUDE=",
            f"COMPILER_RL_SKIP_HOT={int(skip_hot)}",
        )

    def of(self, policy: NamedPolicy, measured: Sequence[bytes]) -> Verified:
        """Raises `Rejected` unless the sources give the `measured` images with `policy`."""
        with scratch.directory() as folder:
            Folder(folder).save_policy(policy)
            try:
                tuned = twice(self._source, folder, *self._settings)
            except ToolError as error:
                raise Rejected(f"the sources do not build with it ({error.cause})") from None
        if not (sections := differences(measured, tuned)):
            return Verified(self._plain, tuned, (REPEATS, AS_MEASURED))
        if not differences(self._plain, self._real_plain):
            raise Rejected(f"the sources give another {sections[0]} than the one that was measured")
        # The build stamps its images, or has another linker. So the real ones take their place.
        inspection = self._checks.of_images(self._real_plain)
        if inspection and (findings := inspection.findings(tuned)):
            raise Rejected(findings[0].message)
        if flash(tuned) >= flash(self._real_plain):
            raise Rejected("it saves nothing in a build from source")
        return Verified(self._real_plain, tuned, (REPEATS,))

    @functools.cached_property
    def _real_plain(self) -> list[bytes]:
        return self._source.images(None)


def twice(source: SourceBuild, policy: str | Path, *settings: str) -> list[bytes]:
    """Raises `Rejected` unless two builds give the same images."""
    first, second = (source.images(policy, *settings) for _ in range(2))
    if sections := differences(first, second):
        raise Rejected(f"two builds with it differ in {sections[0]}")
    return first


def differences(some: Sequence[bytes], others: Sequence[bytes]) -> list[str]:
    """The names of the sections in which the images differ."""
    pairs = zip(some, others, strict=True)
    return [name for one, other in pairs for name in loaded.differing(Elf(one), Elf(other))]


def flash(images: Sequence[bytes]) -> int:
    return sum(Elf(each).sizes().flash for each in images)
