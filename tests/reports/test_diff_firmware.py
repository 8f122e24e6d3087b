"""What `diff` says of regions, tasks, groups, archives and stripped images."""

import json
import re
import subprocess

import pytest

import compiler_rl
from compiler_rl.errors import InputError
from compiler_rl.llvm import linker_script, script_memory

SOURCE = """
#define APART __attribute__((noinline))
#define FRAME(n) char own[n]; __asm__ volatile("" :: "r"(own) : "memory")
volatile int port; char pool[SIZE]; int filled[SIZE] = {1};
int helper(int);
APART void small(void) { FRAME(16); }
APART void large(void) { FRAME(400); }
void (*volatile handler)(void) = small, (*volatile unrelated)(void) = large;
APART void dispatch(void) { handler(); port = 1; }
APART int walk(int n) { FRAME(96); return n ? walk(n - 1) * port : 0; }
void blink(void) { FRAME(8); for (;;) port = helper(port); }
void parser(void) { for (;;) { dispatch(); walk(port); } }
void deep1(void) { FRAME(900); } void deep2(void) { FRAME(910); } void deep3(void) { FRAME(920); }
void (*const table[])(void) = {blink, parser};
void _start(void) { table[port](); pool[port] = filled[port]; }
"""
SCRIPT = """
boot = 4K;
MEMORY {
  FLASH (rx) : ORIGIN = 0x8000000 + boot, LENGTH = 64K - boot
  RAM(!x): org = 0x20000000, len = 1 << 14
}
SECTIONS {
  .text : { *(.text*) *(.rodata*) } >FLASH
  .data : { *(.data*) } >RAM AT>FLASH
  .bss : { *(.bss*) } >RAM
  .heap (NOLOAD) : { . = ORIGIN(RAM) + LENGTH(RAM) - 1K; } >RAM
  .stack (NOLOAD) : { . += 1K; } >RAM
  /DISCARD/ : { *(.ARM.exidx*) }
}"""


def run(folder, line):
    return subprocess.run(line, shell=True, cwd=folder, check=True, capture_output=True, text=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firmware")
    (folder / "a.ld").write_text(SCRIPT)
    (folder / "a.c").write_text(SOURCE)
    (folder / "h.c").write_text("int helper(int x) { return MORE x; }")
    compiling = "clang-22 --target=thumbv7em-none-eabi -Oz -g -c a.c h.c"
    for name, flags in (("old", "-DSIZE=8 -DMORE="), ("new", "-DSIZE=108 '-DMORE=x*x*77+'")):
        run(folder, f"{compiling} {flags} && llvm-ar-22 rc {name}.a h.o")
        linking = f"-Ta.ld a.o {name}.a --print-memory-usage"
        usage = run(folder, f"ld.lld-22 {linking} -Map={name}.map -o {name}").stdout
        (folder / f"{name}.usage").write_text(usage)
        run(folder, f"arm-none-eabi-ld {linking} -Map={name}-gnu.map -o {name}-gnu")
    return folder


def test_regions_are_the_linkers_and_the_heap_is_apart(built, cli):
    flags = (built / "old", built / "new", f"--linker_script={built}/a.ld", "--format=json")

    status, printed, said = cli("diff", *flags, "--max_region=RAM=1500")

    found = json.loads(printed)
    flash, ram = found["regions"]
    assert f"FLASH: {flash['new']:>11} B" in (built / "new.usage").read_text()
    assert (flash["length"], ram["length"]) == (60 * 1024, 16 * 1024)
    assert ram["new"] - ram["old"] == 500 == found["heap"]["old"] - found["heap"]["new"]
    assert ram["new"] + found["heap"]["new"] == ram["length"] and ram["new"] == found["new"]["ram"]
    assert status == 1 and f"The region RAM takes {ram['new']:,} bytes" in said


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0x10+2K*3", 6160),
        ("(1M >> 4) - 010", 65526),
        ("DEFINED(absent) ? absent : size", 7),
        ("MAX(size, 3) + ORIGIN(B) / 2", 39),
        ("size >= 7 && !0 ? ~-5 : 0", 4),
    ],
)
def test_a_length_is_worked_out(text, value):
    script = linker_script.parse(
        f"MEMORY {{ B : o = 64, l = 1 A : ORIGIN = 64, LENGTH = {text} }}", str
    )
    assert script_memory.read([script], {"size": 7}).regions[1] == ("A", 64, value)
    with pytest.raises(InputError, match="The region A has"):
        script_memory.read([linker_script.parse("MEMORY { A : o = 0, l = size }", str)], {})


