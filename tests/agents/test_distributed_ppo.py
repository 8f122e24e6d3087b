import functools

import gin
import numpy as np
import pytest

from compiler_rl import configuration
from compiler_rl.agents import DistributedPPOAgentConfig, PPOAgentConfig, create_agent
from compiler_rl.agents.distributed_ppo import DistributedPPOAgent
from compiler_rl.agents.model import Blueprint, Model
from compiler_rl.errors import InputError
from compiler_rl.policy.interface import LOGITS
from compiler_rl.problems.episode import Episode
from compiler_rl.traces import trajectories
from compiler_rl.training.learners.on_policy import OnPolicy

TWO = ("CPU:0", "CPU:1")


def model_of(policy, **settings):
    return Model(Blueprint.of(policy), functools.partial(DistributedPPOAgentConfig, **settings), 0)


def lopsided_batch(model, episodes):
    """Four rows. The first two have other rewards than the last two, which have the padding."""
    random = np.random.default_rng(0)
    observations = random.choice(np.concatenate([each.observations for each in episodes]), 56)
    rewards = np.append(random.normal(40, 20, 32), random.normal(-3, 1, 24))
    episode = Episode(
        specs=episodes[0].specs,
        observations=observations,
        actions=random.integers(2, size=56),
        policy_info={LOGITS: np.zeros((56, 2), np.float32)},
        rewards=rewards.astype(np.float32),
    )
    return trajectories.to_rows(model.encoder.steps(episode), np.arange(56), 4, 16)


def test_it_builds_its_own_agent_with_its_own_defaults(policy):
    specs = Blueprint.of(policy).specs()
    agent = create_agent(DistributedPPOAgentConfig(**specs))
    assert isinstance(agent, DistributedPPOAgent)
    assert not isinstance(create_agent(PPOAgentConfig(**specs)), DistributedPPOAgent)
    adam = agent._optimizer.get_config()
    assert (adam["name"], adam["epsilon"]) == ("Adam", 1e-5)
    assert adam["learning_rate"] == pytest.approx(4e-4)
    assert (agent._importance_ratio_clipping, agent._entropy_regularization) == (0.2, 0.01)
    assert (agent._discount_factor, agent._gradient_clipping) == (1.0, 1.0)
    assert (agent._value_pred_loss_coef, agent._value_clipping) == (0, 0)
    assert not agent._value_net.trainable_weights


def test_two_replicas_make_the_same_update_as_one(policy, default_episodes):
    # Scaled up so that the gradient is clipped. Adam's moments show its size, as its steps do not.
    one, two = (model_of(policy, loss_scaling_factor=50, devices=each) for each in ((), TWO))
    assert (one.agent.replicas, two.agent.replicas) == (1, 2)
    two.start_from(one.policy())
    before, batch = one.policy().weights(), lopsided_batch(one, default_episodes)
    unscaled = model_of(policy).train(batch)

    losses = [[model.train(batch) for _ in range(3)] for model in (one, two)]
    assert losses[0][0] == pytest.approx(50 * unscaled, rel=1e-3)
    np.testing.assert_allclose(*losses, rtol=1e-4)
    assert np.abs(one.policy().weights() - before).max() > 1e-3
    np.testing.assert_allclose(two.policy().weights(), one.policy().weights(), atol=2e-6)
    for ours, theirs in zip(*(m.agent._optimizer.variables for m in (one, two)), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-3, atol=1e-6)
    assert two.agent.train_step_counter.numpy() == 3

    resumed = model_of(policy, loss_scaling_factor=50, devices=TWO)
    resumed.start_from(two.policy())
    resumed.restore(two.state())
    assert resumed.train(batch) == two.train(batch)
    np.testing.assert_array_equal(resumed.policy().weights(), two.policy().weights())


@pytest.mark.parametrize("problem", ["inlining", "regalloc_eviction", "regalloc_priority"])
def test_each_problem_has_a_gin_file(problem):
    configuration.load([f"{problem}/distributed_ppo.gin"], [])
    assert gin.get_bindings(OnPolicy)["agent_config"] is DistributedPPOAgentConfig


@pytest.mark.parametrize(
    "settings", [{"devices": ["GPU:77"]}, {"devices": "CPU:0"}, {"loss_scaling_factor": 0}]
)
def test_a_wrong_setting_is_named(policy, settings):
    with pytest.raises(InputError, match=f"DistributedPPOAgentConfig.{next(iter(settings))}"):
        model_of(policy, **settings)
