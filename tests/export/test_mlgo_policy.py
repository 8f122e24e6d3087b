"""Policies saved as MLGO saves them: by TF-Agents' PolicySaver, then converted to TFLite."""

import json
import pickle
import shlex
import shutil
import sys

import numpy as np
import pytest

from compiler_rl import export  # noqa: F401 - sets TensorFlow up.
from compiler_rl.collect.collector import Request
from compiler_rl.errors import InputError
from compiler_rl.llvm.wire import Header
from compiler_rl.policy import buckets, locate
from compiler_rl.policy.normaliser import Layout, Normaliser
from compiler_rl.problems.episode import Play
from tests import support
from tests.export import routes

# isort: off
import tensorflow as tf
from tf_agents.policies import policy_saver, tf_policy
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import policy_step, time_step_spec

FEATURES = ("callee_basic_block_count", "callee_users", "inlining_default", "long_gone")


class SmallCallees(tf_policy.TFPolicy):
    """Like MLGO's networks, it bucketises features and replaces some inputs with zeros."""

    def __init__(self, discarded):
        specs = {name: tf.TensorSpec((), tf.int64, name) for name in FEATURES}
        steps = time_step_spec(specs, tf.TensorSpec((), tf.float32, "reward"))
        super().__init__(
            steps, tensor_spec.BoundedTensorSpec((), tf.int64, 0, 1, "inlining_decision")
        )
        self._discarded = discarded

    def _action(self, time_step, policy_state, seed):
        ranks = [
            tf.zeros_like(values, tf.int32)
            if name in self._discarded
            else tf.raw_ops.Bucketize(input=values, boundaries=[2.0, 3.0, 4.0])
            for name, values in time_step.observation.items()
        ]
        return policy_step.PolicyStep(tf.cast(sum(ranks) < 2, tf.int64), policy_state)


def small_callees(rows):
    ranks = sum(np.clip(rows[name][:, 0] - 1, 0, 3) for name in FEATURES[:2])
    return (ranks < 2).astype(np.int64)


class Combined(tf_policy.TFPolicy):
    """Inlines everything under the name "eager", and nothing under any other."""

    EAGER = (0xE6AB2505FB05855F, 0xCAB42CA22045155B)  # Its MD5 sum, as LLVM's two halves.

    def __init__(self):
        specs = {"model_selector": tf.TensorSpec((2,), tf.uint64, "model_selector")}
        steps = time_step_spec(specs, tf.TensorSpec((), tf.float32, "reward"))
        super().__init__(
            steps, tensor_spec.BoundedTensorSpec((), tf.int64, 0, 1, "inlining_decision")
        )

    def _action(self, time_step, policy_state, seed):
        selector = tf.bitcast(time_step.observation["model_selector"], tf.int64)
        is_eager = tf.reduce_all(selector == np.uint64(self.EAGER).view(np.int64), axis=1)
        return policy_step.PolicyStep(tf.cast(is_eager, tf.int64), policy_state)


def save_as_mlgo(folder, discarded=FEATURES[2:], policy=None):
    saver = policy_saver.PolicySaver(
        policy or SmallCallees(discarded), batch_size=1, use_nest_path_signatures=False
    )
    saver.save(str(folder))
    model = tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert()
    (folder / "model.tflite").write_bytes(model)
    decision = tf.saved_model.load(str(folder)).signatures["action"].outputs[0].op.inputs[0]
    spec = {"name": decision.op.name, "port": 0, "type": "int64_t", "shape": [1]}
    outputs = [{"logging_name": "inlining_decision", "tensor_spec": spec}]
    (folder / "output_spec.json").write_text(json.dumps(outputs))
    return folder


@pytest.fixture(scope="module")
def saved_policy(tmp_path_factory):
    return save_as_mlgo(tmp_path_factory.mktemp("saved_policy"))


def test_workers_follow_the_model(saved_policy, corpus, collector):
    play = Play(policy=locate.load(saved_policy, "inlining"))

    (rollout,) = collector.submit(Request(corpus, "hull.cpp", [play])).result().rollouts

    (episode,) = rollout.episodes
    assert set(episode.actions) == {0, 1}
    assert np.array_equal(episode.actions, small_callees(episode.observations))


def test_evaluate_takes_it(cli, saved_policy, corpus, tmp_path):
    flags = ("--data_path", corpus.path, "--json", tmp_path / "result.json", "--num_workers", 1)

    status, _, _ = cli("evaluate", "--policy_path", saved_policy, *flags)

    (score,) = json.loads((tmp_path / "result.json").read_text())["programs"]
    assert (status, score["failed_modules"]) == (0, [])
    assert score["policy_bytes"] != score["default_bytes"]


