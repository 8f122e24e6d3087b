"""Files as the first release wrote them. Later releases must still open these; never edit them."""

import json
import re
import shutil

import numpy as np

from compiler_rl.binary.size.placement import Placement
from compiler_rl.collect.collector import Request
from compiler_rl.corpus.corpus import open_corpus
from compiler_rl.policy import locate
from compiler_rl.problems.episode import Play
from tests import support

FORMATS = support.ROOT / "tests" / "data" / "formats"


def test_policy_version_1():
    # It inlines a callee of up to 4 blocks, or one with a single user.
    policy = locate.load_network(FORMATS / "policy_v1.npz", "inlining")
    features = {
        "callee_basic_block_count": np.array([2, 30, 30]),
        "callee_users": np.array([9, 9, 1]),
    }
    assert policy.decide(features).tolist() == [1, 0, 1]


def test_corpus_version_1(collector):
    corpus = open_corpus(FORMATS / "corpus_v1")  # From tests/data/shapes/gaps.cpp.
    assert (corpus.llvm_major, corpus.modules) == (22, ("gaps.cpp",))

    play = Play(policy=locate.load(FORMATS / "policy_v1.npz"))
    (rollout,) = collector.submit(Request(corpus, "gaps.cpp", [play])).result().rollouts
    assert len(rollout.episodes[0]) > 0
    assert "_Z10median_gapj" in rollout.measurement.costs(Placement())


def test_run_and_evaluation_version_1(cli, tmp_path):
    run = shutil.copytree(FORMATS / "run_v1", tmp_path / "run")
    assert cli("report", "--root_dir", run)[0] == 0
    assert "889" in (run / "report.html").read_text()  # The linked size in evaluation.json.

    settings = ("Batching.modules=1", "ActorDistributionNetwork.fc_layer_params=(4,)")
    flags = [f"--data_path={FORMATS / 'corpus_v1'}", *(f"--gin_bindings={s}" for s in settings)]
    status, _, stderr = cli("train_locally", "--root_dir", run, "--num_iterations=1", *flags)
    assert status == 0 and "after iteration 1" in stderr
    assert json.loads((run / "run.json").read_text())["episodes"] == 8


def test_every_command_has_the_flags_that_it_was_released_with(cli):
    for line in (FORMATS / "flags_v1.txt").read_text().splitlines():
        command, *released = line.split()
        status, usage, _ = cli(command, "--help")
        assert status == 0 and set(released) <= set(re.findall(r"(?m)^  --(\w+)$", usage)), command
