"""A network can leave the compiles of a full-LTO build to the heuristic, and any LTO link too."""

import dataclasses
import shlex

import pytest

import compiler_rl
from compiler_rl.collect.collector import Request
from compiler_rl.corpus.corpus import LINK
from compiler_rl.policy import file, locate
from compiler_rl.policy.interface import LOGITS
from compiler_rl.problems.episode import Play
from compiler_rl.storage import cache
from tests import support

SOURCE = """
volatile int sink;
static int twice(int x) { return 2 * x; }
int thrice(int x);
int main(void) { sink = thrice(twice(sink)); }
"""


@pytest.fixture(scope="module")
def waiting(tmp_path_factory, never):
    network = locate.load_network(never)
    path = tmp_path_factory.mktemp("waiting") / file.FILE_NAME
    path.write_bytes(file.encode(dataclasses.replace(network, metadata={"waits_for_link": True})))
    return path


@pytest.fixture
def sh(tmp_path, shell_in):
    (tmp_path / "a.c").write_text(SOURCE)
    (tmp_path / "b.c").write_text("int thrice(int x) { return 3 * x; }")
    return shell_in(tmp_path)


@pytest.mark.parametrize(("lto", "waits"), [("-flto", True), ("-flto=thin", False)])
def test_it_decides_only_at_the_link_of_a_full_lto_build(sh, clang, waiting, route, lto, waits):
    sh("compiler-rl-cc", clang.clang, "-Oz", lto, "-fuse-ld=lld", "a.c", "b.c", policy=waiting)

    assert b"thrice" in sh.read("a.out")
    assert sh(clang.tool("llvm-nm"), "a.out").stdout.count("twice") == (not waits)


def test_plain_flags_wait_too(sh, clang, cli, waiting):
    flags = [*shlex.split(cli("flags", f"--policy_path={waiting}")[1]), "-Oz", "-S", "-emit-llvm"]

    def keeps_the_call(*more):
        return "@twice(" in sh(clang.clang, *flags, *more, "a.c", "-o-").stdout

    assert keeps_the_call() and not keeps_the_call("-flto")


@pytest.fixture(scope="module")
def idle(tmp_path_factory, waiting):
    network = locate.load_network(waiting)
    path = tmp_path_factory.mktemp("idle") / file.FILE_NAME
    metadata = {**network.metadata, "skips_link": True}
    file.save(dataclasses.replace(network, metadata=metadata), path)
    return path


@pytest.mark.parametrize(("lto", "is_idle"), [("-flto", True), ("-flto=thin", False)])
def test_it_can_leave_the_link_alone_and_says_if_nothing_is_left(
    sh, clang, idle, route, lto, is_idle
):
    command = (clang.clang, "-Oz", lto, "-fuse-ld=lld", "-Wl,--gc-sections", "a.c", "b.c")
    sh("compiler-rl-cc", *command[:3], "-S", "-emit-llvm", "a.c", "-oa.ll", policy=idle)
    for note in (cache.directory() / "notes").glob("*"):  # A build hears each once.
        note.unlink()
    said = sh("compiler-rl-cc", *command, policy=idle).stderr

    assert b"thrice" not in sh.read("a.out")
    assert (b"@twice(" not in sh.read("a.ll")) == is_idle
    assert ("leaves full LTO as it is" in said) == is_idle


def test_the_back_end_of_distributed_thinlto_is_a_link(sh, clang, idle, waiting):
    sh(clang.clang, "-Oz", "-flto=thin", "-c", "a.c", "b.c")
    sh(clang.clang, "-flto=thin", "-fuse-ld=lld", "-Wl,--thinlto-index-only", "a.o", "b.o")

    def keeps_the_call(policy):
        source = ("-x", "ir", "a.o", "-fthinlto-index=a.o.thinlto.bc")
        sh("compiler-rl-cc", clang.clang, "-Oz", "-c", *source, "-o", "code.o", policy=policy)
        return b"thrice" in sh.read("code.o")

    assert keeps_the_call(waiting) and not keeps_the_call(idle)


def test_so_do_its_plain_flags(sh, clang, cli, idle, waiting):
    def keeps_the_call(policy):
        flags = shlex.split(cli("flags", f"--policy_path={policy}", "--link")[1])
        sh(clang.clang, "-Oz", "-flto", "-fuse-ld=lld", *flags, "a.c", "b.c")
        return b"thrice" in sh.read("a.out")

    assert keeps_the_call(waiting) and not keeps_the_call(idle)


def test_and_so_does_its_evaluation(sh, tmp_path, clang, idle, waiting, route):
    flags, sources = ["-Oz", "-flto"], [tmp_path / "a.c", tmp_path / "b.c"]
    corpus = support.make_corpus(tmp_path / "c", clang, sources, flags, [*flags, "-fuse-ld=lld"])

    gains = [compiler_rl.evaluate(corpus.path, each).scores[0].gain for each in (waiting, idle)]

    assert gains[0] < gains[1] == 0


@pytest.mark.parametrize("collecting", ["collector", "channel_collector"])
def test_a_trace_has_the_heuristics_answers_at_that_link(
    sh, tmp_path, clang, idle, collecting, request
):
    flags, sources = ["-Oz", "-flto=thin"], [tmp_path / "a.c", tmp_path / "b.c"]
    corpus = support.make_corpus(tmp_path / "c", clang, sources, flags, [*flags, "-fuse-ld=lld"])

    asked = Request(corpus, LINK, [Play(policy=locate.load(idle))], with_sources=True)
    (rollout,) = request.getfixturevalue(collecting).submit(asked).result().rollouts

    answers = {n: {e.answer for e in own} for n, own in rollout.measurement.stages.items() if own}
    assert answers.pop(LINK) == {True} and [*answers.values()] == [{False}]
    assert len(rollout.episodes[0].policy_info[LOGITS]) == len(rollout.episodes[0])
