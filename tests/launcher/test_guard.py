"""No route lets a policy move code between sections, or touch what the user excluded."""

import dataclasses
import re

import pytest

from compiler_rl.advisors.channel.guard import DefaultBuild
from compiler_rl.binary.elf import Elf
from compiler_rl.collect.collector import Collector, Request
from compiler_rl.llvm.remarks import CallSite
from compiler_rl.policy import file, locate
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import Inlining
from tests import support
from tests.support import Script

SOURCE = """
extern volatile int port;
#define WORK(x) port = x; port = port * x + 3; port = port / x; port = port % x - 7; port = x * x
static int tiny(int x) { return x + 1; }
__attribute__((section(".ramfunc"))) static void burn(int x) { WORK(x); port = tiny(x); }
#pragma clang section text=".boot"
static void boot(int x) { WORK(x); port = 1; }
#pragma clang section text=""
namespace motor { static void step(int x) { WORK(x); port = 2; } }
static void ordinary(int x) { WORK(x); port = 3; }
void first(int x) { burn(x); boot(x); motor::step(x); ordinary(x); }
void second(int x) { burn(x + 1); boot(x + 1); motor::step(x + 1); ordinary(x + 1); }
void last(int x) { burn(x + 2); __builtin_unreachable(); }
"""
HELPERS = {"tiny", "burn", "boot", "step", "ordinary"}


def helpers_in(code):
    return {helper for name in Elf(code).functions() for helper in HELPERS if helper in name}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, clang):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "a.cpp").write_text(SOURCE)
    return support.make_corpus(folder / "corpus", clang, [folder / "a.cpp"])


def test_the_launcher_is_guarded(sh, each_clang, route, always, never):
    def build(policy, exclude=""):
        line = ["compiler-rl-cc", each_clang.clang, "-Oz", "-c", "-xc++", "-", "-o", "a.o"]
        result = sh(*line, policy=policy, env={"COMPILER_RL_EXCLUDE": exclude}, stdin=SOURCE)
        assert not result.stderr
        return helpers_in(sh.read("a.o"))

    assert build(always) == {"burn", "boot"}
    assert build(always, "nothing motor::s*") == {"burn", "boot", "step"}
    # The default folds `tiny` into RAM, so it may not be left in flash.
    assert build(never) == HELPERS - {"tiny"}


def test_a_policy_of_the_users_own_problem_is_guarded(sh, clang, route, always):
    (sh.folder / "mine.py").write_text(
        "from compiler_rl.problems.inlining import Inlining\n"
        "class Mine(Inlining): name = 'mine'\n"
        "PROBLEM = Mine\n"
    )
    policy = sh.folder / "mine.npz"
    file.save(dataclasses.replace(locate.load_network(always), problem="mine"), policy)
    line = ["compiler-rl-cc", clang.clang, "-Oz", "-c", "-xc++", "-", "-o", "a.o"]

    refused = sh(*line, policy=policy, stdin=SOURCE, check=False)
    sh(*line, policy=policy, stdin=SOURCE, env={"PYTHONPATH": f"{support.ROOT}:{sh.folder}"})

    assert refused.returncode and "PYTHONPATH" in refused.stderr
    assert helpers_in(sh.read("a.o")) == {"burn", "boot"}


@pytest.mark.parametrize(
    "flags",
    [
        "-fdiagnostics-format=sarif",
        "-fdiagnostics-hotness-threshold=10",
        "-w -Rno-pass -fno-caret-diagnostics -fmessage-length=20 -fcolor-diagnostics",
        "-Werror -Rpass=.* -Rpass-missed=.*",
        "-fsave-optimization-record=bitstream -foptimization-record-passes=licm",
    ],
)
def test_the_guard_holds_under_any_flags(sh, clang, route, never, flags):
    (sh.folder / "a.cpp").write_text(SOURCE)

    sh("compiler-rl-cc", clang.clang, "-Oz", *flags.split(), "-c", "a.cpp", policy=never)

    assert helpers_in(sh.read("a.o")) == HELPERS - {"tiny"}


def test_the_guard_holds_with_a_profile(sh, clang, route, always):
    (sh.folder / "a.cpp").write_text(SOURCE.replace("static void burn", "void burn"))

    line = [clang.clang, "-Oz", "-fprofile-generate", "-S", "a.cpp", "-o", "-"]

    plain, advised = sh(*line).stdout, sh("compiler-rl-cc", *line, policy=always).stdout

    calls = re.compile(r"(call|jmp)q?\s+_Z4burni")
    assert len(calls.findall(advised)) == len(calls.findall(plain)) > 0


@pytest.mark.parametrize("kind", ["full", "thin"])
def test_an_lto_link_is_guarded(sh, clang, route, always, kind):
    sh(clang.clang, "-Oz", f"-flto={kind}", "-fPIC", "-c", "-xc++", "-", "-o", "a.o", stdin=SOURCE)
    line = ["compiler-rl-cc", clang.clang, "-fuse-ld=lld", "-shared", "a.o", "-o", "a.so"]

    sh(*line, policy=always, env={"COMPILER_RL_EXCLUDE": "motor::s*"})

    assert helpers_in(sh.read("a.so")) == {"burn", "boot", "step"}


def test_sampled_and_greedy_plays_are_guarded(guarded, each_collector, always, policy):
    collector = each_collector
    eager = locate.load(always)
    plays = [Play(policy=eager, record=False, keep_object=True)]
    plays += [Play(policy=policy, seed=seed, keep_object=True) for seed in range(3)]
    excluding = Collector(Inlining(exclude=["*ordinary*"]), collector.executor)

    greedy, *sampled = collector.submit(Request(guarded, "a.cpp", plays)).result().rollouts
    (excluded,) = excluding.submit(Request(guarded, "a.cpp", plays[:1])).result().rollouts

    assert helpers_in(greedy.object) == {"burn", "boot"}
    assert helpers_in(excluded.object) == {"burn", "boot", "ordinary"}
    for rollout in sampled:
        assert helpers_in(rollout.object) & {"burn", "boot", "tiny"} == {"burn", "boot"}


def test_the_guard_lets_the_default_through(guarded, each_collector):
    collector = each_collector
    (default,) = collector.submit(Request(guarded, "a.cpp", [Play()])).result().rollouts
    replay = Script(default.episodes[0].actions.tolist())
    plays = [Play(record=False, keep_object=True), Play(policy=replay, keep_object=True)]

    plain, replayed = collector.submit(Request(guarded, "a.cpp", plays)).result().rollouts

    assert replayed.object == plain.object


def test_a_site_that_the_default_never_met_follows_where_its_code_went():
    sites = [CallSite("helper", "leaf", True), CallSite("ram", "helper", True)]
    default = DefaultBuild([*sites, CallSite("main", "ram", False), CallSite("main", "ram", True)])

    assert default.inlines("ram", "leaf", 0)
    assert not default.inlines("other", "ram", 0)
    assert [default.inlines("main", "ram", n) for n in range(2)] == [False, True]
