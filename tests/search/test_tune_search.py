"""The parts of the search: the model of the link, the planner, the judge and the builder."""

import dataclasses
import json
import math
import random

import numpy as np
import pytest

from compiler_rl.binary.size.linker import Cost
from compiler_rl.collect.collector import Request
from compiler_rl.credit import judge
from compiler_rl.credit.program import EVERY, Flip, Outcome, Program, Site
from compiler_rl.errors import InputError
from compiler_rl.llvm import options
from compiler_rl.policy import locate
from compiler_rl.policy.decisions import Decisions
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import Inlining
from compiler_rl.search import listing, state
from compiler_rl.search.builder import Builder
from compiler_rl.search.choices import Choices
from compiler_rl.search.demands import Checks
from compiler_rl.search.folder import Folder
from compiler_rl.search.goal import Goal
from compiler_rl.search.lanes import BuildError, Lanes
from compiler_rl.search.lever import Context, Turn
from compiler_rl.search.levers.inlining import memory, moves, plan
from compiler_rl.search.levers.inlining.beliefs import Beliefs
from compiler_rl.search.levers.inlining.experiments import Experiments
from compiler_rl.search.levers.inlining.search import Search
from compiler_rl.search.objective import Flash
from compiler_rl.search.settings import Settings
from tests import support

FORMATS = support.ROOT / "tests" / "data" / "formats"


def module(calls, **sizes):
    """`calls` are "f>g" where f calls g, and "f+g" where it inlines it. Templates start with t."""
    sites = {}
    for call in calls.split():
        caller, callee = call.replace("+", ">").split(">")
        sites[caller] = (*sites.get(caller, ()), Site(callee, "+" in call, 10))
    return Outcome(sites, {name: Cost(size, name[0] == "t") for name, size in sizes.items()})


def flips(callee, inline, *callers):
    return [Flip(caller, callee, inline, EVERY, 1, 10) for caller in callers]


@pytest.mark.parametrize("promising", ["g", "h"])
def test_the_move_that_the_model_expects_most_of_comes_first(promising):
    program, kept = Program({"a": module("f>g f>h", f=100, g=5, h=5)}), memory.Memory()
    sites = [
        each._replace(regrets=(9.0 if each.callee == promising else 0.1, 5.0), frees=True)
        for each in program.modules["a"].sites["f"]
    ]
    kept.beliefs.guesses.add({"a": {"f": tuple(sites)}})
    beliefs = memory.decode(json.loads(json.dumps(memory.encode(kept)))).beliefs

    firsts = [plan.plan(program, beliefs, random.Random(seed))[0] for seed in range(8)]

    assert {tuple(flip.callee for flip in each.flips) for each in firsts} == {(promising,)}


def test_the_first_template_wins_and_statics_add_up():
    program = Program({"a": module("", t=30, s=5), "b": module("", t=50, s=7)})
    assert program.sizes == {"t": 30, "s": 12}


@pytest.mark.parametrize(
    ("f", "g", "kept", "total"),
    [(110, 115, {"f", "g"}, 225), (96, 160, {"f"}, 236), (130, 130, set(), 240)],
)
def test_a_template_goes_only_if_every_module_inlines_it(f, g, kept, total):
    before = Program({"a": module("f>t", f=100, t=40), "b": module("g>t", g=100, t=40)})
    after = Program({"a": module("f+t", f=f), "b": module("g+t", g=g)})

    verdict = judge.judge(before, after, flips("t", True, "f", "g"))

    assert {flip.caller for move in verdict.moves if move.is_kept for flip in move.flips} == kept
    assert sum(move.bytes for move in verdict.moves) == after.bytes - before.bytes
    assert verdict.program.bytes == total
    assert verdict.program.tables()["b"] == {("g", "t"): ["g" in kept]}


@pytest.mark.parametrize(("t", "total"), [(40, 190 + 100), (60, 300)])
def test_a_template_comes_back_only_if_its_callers_pay_for_it(t, total):
    before = Program({"a": module("f+t g+t h+t", f=100, g=100, h=100)})
    after = Program({"a": module("f>t g>t h>t", f=75, g=75, h=104, t=t)})
    verdict = judge.judge(before, after, flips("t", False, "f", "g", "h"))
    assert verdict.program.bytes == total


