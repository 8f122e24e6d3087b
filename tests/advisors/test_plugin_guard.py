"""Where inlining is a matter of safety, a tuned build does what plain clang does."""

import re
import subprocess

import pytest

from tests import support
from tests.plugin_support import NO_INLINING, Build

GUARD_DATA = support.ROOT / "tests" / "data" / "guard"
MASKS = (GUARD_DATA / "masks.c").read_text()

# Plain clang folds `poll` into RAM, and leaves `checksum` in flash.
FIRMWARE = """
volatile int reg;
static int poll(int mask) { while (!(reg & mask)) {} return reg; }
#define MIX x = x * 3 + reg; x ^= reg >> 2; x += reg * 5;
int checksum(int x) { MIX MIX MIX MIX MIX MIX return x; }
PLACE __attribute__((noinline)) int erase(int x) { reg = x; return poll(4) + checksum(x); }
int report(int x) { return checksum(x) + 1; }
"""
IN_RAM = '-DPLACE=__attribute__((section(".ramfunc")))'
CONTRARY = {"by_callee": {"poll": False, "checksum": True}}
WISHED = {("erase", "poll"): False, ("erase", "checksum"): True, ("report", "checksum"): True}
GUARDED = {("erase", "poll"): True, ("erase", "checksum"): False, ("report", "checksum"): True}


@pytest.fixture
def source(tmp_path):
    (tmp_path / "firmware.c").write_text(FIRMWARE)
    return tmp_path / "firmware.c"


def inlined(build):
    return {(each.caller, each.callee): each.inlined for each in build.decisions()}


def inlined_by_plain_clang(clang, source, *flags):
    text = Build(clang, source.parent).run("-Oz", "-Rpass=inline", *flags, "-c", source)
    return {callee for callee in ("poll", "checksum") if f"'{callee}' inlined into 'erase'" in text}


def make_profile(clang, source):
    """A profile in which every block ran, made without LLVM's run-time library."""
    build = Build(clang, source.parent)
    code = build.compile(source, IN_RAM, "-fprofile-generate", "-S", "-emit-llvm").read_text()
    counters = dict(re.findall(r"@__profc_(\w+) = .*?\[(\d+) x i64\]", code))
    lines = [":ir"]
    for name, digest in re.findall(r"@__profd_(\w+) = .*?\{ i64 -?\d+, i64 (\d+)", code):
        lines += [name, digest, counters[name], *["1000"] * int(counters[name])]
    assert "erase" in lines
    text, profile = build.folder / "profile.proftext", build.folder / "profile.profdata"
    text.write_text("\n".join(lines) + "\n")
    subprocess.run([clang.tool("llvm-profdata"), "merge", text, "-o", profile], check=True)
    return profile


@pytest.mark.parametrize(
    "flag",
    [
        "--target=thumbv6m-none-eabi",
        "-fdiagnostics-format=sarif",
        "-fdiagnostics-hotness-threshold=10",
        "-fsave-optimization-record",
        "-w",
    ],
)
def test_a_section_is_guarded_whatever_the_flags(each_clang, source, flag):
    build = Build(each_clang, source.parent, {"table": CONTRARY})
    build.compile(source, IN_RAM, flag)
    assert inlined(build) == GUARDED
    assert {(each.caller, each.callee): each.wish for each in build.decisions()} == WISHED


@pytest.mark.parametrize(("pattern", "expected"), [("er?s[a-e]", GUARDED), ("eras", WISHED)])
def test_only_an_excluded_function_is_guarded(clang, source, pattern, expected):
    build = Build(clang, source.parent, {"table": CONTRARY, "exclude": [pattern]})
    build.compile(source, "-DPLACE=")
    assert inlined(build) == expected


@pytest.mark.parametrize("uses_profile", [False, True])
def test_the_guard_holds_with_a_profile(each_clang, source, uses_profile):
    flag = "-fprofile-generate"
    if uses_profile:
        flag = f"-fprofile-use={make_profile(each_clang, source)}"
    flags = (IN_RAM, flag, "-Werror=backend-plugin")  # That fails on a profile that does not fit.
    plain = inlined_by_plain_clang(each_clang, source, *flags)
    contrary = {callee: callee not in plain for callee in ("poll", "checksum")}
    build = Build(each_clang, source.parent, {"table": {"by_callee": contrary}})
    build.compile(source, *flags)
    guarded = [each for each in build.decisions() if each.caller == "erase"]
    assert guarded
    assert all(each.inlined == (each.callee in plain) != each.wish for each in guarded)


@pytest.mark.parametrize("kind", ["full", "thin"])
def test_the_guard_holds_at_a_link(each_clang, source, kind):
    flags = (f"-flto={kind}", "-fPIC", "-fvisibility=protected")
    bitcode = Build(each_clang, source.parent).compile(source, IN_RAM, *flags, *NO_INLINING)
    build = Build(each_clang, source.parent, {"table": CONTRARY})
    build.link([bitcode], *flags, "-shared", "-nostdlib")
    assert inlined(build) == GUARDED


def answers(build):
    return {each.callee: (each.inlined, each.protected) for each in build.decisions()}


def test_interposable_placed_and_interrupt_code_is_guarded(each_clang, tmp_path):
    callees = ("exported", "hidden", "in_ram", "for_handler")
    flags = ("--target=riscv32-unknown-elf", "-fPIC")
    wishes = {"table": {"by_callee": dict.fromkeys(callees, True)}}
    for settings in (wishes, {}):  # The plain build's records name the same sites.
        build = Build(each_clang, tmp_path, {**settings, "placed": ["in_r?m"]})
        build.compile(GUARD_DATA / "kinds.c", *flags)
        expected = {**dict.fromkeys(callees, (False, True)), "hidden": (bool(settings), False)}
        assert answers(build) == expected


