"""The image that GCC built, as what plain clang's is held to."""

from pathlib import Path

from compiler_rl import progress
from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf
from compiler_rl.builds.breakage import Original
from compiler_rl.builds.rebuild import Rebuilder
from compiler_rl.builds.target import Target
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.storage import files, scratch


def keep_gccs(target: Target, corpus: Corpus, toolchain: Toolchain, place: Path) -> None:
    """Copies GCC's image to `place`, if there is one. Raises `InputError` if clang's breaks it."""
    place.unlink(missing_ok=True)
    if not target.is_from_gcc:
        return
    image = target.image.read_bytes() if target.image.is_file() and not target.has_policy else b""
    if image.startswith(elf.MAGIC):
        files.write_bytes(place, image, durable=False)
    if not (place.exists() and Elf(image).function_names()):
        progress.say(f"There is no {target.name} from GCC, with its symbols, to check clang's by.")
        return
    modules = {each.name: each for each in corpus.load_program()[0].sources}
    with scratch.directory() as folder:
        plain = Rebuilder(corpus, toolchain, 1, folder).image(modules, ())
    if fault := Original(toolchain, image, target.link).fault(plain):
        raise InputError(
            f"With clang and lld, {target.name} would not be the same program: {fault}. Mark such "
            "a function `noinline` and such a variable `used`, or let GCC go on compiling its "
            "source with --keep FILE."
        )
