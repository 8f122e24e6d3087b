import dataclasses
import types

import numpy as np
import pytest

from compiler_rl.collect.collector import Request
from compiler_rl.corpus import sampler
from compiler_rl.errors import Error, InputError
from compiler_rl.problems.episode import ModuleResult, Play
from compiler_rl.training.collection.batches import Batching
from compiler_rl.training.collection.experience import Experience
from compiler_rl.training.run.summary import Summary


def test_balance_gives_a_small_program_larger_rewards(corpus, collector, policy):
    small = dataclasses.replace(corpus.select(["gaps.cpp"]), name="small")
    plays = [Play(policy=policy, seed=seed) for seed in range(2)]
    result = collector.submit(Request(small, "gaps.cpp", plays)).result()

    def rewards(balance):
        summary, batching = Summary(problem="inlining", seed=0), Batching(program_balance=balance)
        experience = Experience([corpus, small], collector, summary, batching)
        return experience.absorb(result)[0].rewards

    work = {name: sampler.work(corpus, name) for name in corpus.modules}
    assert rewards(0).any()
    assert np.allclose(rewards(1), rewards(0) * sum(work.values()) / work["gaps.cpp"])


def test_a_balance_out_of_range_is_refused():
    with pytest.raises(InputError, match="program_balance is 2"):
        Batching(program_balance=2)


def test_a_module_that_keeps_failing_is_set_aside_and_many_failures_stop_the_run(corpus, collector):
    experience = Experience([corpus], collector, Summary(problem="inlining", seed=0), Batching())
    failed = ModuleResult(program=corpus.name, name="gaps.cpp", failure="clang crashed")
    learner = types.SimpleNamespace(plays=lambda seed: [])

    def drawn():
        return {each.module for number in range(5) for each in experience.requests(learner, number)}

    for _ in range(3):
        assert "gaps.cpp" in drawn()
        assert experience.absorb(failed) == []
    assert drawn() == set(corpus.modules) - {"gaps.cpp"}

    for _ in range(29):
        experience.absorb(failed)
    with pytest.raises(Error, match=r"33 of 64 .* clang crashed"):
        experience.absorb(failed)


def test_emphasis_draws_a_program_more_often(corpus, collector):
    corpora = [corpus, dataclasses.replace(corpus, name="other")]
    learner = types.SimpleNamespace(plays=lambda seed: [])

    def drawn(**emphasis):
        summary, batching = Summary(problem="inlining", seed=0), Batching(1, emphasis=emphasis)
        experience = Experience(corpora, collector, summary, batching)
        return [experience.requests(learner, n)[0].corpus.name for n in range(200)].count("other")

    assert 80 < drawn() < 120 and 165 < drawn(other=9) < 195
    with pytest.raises(InputError, match=r"names \['another'\]"):
        drawn(another=2)