@pytest.mark.parametrize("kinds", [[()], [("-flto",)] * 2, [("-flto=thin",)] * 2], ids=str)
def test_no_decision_makes_a_branch_of_a_mask(each_clang, tmp_path, kinds):
    target = ("--target=riscv32-unknown-elf", "-march=rv32imac", "-ffreestanding")
    masking = ("ct_select", "eq_mask", "eq_bit", "sign", "decide", "cswap", "wrapper")
    table = {"by_callee": dict.fromkeys((*masking, "ordinary"), True)}
    build, objects = Build(each_clang, tmp_path, {"table": table}), []
    for half, flags in zip(("BITS", "USERS"), kinds, strict=False):
        made = build.compile(GUARD_DATA / "masks.c", *target, *flags, *[f"-D{half}"] * len(flags))
        objects.append(made.rename(build.folder / f"{half}.o"))
    kept = [f"-Wl,-u,{name}" for name in re.findall(r"\w+(?=\(.*\) \{)", MASKS)]
    image = build.link(objects, *target, *kinds[0], *kept, "-nostdlib", "-Wl,-e,0")
    assert {each.callee for each in build.decisions() if each.inlined} == {"ordinary"}
    code = subprocess.check_output([each_clang.tool("llvm-objdump"), "-d", image], text=True)
    assert not re.findall(r"\tb(?:eq|ne|lt|ge)\w*\t", code)


MIXED = """
__attribute__((weak)) volatile int port;
#define BODY port = 1; port = 2; port = 3; port = 4; port = 5; port = 6; port = 7; port = 8;
void fast(void), leaf(void), step(void), other(void);
#ifdef FOR_SPEED
void fast(void) { BODY }
void loop(void) { step(); step(); }
#else
void leaf(void) { port = 0; }
void step(void) { leaf(); port = 9; }
void other(void) { BODY }
void rest(void) { fast(); other(); }
#endif
"""


def test_a_link_leaves_code_for_speed_as_it_is(each_clang, tmp_path):
    (source := tmp_path / "mixed.c").write_text(MIXED)
    flags = ("-flto", "-fPIC", "-fvisibility=protected", *NO_INLINING)
    levels = [("-O2", "-DFOR_SPEED"), ()]
    objects = [Build(each_clang, tmp_path).compile(source, *flags, *each) for each in levels]
    table = {"by_callee": {"fast": True, "other": True, "leaf": False}}
    build = Build(each_clang, tmp_path, {"table": table})
    build.link(objects, "-flto", "-shared", "-nostdlib")
    # `step` is inlined into `loop`, so what `step` inlines is part of that too.
    assert answers(build) == {"fast": (False, True), "leaf": (True, True), "other": (True, False)}


REPEATED = "".join(
    f"{'SPECIAL' * (n < 4)} int {'kept' if n < 4 else 'free'}{n}(volatile int *r) "
    f"{{ r[0] = 1; r[1] = 2; r[2] = 3; r[3] = 4; r[5] = 6; return r[{n}] * {n + 10}; }}\n"
    for n in range(8)
)
FORCED = ("-mllvm", "-enable-machine-outliner")


@pytest.mark.parametrize(
    ("flags", "placed", "outlined"),
    [
        (("-DSPECIAL=", *FORCED), [], {"kept", "free"}),
        (("-DSPECIAL=", "--target=thumbv7em-none-eabi"), ["kept*"], {"free"}),
        (('-DSPECIAL=__attribute__((section("ram")))', *FORCED), [], {"free"}),
        (("-DSPECIAL=", "-fcf-protection", *FORCED), [], set()),
        (("-DSPECIAL=", "-O2", *FORCED), [], set()),
    ],
)
def test_the_outliner_keeps_out(each_clang, tmp_path, flags, placed, outlined):
    (source := tmp_path / "repeated.c").write_text(REPEATED)
    build = Build(each_clang, tmp_path, {"table": {}, "placed": placed})
    code = build.compile(source, "-S", *flags).read_text()
    bodies = re.findall(r"^(kept|free)\d:(.*?)^\.Lfunc_end", code, re.DOTALL | re.MULTILINE)
    assert {name for name, body in bodies if "OUTLINED" in body} == outlined


LOOP = """
SPECIAL unsigned sum(unsigned *a, unsigned n, unsigned bit) {
  unsigned total = 0;
  for (unsigned i = 0; i != n; i++) total += a[i] OPERATION;
  return total;
}
"""


@pytest.mark.parametrize(
    ("special", "operation", "placed", "applies"),
    [
        ("", "", [], True),
        ("", "& -bit", [], False),
        ("", "", ["sum"], False),
        ('__attribute__((section("ram")))', "", [], False),
    ],
)
def test_a_recipe_spares_what_is_guarded(clang, tmp_path, special, operation, placed, applies):
    (source := tmp_path / "loop.c").write_text(LOOP)
    flags = (f"-DSPECIAL={special}", f"-DOPERATION={operation}", "-S", "-emit-llvm")
    settings = {"table": {}, "placed": placed, "recipes": {"sum": ["pass:reg2mem"]}}
    code = Build(clang, tmp_path, settings).compile(source, *flags).read_text()
    assert ("alloca" in code) == applies
