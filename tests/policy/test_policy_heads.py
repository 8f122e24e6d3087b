"""Each head samples from the distribution that it reports to the learner."""

import dataclasses
import struct

import numpy as np
import pytest

from compiler_rl.errors import InputError
from compiler_rl.llvm.wire import Header, TensorSpec
from compiler_rl.policy.interface import LOC, LOGITS, SCALE, Action
from compiler_rl.policy.normaliser import Layout, Normaliser
from compiler_rl.policy.portable import Dense, Exploration, Head, PortablePolicy

X = TensorSpec("x", "float")
ZERO = struct.pack("f", 0)
STEPS = 2000


def constant_policy(head, outputs, **exploration):
    normaliser = Normaliser.fit(Layout((X,)), {"x": np.arange(9)})
    layer = Dense(np.zeros((2, len(outputs)), np.float32), np.array(outputs, np.float32))
    action = Action("a", choices=len(outputs) if head.is_discrete else 0)
    return PortablePolicy("p", action, normaliser, (layer,), head, (), Exploration(**exploration))


def play(policy, seed=0, observation=ZERO, steps=STEPS):
    actor = policy.actor(Header(policy.normaliser.layout.specs), seed)
    return np.array([actor.act(observation) for _ in range(steps)]), actor.policy_info()


def shares(actions, choices):
    return np.bincount(actions, minlength=choices) / len(actions)


def test_categorical():
    policy = constant_policy(Head.CATEGORICAL, np.log([0.1, 0.6, 0.3]))
    actions, info = play(policy)
    np.testing.assert_allclose(shares(actions, 3), [0.1, 0.6, 0.3], atol=0.03)
    np.testing.assert_allclose(np.exp(info[LOGITS]), [[0.1, 0.6, 0.3]] * STEPS, rtol=1e-5)
    assert (play(policy, steps=50)[0] == actions[:50]).all()
    assert (play(policy, seed=1, steps=50)[0] != actions[:50]).any()


def test_q_is_epsilon_greedy():
    actions, _ = play(constant_policy(Head.Q, [0, 0.01, 0], epsilon=0.3))
    np.testing.assert_allclose(shares(actions, 3), [0.1, 0.8, 0.1], atol=0.03)


def test_gaussian():
    actions, info = play(constant_policy(Head.GAUSSIAN, [0.5, 0]))
    assert (info[LOC][0], info[SCALE][0]) == pytest.approx((np.tanh(0.5), np.log(2)))
    assert (actions.mean(), actions.std()) == pytest.approx((np.tanh(0.5), np.log(2)), abs=0.04)


def test_squashed():
    raw = np.arctanh(play(constant_policy(Head.SQUASHED, [0.5, -1]))[0])
    assert (raw.mean(), raw.std()) == pytest.approx((0.5, np.exp(-1)), abs=0.03)


@pytest.mark.parametrize("damping", [1, 0.2])
def test_deterministic_noise_lingers_unless_damped(damping):
    actions, _ = play(constant_policy(Head.DETERMINISTIC, [0], noise=0.1, noise_damping=damping))
    steps = actions[1:] - (1 - damping) * actions[:-1]
    assert steps.std() == pytest.approx(0.1, abs=0.01)
    assert np.corrcoef(actions[1:], actions[:-1])[0, 1] == pytest.approx(1 - damping, abs=0.06)


@pytest.mark.parametrize("head", Head)
def test_without_a_seed_every_head_is_greedy(head):
    outputs = [0.5] if head == Head.DETERMINISTIC else [0.5, 0.6]
    actions, info = play(constant_policy(head, outputs, epsilon=1, noise=1), seed=None, steps=20)
    np.testing.assert_allclose(actions, 1 if head.is_discrete else np.tanh(0.5), rtol=1e-6)
    assert info == {}


@pytest.mark.parametrize("head", [Head.CATEGORICAL, Head.Q])
def test_a_masked_column_is_never_chosen(head):
    layout = Layout((TensorSpec("c", "float", (3,)),), TensorSpec("mask", "int64_t", (3,)))
    normaliser = Normaliser.fit(layout, {"c": np.arange(3), "mask": np.ones(3)})
    prefers_large = Dense(np.array([[1], [0], [0]], np.float32), np.zeros(1, np.float32))
    action = Action("a", choices=3, mask="mask")
    policy = PortablePolicy("p", action, normaliser, (prefers_large,), head, (), Exploration(0.5))
    observation = struct.pack("=3f3q", 0, 9, 1, 1, 0, 1)

    assert set(play(policy, 0, observation, 200)[0]) == {0, 2}
    assert set(play(policy, None, observation, 1)[0]) == {2}


def test_a_logarithmic_action_spans_its_range():
    action = Action("a", low=1, high=10_000, logarithmic=True)
    units = np.array([-1, 0, 1])
    np.testing.assert_allclose(action.from_unit(units), [1, 100, 10_000], rtol=1e-5)
    np.testing.assert_allclose(action.to_unit(action.from_unit(units)), units, atol=1e-5)


@pytest.mark.parametrize("change", [{"name": "y"}, {"shape": (2,)}])
def test_a_feature_that_the_compiler_lacks_is_named(change):
    with pytest.raises(InputError, match=r"not supplied: x\[1\]"):
        constant_policy(Head.Q, [0, 1]).actor(Header((dataclasses.replace(X, **change),)))
