"""What `shrink` keeps of the plain build, and what it does when a check fails."""

import re

import pytest

from compiler_rl.binary import loaded
from compiler_rl.binary.elf import Elf
from compiler_rl.builds.real import RealBuild
from compiler_rl.policy import locate
from compiler_rl.search import protection
from compiler_rl.search.settings import Protection

BRIEF = ("--output_path=tuned", "--num_iterations=2", "--num_workers=1", "--noallocation")
SECTIONS = "-Oz -ffunction-sections -fdata-sections"
M4 = f"--target=thumbv7em-none-eabi -mcpu=cortex-m4 {SECTIONS}"


def once(name):
    """A function with one caller. The heuristic keeps it, and inlining it saves bytes."""
    body = "port = a * 3; port = b + port; port = a ^ port; port = b * port; port = a;"
    return f"int {name}(int a, int b) {{ {body} return port; }}\n"


def makefile(project, sources, flags, link_flags, more=""):
    objects = " ".join(name.replace(".c", ".o") for name in sources if name.endswith(".c"))
    link = f"\t$(CC) $(CFLAGS) -fuse-ld=lld -Wl,--gc-sections {link_flags} $^ -o $@\n"
    text = f"CC = clang-22\nCFLAGS = {flags}\napp: {objects}\n{link}{more}"
    project.write({**sources, "Makefile": text})


def shrink(cli, *flags, status=0):
    got, printed, said = cli("shrink", *BRIEF, *flags, "--", "make", "-B")
    assert got == status, said
    return printed, said


def tuned_build(project, *goals):
    project.run(
        "env", "COMPILER_RL_STRICT=1", "make", "-B", "-f", "Makefile", "-f", "tuned/use.mk", *goals
    )
    return Elf((project.folder / "app").read_bytes())


def stored(project):
    return locate.load(project.folder / "tuned").metadata


@pytest.fixture
def small(project):
    """A hosted program in which the search inlines `step`."""
    source = f"volatile int port;\n{once('step')}int main(int n) {{ return step(n, 2) != n; }}"
    makefile(project, {"app.c": source}, f"{SECTIONS} -w", "")
    return project


@pytest.mark.parametrize("flag", ["--wrap=limit", "--defsym=limit=__wrap_limit"])
def test_a_symbol_that_the_link_replaces_stays_replaced(project, cli, flag):
    main = "int main(int n) { return limit(n, 2) + free_one(n, 3) - 8; }"
    sources = {
        "app.c": f"volatile int port;\n{once('limit')}{once('free_one')}{main}",
        "wrapper.c": "int __wrap_limit(int a, int b) { return 7; }",
    }
    makefile(project, sources, f"{SECTIONS} -w", f"-Wl,{flag}")

    shrink(cli, "--nooptions")

    assert "free_one" not in tuned_build(project).function_names()
    assert stored(project)["guarded"] == ["limit"]
    project.run("./app")


SCRIPT = """
MEMORY { flash : ORIGIN = 0, LENGTH = 64K  ram : ORIGIN = 0x20000000, LENGTH = 64K }
ENTRY(reset)
SECTIONS {
  .fast : { *(.text.erase*) } >ram AT>flash
  .text : { *(.text .text.*) } >flash
  .bss : { *(.bss*) } >ram
  /DISCARD/ : { *(.ARM.exidx*) }
}
"""


@pytest.mark.parametrize("is_guarded", [True, False], ids=["by the guard", "by the checks alone"])
def test_code_that_a_script_puts_in_ram_stays_there(project, cli, monkeypatch, is_guarded):
    main = "void reset(void) { for (;;) port = erase(port, 1) + other(port, 2); }"
    sources = {"app.c": f"volatile int port;\n{once('erase')}{once('other')}{main}", "a.ld": SCRIPT}
    makefile(project, sources, M4, "-nostdlib -Ta.ld")
    if not is_guarded:
        monkeypatch.setattr(protection, "of", lambda *arguments: Protection())

    shrink(cli, "--nooptions", "--max_stack_growth=-1")

    functions = tuned_build(project).functions()
    assert functions["erase"].address >= 0x20000000
    assert "other" not in functions or not is_guarded
    assert stored(project).get("placed", []) == ["erase"] * is_guarded


def test_no_option_reaches_code_for_speed_in_an_lto_link(project, cli):
    loop = "(int n) { int s = 0; for (int i = 0; i < n; i++) s += table[i * 3] * 77777; return s; }"
    sources = {
        "app.c": f"extern volatile int table[]; int fast(int); int main{loop[:-3]} + fast(n); }}",
        "fast.c": f"volatile int table[99]; __attribute__((noinline)) int fast{loop}",
    }
    makefile(project, sources, f"{SECTIONS} -flto -w", "", "fast.o: CFLAGS += -O2\n")

    _, said = shrink(cli)

    assert re.search("Skipping options that apply to a whole LTO link.*no-strength-reduction", said)
    assert {each["stage"] for each in stored(project).get("options", ())} <= {"linker"}


