"""The rules that are read from a link's arguments are those that the linker follows."""

import subprocess

import pytest

from compiler_rl.errors import InputError
from compiler_rl.llvm import link_rules, toolchain

FUNCTIONS = {
    "app.o": ["main", "flash_erase", "isr_a", "isr_x", "rarely"],
    "drivers/flash.o": ["program"],
    "libdsp.a(fir.o)": ["fir"],
    "libdsp.a(fft.o)": ["fft"],
}
MEMORY = """MEMORY { rom (rx) : ORIGIN = 0x1000, LENGTH = 64K ram : ORIGIN = 0x80000, LENGTH = 64K }
REGION_ALIAS("CODE", rom);"""
REST = ".text : { *(.text.unlikely .text.unlikely.*) *(.text .text.*) } >CODE"
# Each has the functions that it singles out.
SCRIPTS = {
    "": "",
    ".fast : { *(.text.flash_*) } >ram AT>rom": "flash_erase",
    ".fast : ALIGN(4) { . += 8; a = .; KEEP(*flash.o(.text .text.*)) LONG(0) } >ram": "program",
    "x = 1; .fast (READONLY): { drivers/flash.o } > ram AT > rom =0xff": "program",
    ".fast : { *libdsp.a:fir.o(.text*) /* *(.text.main) */ } >ram": "fir",
    ".fast : { *libdsp.a:*(EXCLUDE_FILE(*fir.o) .text.*) } >ram": "fft",
    ".fast : { *(SORT_BY_NAME(SORT_BY_ALIGNMENT(.text.isr_[^x]))) } >ram": "isr_a",
    ".fast : { *(.text.unlikely.rarely) *(*erase) } >ram": "rarely flash_erase",
    ".fast : { INCLUDE fast.ld } >ram": "isr_a isr_x",
    "OVERLAY : AT(0x9000) { .a { *(.text.fir) } .b { *(.text.fft) } } >ram": "fir fft",
    ".data : { INPUT_SECTION_FLAGS(SHF_WRITE) *(*) PROVIDE(end = .); } >ram": "",
}


def run(folder, *command):
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def tools():
    return toolchain.find(None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tools):
    folder = tmp_path_factory.mktemp("link")
    (folder / "drivers").mkdir()
    for file, names in FUNCTIONS.items():
        cold = {"rarely": "__attribute__((cold)) "}
        (folder / "a.c").write_text("".join(f"{cold.get(n, '')}int {n}() {{}}" for n in names))
        flags = ["-Oz", "-ffunction-sections", "-fno-asynchronous-unwind-tables", "-w"]
        output = file.removeprefix("libdsp.a(").removesuffix(")")
        run(folder, tools.tool("clang"), *flags, "-c", "a.c", "-o", output)
    run(folder, tools.tool("llvm-ar"), "rc", "libdsp.a", "fir.o", "fft.o")
    (folder / "drivers/fast.ld").write_text("*(.text.isr_?)")
    return folder


@pytest.mark.parametrize("is_gnu", [False, True])
@pytest.mark.parametrize("script", SCRIPTS)
def test_functions_go_where_the_linker_puts_them(folder, tools, script, is_gnu):
    text = script if is_gnu else script.replace("(READONLY)", "")
    (folder / "board.ld").write_text(f"{MEMORY} SECTIONS {{ {text}\n{REST} }}")
    arguments = [
        "-Ldrivers",
        "-Tboard.ld",
        "app.o",
        "drivers/flash.o",
        "-ufir",
        "-ufft",
        "libdsp.a",
    ]
    run(folder, "ld.bfd" if is_gnu else tools.tool("ld.lld"), *arguments, "-o", "image")
    table = run(folder, tools.tool("llvm-objdump"), "-t", "image").splitlines()
    sections = {words[-1]: words[-3] for words in map(str.split, table) if "F" in words}
    rules = link_rules.read(arguments, folder, is_gnu=is_gnu)
    functions = [(file, name) for file, names in FUNCTIONS.items() for name in names]
    assert {name: rules.place(file, name).split()[0] for file, name in functions} == sections
    placed = {name for file, name in functions if rules.is_placed(file, name)}
    assert placed == set(SCRIPTS[script].split())
    assert rules.place("app.o", "main") == ".text >rom"
    assert rules.replaced <= {"a", "x"}


def test_a_function_that_is_named_is_placed_though_it_stays_in_text(tmp_path):
    body = "*(.text.reset .text.hot.isr_*) *boot.o(.text.early) *(.text*) *(.text.never)"
    (tmp_path / "a.ld").write_text(f"SECTIONS {{ .text : {{ {body} }} >ram AT>rom }}")
    rules = link_rules.read(["--script", "a.ld"], tmp_path)
    assert rules.place("", "reset.llvm.42") == rules.place("", "main") == ".text >ram AT>rom"
    names = ["reset.llvm.42", "isr_a", "early", "never", "main"]
    assert [name for name in names if rules.is_placed("", name)] == names[:2]
    assert set(rules.patterns) == {"reset", "isr_*", "hot.isr_*"}


def test_replaced_symbols_come_from_flags_and_from_scripts_however_they_are_named(tmp_path):
    (tmp_path / "tree/rom").mkdir(parents=True)
    (tmp_path / "tree/rom/api.ld").write_text("in_rom = 0x40; PROVIDE(spare = 0); INPUT(-lmore)")
    (tmp_path / "tree/rom/libmore.a").write_text('SECTIONS { .a : { HIDDEN("inner"=.); } }')
    (tmp_path / "old.map").write_text("mapped = 1;")
    (tmp_path / "flags").write_text("--wrap a -wrap=b --defsym c=d --defsym=e=1 -Ttext=0")
    arguments = ["--chroot", "tree", "@flags", "-L", "tree/rom", "/rom/api.ld", "-Map", "old.map"]
    assert link_rules.read(arguments, tmp_path).replaced == {*"abce", "in_rom", "inner"}


def test_a_second_definition_replaces_only_where_the_link_allows_it(folder, tools):
    arguments = ["app.o", "fir.o", "-L.", "-ldsp"]
    assert not link_rules.read(arguments, folder).duplicated(tools)
    assert link_rules.read([*arguments, "-z", "muldefs"], folder).duplicated(tools) == {"fir"}


def test_a_missing_script_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.ld"):
        link_rules.read(["-T", "gone.ld"], tmp_path)