def test_room_for_the_search_changes_no_symbol(built):
    script = f"{SCRIPT}\n/* , LENGTH = 1 */ top = LENGTH(RAM) / 2;".encode()
    (built / "room.ld").write_bytes(script_memory.with_room(script.replace(b"64K - boot", b"1<<4")))
    link = "ld.lld-22 {} -Troom.ld a.o new.a -o roomy && llvm-nm-22 roomy"

    assert "00002000 A top" in run(built, link.format(" ".join(script_memory.WITH_ROOM))).stdout
    with pytest.raises(subprocess.CalledProcessError):
        run(built, link.format(*script_memory.WITHOUT_ROOM))


def test_tasks_are_shown_and_hints_bound_them(built, tmp_path):
    def parser(hints="", limit=9999):
        (tmp_path / "hints").write_bytes(hints.encode("utf-8-sig"))
        settings = {"stack_hints": tmp_path / "hints", "max_stack": {"parser": limit}}
        result = compiler_rl.diff(built / "old", built / "new", **settings)
        return result.stacks.wanted["parser"][0].bytes, " ".join(result.excesses)

    assert "stack of blink" in compiler_rl.diff(built / "old", built / "new").describe()
    once, excess = parser()
    assert "no bound" in excess
    assert "recursion in walk" in parser("calls dispatch small")[1]
    both = "# From the design.\r\ncalls dispatch small\r\nrecursion walk {}\r\n"
    assert parser(both.format(1)) == (once, "")
    turn = parser(both.format(2))[0] - once
    assert 96 < turn <= 120 and parser(both.format(5))[0] == once + 4 * turn
    assert parser(both.format(1) + "calls disp* large")[0] > 400
    assert "1 byte over --max_stack" in parser(both.format(1), once - 1)[1]
    for mistake, message in (("recursion walk 0", "line 1"), ("calls dispatch smal", "smal")):
        with pytest.raises(InputError, match=message):
            parser(mistake)


@pytest.mark.parametrize(
    ("suffix", "group_by", "helpers"),
    [
        ("", "file", "h.c"),
        ("", "library", "new.a"),
        ("-gnu", "library", "new.a"),
        (".a", "file", "h.o"),
    ],
)
def test_rows_can_be_files_or_libraries(built, suffix, group_by, helpers):
    both = built / f"old{suffix}", built / f"new{suffix}"
    by_symbol = {row.name: row for row in compiler_rl.diff(*both).rows}

    result = compiler_rl.diff(*both, group_by=group_by)

    assert {row.name: row for row in result.rows}[helpers].new_flash == by_symbol[
        "helper"
    ].new_flash
    assert sum(row.flash_growth for row in result.rows) == result.new.flash - result.old.flash > 0


def test_a_debug_file_gives_a_stripped_image_its_symbols(built, tmp_path):
    for name in ("old", "new"):
        run(built, f"llvm-objcopy-22 --only-keep-debug {name} {tmp_path}/{name}.debug")
        run(built, f"llvm-strip-22 {name} -o {tmp_path}/{name}")
    stripped, debug = ([tmp_path / f"{n}{end}" for n in ("old", "new")] for end in ("", ".debug"))

    result = compiler_rl.diff(*stripped, old_symbols=debug[0], new_symbols=debug[1])

    assert result.as_json() == compiler_rl.diff(built / "old", built / "new").as_json()
    with pytest.raises(InputError, match="of another image"):
        compiler_rl.diff(*stripped, old_symbols=debug[1])


def test_gccs_clones_count_as_their_function(tmp_path):
    source = """volatile int port;
        __attribute__((noinline)) static int scale(int x, int k) {
            return (x * k + port) * k ^ port; }
        void _start(void) { for (;;) port = scale(port, 7) + scale(port, 7); }"""
    (tmp_path / "a.c").write_text(source)
    run(tmp_path, "arm-none-eabi-gcc -mcpu=cortex-m4 -Os -nostdlib a.c -o gcc")
    run(tmp_path, "arm-none-eabi-gcc -mcpu=cortex-m4 -O0 -nostdlib a.c -o other")
    assert re.search(r"scale\.\w+\.0", run(tmp_path, "llvm-nm-22 gcc").stdout)

    rows = compiler_rl.diff(tmp_path / "gcc", tmp_path / "other").rows

    assert [bool(r.old_flash and r.new_flash) for r in rows if r.name.startswith("scale")] == [True]
