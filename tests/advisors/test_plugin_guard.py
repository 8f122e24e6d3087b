"""Calls between sections, and excluded functions, are inlined as plain clang inlines them."""

import re
import subprocess

import pytest

from tests.plugin_support import NO_INLINING, Build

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
