"""Every agent, on the real compiler, must find a gain that was planted, and keep it.

It is judged by its last policy, on a program that it never trained on.
"""

import dataclasses
import json
from pathlib import Path

import gin
import pytest

import compiler_rl
from compiler_rl.cli import main
from compiler_rl.policy import locate
from compiler_rl.problems.regalloc.priority import most_used_first
from compiler_rl.problems.rule import Rule
from compiler_rl.traces import files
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

    def share_found(self, folder, agent, iterations, *bindings):
        result = compiler_rl.train(
            self.train,
            folder,
            policy=self.start,
            num_iterations=iterations,
            gin_files=[f"{self.options['problem']}/{agent}.gin"],
            gin_bindings=[*QUICK, f"Demonstrations.traces = '{self.traces}'", *bindings],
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
    compiler_rl.tune(train.path, folder / "tuned", moves_path=folder / "moves", **search, **options)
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


@gin.configurable
class Inverted:
    def __init__(self, corpora, runner):
        true = runner.problem.reward(corpora, runner)
        self._assign, self.state, self.restore = true.assign, true.state, true.restore

    def assign(self, result):
        episodes = self._assign(result)
        return [dataclasses.replace(e, rewards=-e.rewards, cost=-e.cost) for e in episodes]


@pytest.mark.parametrize("agent", ["ppo", "dqn", "es"])
def test_with_the_reward_inverted_it_finds_none(tmp_path, inlining, agent):
    assert inlining.share_found(tmp_path, agent, 10, "Training.reward = @Inverted") < 0.1


@pytest.mark.parametrize(("binding", "least", "most"), [("None", 0.9, 2), ("@Inverted", -99, 0.1)])
def test_the_default_learner_finds_the_gain_at_an_lto_link(tmp_path, clang, binding, least, most):
    """With the shipped settings, but from a clone of the heuristic, which has none of the gain."""
    (train, _), both = (planted.linked(tmp_path, clang, seed) for seed in (0, 1))
    plain, cured = compiler_rl.evaluate([each.path for each in both], "default").scores
    bindings = ["Training.teacher = 'default'", f"Training.reward = {binding}"]
    bindings += [
        "Validation.interval = 1000",
        "Batching.policy_lag = 0",
        "Batching.modules = 2",
        "Regret.prior_moves = 500",
    ]

    compiler_rl.train(
        train.path,
        tmp_path / "run",
        num_iterations=4,
        gin_files=["inlining/regret.gin"],
        gin_bindings=bindings,
        num_workers=1,
    )

    (last,) = compiler_rl.evaluate(both[0].path, tmp_path / "run/last_policy.npz").scores
    known_gain = 1 - cured.default_bytes / plain.default_bytes
    assert known_gain > 0.05 and least < last.gain / known_gain < most


def test_the_search_writes_its_losing_moves_too(inlining):
    moves = list(files.read([inlining.start.with_name("moves")], "inlining_decision"))

    wide = [each for each in moves if all("wide" in callee for _, callee in each.sites)]
    folds = [each for each in moves if all("folds" in callee for _, callee in each.sites)]
    # A call takes 5 bytes, and the `asm` that it replaces 30 or more.
    assert wide and all((each.cost < -15) == (not each.actions.any()) for each in wide)
    assert folds and all(each.cost > 0 and not each.actions.any() for each in folds)
    assert all(each.rewards.sum() == pytest.approx(-each.cost, abs=0.01) for each in moves)
    assert all("ir_trial_growth" in each.observations.dtype.names for each in moves)


@pytest.mark.parametrize("agent", ["bc", "dqn", "sac", "regret"])
def test_the_moves_teach_the_gain_without_a_compiler(cli, tmp_path, inlining, agent):
    flags = [f"--gin_files=inlining/{agent}.gin", *(f"--gin_bindings={each}" for each in QUICK)]
    moves = inlining.start.with_name("moves")

    assert cli("train_bc", "--data_path", moves, "--root_dir", tmp_path, *flags)[0] == 0

    assert agent in json.loads((tmp_path / "run.json").read_text())["algorithm"].lower()
    assert inlining.gain(tmp_path) > 0.9 * inlining.known_gain


@pytest.mark.parametrize("agent", ["ppo", "vpg", "sac", "ddpg", "td3", "td3fd", "dac", "ddpg_her"])
def test_a_priority_agent_finds_the_gain(tmp_path, priority, agent):
    assert priority.share_found(tmp_path, agent, 6) > 0.7


@pytest.mark.parametrize(("binding", "least", "most"), [("None", 0.8, 2), ("@Inverted", -9, 0.1)])
def test_the_recipes_agent_finds_the_gain(tmp_path, clang, binding, least, most):
    (train, _), both = (planted.recipes(tmp_path, clang, seed) for seed in (0, 1))
    options = {"problem": "recipes", "num_workers": 1}
    plain, cured = compiler_rl.evaluate([each.path for each in both], "default", **options).scores
    bindings = ["Validation.interval = 1000", "Batching.policy_lag = 0", "Batching.modules = 2"]
    bindings += [f"Training.reward = {binding}"]
    settings = {"gin_files": ["recipes/regret.gin"], "gin_bindings": bindings, **options}

    compiler_rl.train(train.path, tmp_path / "run", num_iterations=4, **settings)

    # Real code would find the gain whatever the network has learned.
    network = dataclasses.replace(locate.load(tmp_path / "run/last_policy.npz"), metadata={})
    (last,) = compiler_rl.evaluate(both[0].path, network, **options).scores
    known_gain = 1 - cured.default_bytes / plain.default_bytes
    assert known_gain > 0.05 and least < last.gain / known_gain < most
