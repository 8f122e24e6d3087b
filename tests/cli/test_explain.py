import dataclasses
import json
import shutil

import numpy as np
import pytest

from compiler_rl.errors import InputError
from compiler_rl.policy import file
from compiler_rl.policy.portable import Dense
from compiler_rl.reports import report
from compiler_rl.training import explanation
from compiler_rl.training.run.summary import Summary
from compiler_rl.training.settings import Settings
from tests import support, toy_problems


@pytest.fixture
def run(tmp_path, policy):
    """A run whose policy looks at nothing but the size of the callee."""
    names = [spec.name for spec in policy.normaliser.layout.features]
    kernel = np.zeros((policy.normaliser.shape[-1], 2), np.float32)
    kernel[len(names) + names.index("callee_basic_block_count"), 0] = 1
    layers = (Dense(kernel, np.zeros(2, np.float32)),)
    file.save(dataclasses.replace(policy, layers=layers), tmp_path / file.FILE_NAME)
    summary = dataclasses.asdict(Summary(problem="inlining", seed=0))
    (tmp_path / "run.json").write_text(json.dumps(summary))
    return tmp_path


def test_the_feature_that_decides_comes_first_and_reaches_the_report(cli, corpus, run):
    status, output, errors = cli("explain", "--data_path", corpus.path, "--policy_path", run)
    assert status == 0, errors
    features = json.loads((run / "explanation.json").read_text())["features"]
    names = [each["name"] for each in features]
    assert names == [line.split()[0] for line in output.splitlines()[1:-2]]
    # A few other features also tell whether the callee has just one block.
    foremost = [each["name"] for each in features if each["bits"] > features[0]["bits"] - 0.01]
    assert "callee_basic_block_count" in foremost and len(foremost) < 6
    assert features[0]["bits"] > 0.5 > 0.01 > features[-1]["bits"]
    assert "callee_basic_block_count" in (run / "report.html").read_text()


def test_the_default_heuristic_is_explained_without_its_own_label(cli, corpus):
    status, output, errors = cli("explain", "--data_path", corpus.path, "--policy_path", "default")
    assert status == 0, errors
    assert "cost_estimate" in "".join(output.splitlines()[1:4])
    assert "inlining_default" not in output


def test_someone_elses_file_is_left_alone(cli, corpus, run):
    (run / "explanation.json").write_text('{"mine": 1}')
    status, _, errors = cli("explain", "--data_path", corpus.path, "--policy_path", run)
    assert status == 2 and "explanation.json exists" in errors
    assert (run / "explanation.json").read_text() == '{"mine": 1}'


def test_explanation_version_1(run):
    stored = support.ROOT / "tests" / "data" / "formats" / "explanation_v1.json"
    explanation.check_replaceable(shutil.copy(stored, run / "explanation.json"))
    assert "callsite_height" in report.write(run).read_text()


class WideLine(toy_problems.Line):
    specs = (toy_problems.spec("y", 20), toy_problems.spec("x"))


class NoisyColumns(toy_problems.Columns):
    specs = (toy_problems.spec("y", 5), *toy_problems.Columns.specs)


@pytest.mark.parametrize(
    ("toy", "least", "most"), [(WideLine(), 2.5, 4), (NoisyColumns(), 0.25, 0.92)]
)
def test_continuous_and_masked_decisions_are_explained(toy, least, most):
    ranking, total = explanation.rank(toy.action, toy.demonstrations(), 0, Settings.from_gin())
    assert list(ranking) == ["x", "y"]
    assert total == pytest.approx(most, abs=0.01)
    assert ranking["x"] > least
    assert ranking["y"] < 0.03


def test_a_handful_of_decisions_is_refused():
    toy = toy_problems.Threshold()
    (episode,) = toy.demonstrations()
    few = dataclasses.replace(
        episode, observations=episode.observations[:5], actions=episode.actions[:5]
    )
    with pytest.raises(InputError, match="5 decisions are too few"):
        explanation.rank(toy.action, [few], 0, Settings.from_gin())
