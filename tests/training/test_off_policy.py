"""The off-policy learner, and the pieces that compose with it."""

import dataclasses
import math

import numpy as np
import pytest

from compiler_rl import agents
from compiler_rl.errors import InputError
from compiler_rl.policy.portable import Exploration
from compiler_rl.traces import files
from compiler_rl.training.imitation.cloning import Cloning
from compiler_rl.training.learner import Setup
from compiler_rl.training.objectives import Adversarial
from compiler_rl.training.replay.buffer import Replay
from compiler_rl.training.replay.demonstrations import Demonstrations
from compiler_rl.training.replay.steps import Steps
from compiler_rl.training.research import bonuses
from compiler_rl.training.research.hindsight import Hindsight
from tests import toy_problems
from tests.toy_problems import Line, Threshold

# isort: split
# These come after compiler_rl, which chooses the Keras that TF-Agents needs.
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step

CHOICE = BoundedTensorSpec((), tf.int64, 0, 1, "choice")
NUMBER = BoundedTensorSpec((), tf.float32, -4, 4, "number")
WITH_BONUS = ("Training.learner = @learners.WithBonus", "WithBonus.learner = @learners.OffPolicy")


def config(kind, action, **settings):
    observation = {name: tf.TensorSpec((), tf.int64, name) for name in ("a", "b")}
    step = time_step.time_step_spec(observation)
    return kind(time_step_spec=step, action_spec=action, **settings)


@pytest.mark.parametrize(
    ("kind", "action"),
    [
        (agents.DQNAgentConfig, CHOICE),
        (agents.VPGAgentConfig, CHOICE),
        (agents.SACAgentConfig, CHOICE),
        (agents.SACAgentConfig, NUMBER),
        (agents.DDPGAgentConfig, NUMBER),
        (agents.TD3fDAgentConfig, NUMBER),
    ],
)
def test_an_agent_acts_on_separate_features_without_any_binding(kind, action):
    def layer(spec):
        return tf.keras.layers.Lambda(lambda x: tf.cast(x, tf.float32)[..., None])

    agent = agents.create_agent(config(kind, action), layer)
    step = time_step.restart({"a": tf.constant([1, 2], tf.int64), "b": tf.zeros(2, tf.int64)}, 2)
    taken = agent.policy.action(step).action.numpy()
    assert taken.shape == (2,)
    assert np.all((action.minimum <= taken) & (taken <= action.maximum))


@pytest.mark.parametrize(
    ("gin_file", "toy", "bindings", "message"),
    [
        ("inlining/dqn.gin", Line(), (), "DQNAgentConfig needs a discrete action, but number"),
        ("regalloc_priority/ddpg.gin", Threshold(), (), "DDPGAgentConfig needs a continuous"),
        ("regalloc_priority/td3.gin", Threshold(), (), "TD3AgentConfig needs a continuous"),
        ("regalloc_priority/td3fd.gin", Threshold(), (), "TD3fDAgentConfig needs a continuous"),
        ("regalloc_priority/ddpg_her.gin", Threshold(), (), "Hindsight needs a continuous"),
        ("inlining/sac.gin", Threshold(), ["SACAgentConfig.target_entropy = 1"], "0 to 0.693"),
        ("inlining/dqn.gin", Threshold(), ["DQNAgentConfig.epsilon = 2"], "Config.epsilon is 2"),
        ("inlining/dac.gin", Threshold(), ["Demonstrations.traces = 'no'"], "no trace at no"),
        (
            "inlining/dqn.gin",
            Threshold(),
            ["OffPolicy.agent_config = @agents.VPGAgentConfig"],
            "VPGAgentConfig cannot learn from a replay buffer",
        ),
        (
            "inlining/ppo.gin",
            Threshold(),
            ["OnPolicy.agent_config = @agents.SACAgentConfig"],
            "SACAgentConfig learns from a replay buffer",
        ),
    ],
)
def test_a_mismatch_is_refused_by_name(gin_file, toy, bindings, message):
    with pytest.raises(InputError, match=message):
        toy_problems.learner(toy, gin_file, *bindings)


def test_sac_takes_its_entropies_from_the_action_spec():
    choice, number = (config(agents.SACAgentConfig, action) for action in (CHOICE, NUMBER))
    assert choice.maximum_entropy == math.log(2) == 4 * choice.target_entropy
    assert number.maximum_entropy == math.log(8)
    assert number.target_entropy == math.log(4) - 1


def test_the_return_limit_bounds_what_the_critic_is_told():
    def loss(limit):
        binding = f"DDPGAgentConfig.return_limit = {limit}"
        learner = toy_problems.learner(Line(), "regalloc_priority/ddpg.gin", binding)
        return toy_problems.train(learner, Line(), 1)["loss"]

    assert loss(0.01) < 0.2 < 0.7 < loss(10)  # Rewards arrive with a mean square of 1.


def test_the_discriminators_entropy_term_and_gradient_penalty_restrain_it():
    toy = Line()
    setup, random = Setup(toy.blueprint(), 0), np.random.default_rng(0)
    own, shown = (random_steps(random, np.full(500, each, np.float32)) for each in (-0.5, 0.5))

    def margin(entropy_weight, gradient_penalty):
        objective = Adversarial(setup, 100, entropy_weight, gradient_penalty)
        objective.update(own, shown, random)
        low, high = (objective.label(each, random).reward.mean() for each in (own, shown))
        return high - low

    assert margin(0, 0) > 10
    assert 0 < margin(2, 0) < 3
    assert margin(0, 10) == pytest.approx(1, abs=0.25)  # The actions lie 1 apart.


