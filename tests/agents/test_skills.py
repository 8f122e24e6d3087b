"""Skill discovery, and fine-tuning what it found."""

import gin
import numpy as np
import pytest

from compiler_rl.errors import InputError
from tests import toy_problems
from tests.toy_problems import BRISK, Columns, Threshold

TOY = Threshold()
OBSERVATIONS = TOY.observe(np.random.default_rng(0), 1000)


def discover(skill_weight, task_weight, temperature=0.05):
    bindings = (
        "Skills.count = 2",
        f"Skills.skill_weight = {skill_weight}",
        f"Skills.task_weight = {task_weight}",
        f"SACAgentConfig.temperature = {temperature}",
    )
    learner = toy_problems.learner(TOY, "inlining/skills.gin", *BRISK, *bindings)
    told = toy_problems.train(learner, TOY, 30)["skill_information"]
    return [learner.policy().select(name) for name in "01"], told


def test_skills_grow_apart_and_the_worst_can_be_fine_tuned():
    # A skill that has grown certain no longer explores, so entropy must weigh enough.
    skills, told = discover(skill_weight=1, task_weight=0, temperature=1)
    one, other = (each.decide(OBSERVATIONS) for each in skills)
    assert (one != other).mean() > 0.8 and told > 0.3

    worst = max(skills, key=TOY.regret)
    gin.clear_config()
    learner = toy_problems.learner(TOY, "inlining/sac.gin", *BRISK)
    learner.start_from(worst)
    np.testing.assert_array_equal(learner.policy().decide(OBSERVATIONS), worst.decide(OBSERVATIONS))
    toy_problems.train(learner, TOY, 30)
    assert TOY.regret(learner.policy()) < 0.1 < TOY.regret(worst) / 3


def test_the_task_reward_alone_makes_all_skills_the_best_policy():
    skills, told = discover(skill_weight=0, task_weight=1)
    assert max(map(TOY.regret, skills)) < 0.1 and told < 0.05


def test_a_choice_among_columns_is_refused():
    with pytest.raises(InputError, match="Skills cannot choose among the columns"):
        toy_problems.learner(Columns(), "inlining/skills.gin")
