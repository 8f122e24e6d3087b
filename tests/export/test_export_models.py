"""The exported models against the NumPy policy."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from numpy.lib.recfunctions import merge_arrays

from compiler_rl import export
from compiler_rl.policy import mlgo
from tests.export.routes import run_saved_model, run_tflite

pytestmark = pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")


def assert_routes_agree(case, rows):
    for run in (run_saved_model, run_tflite):
        case.assert_same_decisions(run(case.folder, case.policy.action.name, rows), rows)
    return case.policy.decide(rows)


def test_every_route_decides_alike_on_real_observations(each_export):
    rows = each_export.observations
    assert len(rows) >= (10_000 if each_export.policy.problem == "inlining" else 200)

    decisions = assert_routes_agree(each_export, rows)

    assert np.unique(decisions, return_counts=True)[1].max() < 0.8 * len(rows)


@pytest.mark.parametrize("kind", ["categorical", "masked-q-constants", "gaussian-logarithmic"])
def test_extreme_inputs_give_the_same_valid_decisions(exported, kind):
    case = exported(kind)
    rows = case.extreme_observations()

    decisions = assert_routes_agree(case, rows)

    if case.policy.action.mask:
        assert rows["mask"][np.arange(len(rows)), 0, decisions].all()


def test_the_only_allowed_column_is_chosen(exported):
    case = exported("masked-q-constants")
    rows = case.observations[:33].copy()
    rows["mask"][:, 0] = np.eye(33)

    assert assert_routes_agree(case, rows).tolist() == list(range(33))


def test_plain_tensorflow_loads_the_saved_model(exported, tmp_path):
    case = exported("categorical")
    rows = case.observations[::500]
    np.save(tmp_path / "rows.npy", rows)
    script = """
import sys
for name in ("tf_agents", "tensorflow_probability", "compiler_rl"):
    sys.modules[name] = None
import numpy as np, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
for row in np.load("rows.npy"):
    inputs = {name: tf.constant(row[name]) for name in row.dtype.names}
    print(model.signatures["action"](**inputs)["inlining_decision"].numpy()[0])
"""
    printed = subprocess.check_output([sys.executable, "-c", script, case.folder], cwd=tmp_path)

    assert list(map(int, printed.split())) == case.policy.decide(rows).tolist()


@pytest.mark.parametrize("kind", ["masked-q-constants", "squashed-constants"])
def test_the_selector_chooses_among_a_policys_models(exported, tmp_path, kind):
    case = exported(kind)
    count, rows = len(case.policy.constants), case.observations[:200]
    models = {"size": case.policy.constants, "stack": (-3.0,) * count}
    policy = dataclasses.replace(case.policy, models=models)
    export.export(policy, tmp_path / "both")
    selector = np.dtype([(mlgo.SELECTOR, np.uint64, (2,))])

    decisions = []
    for name, meant in (("size", "size"), ("stack", "stack"), ("unknown", "size")):
        chosen = np.array([(mlgo.selector_value(name),)] * len(rows), selector)
        inputs = merge_arrays([rows, chosen], flatten=True)
        one = dataclasses.replace(case, policy=policy.select(meant))
        for run in (run_saved_model, run_tflite):
            one.assert_same_decisions(run(tmp_path / "both", policy.action.name, inputs), rows)
        decisions.append(one.policy.decide(rows))
    assert not np.array_equal(decisions[0], decisions[1])
