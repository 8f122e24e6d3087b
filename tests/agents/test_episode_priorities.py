"""Replay that ranks whole episodes."""

import dataclasses

import pytest

from compiler_rl.errors import InputError
from tests import toy_problems
from tests.toy_problems import BRISK, Line


class Misled(Line):
    """Two modules in three reward the opposite answer, but there an action changes nothing else.

    In the third it changes the cost, and shows as y in the next observation.
    """

    modules = 6
    length = 16

    def __init__(self):
        self.played = 0

    def play(self, plays, seed):
        self.played += 1
        return super().play(plays, seed)

    def reward(self, episodes):
        if self.played % 3:
            mirrored = super().reward(
                [dataclasses.replace(e, actions=-e.actions) for e in episodes]
            )
            return [dataclasses.replace(e, actions=-e.actions, achieved=(1.0,)) for e in mirrored]
        return [self._telling(each) for each in super().reward(episodes)]

    def _telling(self, episode):
        observations = episode.observations.copy()
        observations["y"][1:, 0] = episode.actions[:-1]
        return dataclasses.replace(episode, observations=observations, achieved=(0.9,))


def regret(gin_file, *bindings):
    toy = Misled()
    noise = "DeterministicAgentConfig.noise = 0.4"
    learner = toy_problems.learner(toy, f"regalloc_priority/{gin_file}", *BRISK, noise, *bindings)
    toy_problems.train(learner, toy, 20)
    return toy.regret(learner.policy())


def test_an_agent_learns_from_the_episodes_that_rank_first():
    sharp = ("Replay.priority_exponent = 1", "Replay.correction_exponent = 0")
    assert regret("td3.gin") > 0.45
    assert regret("td3_energy.gin", *sharp) < 0.2
    assert regret("td3_information.gin", *sharp) < 0.2


def test_a_priority_that_could_have_no_effect_is_refused():
    with pytest.raises(InputError, match="priority_exponent is 0"):
        regret("td3_energy.gin", "Replay.priority_exponent = 0")
