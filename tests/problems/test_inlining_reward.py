import types

import numpy as np

from compiler_rl.advisors.records import Decision
from compiler_rl.binary.size.linker import Cost
from compiler_rl.binary.size.placement import Placement
from compiler_rl.problems.episode import Episode, ModuleResult, Rollout
from compiler_rl.problems.inlining import census
from compiler_rl.problems.inlining.reward import LinkAwareReward


def rollout(sites, **sizes):
    """Functions whose names start with `t` are templates, which the linker merges."""
    decisions = [Decision(caller, callee, yes, yes, None, yes) for caller, callee, yes in sites]
    actions = np.array([each.answer for each in decisions], np.int64)
    episode = Episode(specs=(), observations=actions, actions=actions, rewards=0 * actions)
    costs = {name: Cost(size, name[0] == "t") for name, size in sizes.items()}
    measurement = types.SimpleNamespace(
        moves=None,
        stages={"m": decisions},
        names={name for site in sites for name in site[:2]},
        flash_bytes=0,
        costs=lambda *_: costs,
    )
    return Rollout(episodes=(episode,), measurement=measurement)


def rewards(reward, module, *rollouts, program="p"):
    result = ModuleResult(program=program, name=module, rollouts=rollouts)
    return [episode.rewards.tolist() for episode in reward.assign(result)]


KEPT = rollout([("f", "t", False)], f=100, t=40)
INLINED = rollout([("f", "t", True)], f=130)


def test_each_decision_answers_only_for_its_own_functions():
    first = rollout([("f", "a", True), ("g", "b", True), ("g", "c", True)], f=90, g=70, a=9, b=9)
    second = rollout(
        [("f", "a", False), ("g", "b", False), ("g", "c", True)], f=100, g=50, a=9, b=9
    )
    assert rewards(LinkAwareReward(), "m", first, second) == [[10, -20, 0], [-10, 20, 0]]


def test_credit_follows_a_caller_into_the_functions_that_inlined_it():
    first = rollout([("inner", "a", True), ("f", "inner", True), ("g", "inner", True)], f=8, g=8)
    second = rollout([("inner", "a", False), ("f", "inner", True), ("g", "inner", True)], f=9, g=10)
    assert rewards(LinkAwareReward(), "m", first, second)[0] == [3, 0, 0]


def test_sites_that_move_the_same_function_share_its_bytes():
    first = rollout([("f", "a", True), ("f", "b", True)], f=80)
    second = rollout([("f", "a", False), ("f", "b", False)], f=100)
    assert rewards(LinkAwareReward(), "m", first, second)[0] == [10, 10]


def test_a_template_counts_at_the_share_that_this_module_pays():
    reward = LinkAwareReward()
    assert rewards(reward, "m", INLINED, KEPT)[0] == [40 - 30]
    rewards(reward, "other", KEPT, program="another program")
    assert rewards(reward, "m", INLINED, KEPT)[0] == [40 - 30]
    rewards(reward, "other", KEPT)
    assert rewards(reward, "m", INLINED, KEPT)[0] == [40 / 2 - 30]
    # This module usually inlines it and the other still keeps it, so one more copy is free.
    assert rewards(reward, "m", INLINED, INLINED, KEPT)[2] == [30]

    restored = LinkAwareReward()
    restored.restore(reward.state())
    assert rewards(restored, "m", INLINED, KEPT)[0] == [40 / 2 - 30]


def test_modules_that_were_not_compiled_yet_count_with_the_templates_that_they_have():
    holding = Placement(mergeable=frozenset("t"))
    modules = {("p", "m"): holding, ("p", "other"): holding, ("p", "third"): Placement()}
    reward = LinkAwareReward(modules)
    assert rewards(reward, "m", INLINED, KEPT)[0] == [40 / 2 - 30]
    rewards(reward, "other", KEPT)
    assert rewards(reward, "m", INLINED, KEPT)[0] == [40 / 2 - 30]
    rewards(reward, "other", INLINED)
    assert rewards(reward, "m", INLINED, KEPT)[0] == [40 - 30]


def test_the_census_forgets_the_oldest_modules(monkeypatch):
    monkeypatch.setattr(census, "MAX_MODULES", 2)
    reward = LinkAwareReward()
    for module in "abcde":
        rewards(reward, module, KEPT)
    assert rewards(reward, "m", INLINED, KEPT)[0] == [40 / 2 - 30]


def test_sites_without_names_share_one_reward_and_that_is_said_once(capsys):
    first, second = (rollout([("", "", yes)] * 2, f=size) for yes, size in [(1, 80), (0, 100)])
    reward = LinkAwareReward()
    for _ in range(2):
        assert rewards(reward, "m", first, second) == [[10, 10], [-10, -10]]
    assert capsys.readouterr().err.count("did not name the call sites of p/m") == 1
