"""Makefiles, launchers and products of many kinds."""

import json
import os
import shutil
from pathlib import Path

import pytest

from compiler_rl.advisors import marks
from compiler_rl.builds import builds, recording, use
from compiler_rl.errors import InputError
from compiler_rl.policy import locate
from compiler_rl.policy.decisions import Decisions
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.search import driver
from compiler_rl.search.folder import Folder

CLANG = shutil.which("clang-22")
LINK = "-nostdlib -static -fuse-ld=lld"
BRIEF = ("--output_path=tuned", "--num_iterations=2", "--nooptions", "--noallocation")
WAITS = """
static void wait(void) { __asm volatile(".rept 200\\n nop\\n .endr"); }
int mix(int x) { wait(); wait(); wait(); return x; }
int twin_a(int x) { return x; } int twin_b(int x) { return x; }
"""


def is_tuned(path):
    return bool(list(marks.find(Path(path).read_bytes())))


@pytest.fixture
def result(project, never):
    Folder(Path("tuned")).save_policy(NamedPolicy(Decisions({}), locate.load_network(never)))
    use.write(Path("tuned"), [])


@pytest.mark.parametrize(
    ("first", "recipe"),
    [
        ("CC = clang-22", '"$(CC)"'),
        (f"CC = {CLANG}", '"$(CC)"'),
        (f"CC = {CLANG}\nCOMPILE := $(CC) -Wall", "$(COMPILE)"),
        (f"TOOLS = {os.path.dirname(CLANG)}/\nTARGET_CC = $(TOOLS)clang-22", "$(TARGET_CC)"),
        ("main.o: CC = clang-22", "mkdir -p . && $(CC)"),
        ("export PATH := /bin:$(PATH)", "ccache clang-22"),
        ("", "sh -c 'clang-22 \"$$@\"' libtool"),
        (f"CC = {CLANG}\nsub:\n\t$(MAKE) CC=$(CC) main.o", "$(CC)"),
    ],
)
def test_use_mk_reaches_a_compile_however_it_is_written(project, result, first, recipe):
    rule = f"main.o: main.c\n\t{recipe} -Oz -c main.c\n"
    project.write({"Makefile": f"include tuned/use.mk\n{first}\n{rule}"})
    project.run("make", "sub" if "sub:" in first else "main.o")
    assert is_tuned("main.o")


def test_shims_serve_any_build_also_through_ccaches_links(project, result, always, monkeypatch):
    (links := Path("links").absolute()).mkdir()
    (links / "clang-22").symlink_to(shutil.which("ccache"))
    monkeypatch.setenv("PATH", f"{links}:{os.environ['PATH']}")
    monkeypatch.setenv("COMPILER_RL_ROUTE", "plugin")
    line = "PATH=$(compiler-rl-cc --shims tuned):$PATH; {} clang-22 -Oz -c lib/mix.c"

    def objects():
        return {
            (project.run("sh", "-c", line.format(each)), Path("mix.o").read_bytes())
            for each in ("", "ccache")
        }

    first = objects()
    assert is_tuned("mix.o")
    Folder(Path("tuned")).save_policy(NamedPolicy(Decisions({}), locate.load_network(always)))
    assert first.isdisjoint(objects())


@pytest.mark.parametrize(
    "setting",
    [
        'set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE "CCACHE_NOHASHDIR=1 ccache")',
        'set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE "${CMAKE_COMMAND} -E time")',
        'set(CACHE_TOOL "${CMAKE_COMMAND};-E;time")',
    ],
)
def test_use_cmake_goes_inside_the_projects_own_launcher(project, result, setting):
    project.write({"own.cmake": setting})
    hooks = (
        "-DCMAKE_PROJECT_INCLUDE=tuned/use.cmake",
        f"-DCMAKE_PROJECT_outer_INCLUDE={project.folder}/own.cmake",
    )
    project.cmake("Ninja", *hooks)
    [target] = builds.from_directory(Path("build"), [])
    assert is_tuned("build/CMakeFiles/entry.dir/main.c.obj")
    assert all(each.has_policy for each in target.invocations)


