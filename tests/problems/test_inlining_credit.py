"""The reward against real links."""

import collections
import dataclasses
import json
import subprocess

import numpy as np
import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.collect.collector import Request
from compiler_rl.corpus.corpus import LINK, open_corpus
from compiler_rl.credit.comparison import Built
from compiler_rl.policy import locate
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import exploration, image
from compiler_rl.problems.inlining.exploration import Base, Variation

PRELUDE = """
volatile int sink;
#define WORK(k) x = x * k + sink; x ^= sink >> 3; x += sink * 5; x -= sink / 7; sink = x;
#define ENTRY __attribute__((noinline))
"""
PADDING = 12  # What alignment can add to an image.


class Program:
    def __init__(self, folder, clang, cli, collector, source, lto):
        flags = ["-Oz", "-ffunction-sections", "-fno-asynchronous-unwind-tables", *lto]
        compile_it = [str(clang.clang), *flags, "-c", "a.c"]
        link = [str(clang.clang), "-fuse-ld=lld", *lto, "-Wl,--gc-sections,--icf=all", "a.o"]
        link += ["-o", "app"]
        (folder / "a.c").write_text(PRELUDE + source)
        entry = {"directory": str(folder), "file": "a.c", "arguments": compile_it}
        (folder / "compile_commands.json").write_text(json.dumps([entry]))
        for command in (compile_it, link):
            subprocess.run(command, cwd=folder, check=True)
        paths = ("--compile_commands", folder, "--output_path", folder / "corpus")
        status, _, err = cli("extract_corpus", *paths, "--link_command", " ".join(link))
        assert status == 0, err
        self.corpus, self.collector = open_corpus(folder / "corpus"), collector
        (self.module,) = self.corpus.episodes
        self.reward = collector.problem.reward([self.corpus], collector)

    def play(self, *plays):
        plays = [dataclasses.replace(each, keep_object=True) for each in plays]
        request = Request(self.corpus, self.module, plays, with_sources=True)
        result = self.collector.submit(request).result()
        assert not result.failure
        return result

    def linked_bytes(self, rollout):
        if self.module == LINK:
            return Elf(rollout.object).sizes().flash
        objects = {self.module: rollout.object}
        return image.link(self.corpus, objects, Play(record=False), self.collector).flash_bytes

    def inlining(self, network, caller, callee):
        """A play that inlines this call where the program's code is made, and nothing else."""
        (first,) = self.play(Play(policy=network)).rollouts
        base = Base(network, first.measurement, *first.episodes)
        steps = base.built.numbers[self.module, caller, callee]
        return Play(policy=Variation.flipping(base, set(steps)))

    def moves(self, network):
        """By callee, each move: whether an earlier call was declined, and its reward."""
        plays = [Play(policy=network, seed=seed, for_moves=True) for seed in range(9)]
        result = self.play(*self.collector.problem.explore(plays))
        moves = [move for each in result.rollouts[1:] for move in each.measurement.moves]
        decisions, found = result.rollouts[0].measurement.decisions, collections.defaultdict(set)
        _, measured = self.reward.assign(result)
        leaders = (decisions[step] for move in moves for step in move.leaders)
        for step, row, reward in zip(leaders, measured.observations, measured.rewards, strict=True):
            if not row["ir_before_link"]:
                found[step.callee].add((bool(row["ir_callee_declined"]), round(float(reward))))
        return {callee: sorted(each) for callee, each in found.items()}

    def earnings(self, result):
        """For each rollout after the first: the bytes that it saved, and its reward by call."""
        first, *others = result.rollouts
        found = []
        for rollout, episode in zip(others, self.reward.assign(result)[1:], strict=True):
            steps = zip(rollout.measurement.decisions, episode.rewards.tolist(), strict=True)
            rewards = {step[:2]: reward for step, reward in steps if reward}
            found.append((self.linked_bytes(first) - self.linked_bytes(rollout), rewards))
        return found


@pytest.fixture(params=[(), ("-flto",)], ids=["plain", "lto"])
def program(request, tmp_path, clang, cli, collector):
    return lambda source: Program(tmp_path, clang, cli, collector, source, request.param)


@pytest.fixture
def declining(never):
    return locate.load_network(never)


def flip(program, network, caller, callee):
    inlining = program.inlining(network, caller, callee)
    ((saved, rewards),) = program.earnings(program.play(Play(policy=network), inlining))
    assert rewards.keys() == {(caller, callee)}
    return saved, rewards[caller, callee]