def test_the_launcher_takes_it(saved_policy, clang, corpus, collector, tmp_path):
    play = Play(policy=locate.load(saved_policy), keep_object=True)
    (rollout,) = collector.submit(Request(corpus, "hull.cpp", [play])).result().rollouts

    assert routes.launch(saved_policy, clang, tmp_path / "hull.o") == support.unmarked(
        rollout.object
    )


@pytest.mark.parametrize("kind", ["masked-q-constants", "gaussian-logarithmic"])
def test_register_allocation_models_run_too(exported, observed, tmp_path, kind):
    case = exported(kind)
    for name in ("model.tflite", "output_spec.json"):
        shutil.copy(case.folder / name, tmp_path)
    specs, rows = observed[case.policy.problem]

    policy = pickle.loads(pickle.dumps(locate.load(tmp_path, case.policy.problem)))

    actor = policy.actor(Header(specs))
    found = [actor.act(row.tobytes()) for row in rows[:100]]
    assert found == pytest.approx(case.policy.decide(rows[:100]), rel=1e-4)


def test_a_feature_that_the_model_reads_must_be_supplied(saved_policy, default_episodes):
    specs = tuple(spec for spec in default_episodes[0].specs if spec.name != "callee_users")

    with pytest.raises(InputError, match=r"not supplied: callee_users\[1\]\."):
        locate.load(saved_policy).actor(Header(specs))


def test_a_selector_chooses_among_combined_models(saved_policy, clang, corpus, collector, tmp_path):
    folder = save_as_mlgo(tmp_path / "both", policy=Combined())
    plays = [Play(policy=locate.load(f"{folder}@{n}"), keep_object=True) for n in ("eager", "lazy")]

    eager, lazy = collector.submit(Request(corpus, "hull.cpp", plays)).result().rollouts

    assert eager.episodes[0].actions.all() and not lazy.episodes[0].actions.any()
    assert routes.launch(f"{folder}@eager", clang, tmp_path / "hull.o") == support.unmarked(
        eager.object
    )
    with pytest.raises(InputError, match=r"several models.*@NAME"):
        locate.load(folder)
    with pytest.raises(InputError, match="Leave out @eager"):
        locate.load(f"{saved_policy}@eager")


def test_a_saved_model_alone_gets_a_command_that_converts_it(saved_policy, tmp_path, monkeypatch):
    folder = shutil.copytree(saved_policy, tmp_path / "it's mine")
    (folder / "model.tflite").unlink()
    with pytest.raises(InputError, match=r"no model\.tflite") as refusal:
        locate.load(folder)

    _, _, script, *arguments = shlex.split(str(refusal.value).splitlines()[-1])
    monkeypatch.setattr(sys, "argv", ["-c", *arguments])
    exec(script)

    assert locate.load(folder).features == locate.load(saved_policy).features


def test_a_model_that_reads_the_default_decision_is_refused(tmp_path):
    with pytest.raises(InputError, match="computes with inlining_default"):
        locate.load(save_as_mlgo(tmp_path, discarded=["long_gone"]))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.tflite", lambda data: data[:200], "not a model that LLVM could run"),
        ("model.tflite", lambda data: b"", "not a model that LLVM could run"),
        ("output_spec.json", lambda data: b"[]", "does not start with a decision"),
        ("output_spec.json", lambda data: data.replace(b"Call", b"X"), "has no such output"),
    ],
)
def test_a_damaged_file_is_named(saved_policy, tmp_path, name, damage, message):
    folder = shutil.copytree(saved_policy, tmp_path / "copy")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))

    with pytest.raises(InputError, match=f"{name}.* {message}"):
        locate.load(folder)


def test_a_missing_runtime_says_what_to_install(saved_policy, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)

    with pytest.raises(InputError, match="pip install ai-edge-litert"):
        locate.load(saved_policy)


def test_buckets_replace_the_fitted_quantiles(tmp_path, default_episodes):
    (tmp_path / "callee_users.buckets").write_text("1000.0\r\n" * 500 + "2e3\n" * 499 + "\n")
    (tmp_path / "long_gone.buckets").write_text("1\n")
    episode = default_episodes[0]

    normaliser = Normaliser.fit(Layout(episode.specs), episode.observations, buckets.load(tmp_path))

    channel = [spec.name for spec in episode.specs].index("callee_users")
    assert set(normaliser.knots[channel]) == {1000, 2000}


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "not a folder of"), ("", "is empty"), ("1\nnan\n", ":2 is"), ("1,2\n", ":1 is")],
)
def test_bad_buckets_are_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.buckets").write_text(content)

    with pytest.raises(InputError, match=f"{tmp_path}.*{message}"):
        buckets.load(tmp_path)
