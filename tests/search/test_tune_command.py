"""`compiler-rl tune` against real clang and lld."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.corpus.corpus import open_corpus
from compiler_rl.llvm.link import link_objects
from compiler_rl.policy import locate
from compiler_rl.problems.inlining import Inlining
from compiler_rl.search.folder import Folder
from compiler_rl.search.levers.inlining.search import Search
from tests import support

SOURCES = ("gaps.cpp", "hull.cpp", "main.cpp", "walk.cpp")
OBJECTS = [name.replace(".cpp", ".o") for name in SOURCES]

# Inlining `fill` saves bytes, and puts its buffer into the frame of `entry`.
BUFFER = """
void use(char *);
static inline void fill(int x) {
  char buffer[400];
  buffer[0] = x; use(buffer); use(buffer + 1); use(buffer + 2);
}
void entry(int x) { fill(x); use(0); }
extern volatile int port;
__attribute__((section(".ramfunc"))) static void burn(int x) { port = x; port = port * x; }
void first(int x) { burn(x); }
"""


@pytest.fixture
def tune(cli, tmp_path, policy_path):
    """Tunes into tmp_path/tuned, and returns the default's size, the tuned size and stderr."""

    def run(corpus, iterations, *flags, options=False, allocation=False):
        flags += (f"--options={options}", f"--allocation={allocation}")
        status, printed, said = cli(
            "tune", "--data_path", corpus.path, "--output_path", tmp_path / "tuned",
            "--policy_path", policy_path, "--num_iterations", iterations, *flags,
        )  # fmt: skip
        assert status == 0, said
        default, tuned = re.search(r"([\d,]+) -> ([\d,]+)", printed.replace(",", "")).groups()
        return int(default), int(tuned), said

    return run


def launch(folder, policy, *command, strict=True):
    """Runs a build command through compiler-rl-cc."""
    launcher = Path(sys.executable).with_name("compiler-rl-cc")
    settings = {"COMPILER_RL_POLICY": str(policy), "PYTHONPATH": str(support.ROOT)}
    settings |= {"COMPILER_RL_STRICT": "1"} if strict else {}
    return subprocess.run(
        [launcher, *command],
        cwd=folder,
        env={**os.environ, **settings},
        capture_output=True,
        text=True,
        check=True,
    )


def test_a_build_elsewhere_gets_the_size_that_tune_reports(tmp_path, each_clang, route, tune):
    corpus = support.make_corpus(tmp_path / "shapes", each_clang)
    default, tuned, said = tune(corpus, 3)
    assert tuned < 0.97 * default
    assert "not stored" not in said

    moved = shutil.copytree(support.SHAPES, tmp_path / "moved")
    compiler = (each_clang.clang, *support.SIZE_FLAGS, "-c")
    launch(moved, tmp_path / "tuned", *compiler, *SOURCES)
    linked = Elf(link_objects(each_clang, [moved / name for name in OBJECTS], moved / "a"))
    assert linked.sizes().flash == tuned


@pytest.mark.parametrize("lto", ["-fno-lto", "-flto=full", "-flto=thin"])
def test_the_users_link_is_what_counts(tmp_path, route, project, tune, lto):
    # Plain LTO leaves nothing to gain in so small a program, so the link's heuristic is made worse.
    program = project([lto], ["-Wl,--gc-sections,-mllvm,-inline-threshold=500"])

    default, tuned, said = tune(open_corpus(program.corpus), 8)

    assert program.build(tmp_path / "tuned") == (tuned, program.output)
    assert tuned < default == program.plain_bytes
    first, *_, last = re.findall(r"([\d,]+) bytes of flash", said.replace(",", ""))
    assert int(last) < int(first)  # The search gained, not just the network.


def test_it_resumes_after_sigkill_and_stores_on_ctrl_c(
    tmp_path, corpus, collector, policy_path, tune, cli, monkeypatch
):
    folder = Folder(tmp_path / "tuned")
    flags = ["--data_path", corpus.path, "--output_path", folder.path, "--policy_path", policy_path]
    flags += ["--nooptions", "--noallocation"]

    def stored_size():
        score = Inlining().evaluate(corpus, locate.load(folder.path), collector)
        assert score.policy_bytes <= score.default_bytes
        return score.policy_bytes

    command = [sys.executable, "-m", "compiler_rl", "tune", *flags]
    with subprocess.Popen(command, cwd=support.ROOT, stderr=subprocess.PIPE, text=True) as process:
        assert any("Iteration 0," in line for line in process.stderr)
        while folder.load_state().iterations < 2:
            assert process.poll() is None
            time.sleep(0.02)
        assert "Another `tune`" in cli("tune", *flags)[2]
        process.send_signal(signal.SIGKILL)
    # The starting policy saves nothing here, so the kill leaves the search and no result.
    assert not folder.load_policy()
    plain = Inlining().evaluate(corpus, None, collector).default_bytes
    iterations = folder.load_state().iterations

    def interrupt(search, turn):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Search, "propose", interrupt)
        assert cli("tune", *flags)[0] == 130
    at_interrupt = stored_size()
    assert at_interrupt < plain

    assert tune(corpus, 1)[1] == stored_size() <= at_interrupt
    assert folder.load_state().iterations == iterations + 1


