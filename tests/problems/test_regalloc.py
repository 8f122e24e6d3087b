import dataclasses
import math
import subprocess

import numpy as np
import pytest

from compiler_rl.advisors.channel import probe
from compiler_rl.advisors.channel.fifo import Query
from compiler_rl.collect import task
from compiler_rl.errors import InputError
from compiler_rl.llvm import regalloc_remarks, tensors
from compiler_rl.policy.interface import LOC, LOGITS, SCALE
from compiler_rl.problems.episode import Play, Workspace
from compiler_rl.problems.regalloc import backend, cost, eviction, objective
from compiler_rl.problems.regalloc.eviction import NO_EVICTION, RegallocEviction
from compiler_rl.problems.regalloc.priority import RegallocPriority
from compiler_rl.problems.regalloc.reward import FunctionReward
from compiler_rl.problems.rule import Rule
from tests import support
from tests.regalloc_support import PRESSURE, make_corpus, random_policy

EVICTION, PRIORITY = RegallocEviction(), RegallocPriority()
both_problems = pytest.mark.parametrize("problem", [EVICTION, PRIORITY], ids=lambda p: p.name)
STATIC = objective.named("static")
VERIFY = ("-mllvm", "-verify-machineinstrs")


@pytest.fixture
def compile_with(tmp_path):
    """Runs a task in this process."""

    def run(problem, clang, corpus, plays, name="kernels.c"):
        module, paths = corpus.load(name)
        work = task.Task("task", problem, module, tuple(plays), 60)
        result = task.run(work, Workspace(clang, paths, tmp_path))
        assert result.failure is None
        return result

    return run


@pytest.fixture(scope="module")
def pressure(tmp_path_factory, clang):
    return make_corpus(tmp_path_factory.mktemp("corpora") / "pressure", clang)


def query_with(clang, problem, context="f", **features):
    header = probe.header(clang, problem.advisor)
    record = np.zeros((), tensors.record_type(header.features))
    for name, values in features.items():
        for column, value in values.items():
            record[name].reshape(-1)[column] = value
    return Query(problem.advisor, header, 0, context, record.tobytes(), None)


@both_problems
def test_a_random_policy_gives_valid_code_with_the_same_output(
    tmp_path, each_clang, problem, compile_with
):
    corpus = make_corpus(tmp_path / "pressure", each_clang, *VERIFY)
    policy = random_policy(problem, each_clang)
    plays = [Play(record=False, keep_object=True)]
    plays += [Play(policy=policy, seed=seed, keep_object=True) for seed in (1, 2)]
    rollouts = compile_with(problem, each_clang, corpus, plays).rollouts
    main, kernels, program = (tmp_path / name for name in ("main.o", "kernels.o", "program"))
    subprocess.run([each_clang.clang, "-c", PRESSURE / "main.c", "-o", main], check=True)
    outputs = set()
    for rollout in rollouts:
        kernels.write_bytes(rollout.object)
        subprocess.run([each_clang.clang, main, kernels, "-o", program], check=True)
        outputs.add(subprocess.check_output(program))

    assert VERIFY[1] in corpus.load("kernels.c")[0].arguments
    assert len({rollout.object for rollout in rollouts}) == 3
    assert len(outputs) == 1


@pytest.mark.parametrize(
    "flags",
    [
        ("--target=aarch64-linux-gnu",),
        ("--target=armv7a-linux-gnueabihf",),
        ("--target=thumbv7em-none-eabi",),
        ("--target=riscv64", "-march=rv64gcv"),
        ("--target=i686-linux-gnu",),
        ("--target=x86_64-apple-macos", "-mavx512f", "-mavx512vl", "-mapxf"),
    ],
    ids=lambda flags: flags[0].partition("=")[2],
)
def test_random_eviction_is_valid_on_the_accepted_targets(tmp_path, clang, flags, compile_with):
    corpus = make_corpus(tmp_path / "cross", clang, *flags, *VERIFY, sources=["kernels.c"])
    play = Play(policy=random_policy(EVICTION, clang), seed=0)
    (rollout,) = compile_with(EVICTION, clang, corpus, [play]).rollouts

    assert rollout.episodes
    for episode in rollout.episodes:
        assert rollout.measurement["static"].measured[episode.context] > 0


def test_a_target_with_too_many_registers_is_refused(tmp_path, clang, compile_with):
    corpus = make_corpus(tmp_path / "ppc", clang, "--target=powerpc64le", sources=["kernels.c"])
    with pytest.raises(InputError, match=r"ppc/kernels\.c.*powerpc64le.*regalloc_priority"):
        EVICTION.check(clang, [corpus])
    with pytest.raises(InputError, match="32 columns"):
        compile_with(EVICTION, clang, corpus, [Play()])
    assert compile_with(PRIORITY, clang, corpus, [Play()]).rollouts[0].episodes


