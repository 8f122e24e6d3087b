"""What an allocation is judged by: a static cost, its bytes, the work it does, or its frame."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from compiler_rl.advisors.request import Flags
from compiler_rl.binary.size.image import Image
from compiler_rl.binary.size.placement import Placement
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import InputError
from compiler_rl.llvm import executed, regalloc_remarks, remarks
from compiler_rl.policy import objectives
from compiler_rl.policy.objectives import SIZE, SPEED, STACK, STATIC
from compiler_rl.problems.inlining.measurement import Measurement
from compiler_rl.problems.regalloc import cost

_REMARK_PASSES = {
    STATIC: regalloc_remarks.PASSES,
    SIZE: (),
    SPEED: (executed.PASS,),
    STACK: (remarks.FRAMES,),
}


class Objective(NamedTuple):
    """One objective, or several that one run of the compiler measures together."""

    names: tuple[str, ...]
    remark_passes: tuple[str, ...] = ()
    flags: Flags = Flags()

    def costs(
        self,
        records: bytes,
        mixes: Mapping[str, executed.Mix],
        objects: Sequence[bytes],
        image: Image | None = None,
    ) -> dict[str, Mapping[str, float]]:
        """By objective and function, after a run that wrote `records`, `objects` and `image`.

        `mixes` are those in `records`, which are slow to read.
        """

        def sizes() -> dict[str, float]:
            priced = Measurement(objects=tuple(objects), image=image).costs(Placement())
            return {name: each.size for name, each in priced.items() if each.is_function}

        readers: dict[str, Callable[[], Mapping[str, float]]] = {
            STATIC: lambda: cost.read(records),
            SIZE: sizes,
            SPEED: lambda: executed.instructions(mixes),
            STACK: lambda: remarks.frames(records),
        }
        return {name: readers[name]() for name in self.names}

    def check(self, corpus: Corpus) -> None:
        """Raises `InputError` if `corpus` cannot be judged this way."""
        if SPEED not in self.names:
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


def named(objective: str) -> Objective:
    names = objectives.split(objective)
    passes = tuple(dict.fromkeys(each for name in names for each in _REMARK_PASSES[name]))
    if SPEED not in names:
        return Objective(names, passes)
    # Any other objective needs the remarks of the functions that never ran, too.
    flags = executed.flags(only_what_ran=names == (SPEED,))
    return Objective(names, passes, Flags(*flags))


def _has_profile(corpus: Corpus, name: str) -> bool:
    try:
        return bool(corpus.load(name)[0].profiles)
    except InputError:
        return False  # Collecting reports that module.
