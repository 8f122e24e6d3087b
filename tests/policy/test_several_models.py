"""A policy that holds several tasks or skills, through the commands and in a build."""

import dataclasses
import json
import re

import numpy as np
import pytest

from compiler_rl.errors import InputError
from compiler_rl.launcher import policies
from compiler_rl.policy import file, locate
from compiler_rl.policy.portable import Dense
from tests.project_support import Pressure, Project

QUICK = (
    "--num_workers=1",
    "--gin_bindings=Cloning.steps=50",
    "--gin_bindings=Updates.actor_delay=0",
)


def all_or_nothing(policy):
    inputs = policy.normaliser.shape[-1]
    layer = Dense(np.eye(inputs + 2, 2, -inputs, np.float32), np.zeros(2, np.float32))
    models = {"never": (1.0, 0.0), "always": (0.0, 1.0)}
    return dataclasses.replace(policy, layers=(layer,), constants=models["never"], models=models)


def test_a_build_names_the_model_and_tune_starts_from_the_best(tmp_path, clang, cli, policy):
    program, path = Project(tmp_path, clang, cli, [], ["-Wl,--gc-sections"]), tmp_path / "two.npz"
    both = all_or_nothing(policy)
    file.save(both, path)
    file.save(both.select("always"), tmp_path / "always.npz")

    sizes = {name: program.build(f"{path}@{name}")[0] for name in both.models}

    assert sizes["never"] != sizes["always"] == program.build(tmp_path / "always.npz")[0]
    arguments = ("--data_path", program.corpus, "--output_path", tmp_path / "tuned")
    status, _, errors = cli("tune", *arguments, "--policy_path", path, "--minutes=0.01")
    assert status == 0 and f"the policy's model {min(sizes, key=sizes.get)}:" in errors
    with pytest.raises(InputError, match=re.escape(f"to {path}@never or {path}@always")):
        policies.named(str(path))
    with pytest.raises(InputError, match=r"no model often\. Choose from never, always"):
        locate.load(f"{path}@often")
    with pytest.raises(InputError, match="is one model"):
        locate.load(f"{tmp_path}/always.npz@always")


def test_a_run_of_tasks_resumes_and_each_task_is_a_policy(tmp_path, clang, cli):
    program, run = Pressure(tmp_path, clang, cli, [], []), tmp_path / "run"
    common = ("--problem=regalloc_priority", "--data_path", program.corpus)
    train = ("train_locally", *common, "--root_dir", run, "--num_iterations=2", *QUICK)
    train += ("--gin_files=regalloc_priority/tasks.gin",)
    for _ in range(2):
        status, _, errors = cli(*train, "--objective=size,stack")
        assert status == 0, errors
    assert json.loads((run / "run.json").read_text())["updates"] == 4
    assert cli(*train, "--objective=stack,size")[0] == 2

    def score(policy):
        scores = tmp_path / "scores.json"
        status, _, errors = cli("evaluate", *common, "--policy_path", policy, "--json", scores)
        assert status == 0, errors
        return json.loads(scores.read_text())["programs"][0]

    assert score(run)["objectives"]["stack"] == score(f"{run}@stack")
    flash, output = program.build(f"{run}@size")
    assert output == program.output and flash != program.plain_bytes
    assert program.build(f"{run}@size", ["-O2"]) == program.build(None, ["-O2"])
