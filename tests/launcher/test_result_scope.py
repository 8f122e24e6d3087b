"""Which compiles and functions a result has a say in."""

import shlex
import shutil

import pytest

from compiler_rl.binary.elf import Elf

CC = "compiler-rl-cc"
SOURCE = """
volatile int sink;
#define WORK(x) sink = x; sink = sink * x + 3; sink = sink - x; sink = x * x; sink ^= 77
static void first(int x) { WORK(x); }
static void second(int x) { WORK(x); sink = 2; }
void entry(int x) { first(x); first(x + 1); first(x + 2); second(x); second(-x); second(7); }
"""
PLAIN = {"entry", "first", "second"}


def compiled(sh, *command, source="app/main.c", output="main.o", policy=None):
    for path in (sh.folder / source, sh.folder / output):
        path.parent.mkdir(parents=True, exist_ok=True)
    (sh.folder / source).write_text(SOURCE)
    sh(*command, "-Oz", "-c", source, "-o", output, policy=policy)
    return set(Elf(sh.read(output)).functions())


@pytest.mark.parametrize(
    ("settings", "kept"),
    [({}, {"entry"}), ({"guarded": ["f*"]}, PLAIN - {"second"}), ({"placed": ["entry"]}, PLAIN)],
)
def test_what_it_protects_is_left_to_the_heuristic(sh, cli, clang, result, settings, kept):
    tuned = result(**settings)
    flags = shlex.split(cli("flags", "--policy_path", tuned, "--clang_path", clang.clang)[1])
    assert compiled(sh, CC, clang.clang, policy=tuned) == kept == compiled(sh, clang.clang, *flags)


def test_a_plain_result_changes_no_command(sh, cli, result):
    tuned = result(plain=True)
    for words in (["-Oz", "-c", "hull.cpp"], ["hull.o", "-o", "app"]):
        assert sh(CC, "echo", *words, policy=tuned).stdout.split() == words
    assert cli("flags", "--policy_path", tuned)[:2] == (0, "\n")


def test_a_source_of_another_target_stays_plain_whatever_its_name(sh, clang, result):
    tuned = result(sources=["main.c"], source_paths=["../app/main.c"], other_objects=["b/main.o"])

    def is_tuned(source, output="main.o"):
        return compiled(sh, CC, clang.clang, source=source, output=output, policy=tuned) != PLAIN

    assert is_tuned("app/main.c") and is_tuned("app/main.c", "lib/main.o")
    assert not is_tuned("boot/main.c") and not is_tuned("myapp/main.c")
    assert not is_tuned("app/main.c", "b/main.o")
    assert is_tuned("copy/app/main.c")
    shutil.rmtree(sh.folder / "app")
    assert is_tuned("moved/main.c")
