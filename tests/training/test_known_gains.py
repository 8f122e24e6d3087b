"""Every agent, on the real compiler, must find a gain that was planted, and keep it.

It is judged by its last policy, on a program that it never trained on.
"""

import dataclasses
from pathlib import Path

import gin
import pytest

import compiler_rl
from compiler_rl.cli import main
from compiler_rl.problems.regalloc.priority import most_used_first
from compiler_rl.problems.rule import Rule
from tests.training import planted

NETWORKS = ("Q", "ActorDistribution", "DeterministicActor", "SquashedActor")
# A few hundred decisions need larger steps and more exploring than a real corpus does.
QUICK = (
    "Batching.modules = 2",
    "Batching.policy_lag = 0",
    "Validation.interval = 1000",
    "Cloning.steps = 200",
    "Updates.actor_delay = 10",
    "Updates.actor_rate = 3e-3",
    "Updates.critic_rate = 3e-3",
    "VPGAgentConfig.learning_rate = 0.03",
    "DQNAgentConfig.epsilon = 0.3",
    "BCMax.sigma = 0.3",
    "EvolutionStrategies.layers = 1",  # All of them need thousands of compiles.
    "EvolutionStrategies.sigma = 0.3",
    "EvolutionStrategies.pairs = 6",
    "EvolutionStrategies.learning_rate = 0.1",
    "OffPolicy.batch_size = 64",
    "OffPolicy.replay_ratio = 8",
    *(f"{name}Network.fc_layer_params = (16, 16)" for name in NETWORKS),
)


@dataclasses.dataclass(frozen=True)
class Case:
    options: dict
    train: Path
    held_out: Path
    start: Path
    traces: Path  # Of a policy that has the gain.
    known_gain: float

    def gain(self, policy):
        return compiler_rl.evaluate(self.held_out, policy, **self.options).scores[0].gain

    def share_found(self, folder, agent, iterations):
        result = compiler_rl.train(
            self.train,
            folder,
            policy=self.start,
            num_iterations=iterations,
            gin_files=[f"{self.options['problem']}/{agent}.gin"],
            gin_bindings=[*QUICK, f"Demonstrations.traces = '{self.traces}'"],
            **self.options,
        )
        assert not result.failures
        return self.gain(folder / "last_policy.npz") / self.known_gain


def prepare(folder, options, train, held_out, better, known_gain):
    """All agents start from one clone of the problem's teacher, which has none of the gain."""
    compiler_rl.collect_traces(train.path, folder / "traces", policy=better, **options)
    compiler_rl.collect_traces(train.path, folder / "teacher", **options)
    flags = [f"--problem={options['problem']}", *(f"--gin_bindings={each}" for each in QUICK)]
    flags += [f"--data_path={folder / 'teacher'}", f"--root_dir={folder / 'start'}"]
    assert main.run(["train_bc", *flags]) == 0
    gin.clear_config()
    paths = (train.path, held_out.path, folder / "start", folder / "traces")
    case = Case(options, *paths, known_gain)
    assert known_gain > 0.05 and case.gain(case.start) < known_gain / 10
    return case


@pytest.fixture(scope="module")
def inlining(tmp_path_factory, clang):
    folder, options = tmp_path_factory.mktemp("inlining"), {"problem": "inlining", "num_workers": 1}
    (train, _), both = (planted.inlining(folder, clang, seed) for seed in (0, 1))
    plain, cured = compiler_rl.evaluate([each.path for each in both], "default", **options).scores
    search = {"policy": "default", "num_iterations": 4, "options": False, "allocation": False}
    compiler_rl.tune(train.path, folder / "tuned", **search, **options)
    gain = 1 - cured.default_bytes / plain.default_bytes
    return prepare(folder, options, train, both[0], folder / "tuned", gain)


@pytest.fixture(scope="module")
def priority(tmp_path_factory, clang):
    folder = tmp_path_factory.mktemp("priority")
    options = {"problem": "regalloc_priority", "objective": "size", "num_workers": 1}
    train, held_out = (planted.priority(folder, clang, seed) for seed in (0, 1))
    rule = Rule("regalloc_priority", most_used_first)
    gain = compiler_rl.evaluate(held_out.path, rule, **options).scores[0].gain
    return prepare(folder, options, train, held_out, rule, gain)


@pytest.mark.parametrize("agent", ["ppo", "vpg", "dqn", "sac", "dac", "es", "bc_max"])
def test_an_inlining_agent_finds_the_gain(tmp_path, inlining, agent):
    assert inlining.share_found(tmp_path, agent, 10) > 0.9


@pytest.mark.parametrize("agent", ["ppo", "vpg", "sac", "ddpg", "td3", "td3fd", "dac", "ddpg_her"])
def test_a_priority_agent_finds_the_gain(tmp_path, priority, agent):
    assert priority.share_found(tmp_path, agent, 6) > 0.7
