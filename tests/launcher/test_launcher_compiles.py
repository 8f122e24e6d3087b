"""Single commands through compiler-rl-cc, against real clang."""

import contextlib
import dataclasses
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.collect.collector import Request
from compiler_rl.llvm.wire import TensorSpec
from compiler_rl.policy import file, locate
from compiler_rl.problems.episode import Play
from compiler_rl.problems.regalloc.eviction import RegallocEviction
from compiler_rl.problems.regalloc.priority import RegallocPriority
from tests import regalloc_support, support

CC = "compiler-rl-cc"


def imported_by(result):
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines() if "|" in line}


def test_gives_the_object_that_evaluate_measures(
    sh, clang, route, corpus, collector, policy, policy_path
):
    play = Play(policy=policy, keep_object=True)
    (measured,) = collector.submit(Request(corpus, "hull.cpp", [play])).result().rollouts
    line = [clang.clang, *support.SIZE_FLAGS, "-c", "hull.cpp"]
    sh(*line, "-o", "plain.o")

    result = sh(CC, *line, policy=policy_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    sh(CC, *line, "-o", "default.o", policy="default")

    assert sh.code("hull.o") == support.unmarked(measured.object) != sh.code("plain.o")
    assert sh.read("plain.o") == sh.read("default.o")
    assert ("numpy" in imported_by(result)) == (route == "channel")
    assert not imported_by(result) & {"gin", "absl", "tqdm", "tensorflow"}


def test_the_pretrained_policy_is_the_default(sh, each_clang):
    line = [each_clang.clang, "-Oz", "-c", "hull.cpp", "-o"]
    sh(*line, "plain.o")
    sh(CC, *line, "unset.o")
    sh(CC, *line, "named.o", policy="pretrained")
    strict = sh(CC, *line, "strict.o", env={"COMPILER_RL_STRICT": "1"}, check=False)

    assert sh.code("unset.o") == sh.code("named.o") != sh.code("plain.o")
    assert locate.PRETRAINED_PATH.stat().st_size < 1_000_000
    assert strict.returncode == 2 and "COMPILER_RL_POLICY is not" in strict.stderr


def test_gcc_is_named_as_the_cause(sh):
    result = sh(CC, "g++", "-Os", "-c", "hull.cpp", check=False)
    assert result.returncode and "g++ is not clang 19 or newer" in result.stderr


def test_a_compiler_of_another_language_is_named(sh):
    (sh.folder / "rustc").write_text('#!/bin/sh\n[ "$1" = main.rs ] && touch main\n')
    (sh.folder / "rustc").chmod(0o755)

    result = sh(CC, "./rustc", "main.rs")

    assert (sh.folder / "main").exists()
    assert "./rustc is not clang" in result.stderr


def test_version(sh):
    assert sh(CC, "--version").stdout.split()[1] == sh("compiler-rl", "--version").stdout.split()[1]


def test_an_unknown_route_and_a_missing_plugin_are_named(sh, clang):
    line = [CC, clang.clang, "-Oz", "-c", "hull.cpp"]
    empty = {"COMPILER_RL_CACHE": str(sh.folder / "cache")}

    unknown = sh(*line, env={"COMPILER_RL_ROUTE": "pigeon"}, check=False)
    missing = sh(*line, env={**empty, "COMPILER_RL_ROUTE": "plugin"}, check=False)
    sh(*line, "-o", "channel.o", env=empty)
    sh(*line, "-o", "plugin.o")

    assert (unknown.returncode, missing.returncode) == (2, 2)
    assert "Make it plugin or channel" in unknown.stderr
    assert "compiler-rl setup" in missing.stderr
    assert sh.code("channel.o") == sh.code("plugin.o")


def test_a_cache_that_cannot_be_written_does_not_stop_a_build(sh, clang, never):
    nowhere = {"COMPILER_RL_CACHE": str(sh.folder / "hull.cpp" / "cache")}
    for level in ("-O2", "-Oz"):
        sh(CC, clang.clang, level, "-c", "hull.cpp", "-o", f"{level}.o", policy=never, env=nowhere)
    sh(CC, clang.clang, "-Oz", "-c", "hull.cpp", policy=never)

    assert sh.code("-Oz.o") == sh.code("hull.o")


def test_embedded_bitcode(sh, clang, route, never):
    line = [clang.clang, "-Oz", "-fembed-bitcode", "-c", "hull.cpp"]
    sh(*line, "-o", "plain.o")

    sh(CC, *line, policy=never)

    assert len(Elf(sh.read("hull.o")).functions()) > len(Elf(sh.read("plain.o")).functions())


def test_the_users_own_records_hold_nothing_of_ours(sh, clang, route, always):
    line = [clang.clang, "-Oz", "-Rpass=inline", "-MJ", "entry.json", "-c", "hull.cpp"]
    sh(*line)
    plain = sh.read("entry.json")

    said = sh(CC, *line, policy=always).stderr

    assert sh.read("entry.json") == plain
    remarks = re.findall("remark: (.*)", said)
    assert all(" inlined into " in each for each in remarks)
    assert remarks or route == "channel"  # There, LLVM makes none that a person could read.


def test_objects_repeat_with_debug_information_and_recorded_commands(
    sh, each_clang, route, policy_path
):
    recording = ["-g", "-grecord-command-line", "-frecord-command-line"]
    line = [CC, each_clang.clang, "-Os", *recording, "-c", "hull.cpp"]
    sh(*line, policy=policy_path)
    first = sh.read("hull.o")
    (sh.folder / "copy.npz").write_bytes(policy_path.read_bytes())

    sh(*line, policy="copy.npz")

    assert (b"-fpass-plugin" if route == "plugin" else b"-enable-ml-inliner") in first
    assert sh.read("hull.o") == first


@pytest.mark.parametrize(
    "line",
    [
        "--version",
        "-Oz -E hull.cpp",
        "-Oz -c start.s",
        "-Oz -c conftest.c",
        "-Oz -r empty.o -o linked",
        "-Oz -c hull.cpp -o",
        "-O2 -c hull.cpp",
    ],
)
def test_passes_through_without_numpy(sh, clang, policy_path, line):
    for name in ("start.s", "conftest.c"):
        (sh.folder / name).write_text("\n")
    sh(clang.clang, "-c", "start.s", "-o", "empty.o")
    plain = sh(clang.clang, *line.split(), check=False)
    made = {path.name: path.read_bytes() for path in sh.folder.iterdir()}

    profile = {"PYTHONPROFILEIMPORTTIME": "1"}
    result = sh(CC, clang.clang, *line.split(), policy=policy_path, env=profile, check=False)

    assert (result.returncode, result.stdout) == (plain.returncode, plain.stdout)
    assert {path.name: path.read_bytes() for path in sh.folder.iterdir()} == made
    assert "compiler_rl.launcher.command" in imported_by(result)
    assert "numpy" not in imported_by(result)


def test_response_files_several_sources_stdin_and_depfiles(sh, clang, route, policy_path):
    def launch(*words, **options):
        return sh(CC, clang.clang, *words, policy=policy_path, **options)

    sh(clang.clang, "-Oz", "-MMD", "-c", "walk.cpp")
    plain, depfile = sh.code("walk.o"), sh.read("walk.d")
    launch("-Oz", "-MMD", "-c", "walk.cpp")
    alone = sh.code("walk.o")
    assert alone != plain
    assert sh.read("walk.d") == depfile

    (sh.folder / "walk.o").unlink()
    (sh.folder / "outer rsp").write_text("-O2 @inner -- hull.cpp 'walk.cpp'")
    (sh.folder / "inner").write_text("-Oz\n-c", encoding="utf-16")
    launch("@outer rsp")
    assert sh.code("walk.o") == alone

    named = launch("-Oz", "-S", "walk.cpp", "-o", "-").stdout
    piped = launch("-Oz", "-S", "-xc++", "-", "-o", "-", stdin=sh.read("walk.cpp").decode()).stdout
    # The mark comes after the code, and names the source too.
    piped, named = (each.partition("compiler_rl.mark")[0] for each in (piped, named))
    assert piped.replace('"-"', '"walk.cpp"') == named


@pytest.mark.parametrize("body", ["int f(void) { int unused; return 0; }", "int f(void) { ( }"])
def test_diagnostics_and_status_are_clangs(sh, clang, route, policy_path, body):
    (sh.folder / "a.c").write_text(body)
    line = [clang.clang, "-Oz", "-Wall", "-c", "a.c"]
    plain = sh(*line, check=False)

    result = sh(CC, *line, policy=policy_path, check=False)

    assert plain.stderr
    assert (result.returncode, result.stderr) == (plain.returncode, plain.stderr)


@pytest.mark.parametrize(
    ("flags", "magic"),
    [
        ("--target=arm64-apple-macos -Oz", b"\xcf\xfa\xed\xfe"),
        ("--target=wasm32 -Oz", b"\0asm"),
        ("--driver-mode=cl /O1 /Brepro /Fohull.o", b"\x64\x86"),
    ],
)
def test_other_object_formats(sh, clang, route, never, flags, magic):
    line = [clang.clang, *flags.split(), "-c", "hull.cpp"]
    sh(*line)
    plain = sh.read("hull.o")

    sh(CC, *line, policy=never)

    assert sh.read("hull.o").startswith(magic)
    assert len(sh.read("hull.o")) > len(plain)


def test_a_bad_policy_fails_with_its_cause_and_leaves_no_object(
    sh, clang, route, policy, policy_path
):
    data = bytearray(policy_path.read_bytes())
    data[len(data) // 2] ^= 1
    (sh.folder / "damaged.npz").write_bytes(data)
    layout = policy.normaliser.layout
    features = (TensorSpec("from_the_future", "int64_t"), *layout.features[1:])
    normaliser = dataclasses.replace(
        policy.normaliser, layout=dataclasses.replace(layout, features=features)
    )
    file.save(dataclasses.replace(policy, normaliser=normaliser), sh.folder / "future.npz")

    for name, cause in [
        ("missing", "no policy at missing"),
        ("damaged.npz", "damaged"),
        ("future.npz", "from_the_future"),
        (f"future.npz:{policy_path}", "two policies for inlining"),
    ]:
        result = sh(CC, clang.clang, "-Oz", "-c", "hull.cpp", policy=name, check=False)

        assert result.returncode == (1 if (name, route) == ("future.npz", "plugin") else 2)
        assert cause in result.stderr
        assert "Traceback" not in result.stderr
        assert not list(sh.folder.glob("hull*.o*"))


def test_a_compile_that_never_asks_is_an_error(sh, clang, policy_path):
    line = [clang.clang, "-Oz", "-Xclang", "-disable-llvm-passes", "-c", "hull.cpp"]

    result = sh(CC, *line, policy=policy_path, check=False)

    assert result.returncode == 1
    assert "without consulting the policy" in result.stderr
    assert not (sh.folder / "hull.o").exists()


def test_a_tuned_policy_says_when_the_source_has_changed(sh, clang, route, policy):
    (sh.folder / "tuned.npz").write_bytes(support.first_result({1: True}, policy))
    line = [CC, clang.clang, "-Oz", "-c", "hull.cpp"]

    lenient = sh(*line, policy="tuned.npz")
    strict = sh(*line, policy="tuned.npz", env={"COMPILER_RL_STRICT": "1"}, check=False)

    assert re.search("note: .*hull.cpp has changed", lenient.stderr)
    assert strict.returncode
    assert re.search("error: .*hull.cpp has changed", strict.stderr)


def test_ccache_follows_the_policy(sh, clang, route, always, never):
    cache = {"CCACHE_DIR": str(sh.folder / "ccache")}
    line = [clang.clang, "-Oz", "-c", "hull.cpp"]

    def build(policy):
        (sh.folder / "same.npz").write_bytes(policy.read_bytes())
        assert not sh(CC, "ccache", *line, policy="same.npz", env=cache).stderr
        return sh.code("hull.o")

    assert build(always) != build(never) == build(never)
    assert "direct_cache_hit\t1\n" in sh("ccache", "--print-stats", env=cache).stdout

    prefixed = sh("ccache", *line, policy=always, env={**cache, "CCACHE_PREFIX": CC}, check=False)
    assert prefixed.returncode
    assert "compiler-rl-cc ccache clang" in prefixed.stderr


def state_of(process):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0]
    return "Z"


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


@contextlib.contextmanager
def stuck_compile(sh, clang, policy):
    """A launcher on the channel, and the id of its clang, which waits for a FIFO as a header."""
    os.mkfifo(sh.folder / "slow.h")
    (sh.folder / "a.c").write_text('#include "slow.h"\n')
    (sh.folder / "tmp").mkdir()
    (sh.folder / "clang").write_text(f'#!/bin/sh\necho $$ > pid\nexec {clang.clang} "$@"\n')
    (sh.folder / "clang").chmod(0o755)
    options = sh.options(policy, {"TMPDIR": str(sh.folder / "tmp"), "COMPILER_RL_ROUTE": "channel"})
    # `env` undoes a shell's ignoring of SIGINT in background jobs.
    line = ["env", "--default-signal", CC, "./clang", "-Oz", "-c", "a.c"]
    with subprocess.Popen(line, process_group=0, **options) as launcher:
        try:
            with (sh.folder / "slow.h").open("w"):  # Returns once clang has opened it.
                wait_for(lambda: "numpy" in Path(f"/proc/{launcher.pid}/maps").read_text())
                yield launcher, int(sh.read("pid"))
        finally:
            launcher.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_clang_too(sh, clang, policy_path, number):
    with stuck_compile(sh, clang, policy_path) as (launcher, compiler):
        launcher.send_signal(number)

        assert launcher.wait() == -number
        wait_for(lambda: state_of(compiler) == "Z")
    if number != signal.SIGKILL:
        assert not [*sh.folder.glob("tmp/*"), *sh.folder.glob("a*.o*")]


def test_blas_starts_no_threads(sh, clang, policy_path):
    with stuck_compile(sh, clang, policy_path) as (launcher, _):
        wait_for(lambda: "_umath_linalg" in Path(f"/proc/{launcher.pid}/maps").read_text())
        assert len(os.listdir(f"/proc/{launcher.pid}/task")) == 1


def test_suspends_with_clang_and_dies_of_its_signal(sh, clang, policy_path):
    with stuck_compile(sh, clang, policy_path) as (launcher, compiler):
        launcher.send_signal(signal.SIGTSTP)
        wait_for(lambda: state_of(compiler) == state_of(launcher.pid) == "T")
        launcher.send_signal(signal.SIGCONT)
        wait_for(lambda: state_of(compiler) != "T")
        os.kill(compiler, signal.SIGKILL)

        assert launcher.wait() == -signal.SIGKILL


@pytest.mark.parametrize("level", ["-O2", "-O3"])
def test_each_level_gets_the_policy_of_its_problem(sh, clang, never, level):
    for problem in (RegallocEviction(), RegallocPriority()):
        file.save(regalloc_support.random_policy(problem, clang), sh.folder / problem.name)
    joined = f"{never}:regalloc_eviction:regalloc_priority"
    sources = [regalloc_support.PRESSURE / name for name in ("kernels.c", "main.c")]
    sh(clang.clang, level, *sources, "-o", "plain")

    sh(CC, clang.clang, level, *sources, "-o", "advised", policy=joined)
    sh(CC, clang.clang, "-Oz", "-c", "hull.cpp", policy=joined)
    sh(CC, clang.clang, "-Oz", "-c", "hull.cpp", "-o", "alone.o", policy=never)
    unfit = sh(CC, clang.clang, "-O2", "--target=ve", "-c", "hull.cpp", policy=joined, check=False)

    assert sh.read("advised") != sh.read("plain")
    assert sh("./advised").stdout == sh("./plain").stdout
    assert sh.code("hull.o") == sh.code("alone.o")
    assert unfit.returncode == 2
    assert "registers of ve" in unfit.stderr
