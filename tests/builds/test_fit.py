"""Making an image fit, keeping functions as they are, and bounding the slowdown."""

import re

import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.binary.same_code import KeptCode
from compiler_rl.policy import locate
from compiler_rl.programs.executable import flash_bytes

BRIEF = ("--output_path=tuned", "--num_iterations=3", "--nooptions", "--noallocation")
SHRINK = ("shrink", *BRIEF, "--max_stack_growth=-1")
# The heuristic inlines each `wait`, whose assembly it takes for one instruction. To call them
# instead saves about 200, 400 and 600 bytes.
WAITS = "".join(
    f"""static void wait{n}(void) {{ __asm volatile(".rept {50 * n}\\n nop\\n .endr"); }}
    __attribute__((noinline)) int {name}(int x) {{
        wait{n}(); port = x; wait{n}(); port = 1; wait{n}(); return port; }}
    """
    for n, name in enumerate(("mix", "twin_a", "twin_b"), 1)
)
SCRIPT = """MEMORY {{ ROM : ORIGIN = 0, LENGTH = {} RAM : ORIGIN = 0x20000000, LENGTH = {} }}
    SECTIONS {{ .text : {{ *(.text*) }} >ROM .bss : {{ *(.bss*) }} >RAM
        rom_end = ORIGIN(ROM) + LENGTH(ROM); /* Room for the search must not change this. */
        /DISCARD/ : {{ *(.ARM.exidx*) }} }}"""


@pytest.fixture
def firmware(project):
    def write(rom="8K", ram="1K", flags="-flto"):
        project.write({"lib/mix.c": f"volatile int port; {WAITS}", "a.ld": SCRIPT.format(rom, ram)})
        flags += " --target=thumbv7em-none-eabi -Oz -ffunction-sections -mno-outline"
        project.makefile(flags, "-T a.ld")
        return project.folder / "app"

    return write


def callees(project):
    return {call.callee for call in locate.load(project.folder / "tuned").decisions.calls}


def apply(project):
    project.run(
        "env", "COMPILER_RL_STRICT=1", "make", "-f", "Makefile", "-f", "tuned/use.mk", "app"
    )


def test_an_overflowing_link_gets_only_the_changes_that_it_needs(project, firmware, cli):
    image = firmware(rom=1400)
    assert "will not fit" in project.run("make", ok=False)

    status, printed, said = cli(*SHRINK, "--", "make", "-B")

    assert status == 0 and callees(project) == {"wait3"}, said
    apply(project)
    assert re.search(rf"region ROM, of 1,400 +1,8\d\d +{flash_bytes(image):,}", printed)
    assert (
        cli(
            "check", "--policy_path=tuned", "--", "make", "-Bf", "Makefile", "-ftuned/use.mk", "app"
        )[0]
        == 0
    )


@pytest.mark.parametrize(
    ("budget", "expected"),
    [("--max_flash=1000", {"wait2", "wait3"}), ("--max_region=ROM=2K", set())],
)
def test_a_budget_ends_the_search(project, firmware, cli, budget, expected):
    firmware()
    assert cli(*SHRINK, budget, "--", "make", "-B")[0] == 0
    assert callees(project) == expected


def test_what_is_missing_is_said_with_the_flags_that_would_do(project, firmware, cli):
    firmware(rom=750, flags="")
    unused = 'void unused(void) { __asm volatile(".rept 99\\n nop\\n .endr"); }'
    project.write({"main.c": (project.folder / "main.c").read_text() + unused})

    status, printed, said = cli(*SHRINK, "--", "make", "-B")

    used = int(re.search(r"region ROM, of 750 +\S+ +(\S+)", printed)[1].replace(",", ""))
    assert status == 1 and f"still {used - 750} bytes too large for the region ROM" in said
    assert re.search("which should do: .*--gc-sections", said)


def test_other_failures_of_the_link_and_a_lack_of_ram_are_not_searched(project, firmware, cli):
    firmware(ram=2)
    status, _, said = cli(*SHRINK, "--", "make", "-B")
    assert status == 1 and "The region RAM lacks 2 bytes" in said

    project.write({"lib/mix.c": "int other;"})
    status, _, said = cli(*SHRINK, "--", "make", "-B")
    assert status == 2 and "Make it work by itself first" in said


