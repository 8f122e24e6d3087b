import subprocess

import numpy as np
import pytest

from compiler_rl.binary.size.placement import Placement
from compiler_rl.collect.collector import Collector, Request
from compiler_rl.collect.local import LocalExecutor
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import Inlining
from tests import support
from tests.support import Script


def test_replaying_the_default_gives_plain_clangs_object(tmp_path, each_clang, route):
    corpus = support.make_corpus(tmp_path / "shapes", each_clang)
    with LocalExecutor(each_clang, 1) as executor:
        collector = Collector(Inlining(), executor)

        def compile_with(name, policy):
            play = Play(policy=policy, keep_object=True)
            return collector.submit(Request(corpus, name, [play])).result().rollouts[0]

        for name in corpus.modules:
            plain = tmp_path / "plain.o"
            command = [each_clang.clang, *support.SIZE_FLAGS, "-c", name, "-o", plain]
            subprocess.run(command, cwd=support.SHAPES, check=True)
            (default,) = compile_with(name, None).episodes
            replay = compile_with(name, Script(default.actions.tolist()))
            flipped = compile_with(name, Script((1 - default.actions).tolist()))

            assert set(default.actions) == {0, 1}
            assert replay.object == plain.read_bytes()
            assert flipped.object != replay.object
            # The replay never asks for the default, so its features are the true ones.
            assert default.specs == replay.episodes[0].specs
            assert np.array_equal(default.observations, replay.episodes[0].observations)
            named = replay.measurement.decisions
            assert [each.answer for each in named] == default.actions.tolist()
            assert all(each.caller and each.callee for each in named)


def test_both_routes_give_the_same_records(corpus, collector, channel_collector, policy):
    for name in corpus.modules:
        request = Request(corpus, name, [Play(policy=policy, keep_object=True), Play()])
        results = (each.submit(request).result() for each in (collector, channel_collector))
        for plugin, channel in zip(*(each.rollouts for each in results), strict=True):
            assert plugin.object == channel.object
            assert plugin.measurement.decisions == channel.measurement.decisions != ()
            assert np.array_equal(plugin.episodes[0].observations, channel.episodes[0].observations)


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "thumbv7em-none-eabi", "riscv32"])
def test_sizes_agree_with_llvm_size(tmp_path, clang, collector, target):
    flags = (*support.SIZE_FLAGS, f"--target={target}")
    corpus = support.make_corpus(tmp_path / "hull", clang, [support.SHAPES / "hull.cpp"], flags)
    play = Play(record=False, keep_object=True)
    (rollout,) = collector.submit(Request(corpus, "hull.cpp", [play])).result().rollouts
    (tmp_path / "hull.o").write_bytes(rollout.object)
    table = subprocess.check_output([clang.tool("llvm-size"), tmp_path / "hull.o"], text=True)

    functions = rollout.measurement.costs(Placement())
    assert rollout.measurement.flash_bytes == sum(map(int, table.splitlines()[1].split()[:2]))
    assert not functions["_Z9hull_areaj"].mergeable
    assert any(function.mergeable for function in functions.values())
