"""A link finds out what the compiles before it did to the functions that it has rules for."""

import re

import pytest

from compiler_rl.binary.elf import Elf

CC = "compiler-rl-cc"
WORK = "sink = x; sink = sink * x + 3; sink = sink - x; sink = x * x; sink ^= 77; sink += x * 9;"
SOURCES = {
    "app.c": f"""
        volatile int sink;
        int set_speed(int x) {{ {WORK} return sink; }}
        int main(void) {{ return set_speed(90) + set_speed(80); }}
    """,
    "limit.c": "int __wrap_set_speed(int x) { return 3; } int other(int x) { return 3; }",
    "twin.c": "int set_speed(int x) { return 3; }",
    "idle.c": "int main(void) { return 0; }",
    "ram.ld": "SECTIONS { .ram : { *(.text.set_*) *limit.o(.text*) } } INSERT AFTER .text;",
}


@pytest.fixture
def compile_(sh, clang):
    for name, text in SOURCES.items():
        (sh.folder / name).write_text(text)
    line = [clang.clang, "-Oz", "-ffunction-sections", "-c"]
    sh(*line, "limit.c", "twin.c", "idle.c")
    return lambda *more, **how: sh(CC, *line, *more, **how)


def exclusion(said):
    return {"COMPILER_RL_EXCLUDE": re.search("COMPILER_RL_EXCLUDE='(.*)'", said)[1]}


def section_of(sh, function):
    image = Elf(sh.read("app"))
    return image.sections[image.functions()[function].section].name


@pytest.mark.parametrize(
    ("route", "link"),
    [
        ("plugin", "CLANG -fuse-ld=lld -Wl,--wrap=set_speed limit.o"),
        ("channel", "CLANG -fuse-ld=lld -Wl,--wrap=set_speed limit.o"),
        ("", "gcc -Wl,--defsym,set_speed=other limit.o"),
        ("plugin", "CLANG -fuse-ld=bfd -z muldefs twin.o"),
    ],
)
def test_a_replaced_callee_stops_the_link_until_it_is_excluded(
    sh, clang, compile_, always, monkeypatch, route, link
):
    monkeypatch.setenv("COMPILER_RL_ROUTE", route)
    line = [CC, *link.replace("CLANG", str(clang.clang)).split(), "app.o", "-o", "app"]
    compile_("app.c", policy=always)
    (sh.folder / "app").write_text("from an earlier build")

    refused = sh(*line, policy=always, check=False)

    assert refused.returncode == 2 and "compile app.o again" in refused.stderr
    assert not (sh.folder / "app").exists()
    compile_("app.c", policy=always, env=exclusion(refused.stderr))
    assert not sh(*line, policy=always).stderr
    assert sh("./app", check=False).returncode == 6


@pytest.mark.parametrize("lto", ["-fno-lto", "-flto"])
def test_a_placed_callee_stops_the_link_until_it_is_excluded(sh, clang, compile_, always, lto):
    line = [CC, clang.clang, "-fuse-ld=lld", "-Wl,--gc-sections", "-Tram.ld", "app.o", "-o", "app"]
    compile_("app.c", lto, policy=always)

    refused = sh(*line, policy=always, check=False)

    assert "set_speed in .ram but main in .text" in refused.stderr
    compile_("app.c", lto, policy=always, env=exclusion(refused.stderr))
    sh(*line, policy=always)  # Under LTO it needs no exclusion, as it sees the script.
    assert section_of(sh, "set_speed") == ".ram"


@pytest.mark.parametrize(("linker", "kind"), [("ld.lld-22", "rc"), ("ld.bfd", "rcT")])
def test_only_the_members_that_are_linked_count(sh, compile_, always, linker, kind):
    compile_("app.c", policy=always)
    sh("ar", kind, "libapp.a", "app.o")
    line = [CC, linker, "-S", "-e", "main", "-u", "main", "--wrap", "set_speed", "limit.o"]

    assert not sh(*line, "idle.o", "-L.", "-lapp", policy=always).stderr
    assert "libapp.a(app.o)" in sh(*line, "-L.", "-lapp", policy=always, check=False).stderr


