"""What an allocation policy is rewarded for, and where the launcher applies it."""

import dataclasses
import re
import subprocess

import pytest

from compiler_rl.collect.collector import Collector, Request
from compiler_rl.corpus.corpus import open_corpus
from compiler_rl.errors import InputError
from compiler_rl.llvm.executed import Mix
from compiler_rl.policy import file
from compiler_rl.problems.episode import Play
from compiler_rl.problems.regalloc.backend import Code
from compiler_rl.problems.regalloc.priority import RegallocPriority
from tests.project_support import Pressure
from tests.regalloc_support import PRESSURE, make_corpus, random_policy

SIZE = RegallocPriority(objective="size")


@pytest.mark.parametrize("lto", ["-fno-lto", "-flto=full", "-flto=thin"])
def test_a_size_policy_is_scored_as_a_build_gets_it(tmp_path, clang, cli, collector, lto):
    program = Pressure(tmp_path, clang, cli, [lto], ["-Wl,--gc-sections"])
    policy = dataclasses.replace(random_policy(SIZE, clang), metadata=SIZE.policy_metadata())
    file.save(policy, tmp_path / "policy.npz")
    corpus, playing = open_corpus(program.corpus), Collector(SIZE, collector.executor)

    score = SIZE.evaluate(corpus, policy, playing)
    flash, output = program.build(tmp_path / "policy.npz")

    assert output == program.output and flash != program.plain_bytes
    assert score.gain == pytest.approx(1 - flash / program.plain_bytes, abs=0.01)
    both = f"pretrained-ir:{tmp_path / 'policy.npz'}"
    assert program.build(both)[1] == output
    assert program.build(both)[0] != program.build("pretrained-ir")[0]


def test_the_smaller_rollout_of_a_function_earns_the_bytes(tmp_path, clang, collector):
    corpus = make_corpus(tmp_path / "pressure", clang, "-Oz", sources=["kernels.c"])
    playing, policy = Collector(SIZE, collector.executor), random_policy(SIZE, clang)
    plays = [Play(policy=policy, seed=seed) for seed in (1, 2)]
    result = playing.submit(Request(corpus, "kernels.c", plays)).result()

    episodes = SIZE.reward([corpus], playing).assign(result)

    first, second = (each.measurement["size"].measured["branchy"] for each in result.rollouts)
    earned = [each.rewards.sum() for each in episodes if each.context == "branchy"]
    assert first != second and 200 < first < 2000
    assert earned[0] * (second - first) > 0 > earned[0] * earned[1]


def test_a_policy_applies_only_at_the_levels_of_its_objective(tmp_path, clang, cli):
    program = Pressure(tmp_path, clang, cli, [], [])
    sizes = {}
    for name in ("size", "speed"):
        policy = dataclasses.replace(random_policy(SIZE, clang), metadata={"objective": name})
        file.save(policy, tmp_path / "policy.npz")
        sizes[name] = program.build(tmp_path / "policy.npz", ["-O2"])[0]
    assert sizes["size"] == program.build(None, ["-O2"])[0] != sizes["speed"]


def test_speed_without_a_profile_says_how_to_make_one(tmp_path, clang):
    corpus = make_corpus(tmp_path / "pressure", clang, sources=["kernels.c"])
    with pytest.raises(InputError, match="-fprofile-generate"):
        RegallocPriority(objective="speed").check(clang, [corpus])


def test_one_compile_measures_several_objectives_as_each_does_alone(tmp_path, clang, collector):
    corpus = make_corpus(tmp_path / "pressure", clang, sources=["kernels.c"])
    request = Request(corpus, "kernels.c", [Play(policy=random_policy(SIZE, clang), seed=1)])

    def measure(objective):
        playing = Collector(RegallocPriority(objective=objective), collector.executor)
        return playing.submit(request).result().rollouts[0].measurement

    together = measure("stack, size,static")

    assert together == measure("size") | measure("static") | measure("stack")
    command = [clang.clang, "-O2", "-fstack-usage", "-c", PRESSURE / "kernels.c", "-o", "k.o"]
    subprocess.run(command, cwd=tmp_path, check=True)
    frames = re.findall(r":(\w+)\t(\d+)\t", (tmp_path / "k.su").read_text())
    assert together["stack"].default == {name: int(size) for name, size in frames}
    assert together["stack"].measured != together["stack"].default


def test_a_function_whose_block_counts_drifted_costs_what_the_default_does():
    def code(drifting, steady):
        mixes = {
            "drifting": Mix({b"add": drifting, b"cmp": drifting, b"mov": 100}),
            "steady": Mix({b"add": 100, b"cmp": 100, b"mov": steady}),
        }
        return Code(b"", {"speed": {name: mix.total() for name, mix in mixes.items()}}, mixes)

    costs = code(70, 70).against(code(100, 100))["speed"]

    assert (costs.of("drifting"), costs.of("steady")) == (300, 270)


def test_an_unknown_objective_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"no objective 'sise'\. Choose from static, size"):
        RegallocPriority(objective="stack,sise")
