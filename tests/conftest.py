import dataclasses
import os
import shutil

import gin
import numpy as np
import pytest

from compiler_rl.advisors.plugin import library
from compiler_rl.cli import main
from compiler_rl.collect.collector import Collector, Request
from compiler_rl.collect.local import LocalExecutor
from compiler_rl.policy import file
from compiler_rl.policy.portable import Dense
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import Inlining
from tests import plugin_support, support

# The tests build about a hundred small learners, and compiling each one's gradient step takes
# longer than running it. These flags more than halve that time, and leave the graph as it is.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=0"
)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """With the plugins set up, so that a test takes that route unless it asks for the channel."""
    os.environ["COMPILER_RL_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("COMPILER_RL_ROUTE", None)
    for major in (19, 22):
        plugin_support.install(support.find_clang(major))


@pytest.fixture(params=["plugin", "channel"])
def route(request, monkeypatch):
    monkeypatch.setenv("COMPILER_RL_ROUTE", request.param)
    return request.param


@pytest.fixture
def channel(monkeypatch):
    monkeypatch.setenv("COMPILER_RL_ROUTE", "channel")


@pytest.fixture(autouse=True)
def clean_gin():
    yield
    gin.clear_config()


@pytest.fixture(scope="session")
def clang():
    return support.find_clang(22)


@pytest.fixture(scope="session", params=[19, 22], ids=lambda major: f"llvm{major}")
def each_clang(request):
    return support.find_clang(request.param)


@pytest.fixture
def headerless(clang, tmp_path):
    """A copy of clang's program and nothing else of its installation."""
    real = clang.clang.resolve()
    prefix = tmp_path / "llvm"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib").symlink_to(real.parent.parent / "lib")
    (prefix / "bin" / "ld.lld").symlink_to(clang.tool("ld.lld"))
    return shutil.copy(real, prefix / "bin" / "clang")


@pytest.fixture(scope="session")
def corpus(tmp_path_factory, clang):
    """The four modules of tests/data/shapes."""
    return support.make_corpus(tmp_path_factory.mktemp("corpora") / "shapes", clang)


@pytest.fixture(scope="session")
def collector(clang, private_cache):
    with LocalExecutor(clang, 2, library.find) as executor:
        yield Collector(Inlining(), executor)


@pytest.fixture(scope="session")
def channel_collector(clang, private_cache):
    with LocalExecutor(clang, 1, lambda clang: None) as executor:
        yield Collector(Inlining(), executor)


@pytest.fixture
def each_collector(request, route):
    return request.getfixturevalue("collector" if route == "plugin" else "channel_collector")


@pytest.fixture(scope="session")
def default_episodes(corpus, collector):
    results = collector.stream(Request(corpus, name, [Play()]) for name in corpus.modules)
    return [episode for result in results for episode in result.rollouts[0].episodes]


@pytest.fixture(scope="session")
def policy(default_episodes):
    """An untrained inlining policy."""
    return support.random_policy(default_episodes)


@pytest.fixture(scope="session")
def policy_path(tmp_path_factory, policy):
    path = tmp_path_factory.mktemp("policy") / file.FILE_NAME
    file.save(policy, path)
    return path


def constant_policy(tmp_path_factory, policy, logits):
    layer = Dense(np.zeros((policy.normaliser.shape[-1], 2), np.float32), np.float32(logits))
    path = tmp_path_factory.mktemp("constant") / file.FILE_NAME
    file.save(dataclasses.replace(policy, layers=(layer,)), path)
    return path


@pytest.fixture(scope="session")
def always(tmp_path_factory, policy):
    """The path of a policy that inlines everything."""
    return constant_policy(tmp_path_factory, policy, [0, 1])


@pytest.fixture(scope="session")
def never(tmp_path_factory, policy):
    return constant_policy(tmp_path_factory, policy, [1, 0])


@pytest.fixture
def cli(capsys):
    """Runs `compiler-rl` in this process; returns its exit status, stdout and stderr."""

    def run(*arguments):
        gin.clear_config()
        status = main.run([str(argument) for argument in arguments])
        return (status, *capsys.readouterr())

    return run
