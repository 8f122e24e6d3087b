import struct
import subprocess

import pytest

from compiler_rl.advisors.channel import fifo
from compiler_rl.advisors.channel.fifo import EVICTION, INLINER, PRIORITY, Channel
from compiler_rl.errors import ToolError
from tests import support

HULL, WALK = support.SHAPES / "hull.cpp", support.SHAPES / "walk.cpp"


def legal_answer(query):
    if query.advisor != EVICTION:
        return 1
    return struct.unpack_from("33q", query.observation, query.header.offsets["mask"]).index(1)


def serve(clang, folder, advisors, *arguments):
    queries = []
    with Channel(advisors, folder) as channel:
        command = [str(word) for word in (clang.clang, *arguments, *channel.mllvm_flags())]
        channel.start(command, timeout=120, cwd=folder)
        for query in channel:
            query.answer(legal_answer(query))
            queries.append(query)
    return queries


@pytest.mark.parametrize("mode", ["-fintegrated-cc1", "-fno-integrated-cc1"])
def test_two_sources_in_one_command_are_two_streams(tmp_path, each_clang, mode):
    both = serve(each_clang, tmp_path, [INLINER], "-Oz", mode, "-c", HULL, WALK)
    together = (tmp_path / "walk.o").read_bytes()
    alone = serve(each_clang, tmp_path, [INLINER], "-Oz", "-c", WALK)

    assert {query.stream for query in both} == {0, 1}
    assert [q.observation for q in both if q.stream == 1] == [q.observation for q in alone]
    assert together == (tmp_path / "walk.o").read_bytes()


def test_three_advisors_at_once_give_a_program_that_works(tmp_path, each_clang):
    sources = sorted(support.SHAPES.glob("*.cpp"))
    queries = serve(each_clang, tmp_path, [INLINER, EVICTION, PRIORITY], "-Os", *sources)
    subprocess.run([each_clang.clang, "-Os", *sources, "-o", tmp_path / "plain"], check=True)

    assert {query.advisor for query in queries} == {INLINER, EVICTION, PRIORITY}
    assert "main" in {query.context for query in queries if query.advisor == PRIORITY}
    advised, plain = (subprocess.check_output([tmp_path / name]) for name in ("a.out", "plain"))
    assert advised == plain != b""


def test_a_compile_that_never_opens_the_channel_ends(tmp_path, each_clang):
    assert serve(each_clang, tmp_path, [INLINER, EVICTION], "-O0", "-c", HULL) == []
    assert [path.name for path in tmp_path.iterdir()] == ["hull.o"]


def test_an_early_error_carries_the_diagnostic_and_the_command(tmp_path, clang):
    (tmp_path / "bad.c").write_text("int f(void) { return missing; }")
    with pytest.raises(ToolError) as raised:
        serve(clang, tmp_path, [INLINER], "-Oz", "-c", "bad.c")
    assert "status 1" in raised.value.cause and "missing" in raised.value.cause
    assert "bad.c" in raised.value.command


def test_leaving_in_mid_decision_kills_the_compiler(tmp_path, clang):
    with Channel([INLINER], tmp_path) as channel:
        command = [clang.clang, "-Oz", "-c", HULL, *channel.mllvm_flags()]
        channel.start(command, timeout=120, cwd=tmp_path)
        next(iter(channel))
    assert channel.process.returncode < 0


def test_the_decisions_of_a_module_are_limited(tmp_path, clang, monkeypatch):
    monkeypatch.setattr(fifo, "MAX_DECISIONS", 3)
    with pytest.raises(ToolError, match="limit of 3 decisions"):
        serve(clang, tmp_path, [INLINER], "-Oz", "-c", HULL)
