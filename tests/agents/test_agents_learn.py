"""Each agent finds the known best policy of a small problem, starting from an untrained network."""

import numpy as np
import pytest

from tests import toy_problems
from tests.toy_problems import BRISK, Columns, Line, Needle, Postponed, Threshold, Toy, Unrewarded


class ShownThreshold(Unrewarded, Threshold):
    pass


class ShownLine(Unrewarded, Line):
    pass


class MirroredColumns(Columns):
    """Choose the greatest x: the untrained network of this gin file happens to choose the least."""

    def costs(self, observations, actions):
        mirrored = observations.copy()
        mirrored["x"] *= -1
        return super().costs(mirrored, actions)


class PostponedThreshold(Postponed, Threshold):
    pass


class PostponedLine(Postponed, Line):
    pass


def regrets(gin_file, toy, iterations, *bindings):
    """Before and after training."""
    learner = toy_problems.learner(toy, gin_file, *BRISK, *bindings)
    before = toy.regret(learner.policy())
    toy_problems.train(learner, toy, iterations)
    return before, toy.regret(learner.policy())


@pytest.mark.parametrize(
    ("gin_file", "toy", "limit"),
    [
        ("inlining/ppo.gin", Threshold(), 0.08),
        ("regalloc_eviction/ppo.gin", MirroredColumns(), 0.02),
        ("regalloc_priority/ppo.gin", Line(), 0.08),
        ("regalloc_priority/vpg.gin", Line(), 0.08),
        ("inlining/dqn.gin", Threshold(), 0.08),
        ("inlining/dqn.gin", Columns(), 0.02),
        ("inlining/vpg.gin", Threshold(), 0.08),
        ("inlining/sac.gin", Threshold(), 0.08),
        ("inlining/sac.gin", Columns(), 0.02),
        ("inlining/dac.gin", ShownThreshold(), 0.08),
        ("regalloc_priority/sac.gin", Line(), 0.08),
        ("regalloc_priority/ddpg.gin", Line(), 0.08),
        ("regalloc_priority/td3.gin", Line(), 0.08),
        ("regalloc_priority/td3fd.gin", Line(), 0.08),
        ("regalloc_priority/dac.gin", ShownLine(), 0.08),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, Toy) else None,
)
def test_agent_finds_the_best_policy(gin_file, toy, limit):
    before, after = regrets(gin_file, toy, 30)
    assert before > 3 * limit
    assert after < limit


def test_vpg_learns_with_shared_layers_and_keeps_a_fixed_deviation():
    toy = Line()
    bindings = ("VPGAgentConfig.share_layers = True", "VPGAgentConfig.learn_deviation = False")
    learner = toy_problems.learner(toy, "regalloc_priority/vpg.gin", *BRISK, *bindings)
    before = learner.policy()
    toy_problems.train(learner, toy, 30)
    assert toy.regret(learner.policy()) < 0.08 < toy.regret(before) / 3
    assert learner.policy().layers[-1].bias[1] == before.layers[-1].bias[1]


def test_dqn_sums_later_rewards_if_they_are_discounted():
    class Delayed(Threshold):
        """A step's reward comes with the step after it."""

        def reward(self, episodes):
            episodes = super().reward(episodes)
            for each in episodes:
                each.rewards[:] = np.append(0, each.rewards[:-1])
            return episodes

    bindings = ("Replay.discount = 0.7", "Replay.n_step = 2", "Replay.priority_exponent = 0.5")
    before, after = regrets("inlining/dqn.gin", Delayed(), 40, *bindings)
    assert after < 0.15 < before / 3


@pytest.mark.parametrize(
    ("gin_file", "toy"),
    [
        ("inlining/sac.gin", PostponedThreshold()),
        ("regalloc_priority/sac.gin", PostponedLine()),
        ("regalloc_priority/ddpg.gin", PostponedLine()),
        ("regalloc_priority/td3.gin", PostponedLine()),
    ],
    ids=["discrete_sac", "sac", "ddpg", "td3"],
)
def test_a_critic_bootstraps_from_targets_that_follow_it(gin_file, toy):
    bindings = ("Replay.discount = 0.9", "OffPolicy.replay_ratio = 16", "Updates.actor_delay = 50")
    _, following = regrets(gin_file, toy, 30, *bindings, "Updates.target_tau = 0.1")
    _, frozen = regrets(gin_file, toy, 30, *bindings, "Updates.target_tau = 0")
    assert following < 0.12 < frozen / 2


def test_the_q_filter_passes_some_demonstrations_once_the_critic_has_preferences():
    def weights(cloning_weight):
        binding = f"TD3fDAgentConfig.cloning_weight = {cloning_weight}"
        learner = toy_problems.learner(Line(), "regalloc_priority/td3fd.gin", *BRISK, binding)
        toy_problems.train(learner, Line(), 5)
        return learner.policy().weights()

    assert not np.array_equal(weights(10), weights(0))


def test_td3fd_learns_from_demonstrations_alone_unless_the_critic_filters_them_out():
    # A discount makes the buffer keep unrewarded steps. The critic stays 0, and prefers nothing.
    arguments = ("regalloc_priority/td3fd.gin", ShownLine(), 15, "Replay.discount = 0.1")
    before, filtered = regrets(*arguments)
    _, unfiltered = regrets(*arguments, "TD3fDAgentConfig.q_filter = False")
    assert filtered == before
    assert unfiltered < before / 5


def test_dac_keeps_to_what_an_erratic_teacher_does_most():
    class Erratic(ShownThreshold):
        def demonstrations(self):
            (episode,) = super().demonstrations()
            episode.actions[::4] ^= 1
            return [episode]

    def worst_late_regret(*bindings):
        toy = Erratic()
        learner = toy_problems.learner(toy, "inlining/dac.gin", *BRISK, *bindings)
        toy_problems.train(learner, toy, 10)
        found = []
        for first in range(10, 20):
            toy_problems.train(learner, toy, 1, first)
            found.append(toy.regret(learner.policy()))
        return max(found)

    assert worst_late_regret() < 0.15 < worst_late_regret("Adversarial.random_share = 0") / 2


def test_hindsight_finds_what_plain_ddpg_does_not():
    budget = (Needle(), 50, "OffPolicy.replay_ratio = 16")
    _, plain = regrets("regalloc_priority/ddpg.gin", *budget)
    _, hindsight = regrets("regalloc_priority/ddpg_her.gin", *budget)
    # The same goal and sparse reward, without the relabelling.
    _, ablated = regrets("regalloc_priority/ddpg_her.gin", *budget, "Hindsight.relabelled = 0")
    assert hindsight < 0.15
    assert min(plain, ablated) > 0.45


def test_sac_tunes_its_temperature_to_the_target_entropy():
    toy = Threshold()
    # With a discount every step is stored, so the target holds over all observations.
    bindings = ("Replay.discount = 0.01", "OffPolicy.replay_ratio = 24")
    learner = toy_problems.learner(
        toy, "inlining/sac.gin", *BRISK, *bindings, "SACAgentConfig.target_entropy = 0.5"
    )
    toy_problems.train(learner, toy, 40)
    policy = learner.policy()
    logits = policy.outputs(policy.normaliser(toy.observe(np.random.default_rng(0), 1000)))
    logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    assert -(np.exp(logs) * logs).sum(axis=1).mean() == pytest.approx(0.5, abs=0.08)
