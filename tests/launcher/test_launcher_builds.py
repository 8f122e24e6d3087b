"""Whole builds through compiler-rl-cc, whose programs then run."""

import dataclasses

import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.policy import file

SOURCES = "gaps.cpp hull.cpp main.cpp walk.cpp"
MAKEFILE = f"""\
shapes: {SOURCES.replace(".cpp", ".o")}
\t$(CXX) $^ -o $@
"""


@pytest.fixture
def cxx(clang):
    return f"clang++-{clang.major}"


@pytest.mark.parametrize(
    ("tool", "route"), [("cmake", "plugin"), ("make", "channel"), ("meson", "plugin")]
)
def test_the_program_changes_and_its_output_does_not(sh, cxx, never, monkeypatch, tool, route):
    monkeypatch.setenv("COMPILER_RL_ROUTE", route)
    sh(cxx, "-Oz", *SOURCES.split(), "-o", "plain")
    launched = {"policy": never, "env": {"CXX": f"compiler-rl-cc {cxx}", "CXXFLAGS": "-Oz"}}
    if tool == "cmake":
        project = f"project(shapes CXX)\nadd_executable(shapes {SOURCES})\n"
        (sh.folder / "CMakeLists.txt").write_text(
            f"cmake_minimum_required(VERSION 3.21)\n{project}"
        )
        settings = [
            f"-DCMAKE_CXX_{step}_LAUNCHER=compiler-rl-cc" for step in ("COMPILER", "LINKER")
        ]
        sh(
            "cmake",
            "-GNinja",
            ".",
            f"-DCMAKE_CXX_COMPILER={cxx}",
            "-DCMAKE_CXX_FLAGS=-Oz",
            *settings,
        )
        log = sh("ninja", "-j3", policy=never)
    elif tool == "make":
        (sh.folder / "Makefile").write_text(MAKEFILE)
        log = sh("make", "-j3", **launched)
    else:
        project = f"project('shapes', 'cpp')\nexecutable('shapes', {SOURCES.split()})\n"
        (sh.folder / "meson.build").write_text(project)
        # Meson's checks must not need the policy.
        sh("meson", "setup", "--buildtype=plain", "out", **{**launched, "policy": "missing"})
        log = sh("ninja", "-C", "out", policy=never)
        (sh.folder / "out" / "shapes").rename(sh.folder / "shapes")

    assert "compiler-rl-cc:" not in log.stdout + log.stderr
    assert sh("./shapes").stdout == sh("./plain").stdout != ""
    assert len(Elf(sh.read("shapes")).functions()) > len(Elf(sh.read("plain")).functions())


def test_notes_come_once_per_build(sh, cxx, policy):
    elsewhere = dataclasses.replace(policy, metadata={"triple": "riscv32-unknown-elf"})
    file.save(elsewhere, sh.folder / "riscv.npz")
    (sh.folder / "Makefile").write_text("all: gaps.o hull.o\n")

    def build(level):
        flags = [f"CXX=compiler-rl-cc {cxx}", f"CXXFLAGS={level}"]
        return sh("make", "-B", "-j2", *flags, policy="riscv.npz").stderr

    assert build("-Oz").count("was trained for riscv32") == 1
    for _ in range(2):
        assert build("-O2").count("only for -Oz and -Os") == 1
