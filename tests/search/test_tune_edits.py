"""What a tuned result does in a build whose source or settings have moved on."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from compiler_rl.policy import locate
from tests import support

# The heuristic inlines each `wait`, whose assembly it takes for one instruction.
SOURCE = "".join(
    f'static void wait{n}(void) {{ __asm volatile(".rept {200 + n}\\n nop\\n .endr"); }}\n'
    f"void task{n}(volatile int *p) {{ wait{n}(); *p = 1; wait{n}(); *p = 2; wait{n}(); }}\n"
    for n in range(4)
)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, clang):
    folder = tmp_path_factory.mktemp("edits")
    (folder / "a.c").write_text(SOURCE)
    corpus = support.make_corpus(folder / "corpus", clang, [folder / "a.c"])
    flags = ("--policy_path=default", "--num_iterations=3", "--nooptions", "--noallocation")
    paths = ("--data_path", corpus.path, "--output_path", folder / "tuned")
    assert support.run_cli("tune", *paths, *flags).returncode == 0
    # What git would bring to another machine.
    return shutil.copytree(folder / "tuned", folder / "clone", ignore=shutil.ignore_patterns(".*"))


@pytest.fixture
def build(tmp_path, clang, tuned):
    """Returns the launcher's run, and the functions that were not inlined."""

    def run(source, *flags, **settings):
        (tmp_path / "a.c").write_text(source)
        (tmp_path / "a.o").unlink(missing_ok=True)
        launcher = Path(sys.executable).with_name("compiler-rl-cc")
        settings |= {"COMPILER_RL_POLICY": str(tuned), "PYTHONPATH": str(support.ROOT)}
        done = subprocess.run(
            [launcher, clang.clang, *support.SIZE_FLAGS, *flags, "-c", "a.c"],
            cwd=tmp_path,
            env={**os.environ, **settings},
            capture_output=True,
            text=True,
        )
        made = b"" if done.returncode else (tmp_path / "a.o").read_bytes()
        return done, set(re.findall(r"wait\d", made.decode("latin-1")))

    return run


def test_only_what_differs_from_the_heuristic_is_stored(tuned):
    assert [path.name for path in tuned.iterdir()] == ["decisions.txt"]
    calls = locate.load(tuned).decisions.calls
    assert {call[2:]: answers for call, answers in calls.items()} == {
        (f"task{n}", f"wait{n}"): "000" for n in range(4)
    }


def test_new_code_costs_no_decision(build):
    done, kept = build("int first(int x) { return x * 3; }\n" + SOURCE, COMPILER_RL_STRICT="1")
    assert (done.stderr, kept) == ("", {"wait0", "wait1", "wait2", "wait3"})


def test_an_edit_costs_only_its_own_functions_and_the_build_says_how_much(build):
    renamed = SOURCE.replace("task2", "job")

    done, kept = build(renamed)
    refused, _ = build(renamed, COMPILER_RL_STRICT="1")

    assert kept == {"wait0", "wait1", "wait3"}
    assert "9 of its 12 tuned decisions (75%) still apply" in done.stderr
    assert refused.returncode and "COMPILER_RL_STRICT" in refused.stderr


def test_where_a_callee_has_outgrown_its_premise_the_heuristic_decides(build):
    done, kept = build(SOURCE + "void more(void) { wait1(); }\n")

    assert kept == {"wait0", "wait2", "wait3"}
    assert "9 of its 12 tuned decisions (75%) still apply" in done.stderr


def test_under_strict_a_result_that_is_not_applied_is_an_error(build):
    done, _ = build(SOURCE, "-O2", COMPILER_RL_STRICT="1")
    assert done.returncode and "-O2" in done.stderr
