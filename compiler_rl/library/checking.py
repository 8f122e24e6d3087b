"""`compiler_rl.check`."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from compiler_rl import progress
from compiler_rl.binary import elf, loaded, same_code
from compiler_rl.binary.elf import Elf
from compiler_rl.binary.inspection import NO_BOUND, Inspection
from compiler_rl.builds import corpora
from compiler_rl.builds.from_gcc import Translation
from compiler_rl.builds.real import RealBuild
from compiler_rl.builds.target import Target
from compiler_rl.corpus.corpus import toolchain_for
from compiler_rl.errors import Error, ToolError
from compiler_rl.library import arguments, shrinking
from compiler_rl.library.arguments import PathLike
from compiler_rl.llvm import toolchain as toolchains
from compiler_rl.policy import locate, objectives
from compiler_rl.policy.decisions import Decisions
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.reports import summary
from compiler_rl.search import verification
from compiler_rl.search.folder import Folder
from compiler_rl.search.goal import Goal
from compiler_rl.search.settings import Demands
from compiler_rl.storage import scratch

_NO_LARGER = "no more flash"


@dataclasses.dataclass(frozen=True, kw_only=True)
class CheckResult:
    checked: Sequence[str]  # What the images were held to.
    faults: Sequence[str]  # A clause for each way in which they fail.
    default_bytes: int  # Of flash, in all targets together.
    tuned_bytes: int
    is_unchanged: bool  # Whether these are the very images that `shrink` checked.
    targets: Sequence[summary.Target] = dataclasses.field(repr=False)  # Internal.

    def describe(self) -> str:
        lines = [summary.checks_line(self.checked)]
        lines += ["These are the very images that `shrink` checked."] * self.is_unchanged
        lines += [f"FAILED: {each}." for each in self.faults]
        return "\n\n".join([*map(summary.table_of, self.targets), "\n".join(lines)])

    def check(self) -> None:
        """Raises `Error` if there is a fault."""
        if self.faults:
            raise Error(
                f"The build with this policy fails a check: {self.faults[0]}. Run `compiler-rl "
                "shrink` again, or build without the policy."
            )


def check(
    policy_path: PathLike,
    *,
    build_dir: PathLike | None = None,
    command: Sequence[str] = (),
    target: str | Sequence[str] = (),
    max_stack_growth: int | None = None,
    num_workers: int | None = None,
) -> CheckResult:
    """Builds today's source plainly and twice with a policy, and holds that image to the plain one.

    The targets and the bound on the stack are those of the result, unless they are given.
    """
    name, workers = (
        os.fspath(arguments.path("policy_path", policy_path)),
        arguments.workers(num_workers),
    )
    growth = arguments.optional_whole("max_stack_growth", max_stack_growth, NO_BOUND)
    find, policy = shrinking.target_finder(build_dir, command), locate.load(name)
    about = policy.metadata if policy else {}
    translation = None
    if about.get("from_gcc"):
        llvm = toolchains.find(major=int(about["llvm_version"].partition(".")[0]))
        translation = Translation(llvm, workers, about.get("keep", ()))
    targets = find(arguments.strings("target", target) or about.get("outputs", ()), translation)
    with scratch.directory() as folder:
        programs = corpora.extract(targets, folder / "corpora", workers)
        toolchain = toolchain_for(programs)
        source = RealBuild(targets, programs, toolchain, workers, folder / "built")
        progress.say("Building your sources plainly, and twice with the policy.")
        plain, faults = source.images(None), []
        # The compiles run in other folders.
        setting = os.path.abspath(name) if os.path.exists(name.partition("@")[0]) else name
        try:
            tuned, again = (source.images(setting) for _ in range(2))
        except ToolError as error:
            raise Error(f"The sources do not build with {name}: {error.cause}") from None

        def without_outlining() -> list[bytes]:
            only_placed = Decisions({"placed": about["placed"], "needs_plugin": True})
            Folder(folder / "kept").save_policy(NamedPolicy(only_placed, None))
            return source.images(folder / "kept")

        kept = same_code.kept_code(toolchain, plain, about.get("kept", ()), without_outlining)
        overflows = Goal(programs, plain, Demands(), toolchain).missing(tuned)
    inspection = Inspection(
        toolchain, plain, about.get("max_stack_growth") if growth is None else growth
    )
    faults += [f"two builds differ in {each}" for each in verification.differences(tuned, again)]
    faults += [each.message for each in inspection.findings(tuned)]
    faults += [
        e.message for code, own in zip(kept, tuned, strict=False) for e in code.findings(own)
    ]
    faults += [f"it is {size:,} bytes too large for {what}" for what, size in overflows.items()]
    sizes = verification.flash(plain), verification.flash(tuned)
    is_for_size = about.get("objective", objectives.SIZE) == objectives.SIZE
    if is_for_size and sizes[1] > sizes[0]:
        faults.append(f"it takes {sizes[1] - sizes[0]:,} bytes more flash than the plain build")
    return CheckResult(
        checked=[
            verification.REPEATS,
            *inspection.names,
            *[same_code.NAME] * bool(kept),
            *[_NO_LARGER] * is_for_size,
        ],
        faults=[*faults, *_left_out(targets, tuned, name)],
        default_bytes=sizes[0],
        tuned_bytes=sizes[1],
        is_unchanged=_is_unchanged(about, tuned),
        targets=[
            summary.target(toolchain, each.name, before, after)
            for each, before, after in zip(targets, plain, tuned, strict=True)
        ],
    )


def _left_out(targets: Sequence[Target], tuned: Sequence[bytes], name: str) -> Iterator[str]:
    """Where the build applies a policy, its own image has to be the one that was checked."""
    for target, image in zip(targets, tuned, strict=True):
        own = target.image.read_bytes() if target.image.is_file() else b""
        if not target.has_policy:
            progress.say(f"The build does not apply {name} yet, so its own {target.name} is plain.")
        elif own.startswith(elf.MAGIC) and Elf(own).sizes().flash != Elf(image).sizes().flash:
            yield f"the build's own {target.name} is not the image that {name} gives"


def _is_unchanged(about: Mapping[str, Any], tuned: Sequence[bytes]) -> bool:
    recorded = {each["digest"] for each in about.get("images", ())}
    return all(loaded.digest(Elf(each)) in recorded for each in tuned)