def test_a_change_is_charged_to_all_that_it_was_inlined_into():
    before = Program({"a": module("s>x f+s g+s", s=20, f=50, g=50, x=9)})
    after = Program({"a": module("s+x f+s g+s", s=15, f=54, g=54, x=9)})
    verdict = judge.judge(before, after, flips("x", True, "s"))
    assert [(move.bytes, move.is_kept) for move in verdict.moves] == [(3, False)]


def test_doubtful_moves_do_not_share_a_function_and_are_not_tried_twice():
    exported = {name: Cost(50, pinned=True) for name in "fgxy"}
    program = Program({"a": dataclasses.replace(module("f>x f>y g>x"), functions=exported)})
    beliefs, tried = Beliefs(), []
    while planned := plan.plan(program, beliefs, random.Random(0)):
        callers = [move.flips[0].caller for move in planned]
        assert len(callers) == len(set(callers))
        for move in planned:
            tried.append(sorted(flip.caller + flip.callee for flip in move.flips))
            beliefs.note_try(move.flips, conclusive=True)
    assert sorted(tried) == [["fx"], ["fx", "fy"], ["fy"], ["gx"]]


def with_twins(outcome, *names):
    """`outcome`, where the link folds the functions `names` into one."""
    own = outcome.functions
    folded = {name: Cost(own[name].size / len(names), twins=names) for name in names}
    return dataclasses.replace(outcome, functions={**own, **folded})


def test_a_change_pays_for_the_fold_that_it_breaks():
    before = Program({"a": with_twins(module("f>x g>x", f=60, g=60, x=9), "f", "g")})
    after = Program({"a": module("f+x g>x", f=25, g=60, x=9)})
    verdict = judge.judge(before, after, flips("x", True, "f"))
    assert [(move.bytes, move.is_kept) for move in verdict.moves] == [(25, False)]
    assert verdict.program.bytes == before.bytes == 69


def test_twins_and_what_they_inlined_move_together():
    twins = with_twins(module("x>u y>u f+x g+y", f=60, g=60, u=30), "f", "g")
    offered = moves.single_moves(Program({"a": twins}), Beliefs())
    pairs = {tuple(sorted(flip.caller + flip.callee for flip in each.flips)) for each in offered}
    assert pairs == {("fx", "gy"), ("xu", "yu")}


def test_a_build_that_ends_second_keeps_only_what_the_first_left_alone():
    before = Program({"a": module("f>x f>y g>y", f=100, g=100, x=9, y=9)})
    one = Program({"a": module("f+x f>y g>y", f=90, g=100, x=9, y=9)})
    other = Program({"a": module("f>x f+y g+y", f=95, g=95, x=9, y=9)})
    first = judge.judge(before, one, flips("x", True, "f"))

    second = judge.judge(before, other, flips("y", True, "f", "g"), first.program, first.changed)

    assert second.program.sizes == {"f": 90, "g": 95, "x": 9, "y": 9}
    assert second.program.tables()["a"] == {
        ("f", "x"): [True], ("f", "y"): [False], ("g", "y"): [True],
    }  # fmt: skip


def test_the_model_foresees_the_next_build_and_a_failed_build_is_survived(
    corpus, collector, policy
):
    settings, lanes = Settings(), Lanes(1)
    builder = Builder([corpus], collector.executor, policy, settings)
    plain = builder.plain(lanes)
    checks = Checks(builder.toolchain, plain, settings.demands)
    goal = Goal([corpus], plain.images, settings.demands, builder.toolchain)
    context = Context(settings, Flash(), builder, lanes, checks, goal, plain, None)
    search = Search(context, Choices(), memory.Memory())
    start, tables = search.saving, search.tables()

    search.propose(Turn(0, 0, math.inf)).hear(BuildError("the image does not fit"))
    assert search.tables() == tables

    for seed in (1, 2):
        experiment = search.propose(Turn(seed, 0, math.inf))
        experiment.hear(builder.build(experiment.choices, declined=experiment.declined))
    real = plain.flash_bytes - builder.build(Choices(tables=search.tables())).flash_bytes
    assert 0 <= start < search.saving
    assert search.saving == pytest.approx(real, abs=16)  # The last unwind entry is padded.


