"""Files as the first release wrote them. Later releases must still open these; never edit them."""

import numpy as np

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
    assert "_Z10median_gapj" in rollout.measurement.functions
