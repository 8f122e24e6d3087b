"""Flash and RAM, against lld's --print-memory-usage and the flat binary that objcopy makes."""

import re
import subprocess

import pytest

from compiler_rl.binary import elf, loaded
from compiler_rl.binary.elf import Elf
from compiler_rl.reports import symbol_sizes
from tests import image_support

SOURCE = """
#define IN(name) __attribute__((section(name), used))
volatile char zeroed[5]; _Alignas(64) volatile char filled[9] = {1};
_Alignas(128) IN(".table") const char table[3] = {1};
IN(".one") char one[400] = {1}; IN(".two") char two[600] = {2};
IN(".noinit") char noinit[50];
IN(".fast") APART void fast(void) { zeroed[0] = filled[1]; }
__attribute__((constructor)) void early(void) { zeroed[1] = 1; }
__attribute__((used)) __thread int own = 1, own_zeroed[8];
void _start(void) { for (;;) fast(); }
"""
SCRIPT = """
MEMORY {{
  FLASH : ORIGIN = 0x8000000, LENGTH = 64K
  SECOND_FLASH : ORIGIN = 0x8010000, LENGTH = 64K
  RAM : ORIGIN = 0x20000000, LENGTH = 64K
}}
SECTIONS {{
  .text : {{ *(.text .text.*) }} >FLASH
  {}
  .rest : {{ *(.fast) }} >FLASH
  .data : {{ *(.data) }} >RAM AT>FLASH
  .bss : {{ *(.bss) }} >RAM
  /DISCARD/ : {{ *(.ARM.exidx* .table .one .two .noinit .init_array .tdata .tbss) }}
}}
"""
LAYOUTS = {
    "alignment": ".table : { *(.table) } >FLASH",
    "alignment by the script": ".end ALIGN(32) : { BYTE(1) } >FLASH",
    "a second flash": ".table : { *(.table) } >SECOND_FLASH",
    "constructors in flash": ".init_array : { KEEP(*(.init_array)) } >FLASH",
    "a stack": ".stack (NOLOAD) : { . += 4K; } >RAM",
    "variables that are not loaded": ".noinit (NOLOAD) : { *(.noinit) } >RAM",
    "reserved flash": ".settings (NOLOAD) : { . += 2K; } >FLASH",
    "COPY": ".heap (COPY) : { . += 4K; *(.noinit) } >RAM",
    "code in RAM": ".fast : { *(.fast) } >RAM AT>FLASH",
    "thread-locals": ".tdata : { *(.tdata) } >RAM AT>FLASH .tbss (NOLOAD) : { *(.tbss) } >RAM",
}
UNITS = {"B": 1, "KB": 1024}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_firmware_agrees_with_lld_and_objcopy(clang, tmp_path, capfd, layout):
    image = tmp_path / "a"
    (tmp_path / "a.ld").write_text(SCRIPT.format(LAYOUTS[layout]))
    flags = ["-T", tmp_path / "a.ld", "--print-memory-usage"]
    file = Elf(image_support.link(clang, image, SOURCE, link_flags=flags))
    rows = re.findall(r"(\w+): +(\d+) (K?B) ", capfd.readouterr().out)
    used = {region: int(number) * UNITS[unit] for region, number, unit in rows}

    assert file.sizes().flash == used["FLASH"] + used.get("SECOND_FLASH", 0)
    assert file.ram_bytes() == used["RAM"]
    if layout != "a second flash":
        assert file.sizes().flash == flat_size(clang, image)
    assert_the_rows_add_up(file)


def test_overlays_share_their_ram(clang, tmp_path):
    (tmp_path / "a.ld").write_text("""
        SECTIONS {
          .text 0x1000 : { *(.text .text.* .fast .table) }
          OVERLAY 0x20000000 : AT(ADDR(.text) + SIZEOF(.text)) { .a { *(.one) } .b { *(.two) } }
          /DISCARD/ : { *(.ARM.exidx* .noinit .init_array .tdata .tbss) }
          .data (NOLOAD) : ALIGN(64) { *(.data .bss) }
        }
    """)
    image = tmp_path / "a"
    file = Elf(image_support.link(clang, image, SOURCE, link_flags=["-T", tmp_path / "a.ld"]))
    assert file.sizes().flash == flat_size(clang, image)
    assert file.ram_bytes() == 640 + 9 + 5  # The larger overlay, aligned, and then the variables.
    assert_the_rows_add_up(file)


def flat_size(clang, image):
    return len(subprocess.check_output([clang.tool("llvm-objcopy"), "-Obinary", image, "-"]))


def assert_the_rows_add_up(file):
    rows = symbol_sizes.compare(file, file)
    assert sum(row.old_flash for row in rows) == file.sizes().flash
    assert sum(row.old_ram for row in rows) == file.ram_bytes()
    assert min(min(row.old_flash, row.old_ram) for row in rows) == 0


def hosted(clang, image, *flags, padding=1):
    source = f'int state; int main(void) {{ __asm(".fill {padding}, 1, 0x90"); return state; }}'
    command = [clang.clang, "-Oz", "-fuse-ld=lld", *flags, "-xc", "-", "-o", image]
    subprocess.run(command, input=source.encode(), check=True)
    return Elf(image.read_bytes())


def test_an_image_without_a_script_counts_only_its_sections(clang, tmp_path):
    file = Elf(image_support.link(clang, tmp_path / "a", SOURCE))
    stored = [s for s in file.sections if s.flags & elf.ALLOC and s.type != elf.NOBITS]
    assert file.sizes().flash == sum(section.size for section in stored)


def test_padding_to_a_page_is_neither_flash_nor_ram(clang, tmp_path):
    small, large = (hosted(clang, tmp_path / "a", padding=each) for each in (16, 1040))
    assert ".relro_padding" in {section.name for section in small.sections}
    assert large.ram_bytes() == small.ram_bytes()
    assert large.sizes().flash == small.sizes().flash + 1024


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-pie", False),
        ("-static", False),
        ("-shared -nostdlib -fPIC", False),
        ("-nostdlib -no-pie -Wl,-e,main,--no-dynamic-linker -lc", False),
        ("-nostdlib -static -Wl,-e,main", True),
        ("-nostdlib -static-pie -Wl,-e,main", True),
    ],
)
def test_bare_metal_is_told_by_the_link(clang, tmp_path, flags, expected):
    assert elf.is_bare_metal(hosted(clang, tmp_path / "a", *flags.split())) == expected


def test_only_what_is_loaded_tells_images_apart(clang, tmp_path):
    def linked(value, flags=(), stored_at="0x1000"):
        (tmp_path / "a.ld").write_text(
            "SECTIONS { .text 0 : { *(.text*) *(.note.gnu.build-id) } /DISCARD/ : { *(.ARM.ex*) }"
            f" .data 0x20000000 : AT({stored_at}) {{ *(.data) }} }}"
        )
        source = f"int value = {value}; int _start(void) {{ return value; }}"
        link_flags = ["-T", tmp_path / "a.ld", "--build-id=sha1"]
        flags = [image_support.CORTEX_M4, *flags]
        return Elf(image_support.link(clang, tmp_path / "a", source, flags, link_flags))

    first, with_symbols = linked(1), linked(1, ["-g"])
    assert first.content(first.sections[1]) != with_symbols.content(with_symbols.sections[1])
    assert loaded.digest(first) == loaded.digest(with_symbols)
    assert loaded.differing(first, with_symbols) == []
    for other in (linked(2), linked(1, stored_at="0x2000")):
        assert loaded.differing(first, other) == [".data"]
        assert loaded.digest(first) != loaded.digest(other)