def test_the_actor_keeps_its_warm_start_while_the_critic_is_new():
    toy, bindings = Line(), ("Updates.actor_delay = 3", "DeterministicAgentConfig.noise = 0.3")
    learner = toy_problems.learner(
        toy, "regalloc_priority/ddpg.gin", *bindings, "DeterministicAgentConfig.noise_damping = 0.2"
    )
    assert learner.plays(0)[0].policy.exploration == Exploration(noise=0.3, noise_damping=0.2)
    assert learner.update([]) == {}
    before = learner.policy().weights()
    assert toy_problems.train(learner, toy, 1)["gradient_steps"] == 2
    np.testing.assert_array_equal(learner.policy().weights(), before)
    toy_problems.train(learner, toy, 1, first=1)
    assert not np.array_equal(learner.policy().weights(), before)


def test_the_action_penalty_pulls_the_actor_to_the_middle():
    toy, bindings = Line(), ("Updates.actor_delay = 0", "Updates.actor_rate = 3e-3")
    learner = toy_problems.learner(
        toy, "regalloc_priority/ddpg.gin", *bindings, "DDPGAgentConfig.action_penalty = 1000"
    )
    policy = learner.policy()
    learner.start_from(policy.with_weights(np.append(policy.weights()[:-1], 0.5)))
    observations = toy.observe(np.random.default_rng(0), 100)
    assert learner.policy().decide(observations).min() > 0.4
    toy_problems.train(learner, toy, 30)
    assert np.abs(learner.policy().decide(observations)).mean() < 0.15


def test_divergence_is_reported_as_a_loss_that_is_not_finite():
    toy = Threshold()
    bindings = ("Updates.critic_rate = 1e30", "OffPolicy.replay_ratio = 100")
    learner = toy_problems.learner(toy, "inlining/dqn.gin", *bindings)
    assert math.isnan(toy_problems.train(learner, toy, 1)["loss"])


def test_hindsight_relabels_whole_episodes_with_costs_that_were_achieved():
    toy = Line()
    setup, costs = Setup(toy.blueprint(), 0), np.linspace(0.5, 2, 400, dtype=np.float32)
    zeros = np.zeros(800, np.float32)
    steps = Steps(zeros[:, None], zeros, zeros, costs.repeat(2), np.tile([1, 0], 400))
    hindsight = Hindsight(setup, goal=0.9, relabelled=0.5)
    labelled = hindsight.label(steps, np.random.default_rng(0))
    inputs = labelled.observation[:, -1]
    goals = np.exp(inputs / hindsight.constants[0] * np.log(0.9))
    np.testing.assert_array_equal(inputs[::2], inputs[1::2])
    assert np.mean(inputs == hindsight.constants[0]) == pytest.approx(0.5, abs=0.07)
    assert np.isclose(goals, steps.cost).mean() == pytest.approx(0.25, abs=0.07)
    np.testing.assert_array_equal(labelled.reward == 0, steps.cost <= goals + 1e-5)


def test_demonstrations_come_from_a_trace_if_one_is_named(tmp_path):
    toy = Line()
    policy = toy_problems.learner(toy, "regalloc_priority/ddpg.gin").policy()
    (taught,) = toy.demonstrations()
    other = dataclasses.replace(taught, actions=-taught.actions)
    files.write(tmp_path / "trace", [other], toy.action)
    arguments = (policy, toy.demonstrations, 0, Cloning(), Replay())
    np.testing.assert_allclose(Demonstrations().load(*arguments).action, taught.actions)
    from_file = Demonstrations(str(tmp_path / "trace")).load(*arguments)
    np.testing.assert_allclose(from_file.action, other.actions)


def random_steps(random, actions):
    count = len(actions)
    observation = random.standard_normal((count, 4)).astype(np.float32)
    return Steps(observation, actions, np.zeros(count), np.zeros(count), np.arange(count)[::-1])


def test_novelty_favours_the_action_that_was_never_taken():
    random, bonus = np.random.default_rng(0), bonuses.Novelty(Setup(Threshold().blueprint(), 0))
    for _ in range(8):
        bonus.rewards(random_steps(random, np.zeros(500, int)), random)
    rewards = bonus.rewards(random_steps(random, np.arange(500) % 2), random)
    assert rewards[1::2].mean() > 2 * rewards[::2].mean()


def test_influence_favours_the_steps_whose_action_shows_in_the_next_observation():
    random, bonus = np.random.default_rng(0), bonuses.Influence(Setup(Threshold().blueprint(), 0))
    for _ in range(8):
        steps = random_steps(random, random.integers(2, size=2000))
        matters = steps.observation[:-1, 0] > 0
        steps.observation[1:, 1] = matters * (2 * steps.action[:-1] - 1)
        rewards = bonus.rewards(steps, random)[:-1]
    assert rewards[matters].mean() == pytest.approx(math.log(2), abs=0.1)
    assert rewards[~matters].mean() == pytest.approx(0, abs=0.1)


def test_a_bonus_makes_a_learner_explore_where_there_is_no_reward():
    class Flat(toy_problems.Unrewarded, Threshold):
        pass

    toy = Flat()
    learner = toy_problems.learner(toy, "inlining/dqn.gin", *WITH_BONUS)
    observations = toy.observe(np.random.default_rng(0), 1000)
    policy = learner.policy()
    learner.start_from(policy.with_weights(np.append(policy.weights()[:-2], [1, -1])))
    assert not learner.policy().decide(observations).any()
    toy_problems.train(learner, toy, 8)
    assert learner.name == "DQNAgentConfig + Novelty"
    assert learner.policy().decide(observations).mean() > 0.25
