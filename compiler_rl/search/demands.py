"""Holding a build to the plain one: the checks on its images, and the bounds on its stack."""

from collections.abc import Sequence

from compiler_rl.binary.checks import Finding
from compiler_rl.binary.inspection import Inspection
from compiler_rl.binary.same_code import KeptCode
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.problems.inlining import frames
from compiler_rl.search.build import Build
from compiler_rl.search.settings import Demands

_FRAMES = "stack frames"


class Checks:
    def __init__(
        self, toolchain: Toolchain, plain: Build, demands: Demands, kept: Sequence[KeptCode] = ()
    ) -> None:
        """`kept` is for each target, if any function is kept."""
        self._kept = kept
        self._toolchain, self._plain, self.demands = toolchain, plain, demands
        self.inspection = self.of_images(plain.images)

    def of_images(self, plain: Sequence[bytes]) -> Inspection | None:
        """None for a stand-in link, whose images mean nothing."""
        if not all(each.is_users for each in self._plain.targets):
            return None
        return Inspection(self._toolchain, plain, self.demands.max_stack_growth)

    def against(self, plain: Build) -> "Checks":
        """For builds that differ from the real ones as `plain` does."""
        return Checks(self._toolchain, plain, self.demands)

    @property
    def is_tight(self) -> bool:
        """Whether every experiment has to be held to the bound on the stack."""
        return bool(self.inspection and self.inspection.is_tight)

    def too_deep(self, build: Build) -> set[str]:
        """The functions to blame for a stack that has outgrown a tight bound."""
        return (
            self.inspection.too_deep(build.images) if self.inspection and self.is_tight else set()
        )

    def findings(self, build: Build) -> list[Finding]:
        found = self.inspection.findings(build.images) if self.inspection else []
        for code, image in zip(self._kept, build.images, strict=False):
            found += code.findings(image)
        if (allowed := self.demands.max_frame_growth) is None:
            return found
        sizes = build.frames
        return found + [
            Finding(
                _FRAMES,
                f"the stack frame of {name} grows to {sizes[name]} bytes",
                frozenset([name]),
            )
            for name, grown in frames.growth(self._plain.frames, sizes).items()
            if grown > allowed
        ]