@both_problems
def test_code_generation_alone_gives_the_whole_pipelines_result(
    tmp_path, each_clang, problem, compile_with, monkeypatch
):
    corpus = make_corpus(tmp_path / "pressure", each_clang, sources=["kernels.c"])
    module, paths = corpus.load("kernels.c")
    prepared = backend.prepare(module, STATIC, Workspace(each_clang, paths, tmp_path), 60)
    plain = tmp_path / "plain.o"
    command = [each_clang.clang, "-O2", "-c", "kernels.c", "-o", plain]
    subprocess.run(command, cwd=PRESSURE, check=True)
    play = Play(policy=random_policy(problem, each_clang), seed=3, keep_object=True)
    (short,) = compile_with(problem, each_clang, corpus, [play]).rollouts
    unsplit = dataclasses.replace(prepared, optimised=None)
    monkeypatch.setattr(backend, "prepare", lambda *arguments: unsplit)
    (whole,) = compile_with(problem, each_clang, corpus, [play]).rollouts

    assert prepared.optimised
    assert prepared.object == plain.read_bytes() != short.object
    assert (short.object, short.measurement) == (whole.object, whole.measurement)


def test_bitcode_that_gives_another_object_is_not_used(tmp_path, clang, monkeypatch):
    corpus = make_corpus(tmp_path / "pressure", clang, "-DUNCACHED", sources=["kernels.c"])
    module, paths = corpus.load("kernels.c")
    monkeypatch.setattr(backend, "_middle_end", lambda *_: paths[module.bitcode].read_bytes())
    assert backend.prepare(module, STATIC, Workspace(clang, paths, tmp_path), 60).optimised is None


def test_eviction_episodes_are_functions_and_never_choose_a_masked_column(
    clang, pressure, compile_with
):
    play = Play(policy=random_policy(EVICTION, clang), seed=0)
    (rollout,) = compile_with(EVICTION, clang, pressure, [play]).rollouts

    assert [episode.context for episode in rollout.episodes] == ["mix", "branchy", "smooth"]
    assert rollout.measurement["static"].default["idle"] == 0
    assert any(np.isnan(each.observations["use_def_density"]).any() for each in rollout.episodes)
    for episode in rollout.episodes:
        mask = episode.observations["mask"][:, 0]
        assert mask[np.arange(len(episode)), episode.actions].all()
        logits = play.policy.outputs(play.policy.normaliser(episode.observations))
        assert np.isfinite(logits).all()
        np.testing.assert_allclose(episode.policy_info[LOGITS], logits, atol=1e-5)


def test_priority_episodes_keep_the_unclamped_sample(clang, pressure, compile_with):
    policy = random_policy(PRIORITY, clang)
    wide = dataclasses.replace(policy.layers[0], bias=np.float32([0, 3]))
    play = Play(policy=dataclasses.replace(policy, layers=(wide,)), seed=0)
    episodes = compile_with(PRIORITY, clang, pressure, [play]).rollouts[0].episodes

    assert max(abs(PRIORITY.action.to_unit(each.actions)).max() for each in episodes) > 1.1
    for episode in episodes:
        outputs = play.policy.outputs(play.policy.normaliser(episode.observations))
        np.testing.assert_allclose(episode.policy_info[LOC], np.tanh(outputs[:, 0]), atol=1e-5)


def test_priority_noise_is_smooth_within_a_compile_and_gaussian_across_them(clang):
    policy = random_policy(PRIORITY, clang)
    queries = [query_with(clang, PRIORITY, weight={0: weight}) for weight in (0.5, 0.52, 0.5)]
    draws = []
    for seed in range(1000):
        actor = PRIORITY.actor(policy, queries[0].header, seed)
        units = PRIORITY.action.to_unit(np.array([actor.act(q.observation) for q in queries]))
        draws.append((units - actor.policy_info()[LOC]) / actor.policy_info()[SCALE])
    first, near, same = np.transpose(draws)

    assert (first.mean(), first.std()) == pytest.approx((0, 1), abs=0.1)
    assert np.array_equal(first, same) and 0.9 < np.corrcoef(first, near)[0, 1] < 1


@pytest.mark.parametrize(
    ("wanted", "sent"), [(-5.0, 1), (math.nan, 1), (300.5, 300.5), (1e12, 4.2e9), (math.inf, 4.2e9)]
)
def test_a_priority_is_clamped_to_32_bits(clang, wanted, sent):
    query = query_with(clang, PRIORITY)
    assert PRIORITY.answerer(Rule("", lambda _: wanted), query.header)(query) == sent
    assert np.float32(sent) < 2**32


