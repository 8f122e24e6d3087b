import json
import math

import pytest

from compiler_rl.policy import file
from compiler_rl.problems.regalloc.eviction import RegallocEviction
from compiler_rl.scoring.benchmark import Ratio
from tests.regalloc_support import make_corpus, random_policy


@pytest.fixture(scope="module")
def arguments(tmp_path_factory, clang):
    folder = tmp_path_factory.mktemp("regalloc")
    corpus = make_corpus(folder / "pressure", clang)
    file.save(random_policy(RegallocEviction(), clang), folder / file.FILE_NAME)
    problem = ("--problem", "regalloc_eviction", "--num_workers", 1)
    return ("evaluate", *problem, "--data_path", corpus.path, "--policy_path", folder)


@pytest.fixture
def evaluate(cli, arguments, tmp_path):
    """Gives exit status, stdout, stderr and the program's JSON entry, if one was written."""

    def run(*more):
        path = tmp_path / "result.json"
        outcome = cli(*arguments, "--json", path, *more)
        return (*outcome, json.loads(path.read_text())["programs"][0] if path.exists() else None)

    return run


def test_the_cost_ratio_is_a_geometric_mean_over_all_functions(evaluate):
    status, output, _, entry = evaluate()
    ratios = [(f["policy_cost"] + 1) / (f["default_cost"] + 1) for f in entry["functions"]]

    assert (status, entry["name"], entry["failed_modules"]) == (0, "pressure", [])
    assert entry["function_count"] == 6 > len(ratios) > 0
    assert entry["cost_ratio"] == pytest.approx(math.prod(ratios) ** (1 / 6))
    assert f"{entry['cost_ratio']:.4f}" in output
    assert evaluate("--policy_path", "default")[3]["cost_ratio"] == 1


def test_the_benchmark_runs_both_builds_in_alternating_order(evaluate, tmp_path):
    log = tmp_path / "log"
    command = f"cksum < {{program}} >> {log}; echo {{program}} ${{HOME}}; {{program}}"
    status, output, _, entry = evaluate("--benchmark_command", command, "--benchmark_runs", 2)
    default, policy, *rest = log.read_text().splitlines()

    assert status == 0 and "Both builds print the same output" in output
    assert default != policy and rest == [policy, default, default, policy]
    for clock in ("wall_time", "cpu_time"):
        timing = entry["benchmark"][clock]
        assert timing["low"] <= timing["ratio"] <= timing["high"]
        assert len(timing["policy_seconds"]) == 2


@pytest.mark.parametrize(
    ("command", "status", "verdict"),
    [("cksum < {program}", 1, "differs"), ("echo $$; {program}", 0, "varies")],
)
def test_the_benchmarks_output_is_compared(evaluate, command, status, verdict):
    found, _, _, entry = evaluate("--benchmark_command", command, "--benchmark_runs", 2)
    assert (found, entry["benchmark"]["output"]) == (status, verdict)


@pytest.mark.parametrize(
    ("benchmark", "link", "message"),
    [
        ("./mine", None, "does not mention {program}"),
        (None, "cc {objects} -o {program}", "need a --benchmark_command"),
        ("{program}", "cc -o {program}", "does not mention {objects}"),
        ("{program}", "echo {objects} {program}", "did not write {program}"),
        ("{program}", "ld.lld-22 {objects} -o {program}", "undefined symbol: printf"),
        ("{program}; exit 3", None, "fails on the default build: sh exited with status 3"),
    ],
)
def test_a_wrong_benchmark_is_explained(evaluate, benchmark, link, message):
    given = {"benchmark_command": benchmark, "benchmark_link": link}
    status, _, errors, _ = evaluate(*(f"--{flag}={text}" for flag, text in given.items() if text))
    assert status == 2 and message in errors


def test_a_corpus_without_register_allocation_is_refused(cli, tmp_path, clang):
    corpus = make_corpus(tmp_path / "wasm", clang, "--target=wasm32", sources=["kernels.c"])
    flags = ("--problem=regalloc_priority", "--policy_path=default", "--num_workers=1")
    status, _, errors = cli("evaluate", "--data_path", corpus.path, *flags)
    assert status == 2 and "No function" in errors


def test_the_interval_is_students_on_the_logarithms():
    ratio = Ratio.of([1, 10, 100], [math.exp(0.1), 10 * math.exp(0.2), 100 * math.exp(0.3)])
    margin = 4.303 * 0.1 / math.sqrt(3)
    expected = [math.exp(0.2 + side * margin) for side in (-1, 0, 1)]
    assert [ratio.low, ratio.ratio, ratio.high] == pytest.approx(expected, rel=1e-3)


def test_an_inlining_policy_can_be_benchmarked_too(cli, corpus, policy_path):
    flags = ("--benchmark_command={program}", "--benchmark_runs=2", "--num_workers=1")
    status, output, _ = cli(
        "evaluate", "--data_path", corpus.path, "--policy_path", policy_path, *flags
    )
    assert status == 0 and "Both builds print the same output" in output