def test_a_measured_move_has_its_real_bytes_and_the_features_that_it_had(
    tmp_path, clang, collector
):
    (tmp_path / "a.c").write_text(
        "int use(int); static int g(int x) { for (int i = 0; i < x; i++) use(i); return use(x); }"
        "int f(int x) { return g(x) + g(3); }"
    )
    corpus = support.make_corpus(tmp_path / "corpus", clang, [tmp_path / "a.c"])
    builder, changes = (
        Builder([corpus], collector.executor, None, Settings()),
        flips("g", True, "f"),
    )
    experiments = Experiments(None, {})
    plain = builder.by_heuristic(Choices())
    before = experiments.program(plain)
    built = builder.build(Choices(tables=before.tables(changes)))

    (move,) = judge.judge(before, experiments.program(built), changes).moves

    assert move.bytes == pytest.approx(built.flash_bytes - plain.flash_bytes, abs=8)
    assert move.call_bytes > move.bytes + 30  # The body of g is gone.
    features = (site.features.of(site.decision) for _, site in move.sites())
    seen = [(each["callee_users"], each["nr_ctant_params"]) for each in features]
    assert seen == [(2, 0), (2, 1)]


def test_modules_that_differ_about_one_call_each_replay_their_own(
    tmp_path, clang, collector, policy
):
    for name in "ab":
        (tmp_path / f"{name}.c").write_text(
            "int use(int); static int g(int x) { return use(x) + use(2); }"
            "__attribute__((noinline)) static int f(int x) { return g(x) + g(1) + g(3); }"
            f"int {name}(int x) {{ return f(x); }}"
        )
    corpus = support.make_corpus(tmp_path / "twins", clang, sorted(tmp_path.glob("*.c")))
    tables = {"a.c": {("f", "g"): [True] * 3}, "b.c": {("f", "g"): [False] * 3}}
    builder = Builder([corpus], collector.executor, policy, Settings())
    build = builder.build(Choices(tables=tables), explain=True)

    merged = listing.merge([("compile", each.listings[0]) for each in build.compiles.values()])

    stored = NamedPolicy(Decisions({}, merged.calls, merged.modules), None)
    assert merged.is_exact
    for name, table in tables.items():
        result = collector.submit(Request(corpus, name, [Play(policy=stored, seed=1)])).result()
        assert result.rollouts[0].episodes[0].actions.tolist() == table["f", "g"]


@pytest.mark.parametrize("version", [1, 3])
def test_the_stored_samples_open(corpus, collector, version):
    folder = Folder(FORMATS / f"tuned_v{version}")
    policy, searched = locate.load(folder.path), folder.load_state()
    score = Inlining().evaluate(corpus, policy, collector)
    assert score.policy_bytes == policy.metadata["tuned_bytes"] < score.default_bytes
    assert searched.iterations == 2
    chosen = options.stored(searched.levers["options"])
    assert chosen == options.stored(policy.metadata) and bool(chosen) == (version > 1)
    assert set(memory.decode(searched.levers["inlining"]).tables) == set(corpus.modules)


def test_the_state_survives_storage_and_damage_is_named(tmp_path):
    searched, folder = Folder(FORMATS / "tuned_v3").load_state(), Folder(tmp_path)
    folder.save_state(searched)
    kept, again = (
        memory.decode(each.levers["inlining"]) for each in (searched, folder.load_state())
    )
    assert kept.beliefs.measured and kept.beliefs.tried
    assert again == kept == memory.decode(memory.encode(kept))

    path = folder.private / state.FILE_NAME
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"search\.npz is damaged"):
        folder.load_state()


def test_an_old_result_whose_keys_are_out_of_order_is_refused(tmp_path):
    policy = locate.load(FORMATS / "tuned_v1")
    with np.load(FORMATS / "tuned_v1" / "policy.npz") as archive:
        arrays = {name: each[::-1] if name == "keys" else each for name, each in archive.items()}
    assert len(arrays["keys"]) == len(policy.keys) > 1
    np.savez(tmp_path / "policy.npz", **arrays)
    with pytest.raises(InputError, match="damaged tuned policy"):
        locate.load(tmp_path)


@pytest.mark.parametrize("name", ["policy.npz", state.FILE_NAME])
def test_a_damaged_file_gets_an_error_and_no_traceback(tmp_path, name):
    data, chance = (FORMATS / "tuned_v1" / name).read_bytes(), random.Random(0)
    folder, refused = Folder(tmp_path), 0
    for _ in range(200):
        damaged = bytearray(data)
        damaged[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        (tmp_path / name).write_bytes(damaged)
        try:
            folder.load_policy(), folder.load_state()
        except InputError as error:
            assert name in str(error)
            refused += 1
    assert refused > 150
