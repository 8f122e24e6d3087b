import os
import sys

import pytest

from compiler_rl.advisors.channel import probe
from compiler_rl.advisors.channel.fifo import INLINER
from compiler_rl.errors import InputError
from compiler_rl.llvm import toolchain
from tests import support


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """Nothing is installed but what the test puts in the returned folder."""
    (tmp_path / "path").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.delenv(toolchain.CLANG_VARIABLE, raising=False)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    return tmp_path / "path"


@pytest.fixture
def without_channel(tmp_path, clang):
    """Answers as LLVM 16 does."""
    refusal = 'echo "clang (LLVM option parsing): Unknown command line argument" >&2; exit 1'
    return script(
        tmp_path / "old-clang",
        f'case "$*" in *interactive*) {refusal};; esac\nexec {clang.clang} "$@"',
    )


def test_the_order_is_flag_environment_corpus_newest(monkeypatch):
    old, new = support.find_clang(19), support.find_clang(22)
    monkeypatch.delenv(toolchain.CLANG_VARIABLE, raising=False)
    assert toolchain.find().major == toolchain.find(major=5).major >= 22
    assert toolchain.find(major=19) == old
    monkeypatch.setenv(toolchain.CLANG_VARIABLE, str(old.clang))
    assert toolchain.find(major=22) == old
    assert toolchain.find(str(new.clang), major=19) == new


def test_tools_are_of_the_same_llvm(each_clang):
    assert each_clang.tool("ld.lld").parent == each_clang.clang.resolve().parent


def test_a_broken_clang_is_passed_over_for_one_in_the_environment(clang, bare_machine):
    script(bare_machine / "clang-99", "exit 127")
    (bare_machine.parent / "bin").mkdir()
    (bare_machine.parent / "bin" / "clang-22").symlink_to(clang.clang)
    assert toolchain.find().version == clang.version


def test_no_clang_at_all(bare_machine, cli):
    status, _, err = cli("doctor")
    assert status == 2 and "no clang on PATH" in err and "apt-get install clang-22" in err


@pytest.mark.parametrize(
    ("body", "message"),
    [(None, "no clang at"), ("exit 3", "status 3"), ("echo gcc 12.2", "calls itself 'gcc 12.2'")],
)
def test_a_clang_path_that_is_no_clang(tmp_path, body, message):
    if body:
        script(tmp_path / "cc", body)
    with pytest.raises(InputError, match=message):
        toolchain.find(str(tmp_path / "cc"))


def test_the_probe_finds_llvm_19s_bug_and_the_features(each_clang):
    assert probe.reports_default(each_clang) == (each_clang.major == 22)
    header = probe.header(each_clang, INLINER)
    assert header.advice.name == "inlining_decision"
    assert "cost_estimate" in header.offsets and probe.DEFAULT_FEATURE not in header.offsets


def test_doctor_on_a_whole_toolchain(cli, each_clang):
    status, out, _ = cli("doctor", "--clang_path", each_clang.clang)
    assert status == 0 and each_clang.version in out and "missing" not in out
    assert ("two compiles" in out) == (each_clang.major == 19)


def test_a_clang_without_the_channel(cli, without_channel, corpus):
    status, out, _ = cli("doctor", "--clang_path", without_channel)
    assert status == 1 and out.count("has no interactive") == 3

    flags = ("--data_path", corpus.path, "--policy_path", "default")
    status, _, err = cli("evaluate", *flags, "--clang_path", without_channel)
    assert status == 2 and "no interactive inliner channel" in err and "LLVM 19 or newer" in err


def test_doctor_says_how_to_get_a_missing_linker(cli, clang, monkeypatch, tmp_path):
    wrapper = script(tmp_path / "clang", f'exec {clang.clang} "$@"')
    monkeypatch.setenv("PATH", os.devnull)
    status, out, _ = cli("doctor", "--clang_path", wrapper)
    assert status == 1 and "ld.lld is neither beside" in out and "lld-22" in out
