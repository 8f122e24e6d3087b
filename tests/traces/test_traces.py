import csv
import dataclasses
import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_rl.agents import BCAgentConfig, PPOAgentConfig
from compiler_rl.agents.model import Blueprint, Model
from compiler_rl.collect.collector import Request
from compiler_rl.errors import InputError
from compiler_rl.llvm import tensors
from compiler_rl.llvm.wire import TensorSpec
from compiler_rl.policy.interface import LOC, LOGITS, SCALE, Action
from compiler_rl.problems.episode import Episode, Play
from compiler_rl.problems.inlining import Inlining
from compiler_rl.traces import example, files, trajectories
from tests import support

ACTION = Inlining.action

import tensorflow as tf  # noqa: E402  (After compiler_rl has chosen legacy Keras.)
from tf_agents.specs import BoundedTensorSpec  # noqa: E402
from tf_agents.trajectories import time_step  # noqa: E402


def assert_same(left, right):
    assert left.specs == right.specs
    assert left.observations.tobytes() == right.observations.tobytes()
    assert np.array_equal(left.actions, right.actions)
    assert np.array_equal(left.rewards, right.rewards)
    assert left.policy_info.keys() == right.policy_info.keys()
    assert all(np.array_equal(left.policy_info[k], v) for k, v in right.policy_info.items())
    assert (left.id, left.module, left.cost) == (right.id, right.module, right.cost)


@st.composite
def episodes(draw):
    kinds = st.sampled_from(["int64_t", "float", "int32_t", "uint64_t", "uint8_t"])
    shapes = st.sampled_from([(1,), (3,), (1, 33), (2, 2)])
    layout = draw(st.lists(st.tuples(kinds, shapes), min_size=1, max_size=4))
    specs = tuple(TensorSpec(f"f{index}", *each) for index, each in enumerate(layout))
    steps, random = draw(st.integers(1, 5)), np.random.default_rng(draw(st.integers(0, 99)))
    observations = np.zeros(steps, tensors.record_type(specs))
    for spec in specs:
        column = observations[spec.name]
        if spec.type == "float":
            column[:] = random.choice([0.1, -3e30, np.inf, np.nan], column.shape)
        else:
            limits = np.iinfo(column.dtype)
            column[:] = random.integers(limits.min, limits.max, column.shape, column.dtype)
    numbers = random.normal(size=(4, steps)).astype(np.float32)
    discrete = draw(st.booleans())
    return Episode(
        specs=specs,
        observations=observations,
        actions=random.integers(2, size=steps) if discrete else numbers[0],
        rewards=numbers[1],
        policy_info={LOGITS: numbers[2:].T} if discrete else {LOC: numbers[2], SCALE: numbers[3]},
        module=draw(st.text()),
        context=draw(st.text()),
        cost=draw(st.floats(0, 1e9)),
    )


@settings(derandomize=True, deadline=None, max_examples=60)
@given(episodes())
def test_an_episode_survives_the_round_trip(episode):
    data = example.encode(episode, "action").SerializeToString()
    assert_same(example.decode(tf.train.SequenceExample.FromString(data), "action"), episode)


@pytest.fixture(scope="module")
def sampled(corpus, collector, policy):
    reward = collector.problem.reward([corpus], collector)
    plays = [Play(policy=policy, seed=seed) for seed in range(3)]
    results = collector.stream(Request(corpus, name, plays) for name in corpus.modules)
    return [episode for result in results for episode in reward.assign(result)]


def test_a_ppo_update_from_a_file_equals_the_update_from_arrays(tmp_path, sampled, policy):
    files.write(tmp_path / "trace", sampled, ACTION)
    count = sum(map(len, sampled))
    length = count // 4 + 1
    from_file, from_arrays = (Model(Blueprint.of(policy), PPOAgentConfig, seed=1) for _ in range(2))
    before = from_file.policy()

    (batch,) = trajectories.dataset(
        [tmp_path / "trace"], from_file.config, batch_size=4, sequence_length=length, policy=before
    )
    from_file.train(batch)
    steps = trajectories.concatenate([from_arrays.encoder.steps(each) for each in sampled])
    from_arrays.train(trajectories.to_rows(steps, np.arange(count), 4, length))

    assert not np.array_equal(from_file.policy().weights(), before.weights())
    assert np.array_equal(from_file.policy().weights(), from_arrays.policy().weights())


@pytest.mark.parametrize("chosen", [slice(None), slice(1, None, 3), slice(-1, None)])
def test_joined_steps_equal_those_of_each_episode(sampled, policy, chosen, monkeypatch):
    encoder = trajectories.Encoder(PPOAgentConfig(**Blueprint.of(policy).specs()), policy)
    specs = sampled[1].specs[::-1]  # Another compiler may order the features differently.
    reordered = np.zeros(len(sampled[1]), tensors.record_type(specs))
    for spec in specs:
        reordered[spec.name] = sampled[1].observations[spec.name]
    other = dataclasses.replace(sampled[1], specs=specs, observations=reordered)
    parts = [(each, np.arange(len(each))[chosen]) for each in (sampled[0], other, *sampled[2:])]
    expected = trajectories.concatenate([encoder.steps(*part) for part in parts])

    monkeypatch.setattr(trajectories, "_BLOCK_BYTES", 500)
    np.testing.assert_equal(encoder.joined_steps(parts), expected)


