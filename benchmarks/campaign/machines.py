"""The processors that the campaign runs on. All but x86-64 are boards in QEMU, with picolibc."""

import dataclasses
from pathlib import Path

from compiler_rl.errors import InputError

RUNTIME = Path(__file__).with_name("runtime")
_SEMIHOSTED = (
    "-display", "none", "-monitor", "none", "-serial", "none", "-chardev", "stdio,id=out",
    "-semihosting-config", "enable=on,chardev=out", "-kernel",
)  # fmt: skip


@dataclasses.dataclass(frozen=True)
class Machine:
    name: str
    triple: str
    processor: tuple[str, ...] = ()
    qemu: tuple[str, ...] = ()
    gcc_name: str = ""  # Debian files a board's libraries under this name,
    multilib: str = ""  # and in this folder.
    flash: int = 0
    ram: int = 0x20000000

    @property
    def is_board(self) -> bool:
        return bool(self.qemu)

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith("thumb")

    @property
    def has_exceptions(self) -> bool:
        """Debian has no C++ library for RISC-V boards."""
        return self.is_arm or not self.is_board

    @property
    def flags(self) -> tuple[str, ...]:
        """For compiles and the link."""
        if not self.is_board:
            return ()
        headers = f"/usr/lib/picolibc/{self.gcc_name}/include"
        return (f"--target={self.triple}", *self.processor, "-isystem", headers)

    def libraries(self, is_cxx: bool) -> tuple[str, ...]:
        """What follows the objects in the link."""
        cxx = ("-lstdc++",) if is_cxx and self.has_exceptions else ()
        if not self.is_board:
            return (*cxx, "-lm")
        libgcc = sorted(Path("/usr/lib/gcc", self.gcc_name).glob(f"*/{self.multilib}/libgcc.a"))
        if not libgcc:
            raise InputError(
                f"{self.name} needs `sudo apt-get install gcc-{self.gcc_name} "
                f"picolibc-{self.gcc_name}`."
            )
        return (
            f"-Wl,--defsym=flash_origin={self.flash},--defsym=ram_origin={self.ram}",
            f"-Wl,-T,{RUNTIME / 'board.ld'}",
            "-Wl,--target2=rel,-z,norelro",
            "-nostdlib",
            f"-L/usr/lib/picolibc/{self.gcc_name}/lib/{self.multilib}",
            *cxx,
            *("-lc", "-lsemihost", str(libgcc[-1])),
        )

    def command(self, image: Path) -> list[str]:
        return [*self.qemu, *_SEMIHOSTED, str(image)] if self.is_board else [str(image)]


HOST = Machine("x86-64", "x86_64-linux-gnu")
MACHINES = (
    HOST,
    Machine(
        "cortex-m0",
        "thumbv6m-none-eabi",
        ("-mcpu=cortex-m0", "-fshort-enums"),
        ("qemu-system-arm", "-M", "microbit", "-global", "nrf51-soc.sram-size=262144"),
        "arm-none-eabi",
        "thumb/v6-m/nofp",
    ),
    Machine(
        "cortex-m4",
        "thumbv7em-none-eabi",
        ("-mcpu=cortex-m4", "-mfloat-abi=soft", "-fshort-enums"),
        ("qemu-system-arm", "-M", "mps2-an386"),
        "arm-none-eabi",
        "thumb/v7e-m/nofp",
    ),
    Machine(
        "riscv32",
        "riscv32-none-elf",
        ("-march=rv32imac", "-mabi=ilp32"),
        ("qemu-system-riscv32", "-M", "virt", "-m", "8M", "-bios", "none"),
        "riscv64-unknown-elf",
        "rv32imac/ilp32",
        flash=0x80000000,
        ram=0x80040000,
    ),
)
