"""One program, built by plain clang and through the launcher, and the two compared."""

import dataclasses
import functools
import itertools
import random
import re
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl.advisors import route
from compiler_rl.binary import checks
from compiler_rl.binary.elf import Elf
from compiler_rl.errors import ToolError
from compiler_rl.llvm import options, process
from compiler_rl.llvm.symbols import source_name
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.search.folder import Folder
from compiler_rl.storage import files, scratch

from . import levers, subjects
from .machines import HOST, MACHINES, RUNTIME, Machine
from .subjects import Subject

SAME, DIFFERENT = "behave the same", "DIFFER"
ENDLESS, INVALID = "do not end when built by plain clang", "FAIL when built by plain clang"

_LAUNCHER = str(Path(sys.executable).with_name("compiler-rl-cc"))
_FLAGS = ("-w", "-ffunction-sections", "-fdata-sections")
_LINK_FLAGS = ("-fuse-ld=lld", "-Wl,--gc-sections,--icf=safe")
_REMARKS = ("-Rpass=inline", "-Rpass-missed=inline", "-fno-caret-diagnostics")
_CALL = re.compile(r"'([^'\s]+)' (?:not )?inlined into '([^'\s]+)'")
_EXCLUSION = re.compile(r"COMPILER_RL_EXCLUDE='([^']*)'")
_NO_OUTLINER = "-mno-outline"
_MOST_REFUSALS = 5
_BUILD_SECONDS = 900
_CSMITH_SHARE, _REPEATED_SHARE = 0.1, 0.1


class Way(NamedTuple):
    lto: str
    route: str
    machine: Machine

    def __str__(self) -> str:
        return f"{self.machine.name}, {self.lto}, {self.route}"


# The plugin has the recipes, and is the cheaper route, so it gets two turns.
WAYS = tuple(
    Way(lto, by, machine)
    for by in (route.PLUGIN, route.CHANNEL, route.PLUGIN)
    for lto in ("-fno-lto", "-flto=full", "-flto=thin")
    for machine in MACHINES
)


class Outcome(NamedTuple):
    verdict: str
    kind: str  # Of program.
    detail: str = ""
    refusals: int = 0  # How often the link asked for an exclusion.


@dataclasses.dataclass(frozen=True)
class Trial:
    subject: Subject
    way: Way
    seed: int
    folder: Path  # For its sources, its images, and commands.sh, which builds them again.

    @property
    def flags(self) -> list[str]:
        """Those that a user might have chosen."""
        chance = random.Random(f"flags {self.seed}")
        optional = ["-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer"]
        if self.way.machine == HOST:
            optional += ["-fcf-protection=full", "-fstack-protector-strong"]
        elif not self.way.machine.is_arm:
            optional.append("-msave-restore")
        level = chance.choice(("-Oz", "-Oz", "-Os"))
        return [self.way.lto, level, *(flag for flag in optional if chance.random() < 0.4)]

    def run(self, clang: Toolchain, put_back: str | None = None, policy: str = "") -> Outcome:
        """A `policy` takes the place of the random result, and is applied by the plugin."""
        subject, chance = self.subject, random.Random(f"levers {self.seed}")
        outcome = functools.partial(Outcome, kind=subject.kind)
        way = self.way._replace(route=route.PLUGIN) if policy else self.way
        build = _Build(
            clang, subject, way, self.flags, self.folder, policy or self.folder / "result"
        )
        try:
            plain, about = build.plain()
        except ToolError as error:
            return outcome(INVALID, detail=error.cause)
        started = time.monotonic()
        try:
            expected = build.run(plain, subject.seconds)
        except ToolError as error:
            is_endless = subject.may_not_end and "did not finish" in error.reason
            return outcome(ENDLESS if is_endless else INVALID, detail=error.cause)
        patience = 5 + 5 * (time.monotonic() - started)

        lever = levers.WITHDRAWN[put_back] if put_back else levers.Withdrawn()
        result = levers.forced(chance, clang, about, self.way.route, lever)
        Folder(self.folder / "result").save_policy(result)
        try:
            tuned = build.tuned(lever)
            image = tuned.read_bytes()
            faults = [
                *_first_difference(expected, build.run(tuned, patience)),
                *(each.message for each in checks.compare(clang, plain.read_bytes(), image)),
            ]
            if chance.random() < _REPEATED_SHARE and build.tuned(lever).read_bytes() != image:
                faults.append("two builds with the result differ")
        except ToolError as error:
            faults = [error.cause]
        verdict = DIFFERENT if faults else SAME
        return outcome(verdict, detail="; ".join(faults[:3]), refusals=build.refusals)


def generated(seed: int, folder: Path) -> Trial:
    """Writes the program that follows from `seed` into `folder`.

    Consecutive seeds go through every way.
    """
    chance, way = random.Random(seed), WAYS[seed % len(WAYS)]
    write = subjects.from_csmith if chance.random() < _CSMITH_SHARE else subjects.generated
    return Trial(write(chance, way.machine, folder), way, seed, folder)


