"""Training reads gin in one place, and the names that gin files use stay the same."""

import ast
import dataclasses
import json
import types

import gin
import pytest

from compiler_rl import configuration
from compiler_rl.errors import InputError
from compiler_rl.reports import report
from compiler_rl.training.imitation.features import Features
from compiler_rl.training.run.budget import Budget
from compiler_rl.training.run.directory import RunDirectory, check_same_run
from compiler_rl.training.settings import Settings, Training
from compiler_rl.training.start import Starter
from tests import support, toy_problems

PACKAGE = support.ROOT / "compiler_rl" / "training"
# The modules of `training` that the releases had, and that gin files could import.
RELEASED = """
batches bonuses budget cloning demonstrations experience explanation features learner
learners.with_bonus loop meter monitor objectives objectives.bonuses objectives.hindsight
objectives.priorities objectives.skills objectives.tasks replay run_directory start steps streaming
summary train train_bc validation
"""


def test_a_stored_run_may_import_every_module_that_a_release_had(tmp_path):
    modules = [f"training.{name}" for name in RELEASED.split()]
    modules += ["problems.regalloc_eviction", "problems.regalloc_priority", "llvm.channel"]
    lines = [f"import compiler_rl.{name}" for name in modules]
    lines += ["from compiler_rl.training import bonuses", "Batching.modules = 3"]
    stored = json.loads((support.ROOT / "tests/data/formats/run_v1/run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(stored | {"gin": "\n".join(lines)}))
    with pytest.raises(InputError, match="No module named"):
        configuration.load([], lines)

    migrated = RunDirectory(tmp_path).summary().gin

    configuration.load([], [migrated])
    assert Settings.from_gin().batching.modules == 3
    assert migrated in report.write(tmp_path).read_text()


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
