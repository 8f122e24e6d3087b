"""What an allocation is judged by: a static cost, the bytes of its code, or the work it does."""

from collections.abc import Sequence
from typing import NamedTuple

from compiler_rl.advisors.request import Flags
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import InputError
from compiler_rl.llvm import cc1, executed, regalloc_remarks
from compiler_rl.problems.inlining.measurement import Measurement
from compiler_rl.problems.regalloc import cost
from compiler_rl.problems.size.image import Image
from compiler_rl.problems.size.placement import Placement

STATIC, SIZE, SPEED = NAMES = ("static", "size", "speed")


class Objective(NamedTuple):
    name: str
    levels: tuple[str, ...]  # The compiles that its policies are for.
    remark_passes: tuple[str, ...] = ()
    flags: Flags = Flags()

    def costs(
        self, records: bytes, objects: Sequence[bytes], image: Image | None = None
    ) -> dict[str, float]:
        """By function, after a run that wrote these `records`, `objects` and perhaps `image`."""
        if self.name == STATIC:
            return cost.read(records)
        if self.name == SPEED:
            return executed.instructions(records)
        priced = Measurement(objects=tuple(objects), image=image).costs(Placement())
        return {name: each.size for name, each in priced.items() if each.is_function}

    def check(self, corpus: Corpus) -> None:
        """Raises `InputError` if `corpus` cannot be judged this way."""
        if self.name != SPEED:
            return
        for name in corpus.modules:
            if name != LINK and _has_profile(corpus, name):
                return
        raise InputError(
            f"The objective speed needs a profile, and {corpus.path} was built without one. Build "
            "with -O2 -fprofile-generate, run the program on typical input, and merge what it "
            "wrote: `llvm-profdata merge *.profraw -o app.profdata`. Then build with -O2 "
            "-fprofile-use=app.profdata, and extract the corpus again."
        )


def named(name: str) -> Objective:
    if name not in NAMES:
        raise InputError(f"There is no objective {name!r}. Choose from {', '.join(NAMES)}.")
    counted = Flags(executed.COMPILE_FLAGS, executed.LINK_FLAGS)
    return {
        STATIC: Objective(name, cc1.SPEED_LEVELS, regalloc_remarks.PASSES),
        SIZE: Objective(name, cc1.SIZE_LEVELS),
        SPEED: Objective(name, cc1.SPEED_LEVELS, (executed.PASS,), counted),
    }[name]


def _has_profile(corpus: Corpus, name: str) -> bool:
    try:
        return bool(corpus.load(name)[0].profiles)
    except InputError:
        return False  # Collecting reports that module.