def test_another_target_keeps_its_own_build_of_the_same_source(small, cli):
    other = "boot: boot.o\n\t$(CC) $^ -o $@\nboot.o: app.c\n\t$(CC) $(CFLAGS) -c $< -o $@\n"
    small.write({"Makefile": f"all: app boot\n{(small.folder / 'Makefile').read_text()}{other}"})
    shrink(cli, "--nooptions", "--target=app")
    plain = (small.folder / "boot").read_bytes()

    assert "step" not in tuned_build(small).function_names()
    assert (small.folder / "boot").read_bytes() == plain


def test_two_passes_are_tuned_together_or_not_at_all(project, cli):
    functions = "".join(f"__attribute__((noinline)) {once(f'f{n}')}" for n in range(6))
    calls = " + ".join(f"f{n}(1, port)" for n in range(6))
    main = (
        f"extern const volatile int table; void _start(void) {{ port = step(table, 1) + {calls}; }}"
    )
    link = "\t$(CC) $(CFLAGS) -nostdlib -fuse-ld=lld -Wl,--gc-sections $^ -o $@\n"
    project.write(
        {
            "code.c": f"volatile int port;\n{functions}{once('step')}{main}",
            "blank.c": "const volatile int table = 1;",
            "final.c": '#include "place.h"\nconst volatile int table = PLACE;',
            "Makefile": f"CC = clang-22\nCFLAGS = {M4} -mno-outline\napp: code.o final.o\n{link}"
            f"first: code.o blank.o\n{link}final.o: place.h\nplace.h: first\n"
            "\tllvm-nm-22 first | awk '/ _start/ { print \"#define PLACE 0x\" $$1 }' > $@\n",
        }
    )
    flags = ("--nooptions", "--max_stack_growth=-1", "--target=app")

    _, refusal = shrink(cli, *flags, status=2)
    printed, _ = shrink(cli, *flags, "--target=first")

    assert "Add --target first" in refusal and "agreement" in printed
    functions = tuned_build(project).functions()
    place = int((project.folder / "place.h").read_text().split()[-1], 16)
    assert "step" not in functions and functions["_start"].address == place & ~1


def test_the_stored_image_is_the_real_one_and_check_holds_later_source_to_it(small, cli):
    printed, _ = shrink(cli, "--nooptions")
    check = ("check", "--policy_path=tuned", "--num_workers=1", "--", "make", "-B")

    assert "two builds from source give the same image" in printed and "vector tables" in printed
    assert loaded.digest(tuned_build(small)) == stored(small)["images"][0]["digest"]
    status, printed, _ = cli(*check)
    assert status == 0 and "the very images" in printed

    # With a caller in another file, the body of `step` stays beside its inlined copy.
    again = "int step(int, int); __attribute__((constructor)) void early(void) { step(1, 1); }"
    makefile(
        small,
        {"app.c": (small.folder / "app.c").read_text(), "early.c": again},
        f"{SECTIONS} -w",
        "",
    )
    status, printed, said = cli(*check)
    assert status == 1 and "more flash than the plain build" in said and "very" not in printed


@pytest.mark.parametrize(
    ("spoiled", "cause"), [({0, 1}, "than the one that was measured"), ({1}, "two builds with it")]
)
def test_a_result_that_the_sources_do_not_repeat_is_taken_back(
    small, cli, monkeypatch, spoiled, cause
):
    real, turns = RealBuild.images, iter(range(99))

    def images(self, policy, *settings):
        return real(self, None if policy and next(turns) in spoiled else policy, *settings)

    monkeypatch.setattr(RealBuild, "images", images)

    printed, said = shrink(cli, "--nooptions")

    assert cause in said and "the build stays as it is" in printed
    plain = Elf((small.folder / "app").read_bytes())
    assert stored(small)["plain"] and not loaded.differing(tuned_build(small), plain)


@pytest.mark.parametrize("how", ["stamp", "GNU ld"])
def test_where_the_real_build_differs_its_own_image_is_checked_and_recorded(small, cli, how):
    if how == "stamp":
        stamp = "\n__attribute__((used, retain)) const char built[] = __TIME__;"
        small.write({"app.c": (small.folder / "app.c").read_text() + stamp})
    else:
        small.write({"Makefile": (small.folder / "Makefile").read_text().replace("=lld", "=bfd")})
    small.run("make")
    shrink(cli, "--nooptions", "--num_iterations=0")
    (small.folder / "tuned" / ".search" / "stored-for").unlink()

    printed, _ = shrink(cli, "--nooptions")

    built = tuned_build(small)
    assert built.sizes().flash == stored(small)["tuned_bytes"] < stored(small)["default_bytes"]
    assert "two builds" in printed and "was measured" not in printed