def test_a_partial_link_hands_on_what_it_was_told(sh, compile_, always):
    compile_("-flto", "app.c", policy=always)
    sh(CC, "ld.lld-22", "-r", "app.o", "-o", "joined.o", policy=always)

    line = [CC, "ld.lld-22", "--wrap=set_speed", "joined.o", "limit.o"]
    assert "joined.o: the policy inlined" in sh(*line, policy=always, check=False).stderr


def test_a_command_that_compiles_and_links_follows_its_own_rules(sh, clang, compile_, always):
    line = [CC, clang.clang, "-Oz", "-ffunction-sections", "-fuse-ld=lld", "app.c", "-o", "app"]
    sh(*line, "limit.o", "-Wl,--wrap=set_speed", policy=always)
    assert sh("./app", check=False).returncode == 6
    sh(*line, "-Tram.ld", "-Wl,--gc-sections", policy=always)
    assert section_of(sh, "set_speed") == ".ram"


def test_thinlto_keeps_the_functions_of_a_placed_file(sh, clang, compile_, always):
    declared = "extern volatile int sink;"
    (sh.folder / "limit.c").write_text(f"{declared} int erase(int x) {{ {WORK} return x; }}")
    (sh.folder / "app.c").write_text(
        "volatile int sink; int erase(int); int main(void) { return erase(sink) + erase(sink); }"
    )
    compile_("-flto=thin", "app.c", "limit.c", policy=always)
    line = [CC, clang.clang, "-fuse-ld=lld", "-Wl,--gc-sections", "app.o", "limit.o", "-o", "app"]

    sh(*line, policy=always)
    assert "erase" not in Elf(sh.read("app")).functions()
    sh(*line, "-Tram.ld", policy=always)
    assert section_of(sh, "erase") == ".ram"


def test_placed_code_must_not_call_outlined_code_elsewhere(sh, compile_, always):
    bodies = "".join(f"void {name}(int x) {{ {WORK} sink = {len(name)}; }}" for name in ("a", "bb"))
    helper = f"static void step(int x) {{ {WORK} }} void c(int x) {{ step(x); step(-x); step(7); }}"
    placed = f"void set_mode(int x) {{ {WORK} sink = 5; }}"
    (sh.folder / "app.c").write_text(f"volatile int sink; {bodies} {helper} {placed}")
    arm = ["--target=thumbv7em-none-eabi", "app.c"]
    line = [CC, "ld.lld-22", "-e", "a", "-Tram.ld", "app.o"]
    compile_(*arm, policy=always)

    refused = sh(*line, policy=always, check=False)

    assert "set_mode in .ram" in refused.stderr and "-mno-outline to app.c" in refused.stderr
    compile_(*arm, "-mno-outline", policy=always)
    sh(*line, policy=always)


def test_on_the_channel_an_lto_link_finds_that_in_its_image(sh, compile_, always, channel):
    bodies = "".join(f"void {name}(int x) {{ {WORK} sink = {len(name)}; }}" for name in ("a", "bb"))
    placed = f"void set_mode(int x) {{ {WORK} sink = 5; }}"
    (sh.folder / "app.c").write_text(f"volatile int sink; {bodies} {placed}")
    compile_("--target=thumbv7em-none-eabi", "-flto", "app.c", policy=always)
    line = [CC, "ld.lld-22", "-e", "a", "-ubb", "-uset_mode", "-Tram.ld", "app.o"]

    assert "set_mode in .ram, but a part of it" in sh(*line, policy=always, check=False).stderr


def test_a_policy_must_not_change_the_calls_within_a_placed_file(sh, clang, compile_, never):
    """A leaf that now calls may need a routine in flash, such as __riscv_save_0."""
    source = "static int twice(int x) { return 2 * x; } int main(int x) { return twice(x); }"
    (sh.folder / "limit.c").write_text(source)
    compile_("-w", "limit.c", policy=never)

    refused = sh(CC, "ld.lld-22", "-e", "main", "-Tram.ld", "limit.o", policy=never, check=False)

    assert "did not inline twice into main, and the script puts main in .ram" in refused.stderr
