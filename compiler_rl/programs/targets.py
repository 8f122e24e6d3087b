"""The machines that programs are built for, and how an executable is run on each."""

import dataclasses
from pathlib import Path

from compiler_rl.errors import InputError

# Where Debian's packages for bare-metal Arm put their files.
_PICOLIBC = "/usr/lib/picolibc/arm-none-eabi"
_CXX_HEADERS = "/usr/include/newlib/c++/*"
_LIBGCC = "/usr/lib/gcc/arm-none-eabi/*"
_MULTILIB = "thumb/v7e-m+fp/hard"

_QEMU = (
    "qemu-system-arm", "-M", "mps2-an386", "-display", "none", "-monitor", "none",
    "-serial", "none", "-chardev", "stdio,id=out", "-semihosting-config", "enable=on,chardev=out",
    "-kernel",
)  # fmt: skip
_BOARD_SCRIPT = Path(__file__).with_name("drivers") / "mps2.ld"

_ARCHITECTURES = {
    "x86-64": "x86_64",
    "cortex-m4": "thumbv7em",
    "riscv32": "riscv32",
    "aarch64": "aarch64",
}
NAMES = tuple(_ARCHITECTURES)


@dataclasses.dataclass(frozen=True)
class Target:
    name: str
    flags: tuple[str, ...] = ()  # For compiles and the link.
    link_flags: tuple[str, ...] = ()  # They follow the objects, and the libraries follow them.
    cxx_libraries: tuple[str, ...] = ()
    c_libraries: tuple[str, ...] = ()
    linker_script: Path | None = None
    is_bare_metal: bool = False
    runner: tuple[str, ...] | None = ()  # Goes before an executable. None if nothing can run it.

    @property
    def architecture(self) -> str:
        """The first part of its triple."""
        return _ARCHITECTURES[self.name]

    def compile_flags(self, source: str) -> tuple[str, ...]:
        """More flags for `source`, by its language."""
        if not self.is_bare_metal:
            return ()
        c_flags = ("-isystem", str(_installed(f"{_PICOLIBC}/include", "picolibc-arm-none-eabi")))
        if source.endswith(".c"):
            return c_flags
        headers = _installed(_CXX_HEADERS, "libstdc++-arm-none-eabi-picolibc")
        return (
            "-isystem", str(headers), "-isystem", str(headers / "arm-none-eabi" / _MULTILIB),
            *c_flags, "-fno-rtti", "-fno-threadsafe-statics",
        )  # fmt: skip


def find(name: str) -> Target:
    """The target `name`, one of `NAMES`.

    x86-64 stands for this machine. RISC-V and AArch64 images have no C library, so they can be
    measured but not run. They borrow Arm's headers, which picolibc writes for every architecture.
    """
    if name not in NAMES:
        raise InputError(f"There is no target {name}. Choose one of {', '.join(NAMES)}.")
    if name == "x86-64":
        return Target(name, (), ("-Wl,--as-needed",), ("-lstdc++",), ("-lm",))
    bare = Target(name, is_bare_metal=True, runner=None)
    if name == "cortex-m4":
        libraries = f"{_PICOLIBC}/lib/{_MULTILIB}"
        libgcc = _installed(f"{_LIBGCC}/{_MULTILIB}/libgcc.a", "gcc-arm-none-eabi")
        return dataclasses.replace(
            bare,
            # Fused multiply-adds would make results depend on what was inlined.
            flags=(
                "--target=thumbv7em-none-eabihf", "-mcpu=cortex-m4", "-fshort-enums",
                "-ffp-contract=off",
            ),
            link_flags=("-nostdlib", f"{libraries}/crt0-semihost.o", f"-L{libraries}"),
            cxx_libraries=("-lstdc++",),
            c_libraries=("-lc", "-lm", "-lsemihost", str(libgcc), "-Wl,--target2=rel"),
            linker_script=_BOARD_SCRIPT,
            runner=_QEMU,
        )  # fmt: skip
    flags = {
        "riscv32": ("--target=riscv32-none-elf", "-march=rv32imafc", "-mabi=ilp32f"),
        "aarch64": ("--target=aarch64-none-elf",),
    }
    unresolved = ("-nostdlib", "-Wl,--entry=main,--unresolved-symbols=ignore-all")
    return dataclasses.replace(bare, flags=flags[name], link_flags=unresolved)


def _installed(pattern: str, package: str) -> Path:
    found = sorted(Path("/").glob(pattern.lstrip("/")))
    if not found:
        raise InputError(f"{pattern} is missing. Install it with `sudo apt-get install {package}`.")
    return found[-1]
