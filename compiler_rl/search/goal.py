"""What an image has to fit: the regions of its linker script, and the user's budgets."""

from collections.abc import Sequence

from compiler_rl.binary import regions
from compiler_rl.binary.elf import Elf
from compiler_rl.binary.regions import Usage
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import script_memory
from compiler_rl.llvm.link_inputs import Inputs
from compiler_rl.llvm.script_memory import Memory
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.scoring import budget
from compiler_rl.search.settings import Demands
from compiler_rl.storage import scratch

_FLASH = "--max_flash"


class Goal:
    def __init__(
        self,
        corpora: Sequence[Corpus],
        plain: Sequence[bytes],
        demands: Demands,
        toolchain: Toolchain,
    ) -> None:
        self._plain, self._flash = list(map(Elf, plain)), demands.max_flash
        self._limits = dict(demands.max_region)
        pairs = zip(corpora, self._plain, strict=True)
        self._memories = [_memory(*each, toolchain, bool(self._limits)) for each in pairs]
        budget.check_regions(self._limits, {r.name for m in self._memories for r in m.regions})
        # Whether the search ends once the images fit.
        self.is_set = bool(self._flash is not None or self._limits or self.missing(plain))

    def usage(self, images: Sequence[bytes]) -> list[dict[str, Usage]]:
        """For each target, by region."""
        found = []
        for plain, file, memory in zip(self._plain, map(Elf, images), self._memories, strict=True):
            heaps = regions.filling_heaps(plain, file)
            found.append(regions.usage(file, memory, heaps and heaps[1]))
        return found

    def missing(self, images: Sequence[bytes]) -> dict[str, int]:
        """By what they are too large for, the bytes that the largest of `images` is over."""
        over = [
            (
                f"the region {name}",
                each.used - min(each.length, self._limits.get(name, each.length)),
            )
            for usage in self.usage(images)
            for name, each in usage.items()
        ]
        if self._flash is not None:
            over += [(_FLASH, Elf(each).sizes().flash - self._flash) for each in images]
        return {what: size for what, size in sorted(over, key=lambda pair: pair[1]) if size > 0}

    def check_reach(self, plain: Sequence[bytes]) -> None:
        """Raises `Error` if smaller code cannot help."""
        missing = self.missing(plain)
        for usage in self.usage(plain):
            for name, each in usage.items():
                if not each.has_code and (size := missing.get(f"the region {name}")):
                    raise Error(
                        f"The region {name} lacks {size:,} bytes. It holds no code, so no search "
                        "can help. `compiler-rl diff` of two builds shows what has grown."
                    )


def _memory(corpus: Corpus, image: Elf, toolchain: Toolchain, is_needed: bool) -> Memory:
    if not (corpus.link and corpus.link.is_users):
        return Memory()
    with scratch.directory() as folder:
        corpus.link.stage(toolchain, corpus.load(LINK)[1], folder / "link")
        scripts = Inputs(corpus.link.arguments, folder / "link").scripts
    try:
        return regions.memory_of(image, scripts)
    except InputError:
        if is_needed or script_memory.WITH_ROOM[0] in corpus.link.arguments:
            raise
        return Memory()