@dataclasses.dataclass
class _Build:
    clang: Toolchain
    subject: Subject
    way: Way
    flags: list[str]
    folder: Path
    policy: str | Path
    excluded: str = ""
    refusals: int = 0

    @property
    def is_lto(self) -> bool:
        return self.way.lto != "-fno-lto"

    def plain(self) -> tuple[Path, levers.Plain]:
        files.write_bytes(self.folder / "start.o", _start_object(self.clang, self.way.machine))
        image, remarks = self._make("plain", [], _REMARKS, _REMARKS)
        calls = {
            (source_name(host), source_name(callee)) for callee, host in _CALL.findall(remarks)
        }
        names = {*map(source_name, Elf(image.read_bytes()).function_names())}.union(*calls)
        protections = {"guarded": self.subject.replaced, "placed": self._placed(image, names)}
        triple = self.way.machine.triple
        return image, levers.Plain(triple, self.flags, self.is_lto, calls, names, protections)

    def _placed(self, image: Path, names: set[str]) -> list[str]:
        """What `shrink` would learn from board.ld, which also places inlined functions."""
        if not self.way.machine.is_board:
            return []
        found = checks.placed(Elf(image.read_bytes())) | {n for n in names if n.startswith("ram_")}
        if self.way.lto != "-flto=full" and (driver := next(self.folder.glob("driver.c*"), None)):
            command = [str(self.clang.clang), *self.way.machine.flags, *self.subject.flags, "-w"]
            process.run([*command, "-c", str(driver), "-o", "all.o"], cwd=self.folder, timeout=60)
            found |= Elf((self.folder / "all.o").read_bytes()).function_names()
        return sorted(found)

    def tuned(self, lever: levers.Withdrawn) -> Path:
        """As a user would, it does what a refusing link asks for, and builds again."""
        compiling, linking = options.plain_flags(lever.options, lto=self.is_lto)
        while True:
            launcher = [
                "env",
                f"COMPILER_RL_POLICY={self.policy}",
                f"COMPILER_RL_EXCLUDE={self.excluded}",
                "COMPILER_RL_STRICT=",
                f"{route.VARIABLE}={self.way.route}",
                _LAUNCHER,
            ]
            try:
                return self._make("tuned", launcher, compiling, linking)[0]
            except ToolError as error:
                asked, is_outlined = _EXCLUSION.search(error.stderr), _NO_OUTLINER in error.stderr
                if not (asked or is_outlined) or self.refusals == _MOST_REFUSALS:
                    raise
                self.refusals += 1
                self.excluded = asked[1] if asked else self.excluded
                self.flags += [_NO_OUTLINER] * is_outlined

    def run(self, image: Path, seconds: float) -> str:
        """What it prints, as far as that must not change."""
        command = [*self.way.machine.command(image), *self.subject.arguments]
        done = process.run(command, cwd=self.folder, timeout=seconds)
        printed, success = done.stdout + done.stderr, self.subject.success
        if not printed or (success and success not in printed):
            raise ToolError(f"it ends with {printed[-200:]!r}", command)
        return success or printed

    def _make(
        self, name: str, launcher: Sequence[str], compiling: Sequence[str], linking: Sequence[str]
    ) -> tuple[Path, str]:
        subject, machine = self.subject, self.way.machine
        compiler = [*launcher, str(self.clang.clang), *machine.flags, *self.flags, *_FLAGS]
        said = self._run([*compiler, *subject.flags, *compiling, "-c", *map(str, subject.sources)])
        objects = ["start.o", *(f"{source.stem}.o" for source in subject.sources)]
        link = [*_LINK_FLAGS, *subject.link_flags, *linking, *machine.libraries(subject.is_cxx)]
        said += self._run([*compiler, *objects, *link, "-o", name])
        return self.folder / name, said

    def _run(self, command: list[str]) -> str:
        with (self.folder / "commands.sh").open("a") as log:
            print(shlex.join(command), file=log)
        done = process.run(command, cwd=self.folder, timeout=_BUILD_SECONDS)
        return done.stdout + done.stderr


@functools.cache
def _start_object(clang: Toolchain, machine: Machine) -> bytes:
    command = [str(clang.clang), *machine.flags, "-Oz", "-w", "-c", str(RUNTIME / "start.c")]
    with scratch.directory() as folder:
        process.run(command, cwd=folder, timeout=_BUILD_SECONDS)
        return (folder / "start.o").read_bytes()


def _first_difference(expected: str, printed: str) -> list[str]:
    pairs = itertools.zip_longest(expected.splitlines(), printed.splitlines())
    return [f"it prints {got!r} for {line!r}" for line, got in pairs if line != got][:1]
