"""A network can leave the compiles of a full-LTO build to the heuristic."""

import dataclasses
import shlex

import pytest

from compiler_rl.policy import file, locate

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
