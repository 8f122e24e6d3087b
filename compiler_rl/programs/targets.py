"""The machines that programs are built for, and how an executable is run on each."""

import dataclasses
from pathlib import Path

from compiler_rl.errors import InputError

# Where Debian's packages for bare metal put their files, by GCC's name for the machine.
_PICOLIBC = "/usr/lib/picolibc/{}"
_LIBGCC = "/usr/lib/gcc/{}/*"
_ARM, _RISCV = "arm-none-eabi", "riscv64-unknown-elf"
_ARM_MULTILIB = "thumb/v7e-m+fp/hard"
_CXX_HEADERS = "/usr/include/newlib/c++/*"  # Only Arm has them, and the others borrow them.

_SEMIHOSTED = (
    "-display", "none", "-monitor", "none", "-serial", "none", "-chardev", "stdio,id=out",
    "-semihosting-config", "enable=on,chardev=out", "-kernel",
)  # fmt: skip
_SCRIPTS = Path(__file__).with_name("drivers")
# Fused multiply-adds would make results depend on what was inlined.
_NO_FUSING = "-ffp-contract=off"
# On bare metal GCC makes int32_t a long, with which cmark-gfm does not compile. Clang's is an int.
_INT32_IS_INT = (
    "-U__INT32_TYPE__", "-D__INT32_TYPE__=int", "-U__UINT32_TYPE__", "-D__UINT32_TYPE__=unsigned",
)  # fmt: skip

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
    flags: tuple[str, ...] = ()  # For clang's compiles and link.
    gcc: tuple[str, ...] = ()  # GCC for this machine, with the like of `flags`.
    link_flags: tuple[str, ...] = ()  # They follow the objects, and the libraries follow them.
    cxx_libraries: tuple[str, ...] = ()
    c_libraries: tuple[str, ...] = ()
    linker_script: Path | None = None
    picolibc: str | None = None  # On bare metal, the machine whose C headers it uses.
    runner: tuple[str, ...] | None = ()  # Goes before an executable. None if nothing can run it.

    @property
    def architecture(self) -> str:
        """The first part of its triple."""
        return _ARCHITECTURES[self.name]

    @property
    def is_bare_metal(self) -> bool:
        return self.picolibc is not None

    def compile_flags(self, source: str) -> tuple[str, ...]:
        """More flags for `source`, by its language."""
        if not self.is_bare_metal:
            return ()
        include = f"{_PICOLIBC.format(self.picolibc)}/include"
        c_flags = ("-isystem", str(_installed(include, f"picolibc-{self.picolibc}")))
        if source.endswith(".c"):
            return c_flags
        headers = _installed(_CXX_HEADERS, "libstdc++-arm-none-eabi-picolibc")
        return (
            "-isystem", str(headers), "-isystem", str(headers / _ARM / _ARM_MULTILIB),
            *c_flags, "-fno-rtti", "-fno-threadsafe-statics",
        )  # fmt: skip


def find(name: str) -> Target:
    """The target `name`, one of `NAMES`.

    x86-64 stands for this machine. AArch64 images have no C library, so they can be measured but
    not run. They borrow Arm's headers, which picolibc writes for every architecture.
    """
    if name not in NAMES:
        raise InputError(f"There is no target {name}. Choose one of {', '.join(NAMES)}.")
    if name == "x86-64":
        link_flags = ("-Wl,-z,pack-relative-relocs", "-Wl,--as-needed")
        return Target(name, (), ("gcc",), link_flags, ("-lstdc++",), ("-lm",))
    if name == "cortex-m4":
        board = _with_picolibc(name, _ARM, _ARM_MULTILIB)
        processor: tuple[str, ...] = ("-mcpu=cortex-m4", "-fshort-enums", _NO_FUSING)
        return dataclasses.replace(
            board,
            flags=("--target=thumbv7em-none-eabihf", *processor),
            gcc=(f"{_ARM}-gcc", "-mthumb", "-mfloat-abi=hard", *processor, *_INT32_IS_INT),
            cxx_libraries=("-lstdc++",),
            c_libraries=(*board.c_libraries, "-Wl,--target2=rel"),
            linker_script=_SCRIPTS / "mps2.ld",
            runner=("qemu-system-arm", "-M", "mps2-an386", *_SEMIHOSTED),
        )
    if name == "riscv32":
        processor = ("-march=rv32imac", "-mabi=ilp32", "-mcmodel=medlow", "-msave-restore")
        return dataclasses.replace(
            _with_picolibc(name, _RISCV, "rv32imac/ilp32"),
            flags=("--target=riscv32-none-elf", *processor, _NO_FUSING),
            gcc=(f"{_RISCV}-gcc", *processor, _NO_FUSING, *_INT32_IS_INT),
            linker_script=_SCRIPTS / "virt.ld",
            runner=("qemu-system-riscv32", "-M", "virt", "-bios", "none", *_SEMIHOSTED),
        )
    unresolved = ("-nostdlib", "-Wl,--entry=main,--unresolved-symbols=ignore-all")
    flags = ("--target=aarch64-none-elf", "-U__ARM_FP")  # Or math.h has assembly for 32 bits.
    return Target(name, flags, link_flags=unresolved, picolibc=_ARM, runner=None)


def _with_picolibc(name: str, machine: str, multilib: str) -> Target:
    libraries = _installed(f"{_PICOLIBC.format(machine)}/lib/{multilib}", f"picolibc-{machine}")
    libgcc = _installed(f"{_LIBGCC.format(machine)}/{multilib}/libgcc.a", f"gcc-{machine}")
    return Target(
        name,
        link_flags=("-nostdlib", f"{libraries}/crt0-semihost.o", f"-L{libraries}"),
        c_libraries=("-lc", "-lsemihost", str(libgcc)),  # Its libc holds libm too.
        picolibc=machine,
    )


def _installed(pattern: str, package: str) -> Path:
    found = sorted(Path("/").glob(pattern.lstrip("/")))
    if not found:
        raise InputError(f"{pattern} is missing. Install it with `sudo apt-get install {package}`.")
    return found[-1]
