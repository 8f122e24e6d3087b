"""Training reads gin in one place, and the names that gin files use stay the same."""

import ast
import dataclasses
import importlib
import json
import types

import gin
import pytest

from compiler_rl import configuration
from compiler_rl.errors import InputError
from compiler_rl.training.imitation.features import Features
from compiler_rl.training.run.budget import Budget
from compiler_rl.training.run.directory import check_same_run
from compiler_rl.training.settings import Settings, Training
from compiler_rl.training.start import Starter
from tests import support, toy_problems

PACKAGE = support.ROOT / "compiler_rl" / "training"
# Each module of the first release's `training`, with a name that it defined.
FIRST_RELEASE = {
    "batches": "Batching",
    "bonuses": "Bonus",
    "budget": "Budget",
    "cloning": "Cloning",
    "demonstrations": "Demonstrations",
    "experience": "Experience",
    "explanation": "rank",
    "features": "Features",
    "learner": "Setup",
    "learners.with_bonus": "WithBonus",
    "loop": "Loop",
    "meter": "Meter",
    "monitor": "Monitor",
    "objectives": "Objective",
    "replay": "Replay",
    "run_directory": "claim",
    "start": "Starter",
    "steps": "Steps",
    "streaming": "Streaming",
    "summary": "Summary",
    "train": "train",
    "train_bc": "train_bc",
    "validation": "Validation",
}


def test_a_gin_file_can_import_every_module_of_the_first_release():
    for module, name in FIRST_RELEASE.items():
        configuration.load([], [f"import compiler_rl.training.{module}"])
        assert hasattr(importlib.import_module(f"compiler_rl.training.{module}"), name)


def test_the_gin_text_of_a_stored_run_still_parses():
    stored = json.loads((support.ROOT / "tests/data/formats/run_v1/run.json").read_text())
    configuration.load([], [stored["gin"]])
    assert Settings.from_gin().batching.program_balance == 0.5


def test_settings_keep_their_module_prefixes_and_outlast_gin():
    bindings = [
        "training.Training.learner = @learners.OffPolicy",
        "training.Batching.modules = 3",
        "training.Streaming.max_staleness = 4",
        "training.Validation.interval = 5",
        "training.Features.exclude = ('x',)",
        "training.Cloning.steps = 6",
        "training.Replay.capacity = 7",
        "training.Demonstrations.traces = 'trace'",
        "agents.MutualInformation.bound = 'kl'",
        "learners.WithBonus.bonus = @bonuses.Influence",
    ]
    configuration.load([], bindings)
    settings = Settings.from_gin()
    gin.clear_config()
    assert (settings.batching.modules, settings.streaming.max_staleness) == (3, 4)
    assert (settings.validation.interval, settings.cloning.steps) == (5, 6)
    assert (settings.features.exclude, settings.demonstrations.traces) == (("x",), "trace")
    assert settings.mutual_information.bound == "kl"
    assert "Replay.capacity = 7" in settings.gin_text
    toy = toy_problems.Threshold()
    assert toy_problems.train(settings.learner(toy.blueprint(), 0), toy, 1)["stored_steps"] == 7


def test_only_the_settings_module_reads_gin():
    readers = {each.__name__ for each in Settings.__annotations__.values()} - {"str"}
    readers |= {"gin.get_bindings", "gin.query_parameter", "gin.config_str"}
    reading = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in readers
    }
    assert reading == {"settings.py"}


@pytest.mark.parametrize("absent", ["algorithm", "Features.exclude"])
def test_what_a_checkpoint_does_not_record_is_not_taken_to_match(absent):
    wanted = {"algorithm": "BCMax", "Features.exclude": "[]"}
    stored = {key: value for key, value in wanted.items() if key != absent}
    with pytest.raises(InputError, match=f"its {absent} is not recorded, not "):
        check_same_run("run", stored, wanted)


@pytest.mark.parametrize(
    ("features", "named"),
    [
        (Features(exclude=("absent",)), []),
        (
            Features(("absent", "edge_count", "node_count"), "buckets"),
            ["Features.vocabulary", "edge_count, node_count in Features.exclude"],
        ),
    ],
)
def test_a_warm_start_says_which_feature_settings_it_overrules(
    capsys, corpus, collector, policy, features, named
):
    learner = types.SimpleNamespace(policy=lambda: policy, start_from=lambda network: None)
    training = Training(lambda setup: learner, warm_start_modules=1)
    settings = dataclasses.replace(Settings.from_gin(), features=features, training=training)
    Starter([corpus], collector, 0, Budget(), settings).fresh(policy, lambda result: None)
    said = capsys.readouterr().err
    assert ("brings its own features" in said) == bool(named)
    assert all(each in said for each in named) and "absent" not in said