def test_a_trace_of_mlgos_bc_max_has_its_size_as_the_cost():
    record = tf.train.SequenceExample()
    lists = record.feature_lists.feature_list
    for step in range(3):
        for name, value in (("callee_users", step + 5), ("action", step % 2), ("label", 2)):
            lists[name].feature.add().int64_list.value.append(value)
        lists["reward"].feature.add().float_list.value.append(1234)
        lists["module_name"].feature.add().bytes_list.value.append(b"lib/a.o")

    episode = example.decode(record, ACTION.name)

    assert (episode.module, episode.cost) == ("lib/a.o", 1234)
    assert (episode.actions.tolist(), episode.rewards.tolist()) == ([0, 1, 0], [0, 0, 0])
    assert episode.observations.dtype.names == ("callee_users",)


def test_an_mlgo_trace_of_short_continuous_episodes_is_batched_whole(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "trace")) as writer:
        for start in range(0, 10, 2):
            record = tf.train.SequenceExample()
            lists = record.feature_lists.feature_list
            for step in (start, start + 1):
                lists["li_size"].feature.add().int64_list.value.append(step)
                for name, factor in (("priority", 0.1), ("reward", 2), (LOC, 3), (SCALE, 4)):
                    lists[name].feature.add().float_list.value.append(step * factor)
            writer.write(record.SerializeToString())
    config = PPOAgentConfig(
        time_step_spec=time_step.time_step_spec({"li_size": tf.TensorSpec((), tf.int64)}),
        action_spec=BoundedTensorSpec((), tf.float32, 0, 1, "priority"),
    )

    batches = trajectories.dataset([tmp_path / "trace"], config, batch_size=2, sequence_length=2)

    whole = trajectories.concatenate(list(batches.as_numpy_iterator()))
    real = trajectories.take(whole, np.asarray(~whole.is_boundary()))
    assert whole.reward.shape == (6, 3)
    assert real.observation["li_size"].tolist() == list(range(10))
    assert np.asarray(real.is_first()).tolist() == [True, False] * 5
    assert real.policy_info["dist_params"]["loc"].tolist() == list(range(0, 30, 3))
    assert real.policy_info["dist_params"]["scale"].tolist() == list(range(0, 40, 4))


def test_ppo_refuses_a_trace_without_logits_and_bc_takes_it(tmp_path, default_episodes, policy):
    files.write(tmp_path / "trace", default_episodes, ACTION)
    specs = Blueprint.of(policy).specs()
    shape = {"batch_size": 1, "sequence_length": 8, "policy": policy}
    batches = trajectories.dataset([tmp_path / "trace"], BCAgentConfig(**specs), **shape)
    assert next(iter(batches)).action[0, :8].numpy().tolist() == [*default_episodes[0].actions[:8]]
    with pytest.raises(InputError, match=LOGITS):
        trajectories.dataset([tmp_path / "trace"], PPOAgentConfig(**specs), **shape)


@pytest.mark.parametrize("name", ["shards", "shards/t-*", "shards/t@2"])
def test_shards_may_be_compressed(tmp_path, sampled, name):
    first, second = (tmp_path / "shards" / f"t-0000{index}-of-00002" for index in (0, 1))
    files.write(first, sampled[:5], ACTION)
    files.write(second, sampled[5:], ACTION)
    second.write_bytes(gzip.compress(second.read_bytes()))
    for read, written in zip(files.read([tmp_path / name], ACTION.name), sampled, strict=True):
        assert_same(read, written)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-50], "Cannot read record 12 .* damaged"),
        (lambda data: data[:-50] + b"\xff" + data[-49:], "Cannot read record 12 .* damaged"),
        (lambda data: b"plain text, and long enough", "not a TFRecord"),
    ],
)
def test_a_damaged_trace_is_named(tmp_path, sampled, damage, message):
    path = tmp_path / "trace"
    files.write(path, sampled, ACTION)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        list(files.read([path], ACTION.name))


def test_a_trace_of_another_problem_is_refused(tmp_path, sampled):
    files.write(tmp_path / "trace", sampled, Action("priority"))
    with pytest.raises(InputError, match="another --problem"):
        list(files.read([tmp_path / "trace"], ACTION.name))


def test_the_stored_sample_still_opens():
    (episode,) = files.read([support.ROOT / "tests/data/formats/trace_v1.tfrecord"], ACTION.name)
    assert (episode.module, len(episode), len(episode.specs)) == ("shapes/gaps.cpp", 3, 38)
    assert episode.policy_info[LOGITS].shape == (3, 2)


def test_collect_traces_filters_samples_and_tabulates(tmp_path, cli, corpus, policy_path):
    trace, table = tmp_path / "trace.gz", tmp_path / "table.csv"
    common = ("collect_traces", "--data_path", corpus.path, "--output_path", trace)

    def modules(*flags):
        assert cli(*common, *flags)[0] == 0
        return [episode.module for episode in files.read([trace], ACTION.name)]

    assert len(modules("--sampling_rate", 0.5)) == 2
    assert modules("--module_filter", "a", "--key_filter", "walk") == ["shapes/walk.cpp"]
    assert len(modules("--policy_path", policy_path, "--output_performance_path", table)) == 4

    rows = list(csv.DictReader(table.read_text().splitlines()))
    for row, episode in zip(rows, files.read([trace], ACTION.name), strict=True):
        assert int(row["decisions"]) == len(episode) == len(episode.policy_info[LOGITS])
        assert 0 < float(row["default_cost"]) != float(row["policy_cost"])
        assert (episode.policy_info[LOGITS].argmax(axis=1) != episode.actions).any()
        assert episode.rewards.any()


def test_collect_traces_keeps_a_file_that_is_not_a_trace(tmp_path, cli, corpus):
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    status, _, stderr = cli("collect_traces", "--data_path", corpus.path, "--output_path", notes)
    assert (status, notes.read_text()) == (2, "mine")
    assert "is not a trace" in stderr
