"""A compiler that misbehaves, and commands that are killed."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from compiler_rl.collect.collector import Collector, Request
from compiler_rl.collect.local import LocalExecutor
from compiler_rl.corpus.corpus import open_corpus
from compiler_rl.corpus.flags import CorpusFlags
from compiler_rl.llvm import toolchain
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import Inlining
from tests import support

# Real clang, but for the fault: that runs when a policy compiles one of the chosen modules.
FAKE_CLANG = """#!/bin/sh
for word; do
  case $word in -inliner-interactive-channel-base=*) channel=${{word#*=}};; esac
done
hang() {{ sleep 600 & echo $$ $! >> {pids}; wait; }}
ask() {{ printf '%s\\n{{"observation":0}}\\n' {header} > "$channel.out"; }}
case "$*" in -cc1*{modules}*channel-base*) {fault};; esac
exec {clang} "$@"
"""
FLOOD = "yes 'warning: again' | head -c 30000000 >&2"
FAULTS = {
    "crash": ("ulimit -c 0; kill -SEGV $$", "Segmentation fault"),
    "memory": ("kill -KILL $$", "lack of memory"),
    "flood": (f"{FLOOD}; exit 1", "status 1: warning: again"),
    "closed": ("ask; exit 0", "ends in the middle of a record"),
    "no_object": ("exit 0", "no object"),
    "garbage": ('echo hello > "$channel.out"; hang', "unexpected line"),
    "worker": ("(sleep 0.2; kill -KILL $PPID) & hang", "worker process died"),
}


@pytest.fixture
def fake_clang(tmp_path, clang, default_episodes):
    def make(fault, modules="hull.cpp"):
        features = [spec.as_json() for spec in default_episodes[0].specs]
        advice = {"name": "inlining_decision", "type": "int64_t", "shape": [1]}
        header = shlex.quote(json.dumps({"features": features, "advice": advice}))
        path, pids = tmp_path / "clang", tmp_path / "pids"
        values = {"fault": fault, "modules": modules, "header": header, "pids": pids}
        path.write_text(FAKE_CLANG.format(clang=clang.clang, **values))
        path.chmod(0o755)
        (tmp_path / "ld.lld").symlink_to(clang.tool("ld.lld"))
        return path

    return make


@pytest.fixture
def flags(corpus, policy_path):
    return [f"--data_path={corpus.path}", f"--policy_path={policy_path}", "--num_workers=1"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def hanging(folder):
    """The fake compilers, and their children, that still run."""

    def runs(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False

    pids = (folder / "pids").read_text().split() if (folder / "pids").exists() else []
    return list(filter(runs, pids))


@pytest.fixture(scope="module")
def expected_object_bytes(collector, corpus, policy):
    """The default's sum, and the policy's when hull.cpp counts at its default."""
    default, advised = {}, {}
    for name, plain, chosen in collector.compare(corpus, policy, {}):
        default[name] = plain.measurement.flash_bytes
        advised[name] = chosen.measurement.flash_bytes
    assert advised["hull.cpp"] != default["hull.cpp"]
    return sum(default.values()), sum({**advised, "hull.cpp": default["hull.cpp"]}.values())


@pytest.mark.parametrize("name", FAULTS)
def test_a_failed_module_is_reported_and_counts_at_its_default(
    cli, tmp_path, fake_clang, flags, expected_object_bytes, name
):
    fault, cause = FAULTS[name]
    result = tmp_path / "result.json"
    status, _, err = cli("evaluate", *flags, "--clang_path", fake_clang(fault), "--json", result)

    assert status == 0, err
    (program,) = json.loads(result.read_text())["programs"]
    assert program["failed_modules"] == ["hull.cpp"]
    assert cause in program["failures"]["hull.cpp"] and cause in err
    sums = program["default_object_bytes"], program["policy_object_bytes"]
    assert sums == expected_object_bytes
    assert len(err) < 10_000
    wait_until(lambda: not hanging(tmp_path))


def compile_hull(fake, corpus, policy, timeout=120):
    with LocalExecutor(toolchain.identify(str(fake)), 1) as executor:
        request = Request(corpus, "hull.cpp", [Play(policy=policy)])
        return Collector(Inlining(), executor, timeout).submit(request).result()


@pytest.mark.parametrize("fault", ["hang", "ask; hang", "yes >&2"])
def test_a_hang_ends_at_the_timeout(tmp_path, fake_clang, corpus, policy, fault):
    result = compile_hull(fake_clang(fault), corpus, policy, timeout=0.5)
    assert "did not finish within 0.5 s" in result.failure and not result.rollouts
    wait_until(lambda: not hanging(tmp_path))


def test_a_flood_of_warnings_is_no_failure(fake_clang, corpus, policy):
    assert compile_hull(fake_clang(FLOOD), corpus, policy).rollouts[0].episodes


def test_a_failure_comes_with_a_command_that_reproduces_it(corpus, collector):
    broken = open_corpus(corpus.path, CorpusFlags(add=["-mllvm", "-no-such-option"]))
    failure = collector.submit(Request(broken, "hull.cpp", [Play()])).result().failure

    command = failure.splitlines()[-1].partition(": ")[2]
    again = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert again.returncode and "-no-such-option" in again.stderr


def test_that_command_repeats_the_decisions_of_the_failed_compile(
    tmp_path, fake_clang, clang, collector, corpus, policy
):
    fake = fake_clang(f'{clang.clang} "$@"; exit 1')
    failure = compile_hull(fake, corpus, policy).failure
    plays = [Play(keep_object=True), Play(policy=policy, keep_object=True)]
    plain, advised = collector.submit(Request(corpus, "hull.cpp", plays)).result().rollouts

    command = shlex.split(failure.splitlines()[-1].partition(": ")[2])
    again = subprocess.run([*command, "-o", tmp_path / "again.o"], timeout=120)
    assert again.returncode == 1
    assert (tmp_path / "again.o").read_bytes() == advised.object != plain.object


def test_when_most_modules_fail_it_stops_with_the_cause(cli, tmp_path, fake_clang, flags):
    fake = fake_clang("echo 'LLVM ERROR: out of memory' >&2; exit 1", modules=".cpp")
    status, out, err = cli("evaluate", *flags, "--clang_path", fake, "--json", tmp_path / "r.json")
    assert (status, out) == (1, "") and not (tmp_path / "r.json").exists()
    assert "4 of 4 modules" in err and "out of memory" in err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_compiler_and_no_scratch(tmp_path, fake_clang, flags, number):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    command = ["-m", "compiler_rl", "evaluate", *flags, f"--clang_path={fake_clang('hang')}"]
    with subprocess.Popen(
        [sys.executable, *command],
        cwd=support.ROOT,
        env={**os.environ, "TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        text=True,
        # A background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_until(lambda: hanging(tmp_path))
            process.send_signal(number)
            _, err = process.communicate(timeout=120)  # The workers hold this pipe too.
        finally:
            process.kill()
    wait_until(lambda: not hanging(tmp_path))

    if number == signal.SIGKILL:
        assert os.listdir(temporary)
        support.run_cli("doctor", env={"TMPDIR": str(temporary)})
    else:
        assert process.returncode == 128 + number
        assert "interrupted" in err and "Traceback" not in err
    assert not os.listdir(temporary)
