"""The learner that fits regrets, on moves whose worth is known."""

import dataclasses

import gin
import numpy as np
import pytest

from compiler_rl.agents.model import Blueprint
from compiler_rl.llvm import tensors
from compiler_rl.llvm.wire import TensorSpec
from compiler_rl.policy import regret
from compiler_rl.problems.episode import Episode
from compiler_rl.problems.inlining import Inlining
from compiler_rl.training.imitation import features
from compiler_rl.training.learner import Setup
from compiler_rl.training.learners.regret import Regret

SPECS = tuple(TensorSpec(name, "int64_t") for name in ("kind", "ir_heuristic", "ir_caller_bytes"))
# By kind of call, what inlining it may save. The first mostly loses, and pays all the same.
OUTCOMES = {0: [-4, -4, -4, 40], 1: [-30], 2: [-20, 22], 3: [6]}


def records(*rows):
    return tensors.to_records(
        SPECS, [np.array([(*row, 0)[:3] for row in rows], np.int64).tobytes()]
    )


def moves(outcomes, repeats):
    rows = [(k, h, saved) for k in outcomes for h in (0, 1) for saved in outcomes[k]] * repeats
    actions = np.arange(len(rows)) // (len(rows) // repeats) % 2
    return Episode(
        specs=SPECS,
        observations=records(*(row[:2] for row in rows)),
        actions=actions,
        rewards=np.float32([row[2] for row in rows] * (2 * actions - 1)),
        is_measured=True,
    )


def learner(**settings):
    sample = records(*((kind, kind % 2, 7000 * kind) for kind in OUTCOMES))
    episodes = [dataclasses.replace(moves({0: [1, 1]}, 1), observations=sample)]
    normaliser = features.fit_normaliser(Inlining.action, episodes, features.Features())
    return Regret(Setup(Blueprint("inlining", Inlining.action, normaliser), 0), **settings)


@pytest.fixture(scope="module")
def fitted():
    made = learner(caution=1.5, toll=0)
    assert not regret.is_scored_by(made.policy().metadata)
    for _ in range(4):
        made.update([moves(OUTCOMES, 200)])
    return made.policy()


def test_it_goes_by_the_mean_and_knows_what_a_try_is_worth(fitted):
    seen = records((0, 0), (1, 1), (3, 0))

    assert fitted.decide(seen).tolist() == [1, 0, 1] and regret.is_scored_by(fitted.metadata)
    expected = regret.expected(fitted.outputs(fitted.normaliser(seen)))
    assert expected[0] == pytest.approx([10, 1.5 * 3], rel=0.25) and expected[2, 1] < 0.2


def test_it_defers_to_the_heuristic_on_a_close_call(fitted):
    assert fitted.decide(records((2, 0), (2, 1))).tolist() == [0, 1]


@pytest.mark.parametrize(("share", "departs"), [(1, False), (0.1, True)])
def test_the_copies_of_a_template_share_the_toll(share, departs):
    made = learner()
    for _ in range(2):
        made.update([dataclasses.replace(moves({3: [1]}, 400), shares=share)])
    assert made.policy().decide(records((3, 0)))[0] == departs


def test_a_departure_must_be_worth_more_than_chance():
    made, sizes = learner(), (100, 20_000)
    rows = [(kind, 0, size) for kind in (0, 1) for size in sizes] * 400
    saved = [1 if kind else (60, -20)[n // 4 % 2] for n, (kind, _, _) in enumerate(rows)]
    tried = dataclasses.replace(
        moves(OUTCOMES, 1),
        observations=records(*rows),
        actions=np.ones(len(rows), np.int64),
        rewards=np.float32(saved),
    )

    for _ in range(3):
        made.update([tried])

    assert made.policy().decide(records(*rows[:3])).tolist() == [1, 0, 0]


@pytest.mark.parametrize(("prior_moves", "holds"), [(20_000, True), (0, False)])
def test_a_few_moves_do_not_undo_the_start(fitted, prior_moves, holds):
    made, unlucky = learner(prior_moves=prior_moves, toll=0), moves({3: [-20]}, 6)
    made.start_from(fitted)
    seen = dataclasses.replace(moves(OUTCOMES, 4), is_measured=False)

    for _ in range(12):
        made.update([seen, unlucky])

    assert made.policy().decide(records((3, 0))).item() == holds


def test_weight_decay_does_not_erase_the_start(fitted):
    gin.bind_parameter("RegretAgentConfig.weight_decay", 10.0)
    made = learner(prior_moves=0, toll=0)
    made.start_from(fitted)

    for _ in range(4):
        made.update([moves({3: [6]}, 500)])

    first, last = (each.layers[0].kernel for each in (fitted, made.policy()))
    assert np.linalg.norm(last - first) < 0.3 * np.linalg.norm(first)


def test_a_sample_for_the_normaliser_meets_every_question_of_a_series(monkeypatch):
    series = moves({0: [1]}, 2)
    monkeypatch.setattr(features, "_FITTING_BYTES", 6 * series.observations.nbytes)

    normaliser = features.fit_normaliser(Inlining.action, [series] * 8, features.Features())

    assert normaliser.gain[1] > 0
