"""COMPILER_RL_SKIP_HOT leaves the calls in a profile's hot functions to the heuristic."""

import re

import pytest

SOURCE = """
volatile int sink;
static int twice(int x) { return 2 * x; }
static int thrice(int x) { return 3 * x; }
__attribute__((noinline)) void hot(void) { for (int i = 0; i < 99999; i++) sink = twice(sink); }
__attribute__((noinline)) void cold(void) { sink = thrice(sink); }
int main(void) { hot(); cold(); }
"""
# Without this, clang inlines such small functions before it counts anything.
FLAGS = ("-Oz", "-mllvm", "-disable-preinline", "a.c")


@pytest.fixture(scope="module")
def profiled(tmp_path_factory, shell_in, clang):
    sh = shell_in(tmp_path_factory.mktemp("profiled"))
    (sh.folder / "a.c").write_text(SOURCE)
    sh(clang.clang, *FLAGS, "-fprofile-generate")
    sh("./a.out")
    sh(clang.tool("llvm-profdata"), "merge", *sh.folder.glob("*.profraw"), "-o", "profile")
    return sh


def test_only_cold_callers_are_the_policys(profiled, clang, never, route):
    def called(**env):
        command = ("compiler-rl-cc", clang.clang, *FLAGS, "-fprofile-use=profile", "-c")
        profiled(*command, policy=never, env=env)
        return set(re.findall(rb"twice|thrice", profiled.read("a.o")))

    assert called() == {b"twice", b"thrice"}
    assert called(COMPILER_RL_SKIP_HOT="1") == {b"thrice"}


def test_without_a_profile_it_says_that_nothing_is_hot(profiled, clang, never):
    command = ("compiler-rl-cc", clang.clang, *FLAGS, "-c")
    said = profiled(*command, policy=never, env={"COMPILER_RL_SKIP_HOT": "1"}).stderr
    assert "without -fprofile-use" in said