def test_a_result_of_the_first_release_builds_as_it_did_and_resumes(tmp_path, clang, corpus, tune):
    sample = shutil.copytree(support.ROOT / "tests/data/formats/tuned_v1", tmp_path / "tuned")
    work = shutil.copytree(support.SHAPES, tmp_path / "work")
    stored = locate.load(sample).metadata["tuned_bytes"]

    launch(work, sample, clang.clang, *support.SIZE_FLAGS, "-c", *SOURCES)
    linked = Elf(link_objects(clang, [work / name for name in OBJECTS], work / "a"))

    assert linked.sizes().text == stored
    assert tune(corpus, 0)[1] == stored
    assert {path.name for path in sample.glob("[!.]*")} >= {"decisions.txt"}
    assert not (sample / "policy.npz").exists() and (sample / ".search/former-policy.npz").exists()


def test_frames_and_sections_are_respected(tmp_path, clang, collector, tune):
    (tmp_path / "a.c").write_text(BUFFER)
    # The heuristic inlines nothing here, so all that happens is the search's doing.
    flags = (*support.SIZE_FLAGS, "-mllvm", "-inline-threshold=-1000000")
    corpus = support.make_corpus(tmp_path / "corpus", clang, [tmp_path / "a.c"], flags)

    def score():
        return Inlining().evaluate(corpus, locate.load(tmp_path / "tuned"), collector)

    default, free, _ = tune(corpus, 4)
    assert free < default
    assert [frame.name for frame in score().stack_frames] == ["entry"]
    assert not {"burn", "first"} & {change.name for change in score().functions}

    _, limited, said = tune(corpus, 4, "--max_frame_growth", 64)
    assert free < limited <= default
    assert not score().stack_frames
    assert "not stored" not in said


def test_a_move_is_tried_even_if_the_first_guess_is_against_it(tmp_path, clang, tune):
    (tmp_path / "a.c").write_text(
        'static void wait(void) { __asm volatile(".rept 200\\n nop\\n .endr"); }\n'
        + "".join(f"void task{n}(volatile int *p) {{ wait(); *p = {n}; }}\n" for n in range(3))
    )
    corpus = support.make_corpus(tmp_path / "corpus", clang, [tmp_path / "a.c"])
    default, tuned, _ = tune(corpus, 3, "--policy_path", "pretrained")
    assert tuned < default - 300


def test_the_report_says_when_time_was_short_and_can_be_pasted(tmp_path, corpus, cli):
    flags = ["--data_path", corpus.path, "--minutes", "0.0001", "--nooptions", "--output_path"]

    _, printed, said = cli("tune", *flags, tmp_path / "it's mine")
    status, _, refusal = cli("tune", *flags, tmp_path / "12:30")

    assert "too short" in printed and "--minutes" in printed
    assert "overstates" in said and "--link_command" in said
    hint = shlex.split(printed.partition("Build with it: ")[2])
    assert hint[0] == f"COMPILER_RL_POLICY={tmp_path}/it's mine"
    assert status == 2 and "colon" in refusal


def test_a_broken_module_is_left_out(tmp_path, corpus, tune):
    shutil.copytree(corpus.path, tmp_path / "broken")
    (tmp_path / "broken" / "walk.cpp.bc").write_bytes(b"not bitcode")
    default, tuned, said = tune(open_corpus(tmp_path / "broken"), 1)
    assert tuned < default
    assert re.search("Left out: .*broken/walk.cpp", said)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--problem", "regalloc_eviction"], "not regalloc_eviction"),
        (["--data_path", "another"], "one program"),
        (["--minutes", "0"], "more than 0"),
        (["--max_frame_growth", "-1"], "max_frame_growth"),
        (["--objective", "speed"], "-fprofile-use"),
        ([], "not the folder of an earlier `tune`"),
    ],
)
def test_mistakes_are_refused(cli, corpus, policy_path, flags, message):
    before = policy_path.read_bytes()
    status, _, said = cli(
        "tune", "--data_path", corpus.path, "--policy_path", policy_path,
        "--output_path", policy_path.parent, *flags,
    )  # fmt: skip
    assert (status, message in said) == (2, True)
    assert policy_path.read_bytes() == before


def test_modules_that_are_not_built_for_size_are_left_alone(tmp_path, clang, cli, tune):
    corpus = support.make_corpus(tmp_path / "mixed", clang)
    fast = support.make_corpus(tmp_path / "fast", clang, flags=("-O2", "-ffunction-sections"))
    for suffix in (".bc", ".cmd"):
        shutil.copy(fast.path / f"hull.cpp{suffix}", corpus.path)

    _, tuned, _ = tune(corpus, 2)

    work = shutil.copytree(support.SHAPES, tmp_path / "work")
    for name in SOURCES:
        level = "-O2" if name == "hull.cpp" else "-Oz"
        launch(work, tmp_path / "tuned", clang.clang, level, "-ffunction-sections", "-c", name)
    linked = Elf(link_objects(clang, [work / name for name in OBJECTS], work / "a"))
    assert linked.sizes().flash == tuned
    with pytest.raises(subprocess.CalledProcessError) as refused:
        launch(work, tmp_path / "tuned", clang.clang, "-O2", "-c", "walk.cpp")
    assert "walk.cpp is compiled with -O2" in refused.value.stderr
    status, _, said = cli("tune", "--data_path", fast.path, "--output_path", tmp_path / "other")
    assert status == 2 and "is built with -O2" in said


def test_the_search_of_another_program_is_not_replaced(tmp_path, corpus, clang, cli, tune):
    tune(corpus, 0)
    before = (tmp_path / "tuned" / "decisions.txt").read_bytes()
    (tmp_path / "other.c").write_text(BUFFER)
    other = support.make_corpus(tmp_path / "other", clang, [tmp_path / "other.c"])

    status, _, said = cli("tune", "--data_path", other.path, "--output_path", tmp_path / "tuned")

    assert status == 2 and "another program" in said
    assert (tmp_path / "tuned" / "decisions.txt").read_bytes() == before
