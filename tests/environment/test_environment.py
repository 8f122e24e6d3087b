"""The Gymnasium environments, against real clang."""

import contextlib
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tqdm
from gymnasium.utils.env_checker import check_env

import compiler_rl
from compiler_rl.binary.elf import Elf
from compiler_rl.environment.network import NetworkInputs
from compiler_rl.errors import InputError
from tests import regalloc_support, support

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")


@pytest.fixture(scope="module")
def pressure(tmp_path_factory, clang):
    folder = tmp_path_factory.mktemp("corpora") / "pressure"
    return regalloc_support.make_corpus(folder, clang, sources=["kernels.c"])


def make(name, corpus, **settings):
    return gymnasium.make(f"compiler_rl:{name}-v0", data_path=corpus.path, **settings)


def play(env, act, **reset):
    """The rewards, and the `info` of each step."""
    observation, info = env.reset(**reset)
    rewards, infos, is_over = [], [info], False
    while not is_over:
        observation, reward, is_over, is_cut, info = env.step(act(observation, info))
        assert not is_cut, info
        rewards.append(reward)
        infos.append(info)
    return rewards, infos


def default(observation, info):
    return info["default"]


def threads():
    return [each for each in threading.enumerate() if not isinstance(each, tqdm.TMonitor)]


def children():
    """By each process's parent: a thread's own list goes, and passes to another, when it ends."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just gone.
            if f"\nPPid:\t{os.getpid()}\n".encode() in (process / "status").read_bytes():
                found.add(process.name)
    return found


@pytest.mark.parametrize("name", ["Inlining", "RegallocEviction", "RegallocPriority"])
def test_it_passes_gymnasiums_check_and_leaves_nothing_behind(name, corpus, pressure):
    before = children(), threads()
    with make(name, corpus if name == "Inlining" else pressure) as env:
        check_env(env.unwrapped, skip_render_check=True)
        env.reset(seed=0)
        assert children() > before[0]
    assert (children(), threads()) == before


def test_a_recipe_earns_the_bytes_that_it_saves(tmp_path, clang):
    """Each constant argument is a push and a pop at -Oz, and each of those needs unwind data."""
    (tmp_path / "a.c").write_text("void g(int); void f(void) { g(1); g(2); g(3); g(4); g(5); }")
    corpus = support.make_corpus(tmp_path / "corpus", clang, [tmp_path / "a.c"])
    sizes = []
    for level in ("-Oz", "-Os"):
        subprocess.run([clang.clang, level, "-c", "a.c"], cwd=tmp_path, check=True)
        sizes.append(Elf((tmp_path / "a.o").read_bytes()).sizes().flash)

    with make("Recipes", corpus) as env:
        check_env(env.unwrapped, skip_render_check=True)
        idle, _ = play(env, lambda observation, info: 0)
        rewards, infos = play(env, lambda observation, info: int(observation["step_optsize"][0]))

    assert not any(idle) and infos[0]["function"] == "f"
    assert rewards[-1] == max(infos[-1]["credit"]) == sum(infos[-1]["credit"]) > 10
    assert rewards[-1] == pytest.approx(sizes[0] - sizes[1], abs=8)  # Padding is not counted.


def test_the_defaults_answers_earn_nothing(corpus, route):
    with make("Inlining", corpus, modules=["hull.cpp"]) as env:
        rewards, (first, *_, last) = play(env, default)
    assert len(rewards) > 10 and not any(rewards)
    assert first["caller"] and first["callee"] and first["module"] == "hull.cpp"
    assert last["credit"] == [0] * len(rewards)


def test_rewards_add_up_to_what_a_link_saves(tmp_path, clang):
    one = support.make_corpus(tmp_path / "one", clang, [support.SHAPES / "hull.cpp"])
    with make("Inlining", one) as env:
        rewards, infos = play(env, lambda *_: 0)
    (score,) = compiler_rl.evaluate(one.path, lambda features: 0, num_workers=1).scores

    saved = score.default_bytes - score.policy_bytes
    assert saved < -100 and sum(rewards) == pytest.approx(saved, abs=16)
    assert len(infos[-1]["credit"]) == len(rewards) and sum(infos[-1]["credit"]) < 0


def test_an_allocation_episode_is_one_function_and_has_a_mask(pressure):
    def last_allowed(observation, info):
        assert observation["mask"][info["default"]]
        return np.flatnonzero(observation["mask"])[0]

    with make("RegallocEviction", pressure, objective="size") as env:
        taught, _ = play(env, default, options={"function": "mix"})
        other, infos = play(env, last_allowed, options={"function": "mix"})
    assert {info["function"] for info in infos} == {"mix"}
    assert sum(taught) != sum(other) == pytest.approx(sum(infos[-1]["credit"]))


def test_a_seed_repeats_and_environments_vectorise(corpus):
    envs = gymnasium.make_vec("compiler_rl:Inlining-v0", 3, "sync", data_path=corpus.path)
    drawn = [envs.reset(seed=seed)[1]["module"].tolist() for seed in (5, 6, 5)]
    observation, *_ = envs.step(np.array([0, 1, 0]))
    envs.close()
    assert drawn[0] == drawn[2] != drawn[1]
    assert observation["callee_users"].shape == (3, 1)


def test_dense_layers_from_elsewhere_decide_alike_in_a_build(tmp_path, clang):
    one = support.make_corpus(tmp_path / "one", clang, [support.SHAPES / "hull.cpp"])
    random, answers = np.random.default_rng(0), []
    with NetworkInputs(make("Inlining", one)) as env:
        hidden, last = (
            random.normal(size=(*env.observation_space.shape, 8)),
            random.normal(size=(8, 2)),
        )

        def act(observation, info):
            answers.append(int((np.tanh(observation @ hidden) @ last).argmax()))
            return answers[-1]

        rewards, _ = play(env, act)
        layers = [(hidden, np.zeros(8), "tanh"), (last, np.zeros(2), "linear")]
        env.save_policy(layers, tmp_path / "mine.npz")
        with pytest.raises(InputError, match=r"weight\.T"):
            env.policy([(hidden.T, np.zeros(8), "tanh")])

    (score,) = compiler_rl.evaluate(one.path, tmp_path / "mine.npz", num_workers=1).scores
    assert set(answers) == {0, 1}
    assert sum(rewards) == pytest.approx(score.default_bytes - score.policy_bytes, abs=16)


def test_tf_agents_stock_driver_runs_it(corpus):
    from compiler_rl.agents.py_environment import CompilerPyEnvironment  # This sets TensorFlow up.

    # isort: split
    from tf_agents.drivers import py_driver
    from tf_agents.policies import random_py_policy

    steps = []
    with CompilerPyEnvironment(make("Inlining", corpus, modules=["hull.cpp"]), seed=0) as env:
        policy = random_py_policy.RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
        py_driver.PyDriver(env, policy, [steps.append], max_episodes=1).run(env.reset())
    assert len(steps) > 10 and sum(step.reward for step in steps) < 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"modules": ["absent.c"]}, "no module 'absent.c'"), ({"objective": "size"}, "no setting")],
)
def test_mistakes_are_named(corpus, settings, message):
    with pytest.raises(InputError, match=message):
        make("Inlining", corpus, **settings)


def test_a_wrong_action_is_refused_and_the_episode_goes_on(corpus):
    with make("Inlining", corpus, modules=["hull.cpp"]) as env:
        env.reset(seed=0)
        with pytest.raises(InputError, match="integer from 0 to 1"):
            env.unwrapped.step(2)
        assert "callee" in env.step(1)[-1]


def test_the_names_are_known_whichever_is_imported_first():
    script = "import compiler_rl, gymnasium; print(gymnasium.spec('Inlining-v0').name)"
    environment = {**os.environ, "PYTHONPATH": str(support.ROOT)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"Inlining\n"


def test_episodes_come_from_each_of_several_corpora(corpus, tmp_path):
    other = shutil.copytree(corpus.path, tmp_path / "other")
    env = gymnasium.make("compiler_rl:Inlining-v0", data_path=[corpus.path, other])

    programs = {env.reset(seed=seed)[1]["program"] for seed in range(12)}
    chosen = {"program": "other", "module": corpus.modules[0]}
    rewards, infos = play(env, lambda observation, info: 0, options=chosen)
    alone, _ = play(make("Inlining", corpus), lambda *_: 0, options={"module": corpus.modules[0]})

    assert programs == {corpus.name, "other"} and chosen.items() <= infos[-1].items()
    assert rewards == alone and rewards[-1] != 0
    assert NetworkInputs(env).reset(seed=0)[0].any()
