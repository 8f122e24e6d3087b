"""`compiler-rl shrink` from a build to a smaller image, and the commands that show its result."""

import html
import re
import shutil
import time
from pathlib import Path

import pytest

from compiler_rl.advisors.plugin import compilation, library
from compiler_rl.library import searching
from compiler_rl.policy import locate
from compiler_rl.programs.executable import flash_bytes
from tests import plugin_support

# The heuristic inlines `wait`, whose assembly it takes for one instruction.
WAITS = """
static void wait(void) { __asm volatile(".rept 200\\n nop\\n .endr"); }
int mix(int x) { volatile int y = x; wait(); y = 1; wait(); y = 2; wait(); return y; }
int twin_a(int x) { return x * 77; }
int twin_b(int x) { return x * 77; }
"""
BRIEF = ("--output_path", "tuned", "--num_iterations=2", "--nooptions", "--noallocation")
CALLS = (*BRIEF, "--max_stack_growth=16")  # Without a C library this is bare metal.


def printed_flash(printed):
    return [
        list(map(int, each))
        for each in re.findall(r"flash +(\d+) +(\d+)", printed.replace(",", ""))
    ]


def test_a_make_build_is_shrunk_explained_and_refreshed(project, cli):
    project.write({"lib/mix.c": WAITS})
    project.makefile("-Oz -ffunction-sections")
    image = project.folder / "app"

    status, printed, said = cli("shrink", *CALLS, "--", "make", "-B")

    ((plain, tuned),) = printed_flash(printed)
    assert status == 0 and plain == flash_bytes(image) > tuned + 300
    assert "Relinking reproduces" in said and "--icf=safe" in printed and "stack of" in printed
    project.run("make", "-f", "Makefile", "-f", "tuned/use.mk", "app")
    assert flash_bytes(image) == tuned

    explained = cli("explain", "--policy_path=tuned", "--function=mix")[1]
    assert re.search(
        r"wait +3 +compile +called +the (search|policy) +inlined +0 -> 20\d", explained
    )
    page = html.unescape(Path(cli("report", "--root_dir=tuned")[1].strip()).read_text())
    assert all(each in page for each in ("Gain by lever", "CPU time", "mix", f"{tuned:,}"))

    project.write({"lib/mix.c": WAITS.replace("y = 2;", "y = 2; wait(); y = 3;")})
    _, printed, _ = cli("shrink", *CALLS, "--", "make", "-B")
    ((plain, refreshed),) = printed_flash(printed)
    assert plain > tuned + 500 and tuned < refreshed < tuned + 50


@pytest.mark.parametrize("targets", [["fw.app"], ["fw.app", "check"]], ids=" and ".join)
def test_the_chosen_targets_are_tuned_together_and_others_stay_plain(project, cli, targets):
    project.write({"lib/mix.c": WAITS})
    project.cmake("Ninja", "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF")
    project.run("ninja", "-C", "build")
    images = [project.folder / "build" / name for name in ("image", "check")]
    plain = list(map(flash_bytes, images))

    chosen = [f"--target={name}" for name in targets]
    status, printed, said = cli("shrink", "--build_dir=build", *chosen, *CALLS)

    assert status == 0, said
    project.cmake("Ninja", "-DCMAKE_PROJECT_INCLUDE=tuned/use.cmake")
    project.run("env", "COMPILER_RL_STRICT=1", "ninja", "-C", "build")
    tuned = list(map(flash_bytes, images))[: len(targets)]
    assert printed_flash(printed) == [list(each) for each in zip(plain, tuned, strict=False)]
    assert sum(tuned) == locate.load(project.folder / "tuned").metadata["tuned_bytes"]
    assert tuned[-1] < plain[len(targets) - 1] - 300


def test_a_bare_metal_stack_gets_no_deeper_unless_that_is_allowed(project, cli):
    # Inlining `fill` saves bytes, and puts its buffer under the call of `deep`.
    source = """
        __attribute__((noinline)) void use(volatile char *p) { *p = 1; }
        __attribute__((noinline)) void deep(void) { char own[400]; use(own); }
        static void fill(int x) { char buffer[400]; buffer[0] = x; use(buffer); use(buffer + 1); }
        int mix(int x) { fill(x); deep(); return x; }
        int twin_a(int x) { return x; }
        int twin_b(int x) { return x; }
    """
    project.write({"lib/mix.c": source})
    flags = "--target=thumbv7em-none-eabi -Oz -ffunction-sections -mllvm -inline-threshold=-1000000"
    project.makefile(flags, "--gc-sections")

    def growth(*more):
        printed = cli("shrink", *BRIEF, *more, "--", "make", "-B")[1]
        return [
            int(re.search(rf"{row}.* ([-+]\d+)\n", printed)[1]) for row in ("flash", "stack of")
        ]

    assert growth()[1] <= 0
    flash, stack = growth("--max_stack_growth=-1")
    assert flash < 0 and stack > 300


def test_the_plugin_is_set_up_outside_the_budget(project, cli, clang, tmp_path, monkeypatch):
    """The shared plugin stands in for a compile, which test_plugin_setup.py runs for real."""
    made, moments, search = plugin_support.shared(clang), [], searching.run

    def copy(toolchain, source, include, output):
        moments.append(time.monotonic())
        shutil.copy(made.path, output)
        time.sleep(1)
        moments.append(time.monotonic())

    def watch(programs, policy, folder, collector, settings, source):
        moments.append(settings.deadline)
        return search(programs, policy, folder, collector, settings, source)

    monkeypatch.setenv("COMPILER_RL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(compilation, "compile_source", copy)
    monkeypatch.setattr(searching, "run", watch)
    project.write({"lib/mix.c": WAITS})
    project.makefile("-Oz -ffunction-sections")

    start = time.monotonic()
    status, _, said = cli("shrink", *CALLS, "--minutes=60", "--", "make", "-B")

    assert status == 0 and "Compiling the plugin" in said and library.find(clang.clang)
    assert locate.load(project.folder / "tuned").metadata["route"] == "plugin"
    began, ended, deadline = moments
    assert deadline >= start + 3600 + (ended - began)


def test_missing_headers_are_named_and_the_channel_serves(
    project, cli, clang, headerless, tmp_path, monkeypatch
):
    """The clang on PATH has its headers, but the build could not apply what its plugin found."""
    monkeypatch.setenv("COMPILER_RL_CACHE", str(tmp_path / "cache"))
    project.write({"lib/mix.c": WAITS})
    project.makefile("-Oz -ffunction-sections")
    command = ("shrink", *CALLS, "--", "make", "-B", f"CC={headerless}")

    status, printed, said = cli(*command)

    assert status == 0 and "apt-get install llvm-22-dev" in said and not library.find(clang.clang)
    ((plain, tuned),) = printed_flash(printed)
    assert plain > tuned + 300

    monkeypatch.setenv("COMPILER_RL_ROUTE", "plugin")
    status, _, said = cli(*command)
    assert status == 2 and "apt-get install llvm-22-dev" in said


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "either --build_dir, or a build command"),
        (["--build_dir=absent"], "absent"),
        (["--objective=speed", "--", "make"], "shrink is for size"),
    ],
)
def test_mistakes_are_refused(project, cli, words, message):
    status, _, said = cli("shrink", "--output_path=tuned", *words)
    assert status == 2 and message in said
