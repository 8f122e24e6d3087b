"""`setup` and `doctor`: getting the plugin, and saying why a toolchain cannot have it."""

import dataclasses

import pytest

from compiler_rl.advisors.plugin import compilation, library
from compiler_rl.errors import InputError
from compiler_rl.llvm import toolchain
from tests import plugin_support


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPILER_RL_CACHE", str(tmp_path / "cache"))


def plugin_line(cli, clang):
    """What `doctor` says of the plugin. A toolchain is usable without it."""
    status, out, _ = cli("doctor", "--clang_path", clang)
    assert status == 0
    (line,) = (each for each in out.splitlines() if each.split()[1:2] == ["plugin"])
    return line


def wrapper(folder, clang, fault=""):
    path = folder / "clang"
    path.write_text(f'#!/bin/sh\n{fault}\nexec {clang.clang} "$@"\n')
    path.chmod(0o755)
    return path


def test_doctor_names_the_command_and_then_the_plugin(cli, each_clang):
    line = plugin_line(cli, each_clang.clang)
    assert line.startswith("optional")
    assert line.endswith(f"compiler-rl setup --clang_path {each_clang.clang}")
    assert library.find(each_clang.clang) is None

    plugin = plugin_support.install(each_clang)
    assert plugin_line(cli, each_clang.clang).split() == ["ok", "plugin", str(plugin.path)]
    assert cli("setup", "--clang_path", each_clang.clang) == (0, f"{plugin.path}\n", "")


def test_setup_compiles_a_damaged_plugin_again(cli, clang):
    plugin = plugin_support.install(clang)
    plugin.path.write_bytes(plugin.path.read_bytes()[:100])
    assert "no longer loads" in plugin_line(cli, clang.clang)
    status, out, err = cli("setup", "--clang_path", clang.clang)
    assert (status, out) == (0, f"{plugin.path}\n")
    assert "Compiling the plugin" in err
    assert plugin.path.read_bytes() == plugin_support.shared(clang).path.read_bytes()


def test_a_plugin_belongs_to_one_clang(clang, headerless):
    plugin = plugin_support.install(clang)
    assert library.find(clang.clang.resolve()) == plugin
    assert library.find(headerless) is None
    assert library.find("no-such-clang") is None


def test_missing_headers_are_named_with_their_package(cli, headerless):
    line = plugin_line(cli, headerless)
    assert line.startswith("missing") and "apt-get install llvm-22-dev" in line
    status, _, err = cli("setup", "--clang_path", headerless)
    assert status == 2 and "llvmdev=22." in err and "Compiling" not in err


def test_the_headers_of_another_llvm_are_refused(headerless):
    config = headerless.parent.parent / "include" / "llvm" / "Config" / "llvm-config.h"
    config.parent.mkdir(parents=True)
    config.write_text('#define LLVM_VERSION_STRING "21.1.0"\n')
    with pytest.raises(InputError, match=r"has those of LLVM 21\.1\.0"):
        library.build(toolchain.identify(str(headerless)))


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ('case "$*" in *plugin=*.so*) echo "error: no" >&2; exit 1; esac', "cannot load pass"),
        ('case "$*" in *-shared*) echo "error: no" >&2; exit 1; esac', "C++ for this machine"),
        ("", "is a wrapper"),
    ],
)
def test_a_clang_that_headers_would_not_help(cli, clang, tmp_path, fault, said):
    path = wrapper(tmp_path, clang, fault)
    line = plugin_line(cli, path)
    assert line.startswith("missing") and said in line and "llvm-22-dev" not in line
    status, _, err = cli("setup", "--clang_path", path)
    assert status == 2 and said in err
    assert library.find(path) is None


def test_an_old_llvm_is_refused(clang):
    with pytest.raises(InputError, match="LLVM 19 or newer"):
        compilation.prerequisites(dataclasses.replace(clang, version="18.1.8"))


def test_a_cache_that_cannot_be_written_is_named(cli, clang, tmp_path):
    (tmp_path / "cache").write_text("")
    status, _, err = cli("setup", "--clang_path", clang.clang)
    assert status == 2 and str(tmp_path / "cache") in err and "COMPILER_RL_CACHE" in err
