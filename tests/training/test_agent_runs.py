"""Every agent's gin file, through the commands, on the real compiler."""

import json

import gin
import numpy as np
import pytest

from compiler_rl.cli import main
from compiler_rl.policy import locate
from compiler_rl.policy.portable import Head
from tests import regalloc_support

NETWORKS = ("Q", "ActorDistribution", "DeterministicActor", "SquashedActor")
QUICK = (
    "Batching.modules=2",
    "Cloning.steps=50",
    "Updates.actor_delay=0",
    "Adversarial.steps=2",
    *(f"{name}Network.fc_layer_params=(16, 16)" for name in NETWORKS),
)
AGENTS = {
    "inlining/dqn": ("DQNAgentConfig", Head.Q),
    "inlining/vpg": ("VPGAgentConfig", Head.CATEGORICAL),
    "inlining/sac": ("SACAgentConfig", Head.CATEGORICAL),
    "inlining/dac": ("SACAgentConfig + Adversarial", Head.CATEGORICAL),
    "regalloc_priority/vpg": ("VPGAgentConfig", Head.GAUSSIAN),
    "regalloc_priority/sac": ("SACAgentConfig", Head.SQUASHED),
    "regalloc_priority/ddpg": ("DDPGAgentConfig", Head.DETERMINISTIC),
    "regalloc_priority/td3": ("TD3AgentConfig", Head.DETERMINISTIC),
    "regalloc_priority/td3fd": ("TD3fDAgentConfig", Head.DETERMINISTIC),
    "regalloc_priority/dac": ("TD3AgentConfig + Adversarial", Head.DETERMINISTIC),
    "regalloc_priority/ddpg_her": ("DDPGAgentConfig + Hindsight", Head.DETERMINISTIC),
}


@pytest.fixture(scope="module")
def corpora(tmp_path_factory, corpus, clang):
    pressure = regalloc_support.make_corpus(tmp_path_factory.mktemp("corpora") / "pressure", clang)
    return {"inlining": corpus, "regalloc_priority": pressure}


@pytest.fixture(scope="module")
def flags(corpora):
    def of(agent, root_dir, iterations=2, problem=None):
        problem = problem or agent.partition("/")[0]
        return [
            f"--problem={problem}",
            f"--gin_files={agent}.gin",
            f"--data_path={corpora[problem].path}",
            f"--root_dir={root_dir}",
            f"--num_iterations={iterations}",
            "--num_workers=1",
            *(f"--gin_bindings={binding}" for binding in QUICK),
        ]

    return of


@pytest.fixture(scope="module")
def starts(tmp_path_factory, flags):
    """A run per problem that cloned the teacher. The others start from it, which is quicker."""
    runs = {}
    for agent in ("inlining/dqn", "regalloc_priority/ddpg"):
        runs[agent.partition("/")[0]] = root_dir = tmp_path_factory.mktemp("runs") / "start"
        assert main.run(["train_locally", *flags(agent, root_dir, 1)]) == 0
        gin.clear_config()
    return runs


def summary_of(root_dir):
    return json.loads((root_dir / "run.json").read_text())


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_takes_over_a_warm_start_and_changes_it(cli, tmp_path, flags, starts, agent):
    start = starts[agent.partition("/")[0]]
    status, _, errors = cli("train_locally", *flags(agent, tmp_path), "--policy_path", start)
    assert status == 0, errors
    summary, last = summary_of(tmp_path), locate.load_network(tmp_path / "last_policy.npz")
    assert (summary["algorithm"], last.head) == AGENTS[agent]
    assert summary["warm_start_gain"] == summary_of(start)["best_gain"]
    assert not summary["failures"]
    assert not np.array_equal(last.layers[1].kernel, locate.load_network(start).layers[1].kernel)


def test_a_hindsight_run_resumes_on_dask_and_exports_with_its_goal_fixed(
    cli, tmp_path, flags, starts, corpora
):
    root_dir, export = tmp_path / "run", tmp_path / "export"
    arguments = flags("regalloc_priority/ddpg_her", root_dir)
    assert cli("train_locally", *arguments, "--policy_path", starts["regalloc_priority"])[0] == 0
    status, _, errors = cli("train_distributed", *arguments)
    assert status == 0, errors
    assert "after iteration 2" in errors
    assert summary_of(root_dir)["updates"] == 4

    status, _, errors = cli("train_locally", *flags("regalloc_priority/ddpg", root_dir))
    assert status == 2 and "DDPGAgentConfig + Hindsight" in errors

    status, _, errors = cli("export_policy", "--policy_path", root_dir, "--output_path", export)
    assert status == 0, errors
    assert len(locate.load_network(export).constants) == 1


def test_an_agent_for_another_kind_of_action_is_refused(cli, tmp_path, flags):
    arguments = flags("regalloc_priority/td3", tmp_path, problem="inlining")
    status, _, errors = cli("train_locally", *arguments)
    assert status == 2
    assert "TD3AgentConfig needs a continuous action, but inlining_decision is discrete" in errors