def test_kept_functions_stay_also_when_the_result_is_refreshed(project, firmware, cli, clang):
    image = firmware()
    project.run("make")
    plain = image.read_bytes()
    assert "matches no function" in cli(*SHRINK, "--keep=mixx", "--", "make", "-B")[2]

    assert cli(*SHRINK, "--keep=wait2", "--keep=mi?", "--", "make", "-B")[0] == 0
    assert cli(*SHRINK, "--", "make", "-B")[0] == 0

    apply(project)
    assert callees(project) == {"wait3"}
    assert not KeptCode(clang, plain, ["mix", "twin_a"]).findings(image.read_bytes())
    (finding,) = KeptCode(clang, plain, ["twin_b"]).findings(image.read_bytes())
    assert {"twin_b", "wait3", "_start"} <= finding.functions


@pytest.mark.parametrize("target", ["thumbv7em-none-eabi", "riscv32", "x86_64"])
def test_a_kept_file_has_its_code_under_every_lever(project, cli, clang, target):
    loop = """__attribute__((noinline)) int NAME(int n) { int s = 0;
        for (int i = 0; i < n; i++) {
            if (table[i * 3] & 1) s += table[i + N] * 77777; else port = s; }
        return s; }"""
    head = "extern volatile int port; extern int table[99];"
    own = "".join(loop.replace("NAME", f"f{n}").replace("N]", f"{n}]") for n in range(6))
    calls = "".join(f"port = f{n}(port) + mix(port);" for n in range(6))
    main = f"{head} volatile int port; int table[99], mix(int); {own}"
    main += f"void _start(void) {{ table[port] = 1; {calls} }}"
    project.write(
        {"main.c": main, "lib/mix.c": head + loop.replace("NAME", "mix").replace("N]", "9]")}
    )
    project.makefile(f"--target={target} -Oz -flto", "-mllvm -enable-machine-outliner=never")
    image = project.folder / "app"

    status, _, said = cli(*SHRINK[:3], SHRINK[-1], "--keep=lib/mix.c", "--", "make", "-B")

    plain, result = image.read_bytes(), locate.load(project.folder / "tuned").metadata
    assert status == 0 and result["kept"] == ["mix"], said
    apply(project)
    assert flash_bytes(image) < Elf(plain).sizes().flash
    assert not KeptCode(clang, plain, ["mix"]).findings(image.read_bytes())
    assert KeptCode(clang, plain, ["f1"]).findings(image.read_bytes())


def test_a_kept_function_gets_its_outlined_parts_back(project, cli):
    work = "port = x * 77; port += x >> 3; port ^= x; port -= 9; port *= x;"
    names = ("mix", "twin_a", "twin_b")
    bodies = (f"int {name}(int x) {{ {work} return {n}; }}" for n, name in enumerate(names))
    project.write({"lib/mix.c": f"volatile int port; {' '.join(bodies)}"})
    project.makefile("--target=thumbv7em-none-eabi -Oz")

    status, _, said = cli(*SHRINK, "--keep=mix", "--", "make")

    assert status == 0 and "The plain build outlines parts of mix" in said


def test_only_the_changes_that_are_too_slow_are_left_out(project, firmware, cli):
    firmware()
    count = "llvm-nm-22 {program} | grep -q wait3 && echo 'took 1,100' || echo 'took 1,000'"

    status, printed, _ = cli(*SHRINK, "--speed_command", count, "--max_slowdown=9%", "--", "make")

    assert status == 0 and callees(project) == {"wait1", "wait2"}
    assert "Run time changes by +0.00%: 1,000 -> 1,000." in printed


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--max_slowdown=2%"], "needs --speed_command"),
        (["--speed_command=true"], "must run {program}"),
        (["--speed_command=true {program}"], "did not end with a count"),
        (["--max_region=FLASH=1K"], "are: RAM, ROM"),
        (["--max_flash=2%"], "is not a size"),
    ],
)
def test_mistakes_are_refused(firmware, cli, flags, message):
    firmware()
    status, _, said = cli(*SHRINK, *flags, "--", "make")
    assert status == 2 and message in said
