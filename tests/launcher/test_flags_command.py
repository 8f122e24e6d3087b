"""Builds that apply a policy by `compiler-rl flags`, with no launcher."""

import json
import shlex

import pytest

from compiler_rl.llvm import options
from compiler_rl.llvm.options import Option
from compiler_rl.policy.decisions import Decisions
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.search.folder import Folder
from tests import support

SOURCES = ["gaps.cpp", "hull.cpp", "main.cpp", "walk.cpp"]
OBJECTS = [name.replace(".cpp", ".o") for name in SOURCES]


@pytest.fixture
def flags(cli, clang):
    def run(policy, *more):
        status, printed, said = cli(
            "flags", "--policy_path", policy, "--clang_path", clang.clang, *more
        )
        assert status == 0, said
        return shlex.split(printed)

    return run


@pytest.mark.parametrize("lto", ["-fno-lto", "-flto=full", "-flto=thin"])
def test_they_give_the_launchers_program(sh, clang, flags, policy_path, lto):
    def build(launcher, compile_flags, link_flags):
        line = [*launcher, clang.clang, "-Oz", lto]
        sh(*line, *compile_flags, "-c", *SOURCES, policy=policy_path)
        sh(*line, "-fuse-ld=lld", *link_flags, *OBJECTS, "-o", "shapes", policy=policy_path)
        return sh.read("shapes")

    flagged = build([], flags(policy_path), flags(policy_path, "--link"))

    assert flagged == build(["compiler-rl-cc"], [], []) != build([], [], [])


def test_they_name_the_policy_by_its_content(tmp_path, flags, always, never):
    def for_copy_of(policy, name):
        (tmp_path / name).write_bytes(policy.read_bytes())
        return flags(tmp_path / name)

    assert for_copy_of(always, "a") == for_copy_of(always, "b") != for_copy_of(never, "a")
    assert flags(always) != flags(always, "--exclude", "isr_*")
    assert flags("default") == []


def test_they_can_name_a_folder_of_the_project(sh, clang, flags, never):
    (flag,) = flags(never, "--output_path", sh.folder / "my plugin")
    sh(clang.clang, "-Oz", "-c", "hull.cpp", "-o", "plain.o")

    sh(clang.clang, "-Oz", flag, "-c", "hull.cpp")

    assert flag.startswith(f"-fpass-plugin={sh.folder}/my plugin/")
    assert sh.code("hull.o") != sh.code("plain.o")


@pytest.mark.parametrize("lto", ["full", None])
def test_tuned_options_suit_a_shell_and_a_strict_build(sh, clang, cli, policy, lto):
    chosen = [
        Option("licm", "late", ("-disable-machine-licm",)),
        Option("rotation", "optimiser", ("-enable-pre=false",)),
        *[Option("passes", "linker", ("--lto-newpm-passes=lto<O2>,forceattrs",))] * bool(lto),
    ]
    metadata = {"route": "plugin", "lto": lto, **options.as_metadata(chosen)}
    Folder(sh.folder / "tuned").save_policy(NamedPolicy(Decisions(metadata), policy))
    command = ["flags", "--policy_path", sh.folder / "tuned", "--clang_path", clang.clang]
    # As `$(...)` splits them, and as CMake also gives a compile's flags to the link.
    compiling, linking = (cli(*command, *more)[1].split() for more in ([], ["--link"]))
    line = [clang.clang, "-Oz", "-Werror", *(["-flto", "-fuse-ld=lld"] if lto else [])]

    sh(*line[:4], *compiling, "-c", *SOURCES)
    sh(*line, *compiling, *linking, *OBJECTS, "-o", "flagged")

    sh("compiler-rl-cc", *line[:4], "-c", *SOURCES, policy="tuned")
    sh("compiler-rl-cc", *line, *OBJECTS, "-o", "launched", policy="tuned")
    assert sh.read("flagged") == sh.read("launched")


def test_decisions_from_the_channel_are_refused(tmp_path, cli, clang, policy):
    (tmp_path / "tuned").write_bytes(support.first_result({}, policy, {"tuned_bytes": 1}))

    status, _, said = cli("flags", "--policy_path", tmp_path / "tuned", "--clang_path", clang.clang)

    assert status == 2 and "tuned over the channel" in said


def test_sccache_follows_the_policy(sh, clang, flags, always, never):
    env = {"SCCACHE_DIR": str(sh.folder / "cache"), "SCCACHE_SERVER_PORT": str(support.free_port())}
    line = ["sccache", clang.clang, "-Oz", "-c", "hull.cpp"]

    def build(*command, policy=None):
        sh(*command, policy=policy, env=env)
        return sh.code("hull.o")

    sh("sccache", "--start-server", env=env)
    try:
        eager, lazy = (build(*line, *flags(each)) for each in (always, never))
        assert eager != lazy == build(*line, *flags(never))
        assert build("compiler-rl-cc", *line, policy=always) == eager
        stats = json.loads(sh("sccache", "--show-stats", "--stats-format=json", env=env).stdout)
    finally:
        sh("sccache", "--stop-server", env=env)
    assert sum(stats["stats"]["cache_hits"]["counts"].values()) == 2
