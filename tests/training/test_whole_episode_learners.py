"""Evolution strategies and BC-Max know only an episode's cost, and still find the best policy."""

import dataclasses

import pytest

from tests import toy_problems


class Costed(toy_problems.Threshold):
    length = 16
    modules = 4

    def play(self, plays, seed):
        plays = [play for play in plays if play.policy]  # It has no heuristic.
        return [
            dataclasses.replace(
                episode,
                cost=self.costs(episode.observations, episode.actions).sum(),
                tag=play.tag,
                module=str(seed),
            )
            for play, episode in zip(plays, super().play(plays, seed), strict=True)
        ]


@pytest.mark.parametrize(("name", "iterations"), [("es", 150), ("bc_max", 40)])
def test_it_learns_from_costs_alone(name, iterations):
    toy = Costed()
    learner = toy_problems.learner(toy, f"inlining/{name}.gin", "BCMax.steps=10")
    assert toy.regret(learner.policy()) > 0.25

    toy_problems.train(learner, toy, iterations)

    assert toy.regret(learner.policy()) < 0.15