def test_what_the_build_deletes_renames_or_pipes_in_is_no_obstacle(project, cli):
    project.write({"lib/mix.c": WAITS})
    rules = f"""CC = clang-22\nCFLAGS = -Oz\n.INTERMEDIATE: lib/mix.o
app: main.o lib/mix.o
\techo 'int stamp = 1;' | $(CC) -xc -c - -o stamp.o
\t$(CC) {LINK} $^ stamp.o -o $@.new && mv $@.new $@\n"""
    project.write({"Makefile": rules})

    status, _, said = cli("shrink", *BRIEF, "--max_stack_growth=16", "--", "make", "-B")

    assert status == 0 and "stamp.o stays as it is, because its source is piped in" in said, said
    assert not Path("lib/mix.o").exists()
    plain = Path("app").stat().st_size
    project.run(
        "env", "COMPILER_RL_STRICT=1", "make", "-Bf", "Makefile", "-f", "tuned/use.mk", "app"
    )
    assert Path("app").stat().st_size < plain - 300

    project.write({"Makefile": f"{rules}\trm stamp.o\n"})
    with pytest.raises(InputError, match=r"deleted both stamp\.o and its source"):
        builds.from_command(["make", "-B"], [])


@pytest.mark.parametrize("generator", [None, "Ninja", "Unix Makefiles"])
def test_a_static_library_is_a_product(project, cli, generator):
    project.write({"lib/mix.c": WAITS})
    how = ["--target=mix", "--build_dir=build"]
    if generator:
        project.cmake(generator)
    else:
        project.write(
            {"Makefile": "CC = clang-22\nCFLAGS = -Oz\nlibmix.a: lib/mix.o\n\tar rc $@ $^\n"}
        )
        how = ["--target=libmix.a", "--", "make", "-B"]

    status, _, said = cli("shrink", *BRIEF, "--max_stack_growth=16", *how)

    about = locate.load(Path("tuned")).metadata
    assert status == 0 and about["tuned_bytes"] < about["default_bytes"] - 300, said


def test_a_target_of_assembly_is_passed_over_and_webassembly_is_named(project, capsys):
    project.write({"boot.s": "_start: ret\n"})
    stub = f"clang-22 -c boot.s && clang-22 {LINK} boot.o -o boot"
    with pytest.raises(InputError, match="boot, which is all assembly"):
        builds.from_command(["sh", "-c", stub], [])
    script = f"{stub} && clang-22 {LINK} -Oz main.c lib/mix.c -o app"
    assert [each.name for each in builds.from_command(["sh", "-c", script], [])] == ["app"]
    with pytest.raises(InputError, match="is WebAssembly"):
        builds.from_command(["clang-22", "--target=wasm32", "-nostdlib", "main.c", "lib/mix.c"], [])


def test_bear_4_is_read(project):
    def event(*words):
        run = {"executable": shutil.which(words[0]), "arguments": words, "working_dir": "/src"}
        return json.loads(json.dumps({"pid": 1, "execution": run}))

    compiling = ("clang-22", "-Oz", "-c", "a.c")
    events = [event("ccache", *compiling), event(*compiling, "-fcolor-diagnostics")]
    events += [event("clang-22", "a.o", "-o", "b"), event("ld.lld-22", "a.o", "crt.o", "-o", "b")]

    steps = recording._outermost(events, None).steps

    assert [each.words for each in steps] == [(CLANG, *compiling[1:]), (CLANG, "a.o", "-o", "b")]


def test_ctrl_c_leaves_what_applies_the_result(project, cli, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    project.makefile()
    monkeypatch.setattr(driver._Driver, "run", interrupt)
    assert cli("shrink", *BRIEF, "--", "make")[0] == 130
    assert {"decisions.txt", "use.mk", "use.cmake"} <= set(os.listdir("tuned"))
