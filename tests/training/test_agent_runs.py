"""Runs that change their agent or their command on the way, on the real compiler."""

import json

import pytest

from compiler_rl.policy import locate
from tests import regalloc_support

QUICK = ("Batching.modules=2", "Cloning.steps=50", "Updates.actor_delay=0")


@pytest.fixture(scope="module")
def corpora(tmp_path_factory, corpus, clang):
    pressure = regalloc_support.make_corpus(tmp_path_factory.mktemp("corpora") / "pressure", clang)
    return {"inlining": corpus, "regalloc_priority": pressure}


@pytest.fixture(scope="module")
def flags(corpora):
    def of(agent, root_dir, problem=None):
        problem = problem or agent.partition("/")[0]
        return [
            f"--problem={problem}",
            f"--gin_files={agent}.gin",
            f"--data_path={corpora[problem].path}",
            f"--root_dir={root_dir}",
            "--num_iterations=2",
            "--num_workers=1",
            *(f"--gin_bindings={binding}" for binding in QUICK),
        ]

    return of


def test_a_hindsight_run_resumes_on_dask_and_exports_with_its_goal_fixed(cli, tmp_path, flags):
    root_dir, export = tmp_path / "run", tmp_path / "export"
    arguments = flags("regalloc_priority/ddpg_her", root_dir)
    assert cli("train_locally", *arguments)[0] == 0
    status, _, errors = cli("train_distributed", *arguments)
    assert status == 0, errors
    assert "after iteration 2" in errors
    assert json.loads((root_dir / "run.json").read_text())["updates"] == 4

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