def test_a_flip_that_breaks_a_fold_pays_for_the_whole_copy(program, declining):
    source = """
    static int small(int x) { return x + sink; }
    ENTRY int left(int x) { WORK(3) WORK(5) WORK(9) return small(x) + 1; }
    ENTRY int right(int x) { WORK(3) WORK(5) WORK(9) return small(x) + 1; }
    int main(int n, char **v) { return left(n) + right(n + 1); }
    """
    saved, reward = flip(program(source), declining, "left", "small")

    assert saved < -100
    assert reward == pytest.approx(saved, abs=PADDING)


def test_a_flip_earns_a_helper_that_dies_with_it(program, declining):
    source = """
    ENTRY static int helper(int x) { WORK(3) WORK(5) WORK(9) WORK(11) return x; }
    ENTRY static int other(int x) { WORK(13) return x; }
    static int choose(int x, int y) { return x != y ? helper(x) : other(x); }
    int main(int n, char **v) { return choose(n, n) + 1; }
    """
    saved, reward = flip(program(source), declining, "main", "choose")

    assert saved > 150
    assert reward == pytest.approx(saved, abs=PADDING)


GOOD_AND_BAD = """
static int good(int x) { return x + sink; }
static int bad(int x) { WORK(3) WORK(5) WORK(9) return x; }
ENTRY int host(int x) { return good(x) * bad(x + 1) + bad(x + 2) * 3; }
int main(int n, char **v) { return host(n); }
"""


def test_a_good_flip_does_not_share_the_blame_for_a_bad_one(program, declining):
    """The policy would sample both in a quarter of its rollouts."""
    (layer,) = declining.layers
    undecided = dataclasses.replace(layer, bias=np.float32([0.01, 0]))
    network, made = dataclasses.replace(declining, layers=(undecided,)), program(GOOD_AND_BAD)
    plays = made.collector.problem.explore([Play(policy=network, seed=n) for n in range(13)])

    earnings = made.earnings(made.play(*plays))

    assert {site for _, each in earnings for site in each} == {("host", "good"), ("host", "bad")}
    for saved, rewards in earnings:
        (((_, callee), reward),) = rewards.items()
        assert reward > 0 if callee == "good" else reward < -20
        assert reward * (1 if callee == "good" else 2) == pytest.approx(saved, abs=PADDING)


def test_the_first_answer_about_a_callee_earns_its_body_and_a_later_one_does_not(
    program, declining
):
    source = """
    static int pick(int x, int k) { if (k != x) { WORK(3) WORK(5) WORK(9) WORK(11) } return x; }
    static int twice(int x) { WORK(3) WORK(7) return x; }
    ENTRY int left(int x) { return pick(x, x) + sink; }
    ENTRY int right(int x) { return pick(x, x) - sink; }
    ENTRY int third(int x) { return twice(x) * twice(x + 1) * twice(x + 2); }
    int main(int n, char **v) { return left(n) + right(n + 1) + third(n); }
    """
    moves = program(source).moves(declining)

    (_, all_calls), (is_later, one_call) = moves["pick"]
    assert is_later and all_calls > 100 and abs(one_call) < 20
    assert all(reward < -30 for _, reward in moves["twice"])


def test_a_measured_move_changes_twins_together(program, declining):
    source = """
    static int small(int x) { return x + sink; }
    ENTRY int left(int x) { WORK(3) WORK(5) WORK(9) return small(x) + 1; }
    ENTRY int right(int x) { WORK(3) WORK(5) WORK(9) return small(x) + 1; }
    int main(int n, char **v) { return left(n) + right(n + 1); }
    """
    moves = program(source).moves(declining)["small"]

    assert moves[0][0] is False and moves[0][1] > 0


def test_credit_adds_up_to_what_a_rollout_saved(corpus, each_collector, policy):
    reward = each_collector.problem.reward([corpus], each_collector)
    for name in corpus.modules:
        plays = [Play(), *(Play(policy=policy, seed=seed) for seed in range(2))]
        episodes = reward.assign(each_collector.submit(Request(corpus, name, plays)).result())
        total = sum(each.cost for each in episodes)
        for each in episodes:
            saved = (total - each.cost) / 2 - each.cost
            assert each.rewards.sum() == pytest.approx(saved, abs=0.1)
        assert len({each.cost for each in episodes}) > 1


def test_a_variation_departs_only_where_it_was_told_to(corpus, each_collector, policy):
    problem = each_collector.problem
    for name in corpus.modules:
        plays = problem.explore([Play(policy=policy, seed=seed) for seed in (1, 2)])
        first, varied = each_collector.submit(Request(corpus, name, plays)).result().rollouts
        told = exploration.vary(Base(policy, first.measurement, *first.episodes), 2).tables[name]
        after = Built(varied.measurement.stages, {})

        assert varied.measurement.decisions != first.measurement.decisions
        for (_, *site), numbers in after.numbers.items():
            answers = zip(numbers, told.get(tuple(site), ()), strict=False)
            assert all(after.decisions[number].answer == each for number, each in answers)