@pytest.mark.parametrize(("wanted", "sent"), [(3, 3), (4, 5), (-1, 5), (33, 5), (math.nan, 5)])
def test_a_column_that_is_not_allowed_becomes_the_teachers(clang, wanted, sent):
    mask, density = {3: 1, 5: 1, 32: 1}, {3: math.nan, 5: 0.2, 32: 0.7}
    query = query_with(clang, EVICTION, mask=mask, use_def_density=density)
    assert EVICTION.answerer(Rule("", lambda _: wanted), query.header)(query) == sent


def test_runaway_eviction_is_capped_per_function(clang, pressure, compile_with, monkeypatch):
    monkeypatch.setattr(eviction, "MAX_DECISIONS_PER_FUNCTION", 2)
    free = query_with(clang, EVICTION, mask={3: 1, 32: 1})
    forced = query_with(clang, EVICTION, mask={1: 1, 3: 1}, use_def_density={3: 1})
    answer = EVICTION.answerer(Rule("", lambda _: 3), free.header)
    queries = [free, free, free, forced, free._replace(context="g")]
    assert [answer(query) for query in queries] == [3, 3, NO_EVICTION, 1, 3]

    play = Play(policy=random_policy(EVICTION, clang), seed=0)
    episodes = compile_with(EVICTION, clang, pressure, [play]).rollouts[0].episodes
    assert [(len(each), len(each.policy_info[LOGITS])) for each in episodes] == [(2, 2)] * 3


def test_the_cheaper_rollout_of_a_function_gets_the_reward(clang, pressure, compile_with):
    policy = random_policy(EVICTION, clang)
    plays = [Play(policy=policy, seed=seed) for seed in (1, 2)]
    result = compile_with(EVICTION, clang, pressure, plays)
    first, second = (each for each in FunctionReward(0.5).assign(result) if each.context == "mix")
    costs = result.rollouts[0].measurement["static"]

    assert first.cost == (costs.measured["mix"] + 1) / (costs.default["mix"] + 1) != second.cost
    assert (np.sign(first.rewards) == np.sign(second.cost - first.cost)).all()
    assert first.rewards[0] == pytest.approx(-second.rewards[0])

    alike = compile_with(EVICTION, clang, pressure, [plays[0]] * 3)
    assert not any(each.rewards.any() for each in FunctionReward(0.5).assign(alike))


def test_costs_follow_the_profile(tmp_path, clang, compile_with):
    source = tmp_path / "loop.c"
    source.write_text(
        "int f(int);\n"
        "int loop(int n, int sum) {\n"
        "  while (n--)\n"
        '    { __asm__ volatile("" ::: "rbx", "rbp", "r12", "r13", "r14", "r15"); sum += f(n); }\n'
        "  return sum;\n"
        "}\n"
    )
    costs, profile = [], tmp_path / "loop.prof"
    for trips in (2, 500):  # At the same path, which no cache may take for the same profile.
        body = 1000 * trips
        profile.write_text(f"loop:{2 * body}:1000\n 0: 1000\n 1: {body}\n 2: {body}\n 3: 1000\n")
        flags = ("-O2", "-gline-tables-only", f"-fprofile-sample-use={profile}")
        corpus = support.make_corpus(tmp_path / f"corpus{trips}", clang, [source], flags)
        result = compile_with(PRIORITY, clang, corpus, [Play()], "loop.c")
        costs.append(result.rollouts[0].measurement["static"].measured["loop"])
    assert costs[1] > 20 * costs[0] > 0


def test_costs_weigh_each_functions_totals_and_not_its_loops():
    def remark(name, function, **totals):
        lines = "".join(f"  - Total{kind}Cost: '{value:e}'\n" for kind, value in totals.items())
        return f"--- !Missed\nName: {name}\nFunction:  {function}\nArgs:\n{lines}...\n"

    totals = {"Spills": 1, "FoldedSpills": 10, "Reloads": 100, "FoldedReloads": 1000, "Copies": 1}
    records = (
        remark("SpillReloadCopies", "'a''s'", **totals)
        + remark("LoopSpillReloadCopies", "'a''s'", Spills=5)
        + remark("StackSize", "'a''s'")
        + remark("StackSize", "free")
    ).encode()
    assert regalloc_remarks.frequencies(records) == {"a's": totals, "free": {}}
    assert cost.read(records) == {"a's": pytest.approx(4411.2), "free": 0}
