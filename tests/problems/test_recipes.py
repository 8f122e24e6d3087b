"""The recipes problem, against real clang."""

import dataclasses

import numpy as np
import pytest

import compiler_rl
from compiler_rl.binary.elf import Elf
from compiler_rl.collect.collector import Collector, Request
from compiler_rl.errors import InputError
from compiler_rl.policy import regret
from compiler_rl.problems.episode import Play
from compiler_rl.problems.recipes import Recipes
from tests import support

LOOP = (
    "(int *p, int n) { int s = 0; for (int i = 0; i < n; ++i) s += g(p[3 * i], 70000); return s; }"
)


@pytest.fixture(scope="module")
def run(collector):
    own = Collector(Recipes(), collector.executor)

    def run(corpus, *plays):
        results = list(own.stream(Request(corpus, name, plays) for name in corpus.modules))
        assert not any(each.failure for each in results)
        return results

    return run


@pytest.fixture(scope="module")
def network(run, corpus):
    episodes = [each for result in run(corpus, Play()) for each in result.rollouts[0].episodes]
    return support.random_policy(episodes, problem=Recipes)


def test_the_plugin_answers_as_training_does(run, corpus, network):
    plain = Play(record=False, keep_object=True)
    native = dataclasses.replace(plain, policy=network)

    results = run(corpus, plain, native, dataclasses.replace(native, record=True))

    objects = [[each.object for each in result.rollouts] for result in results]
    assert all(by_plugin == by_python for _, by_plugin, by_python in objects)
    assert any(usual != by_plugin for usual, by_plugin, _ in objects)


def test_real_code_settles_the_doubtful_steps(run, corpus, network):
    *layers, last = network.layers
    sure = dataclasses.replace(last, bias=last.bias + 20)
    trying = dataclasses.replace(network, metadata={regret.KEY: True})
    policies = network, trying, dataclasses.replace(trying, layers=(*layers, sure))
    small = corpus.select(corpus.modules[:1])

    (result,) = run(small, *(Play(policy=each, record=False) for each in policies))

    guessed, tried, untried = (each.measurement.measured for each in result.rollouts)
    assert untried == guessed
    assert all(tried[name] <= size for name, size in guessed.items())
    assert sum(tried.values()) < 0.98 * sum(guessed.values())


def test_without_a_trial_no_doubtful_step_is_taken(tmp_path, run, clang, network):
    loop = LOOP.replace("return", 'asm volatile("nop"); return')
    (tmp_path / "a.c").write_text(f"int g(int, int); int f{loop}")
    *layers, last = network.layers
    eager = dataclasses.replace(last, kernel=0 * last.kernel, bias=np.float32([0, 0.1]))
    every = dataclasses.replace(network, layers=(*layers, eager))
    policies = None, every, dataclasses.replace(every, metadata={regret.KEY: True})

    (result,) = run(
        support.make_corpus(tmp_path / "corpus", clang, [tmp_path / "a.c"]),
        *(Play(policy=each, record=False, keep_object=True) for each in policies),
    )

    plain, with_all, unsure = (each.object for each in result.rollouts)
    assert unsure == plain != with_all


def test_credit_adds_up_to_the_bytes_saved_and_goes_to_the_answers_that_differ(
    run, corpus, network
):
    pairs = ([Play(policy=network, seed=n, keep_object=True) for n in (0, m)] for m in (1, 2, 3))
    total = 0
    for result in (each for plays in pairs for each in run(corpus, *Recipes().explore(plays))):
        episodes = Recipes().reward([corpus], None).assign(result)
        greedy = {each.context: each for each in episodes if each.rollout == 0}
        varied = [each for each in episodes if each.rollout == 1]
        before, after = (Elf(each.object).sizes().flash for each in result.rollouts)

        for each in varied:
            differs = each.actions != greedy[each.context].actions
            assert differs.sum() <= 1 and not each.rewards[~differs].any()
            assert (each.rewards == -greedy[each.context].rewards).all()
        assert sum(each.rewards.sum() for each in varied) == pytest.approx(before - after, abs=3)
        total += sum(abs(each.rewards).sum() for each in varied)
    assert total > 12


def test_twins_are_one_episode_and_guarded_functions_none(tmp_path, run, clang):
    functions = {
        "one": "",
        "twin": "",
        "placed": '__attribute__((section(".ram")))',
        "unoptimised": "__attribute__((optnone, noinline))",
    }
    text = "".join(f"{traits} int {name}{LOOP}\n" for name, traits in functions.items())
    (tmp_path / "a.c").write_text(f"int g(int, int);\n{text}")
    seen = []
    for name, more in (("plain", ()), ("debug", ("-g",))):
        flags = (*support.SIZE_FLAGS, *more)
        (result,) = run(
            support.make_corpus(tmp_path / name, clang, [tmp_path / "a.c"], flags), Play()
        )
        seen += result.rollouts[0].episodes

    assert [each.context for each in seen] == ["one", "one"]
    assert seen[0].observations.tobytes() == seen[1].observations.tobytes()
    first = seen[0].observations[0]
    assert (first["loops"], first["loop_calls"], first["large_constants"]) == (1, 1, 1)


def test_what_cannot_have_recipes_is_refused_by_its_cause(tmp_path, corpus, network, channel):
    with pytest.raises(InputError, match="LLVM has no advisor for recipes"):
        compiler_rl.export_policy(network, tmp_path / "exported")
    with pytest.raises(InputError, match="only works with the plugin, and COMPILER_RL_ROUTE"):
        compiler_rl.evaluate(corpus.path, network, problem="recipes", num_workers=1)
    old = support.make_corpus(
        tmp_path / "old", support.find_clang(19), [support.SHAPES / "gaps.cpp"]
    )
    with pytest.raises(InputError, match="Recipes need LLVM 21"):
        compiler_rl.evaluate(old.path, network, problem="recipes")
