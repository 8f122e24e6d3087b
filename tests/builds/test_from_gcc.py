"""`shrink --from_gcc`: the same program from clang and lld, run in QEMU or on the host."""

import re
import shutil
import subprocess

import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.policy import locate
from compiler_rl.programs import targets
from compiler_rl.programs.executable import flash_bytes
from tests import support

BRIEF = (
    "--output_path=tuned",
    "--num_iterations=1",
    "--nooptions",
    "--noallocation",
    "--nomerging",
)
LAYOUT = """
    #include <stdint.h>
    #include <stdio.h>
    enum colour { RED, BLUE };
    struct record { char tag; enum colour colour; int_fast8_t fast; long long wide; };
    float scaled(struct record *, float);
"""
SOURCES = {
    "shared.h": LAYOUT,
    "main.c": """
        #include "shared.h"
        int main(void) {
          struct record r = {-1, BLUE, 3, 1LL << 40};
          int is_long = _Generic((int32_t)0, long: 1, default: 0);
          printf("%d %d %d %d\\n", (int)sizeof r, (int)scaled(&r, 2.5f), r.tag < 0, is_long);
        }""",
    "lib/mix.c": """
        #include "../shared.h"
        float scaled(struct record *r, float by) {
          int nested(int x) { return x + r->fast; }
          return by * nested(r->colour + (r->wide >> 38));
        }""",
}
START = """
    extern void _start(void);
    static void reset(void) {
      *(volatile int *)0xE000ED88 |= 0xF << 20;
      __asm__ volatile("dsb; isb");
      _start();
    }
    __attribute__((used, section(".vectors"))) void *const vectors[] = {(void *)0x300000, reset};
"""
NEWLIB_SCRIPT = """ENTRY(_start) SECTIONS {
    .text 0 : { KEEP(*(.vectors)) *(.text* .rodata*) KEEP(*(.init)) } .fini : { KEEP(*(.fini)) }
    .ARM.exidx : { *(.ARM.exidx*) }
    .init_array : { __init_array_start = .; KEEP(*(.init_array*)) __init_array_end = .; }
    .data : { *(.data*) } .bss : { __bss_start__ = .; *(.bss* COMMON) __bss_end__ = .; }
    end = .; __end__ = .; }"""
M4 = "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard"
PICOLIBC = "--specs=picolibc.specs --oslib=semihost --crt0=semihost"
BUILDS = {
    "host": ("gcc", "", "x86-64"),
    "newlib-nano": (f"{M4} --specs=nano.specs", "--specs=rdimon.specs -Tn.ld start.c", "cortex-m4"),
    "picolibc": (f"riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32 {PICOLIBC}", "", "riscv32"),
}


def makefile(project, compiler, link_flags=""):
    rules = "app: main.o libmix.a\n\t$(CC) $(CFLAGS) main.o -L. -lmix $(LDFLAGS) -o $@\n"
    plugin = "--plugin $(shell $(CC) -print-file-name=liblto_plugin.so)"
    rules += f"libmix.a: lib/mix.o\n\tar rcs {plugin} $@ $^\n"
    flags = "-Os -flto -Wall -Werror -Wlogical-op -fno-tree-pre -ffunction-sections"
    text = f"CC = {compiler}\nCFLAGS = {flags}\nLDFLAGS = -Wl,--gc-sections {link_flags}\n{rules}"
    project.write({"Makefile": text})


def printed_flash(printed):
    return list(
        map(int, re.search(r"flash +(\d+) +(\d+) +(\d+)", printed.replace(",", "")).groups())
    )


@pytest.mark.parametrize("kind", BUILDS)
def test_clang_takes_over_what_it_can_with_gccs_abi(project, cli, kind):
    compiler, link_flags, machine = BUILDS[kind]
    board = targets.find(machine)
    project.write({**SOURCES, "start.c": START, "n.ld": NEWLIB_SCRIPT})
    makefile(project, compiler, f"-T{board.linker_script}" if kind == "picolibc" else link_flags)
    image = project.folder / "app"

    status, printed, said = cli("shrink", "--from_gcc", *BRIEF, "--", "make", "-B")

    assert status == 0, said
    assert re.search("GCC still compiles lib/mix.c of app: clang says `function def", said)
    assert "GCC still compiles main.c" not in said
    by_gcc, _, tuned = printed_flash(printed)
    expected = project.run(*board.runner, image)
    assert by_gcc == flash_bytes(image) and re.search(r"\d+ 20 [01] [01]", expected)
    project.run(
        "env", "COMPILER_RL_STRICT=1", "make", "-f", "Makefile", "-f", "tuned/use.mk", "app"
    )
    assert b"clang version" in image.read_bytes() and flash_bytes(image) == tuned
    assert project.run(*board.runner, image) == expected


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        ('__attribute__((optimize("O0"))) void wait(void) {}', "", "unknown attribute 'optimize'"),
        ("int zero;", "-fsingle-precision-constant", "-fsingle-precision-constant"),
        (
            "struct wire { char a;\n#ifndef __clang__\nchar b;\n#endif\nchar c; } wire;",
            "",
            "clang lays out wire otherwise",
        ),
    ],
)
def test_what_clang_would_change_stays_with_gcc(project, cli, source, flags, cause):
    project.write({"main.c": "int main(void) { return 0; }", "odd.c": source})
    script = f"gcc -Os {flags} -c odd.c && gcc -Os main.c odd.o -o app"

    status, _, said = cli("shrink", "--from_gcc", *BRIEF, "--", "sh", "-c", script)

    assert status == 0 and re.search(f"GCC still compiles odd.c of app: .*{cause}", said)
    assert locate.load(project.folder / "tuned").metadata["sources"] == ["main.c"]


def test_a_link_without_a_script_is_refused_on_bare_metal(project, cli):
    command = ("arm-none-eabi-gcc", "-Os", "-nostdlib", "main.c", "lib/mix.c", "-o", "app")
    status, _, said = cli("shrink", "--from_gcc", *BRIEF, "--", *command)
    assert status == 2 and "built-in linker script" in said


def test_the_example_beats_gcc_and_passes_its_self_check(project, cli):
    source = shutil.copytree(support.ROOT / "examples" / "firmware", project.folder / "source")
    configure = ("cmake", "-GNinja", "-S", source, "-B", "build")
    project.run(*configure, "--toolchain", "cortex-m4-gcc.cmake")
    count = f"--speed_command='{source}/run.sh' --count {{program}}"
    flags = ("--from_gcc", "--build_dir=build", "--keep=Controller::step", count)

    status, printed, said = cli("shrink", *flags, *BRIEF[:3])

    assert status == 0 and "GCC still" not in said, said
    image = project.folder / "build" / "firmware.elf"
    by_gcc, _, tuned = printed_flash(printed)
    expected = project.run(source / "run.sh", image)
    assert tuned < by_gcc == flash_bytes(image) and "self-check passed" in expected
    assert "region flash, of 524,288" in printed and "spindle_task" in printed
    project.run(*configure, f"-DCMAKE_PROJECT_INCLUDE={project.folder}/tuned/use.cmake")
    project.run("env", "COMPILER_RL_STRICT=1", "ninja", "-C", "build")
    assert Elf(image.read_bytes()).sizes().flash == tuned
    assert project.run(source / "run.sh", image) == expected
    executed = subprocess.check_output([source / "run.sh", "--count", image])
    assert re.search(rf"Run time changes by .* -> {int(executed):,}\.", printed)
    status, printed, _ = cli("check", "--build_dir=build", "--policy_path=tuned")
    assert status == 0 and "the code of kept functions" in " ".join(printed.split())
