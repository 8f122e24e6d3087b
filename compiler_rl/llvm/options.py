"""LLVM's own options, and sets of them that `tune` has chosen for a whole build."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

OPTIMISER, LATE, LINKER = STAGES = ("optimiser", "late", "linker")
_METADATA_KEY = "options"


def mllvm(*options: str) -> list[str]:
    return [word for option in options for word in ("-mllvm", option)]


class Option(NamedTuple):
    """Flags that belong together. The search's options.toml describes the stages."""

    name: str
    stage: str
    flags: tuple[str, ...]
    # The user's flags that speak about the same thing, as prefixes.
    unless: tuple[str, ...] = ()

    @property
    def keys(self) -> frozenset[str]:
        """What it sets, without the values."""
        return frozenset(_key(flag, self.stage) for flag in self.flags)

    def is_set_by(self, arguments: Sequence[str]) -> bool:
        """Whether the command line of clang or lld with these `arguments` has its own setting."""
        if self.unless and any(word.startswith(self.unless) for word in arguments):
            return True
        return not self.keys.isdisjoint(_keys_in(arguments, self.stage))


# For experiments, as the outliner changes functions that they have not touched.
NO_OUTLINER = Option("no outliner", LATE, ("-enable-machine-outliner=never",))


def for_compile(options: Iterable[Option], arguments: Sequence[str], *, lto: bool) -> list[str]:
    """The flags to add to a compile, which leaves machine code to the link if it is for `lto`."""
    stages = (OPTIMISER,) if lto else (OPTIMISER, LATE)
    return _flags(options, stages, arguments)


def for_link(options: Iterable[Option], arguments: Sequence[str], *, lto: bool) -> list[str]:
    """The flags to add to lld's command line."""
    return _flags(options, STAGES if lto else (LINKER,), arguments)


def joined(compile_flags: Iterable[str]) -> list[str]:
    """`compile_flags` as a user can put them into CFLAGS.

    Each option of LLVM is one word, since CMake drops repeated words. It also gives CFLAGS to the
    link, where clang would warn that they are unused.
    """
    words = iter(compile_flags)
    flags = [f"-mllvm={next(words)}" if word == "-mllvm" else word for word in words]
    return flags and ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"]


def through_driver(linker_flags: Iterable[str]) -> list[str]:
    """lld's flags as clang takes them."""
    words: list[str] = []
    for flag in linker_flags:
        if "," in flag:
            words += ["-Xlinker", flag]
        elif words[-1:] == ["-Wl,-mllvm"]:  # As one word, since CMake drops repeated ones.
            words[-1] += f",{flag}"
        else:
            words.append(f"-Wl,{flag}")
    return words


def plain_flags(options: Sequence[Option], *, lto: bool) -> tuple[list[str], list[str]]:
    """What a user puts into CFLAGS and into LDFLAGS to have `options`."""
    compiling, linking = for_compile(options, (), lto=lto), for_link(options, (), lto=lto)
    return joined(compiling), through_driver(linking)


def describe(compile_flags: Sequence[str], link_flags: Sequence[str]) -> list[str]:
    """A line for each stage that has flags."""
    stages = {"Compiles for size": compile_flags, "The link": link_flags}
    return [f"{stage}: {shlex.join(words)}" for stage, words in stages.items() if words]


def as_metadata(options: Iterable[Option]) -> dict[str, Any]:
    return {_METADATA_KEY: [option._asdict() for option in options]}


def stored(metadata: Mapping[str, Any]) -> tuple[Option, ...]:
    """The options in a policy's `metadata`. Raises `ValueError` if they are damaged."""
    try:
        options = tuple(
            Option(each["name"], each["stage"], tuple(each["flags"]), tuple(each.get("unless", ())))
            for each in metadata.get(_METADATA_KEY, ())
        )
    except (AttributeError, KeyError, TypeError):
        raise ValueError("its options are not a list of names, stages and flags") from None
    for option in options:
        words = (option.name, *option.flags, *option.unless)
        if option.stage not in STAGES or not all(isinstance(word, str) for word in words):
            raise ValueError(f"its option {option.name} is not well formed")
    return options


def stored_as_flags(metadata: Mapping[str, Any], *, lto: bool) -> tuple[list[str], list[str]]:
    """The `plain_flags` of a result. It has none if some functions must do without its options."""
    return plain_flags(() if metadata.get("exempt") else stored(metadata), lto=lto)


def _flags(options: Iterable[Option], stages: Sequence[str], arguments: Sequence[str]) -> list[str]:
    return [
        word
        for option in options
        if option.stage in stages and not option.is_set_by(arguments)
        for word in (option.flags if option.stage == LINKER else mllvm(*option.flags))
    ]


def _keys_in(arguments: Sequence[str], stage: str) -> set[str]:
    """LLVM's options come after `-mllvm`, inside `-mllvm=` or `-plugin-opt=`, or among commas."""
    keys = set()
    for argument in arguments:
        for word in argument.split(",") if argument.startswith("-Wl,") else [argument]:
            name, _, value = word.lstrip("-").partition("=")
            is_wrapped = stage != LINKER and name in ("mllvm", "plugin-opt")
            keys.add(_key(value if is_wrapped else word, stage))
    return keys


def _key(flag: str, stage: str) -> str:
    name = flag.lstrip("-").partition("=")[0]
    # lld joins a level to its flag, as in -O2 and --lto-O3, and negates with --no-.
    return name.removeprefix("no-").rstrip("0123456789") if stage == LINKER else name
