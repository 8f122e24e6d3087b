"""A network can leave the compiles of a full-LTO build to the heuristic, and its link too."""

import dataclasses
import shlex

import pytest

import compiler_rl
from compiler_rl.policy import file, locate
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


@pytest.mark.parametrize(("lto", "skips"), [("-flto", True), ("-flto=thin", False)])
def test_it_can_leave_all_of_full_lto_alone_and_says_so(sh, clang, idle, route, lto, skips):
    for note in (cache.directory() / "notes").glob("*"):  # A build hears each once.
        note.unlink()
    command = (clang.clang, "-Oz", lto, "-fuse-ld=lld", "a.c", "b.c")
    said = sh("compiler-rl-cc", *command, policy=idle).stderr

    assert (b"thrice" not in sh.read("a.out")) == skips
    assert ("leaves full LTO as it is" in said) == skips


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
