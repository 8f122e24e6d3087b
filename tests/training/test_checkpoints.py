"""A learner resumes whole, from this release's state and from the first's, or it says why not.

Each file of tests/data/formats/learners_v1 was written by the first release. It holds a learner's
policy and state after two updates on a toy problem, and the weights that two more updates gave.
"""

import shutil

import numpy as np
import pytest

from compiler_rl.agents.perceptron import Perceptron
from compiler_rl.agents.variables import CheckpointMismatch
from compiler_rl.policy import file
from compiler_rl.storage import archive
from tests import support, toy_problems

FORMATS = support.ROOT / "tests" / "data" / "formats"
# What the first release's gin files amounted to, where today's differ.
FIRST_SETTINGS = {"inlining/dqn.gin": ("OffPolicy.kept_gap = 0.0", "DQNAgentConfig.epsilon = 0.1")}


class Sample:
    def __init__(self, name):
        path = FORMATS / "learners_v1" / f"{name}.npz"
        self._meta, arrays = archive.unpack(path.read_bytes(), path, "learner sample", 1)
        self.toy = getattr(toy_problems, self._meta["toy"])()
        self.policy = file.decode(arrays["policy"].tobytes(), path)
        self.state = archive.unnest("learner", arrays)
        self.later_weights = arrays["weights_two_updates_later"]

    def resumed(self, *bindings, policy=None, state=None):
        bindings = (
            *self._meta["bindings"],
            *FIRST_SETTINGS.get(self._meta["gin_file"], ()),
            *bindings,
        )
        learner = toy_problems.learner(self.toy, self._meta["gin_file"], *bindings)
        learner.start_from(policy or self.policy)
        learner.restore(state or self.state)
        return learner


def goes_on_as_the_first_release_did(sample):
    learner = sample.resumed()
    toy_problems.train(learner, sample.toy, 2, first=2)
    assert np.abs(sample.later_weights - sample.policy.weights()).max() > 1e-4
    np.testing.assert_allclose(learner.policy().weights(), sample.later_weights, rtol=0, atol=5e-6)
    return learner


@pytest.mark.parametrize("name", ["bc_max", "es"])
def test_a_learner_whose_update_has_changed_takes_up_version_1(name):
    sample = Sample(name)
    learner = sample.resumed()
    state = learner.state()
    # BC-Max keeps its decisions, but no longer the costs that it cannot compare.
    for key in sample.state.keys() - {"keys", "costs", "lengths"}:
        if not key.startswith("agent/"):
            np.testing.assert_array_equal(state[key], sample.state[key])

    toy_problems.train(learner, sample.toy, 2, first=2)

    assert learner.state()["updates"] == 4
    assert 0 < np.abs(learner.policy().weights() - sample.policy.weights()).max() < 0.2


def test_version_1_of_ppo_resumes():
    """test_train_locally.py resumes it from this release's checkpoints."""
    goes_on_as_the_first_release_did(Sample("ppo"))


@pytest.mark.parametrize("name", ["vpg", "dqn", "discrete_sac", "sac", "ddpg_her", "td3_dac"])
def test_version_1_resumes_and_so_does_the_named_state_that_follows(name):
    sample = Sample(name)
    first = goes_on_as_the_first_release_did(sample)
    saved, policy = archive.pack("test", 1, {}, first.state()), first.policy()
    assert not [key for key in first.state() if key.rpartition("/")[2].isdigit()]
    toy_problems.train(first, sample.toy, 3, first=4)

    _, state = archive.unpack(saved, "saved", "test", 1)
    second = sample.resumed(policy=policy, state=dict(reversed(state.items())))
    toy_problems.train(second, sample.toy, 3, first=4)
    assert not np.array_equal(first.policy().weights(), policy.weights())
    np.testing.assert_array_equal(second.policy().weights(), first.policy().weights())
    assert len(archive.pack("test", 1, {}, second.state())) == len(saved)


def test_a_learning_rate_can_be_changed_on_resuming():
    sample = Sample("vpg")
    learner = sample.resumed("VPGAgentConfig.learning_rate = 0.0")
    toy_problems.train(learner, sample.toy, 1)
    np.testing.assert_array_equal(learner.policy().weights(), sample.policy.weights())


def test_another_critic_and_missing_variables_are_refused():
    sample = Sample("ddpg_her")
    learner = sample.resumed("ActionValueNetwork.fc_layer_params = (8,)")

    def refusal(state):
        learner.restore(state)
        with pytest.raises(CheckpointMismatch) as caught:
            toy_problems.train(learner, sample.toy, 1)
        return str(caught.value)

    def without(prefix):
        return {key: value for key, value in sample.state.items() if not key.startswith(prefix)}

    assert "_critic_network._stack.0.kernel is float32[6, 4], not" in refusal(sample.state)
    assert "numbered variables, not" in refusal(without("agent/9"))
    assert "it lacks _" in refusal(without("agent/"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"_layers.0.bias": None}, r"it lacks _layers\.0\.bias$"),
        ({"_layers.5.bias": np.zeros(1)}, r"nothing here takes its _layers\.5\.bias$"),
        (
            {"_optimizer._momentums.of._layers.0.bias": np.zeros(3, np.float32)},
            r"is float32\[3\], not float32\[1, 1, 3\]$",
        ),
    ],
)
def test_a_state_that_does_not_fit_is_refused_by_name_and_changes_nothing(change, message):
    source, target = (Perceptron((2, 3, 1), [seed], 0.1) for seed in (0, 1))
    before = target.state()
    stored = {key: value for key, value in (source.state() | change).items() if value is not None}
    with pytest.raises(CheckpointMismatch, match=message):
        target.restore(stored)
    np.testing.assert_equal(target.state(), before)


def resume(cli, run, *bindings):
    settings = ("Batching.modules=1", "ActorDistributionNetwork.fc_layer_params=(4,)", *bindings)
    flags = [f"--data_path={FORMATS / 'corpus_v1'}", *(f"--gin_bindings={s}" for s in settings)]
    return cli("train_locally", "--root_dir", run, "--num_iterations=1", "--num_workers=1", *flags)


def test_the_earliest_checkpoint_is_held_to_its_excluded_features(cli, tmp_path):
    run = shutil.copytree(FORMATS / "run_v1", tmp_path / "run")
    status, _, stderr = resume(cli, run, "Features.exclude=()")
    assert status == 2 and "its Features.exclude is ['edge_count'], not []" in stderr


def test_version_2_resumes(cli, tmp_path):
    status, _, stderr = resume(cli, shutil.copytree(FORMATS / "run_v2", tmp_path / "run"))
    assert status == 0 and "after iteration 2" in stderr


def test_a_run_that_does_not_fit_is_named_and_left_as_it_was(cli, tmp_path):
    run = shutil.copytree(FORMATS / "run_v2", tmp_path / "run")
    (path,) = (run / "checkpoints").iterdir()
    meta, arrays = archive.unpack(path.read_bytes(), path, "compiler-rl checkpoint", 2)
    del arrays["state/learner/updates"]
    path.write_bytes(damaged := archive.pack(meta["format"], 2, meta, arrays))
    status, _, stderr = resume(cli, run)
    assert status == 2 and f"{run}. Its checkpoint lacks the entry 'updates'" in stderr
    assert [each.read_bytes() for each in (run / "checkpoints").iterdir()] == [damaged]
