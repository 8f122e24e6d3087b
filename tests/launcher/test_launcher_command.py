"""The launcher's reading of command lines, against the driver's own."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_rl.launcher import command
from compiler_rl.llvm import cc1, response

SOURCES = ["a.c", "b c.cpp", "-Oz.c"]
PIECES = [
    *([level] for level in ("-O0", "-O", "-O2", "-O3", "-Os", "-Oz", "-Ofast")),
    *([flag] for flag in ("-c", "-c", "-S", "-E", "-M", "-MD", "-fsyntax-only", "-g")),
    *([flag] for flag in ("-flto", "-flto=thin", "-fno-lto", "--optimize=s", "-DX=-E")),
    *([name] for name in ("a.c", "b c.cpp", "./-Oz.c", "d.s", "e.h", "f.o")),
    # Values that look like flags or sources.
    *([flag, value] for flag in ("-D", "-I", "-Xlinker") for value in ("-E", "-O3", "a.c")),
    ["-x", "c", "f.o", "-x", "none"],
    ["-xassembler", "a.c", "-xnone"],
]
seeded = settings(derandomize=True, database=None, deadline=None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("lines")
    for name in (*SOURCES, "d.s", "e.h", "f.o"):
        (path / name).touch()
    return path


@settings(seeded, max_examples=100)
@given(pieces=st.lists(st.sampled_from(PIECES), min_size=2, max_size=7), hidden=st.integers(0, 7))
def test_agrees_with_the_driver(clang, folder, pieces, hidden):
    inside, outside = ([w for p in part for w in p] for part in (pieces[:hidden], pieces[hidden:]))
    (folder / "flags").write_text(response.join(inside))
    words = [str(clang.clang), f"@{folder}/flags", *outside, "a.c"]
    plan = subprocess.run([*words, "-###"], cwd=folder, capture_output=True, text=True, check=True)
    jobs = [job for job in cc1.jobs(plan.stderr) if {"-emit-obj", "-emit-llvm-bc", "-S"} & set(job)]

    parsed = command.parse(words)

    assert parsed.may_optimise == bool(jobs)
    if jobs:
        flags = cc1.without(jobs[0], {"-D", "-I", "-main-file-name"})
        level = cc1.optimisation_level(flags)
        assert parsed.level == {"-Ofast": "-O3", "-O": "-O1"}.get(level, level)
        assert parsed.sources == [job[-1] for job in jobs]
        assert parsed.links == cc1.commands(plan.stderr)[-1][0].endswith("/ld")
        assert (parsed.lto or "") == "".join(w[6:] for w in flags if w.startswith("-flto="))


@settings(seeded, max_examples=300)
@given(st.lists(st.text("-@ocxEO\\\"' \n/.é=", min_size=1, max_size=5), max_size=8))
def test_any_words_reach_clang_unchanged_and_in_order(words):
    assert response.split(response.join(words)) == words

    extended = command.parse(["ccache", "clang", *words]).with_flags(["FLAG"])

    assert [word for word in extended if word != "FLAG"] == ["ccache", "clang", *words]
    assert extended.index("FLAG") >= 2
    assert "--" not in extended[: extended.index("FLAG")]


def test_a_response_file_that_includes_itself_is_left_to_clang(tmp_path):
    (tmp_path / "a").write_text("-Oz @b")
    (tmp_path / "b").write_text("@a")

    assert response.expand(["@a", "@missing"], str(tmp_path))[-2:] == ["@a", "@missing"]
