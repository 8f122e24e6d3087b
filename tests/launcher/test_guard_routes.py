"""Both routes protect the same kinds of calls, and leave the link a mark of what they did."""

import re
import shutil

import pytest

from compiler_rl.advisors import inliners, marks
from compiler_rl.advisors.marks import Departure
from compiler_rl.advisors.route import plugin_for
from compiler_rl.problems.episode import Workspace
from compiler_rl.problems.inlining import compilation
from tests import support

DATA = support.ROOT / "tests" / "data" / "guard"
RISCV = ("--target=riscv32-unknown-elf", "-march=rv32imac", "-ffreestanding", "-Oz")
MASKING = {"ct_select", "eq_mask", "eq_bit", "sign", "decide", "cswap", "wrapper"}


def calls_in(assembly):
    return set(re.findall(r"\t(?:call|tail)\t(\w+)", assembly))


@pytest.mark.parametrize(
    ("source", "flags", "kept"),
    [("masks.c", (), MASKING), ("kinds.c", ("-fPIC",), {"exported", "for_handler"})],
)
def test_a_network_inlines_all_but_what_is_protected(
    sh, each_clang, route, always, source, flags, kept
):
    line = [each_clang.clang, *RISCV, *flags, "-mno-outline", "-S", DATA / source, "-o", "-"]
    assert calls_in(sh("compiler-rl-cc", *line, policy=always).stdout) == kept


def test_a_compile_for_lto_expects_booleans_from_other_files(sh, clang, route, always):
    (sh.folder / "half.c").write_text(
        f'#define BITS\n#include "{DATA / "masks.c"}"\n'
        "void swap_pair(uint32_t *pair, uint32_t bit) { cswap(pair, pair + 1, bit); }\n"
        "uint32_t is_seven(void) { return eq_bit(key, 7); }\n"
    )
    for flags, kept in (((), set()), (("-flto",), {"cswap", "eq_bit"})):
        line = [clang.clang, *RISCV, *flags, "-S", "-emit-llvm", "half.c", "-o", "-"]
        code = sh("compiler-rl-cc", *line, policy=always).stdout
        assert set(re.findall(r"call .*@(cswap|eq_bit)", code)) == kept


@pytest.mark.parametrize("flag", ["-g", "-flto", "-fsave-optimization-record"])
def test_each_object_of_a_command_gets_its_own_mark(sh, each_clang, route, always, flag):
    shutil.copy(DATA / "kinds.c", sh.folder)
    (sh.folder / "idle.c").write_text("int idle;\n")
    line = [each_clang.clang, *RISCV, flag]

    sh("compiler-rl-cc", *line, "-c", "idle.c", "kinds.c", policy=always)

    (idle,), (kinds,) = (marks.find(sh.read(name)) for name in ("idle.o", "kinds.o"))
    assert (idle.source, idle.departures, kinds.source) == ("idle.c", (), "kinds.c")
    names = ("exported", "hidden", "in_ram")
    assert kinds.departures == tuple(Departure(f"use_{name}", name, True) for name in names)
    sh(each_clang.tool("llvm-ar"), "rc", "all.a", "idle.o", "kinds.o")
    sh(*line[:-1], "-fuse-ld=lld", "-nostdlib", "-Wl,-e,use_hidden", "all.a", "-o", "image")
    assert b"use_hidden" in sh.read("image")


def test_a_call_that_both_decline_is_no_departure(sh, each_clang, route, never):
    sh("compiler-rl-cc", each_clang.clang, *RISCV, "-c", DATA / "kinds.c", policy=never)
    assert [mark.departures for mark in marks.find(sh.read("kinds.o"))] == [()]


def test_a_mark_survives_ccache(sh, clang, channel, always):
    def build(**env):
        line = ["compiler-rl-cc", "ccache", clang.clang, *RISCV, "-c", DATA / "kinds.c"]
        sh(*line, policy=always, env={**cached, **env})
        return sh.read("kinds.o")

    cached = {"CCACHE_DIR": str(sh.folder / "ccache")}
    first = build()
    assert [len(mark.departures) for mark in marks.find(first)] == [3]
    assert build() == first
    assert "direct_cache_hit\t1" in sh("ccache", "--print-stats", env=cached).stdout
    # As on another machine that shares the compiler cache.
    assert build(COMPILER_RL_CACHE=str(sh.folder / "empty")) == first


def test_the_plain_build_names_its_protected_calls(tmp_path, clang, route):
    corpus = support.make_corpus(tmp_path / "corpus", clang, [DATA / "masks.c"])
    module, paths = corpus.load("masks.c")
    workspace = Workspace(clang, paths, tmp_path, plugin_for(clang.clang))
    (stream,) = compilation.run(module, inliners.of(None, record=True), workspace, 60).streams
    found = {(each.callee, each.protected) for each in stream.decisions}
    assert found == {*((name, True) for name in MASKING), ("ordinary", False)}
