import collections

from compiler_rl.corpus.sampler import Sampler


def drawn(sampler, draws=300):
    return collections.Counter(sampler.draw(1, seed)[0][1] for seed in range(draws))


def test_modules_with_more_signal_are_drawn_more_often_and_none_starves(corpus):
    sampler = Sampler([corpus])
    for name in corpus.modules:
        sampler.record(corpus.name, name, 100.0 if name == "walk.cpp" else 0.0)
    counts = drawn(sampler)
    assert counts["walk.cpp"] > 3 * counts["hull.cpp"] > 0


def test_idle_modules_and_those_that_keep_failing_are_set_aside(corpus):
    sampler = Sampler([corpus])
    sampler.record_idle(corpus.name, "main.cpp")
    assert [sampler.record_failure(corpus.name, "gaps.cpp") for _ in range(3)] == [0, 0, 1]
    assert set(drawn(sampler)) == {"hull.cpp", "walk.cpp"}
