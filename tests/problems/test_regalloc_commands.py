import json
import os
import subprocess
import sys

import pytest

from compiler_rl import problems
from compiler_rl.collect.collector import Collector, Request
from compiler_rl.policy import locate
from compiler_rl.problems.episode import Play
from tests import support
from tests.regalloc_support import PRESSURE, make_corpus


@pytest.mark.parametrize("name", ["regalloc_eviction", "regalloc_priority"])
def test_from_traces_to_a_build(tmp_path, cli, clang, collector, name):
    corpus = make_corpus(tmp_path / "pressure", clang, sources=["kernels.c"])
    traces, cloned, run, exported = (tmp_path / each for each in ("t", "bc", "ppo", "export"))
    problem, on_dask = ("--problem", name), tmp_path / "on_dask"
    data = (*problem, "--data_path", corpus.path, "--num_workers", 1)
    brief = ("--num_iterations", 2, "--gin_bindings", "Batching.modules=1")
    for command in (
        ("collect_traces", *data, "--output_path", traces),
        ("train_bc", *problem, "--data_path", traces, "--root_dir", cloned),
        ("train_locally", *data, *brief, "--policy_path", cloned, "--root_dir", run),
        ("train_distributed", *data, *brief, "--policy_path", cloned, "--root_dir", on_dask),
        ("evaluate", *data, "--policy_path", run, "--json", run / "evaluation.json"),
        ("export_policy", "--policy_path", run, "--output_path", exported),
        ("report", "--root_dir", run),
    ):
        status, _, errors = cli(*command)
        assert status == 0, errors
        assert "cloned from" not in errors  # bc.gin's network fits ppo.gin's as it is.
    clone, summary = (json.loads((each / "run.json").read_text()) for each in (cloned, run))
    (score,) = json.loads((run / "evaluation.json").read_text())["programs"]

    assert clone["agreement"] > 0.6
    assert summary["updates"] == json.loads((on_dask / "run.json").read_text())["updates"] == 2
    assert score["cost_ratio"] == pytest.approx(1 - summary["best_gain"])
    assert (exported / "model.tflite").stat().st_size

    built, plain = tmp_path / "built.o", tmp_path / "plain.o"
    compile_it = [clang.clang, "-O2", "-c", "kernels.c", "-o"]
    launcher = [sys.executable, "-c", "from compiler_rl.launcher.main import main; main()"]
    env = {**os.environ, "PYTHONPATH": str(support.ROOT), "COMPILER_RL_POLICY": str(exported)}
    subprocess.run([*launcher, *compile_it, built], cwd=PRESSURE, env=env, check=True)
    subprocess.run([*compile_it, plain], cwd=PRESSURE, check=True)
    play = Play(policy=locate.load(run), record=False, keep_object=True)
    scoring = Collector(problems.find(name)(), collector.executor)
    (scored,) = scoring.submit(Request(corpus, "kernels.c", [play])).result().rollouts

    assert scored.object == built.read_bytes() != plain.read_bytes()
