"""Compilation databases as CMake, Meson, Bear and Ninja write them."""

import json
import os
import shutil
import subprocess

import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.corpus.corpus import open_corpus

SOURCES = {
    "main.c": """
        #include "version.h"
        _Static_assert(sizeof(GREETING) == 9, "the quoting was lost");
        static int twice(int x) { return 2 * x; }
        int main(int count, char **words) { return twice(count) + VERSION + GREETING[count]; }
    """,
    "twice.c": "int NAME(int x) { return x * SCALE; }",
    "left/same.c": "int left(int x) { return x + 1; }",
    "right/same.c": "int right(int x, int y) { return x * y - 7; }",
    "été/with space.cpp": "int summer(int x) { return Box<int>{x}.get(); }",
    "pch/box.hpp": "template <class T> struct Box { T value; T get() { return value + 3; } };",
    "start.S": ".text\n.byte 0\n",
    "version.in": "#define VERSION 3\n",
}
MODULES = ["left/same.c", "main.c", "right/same.c", "twice.c", "twice.c.2", "été/with space.cpp"]
CMAKE = r"""
    cmake_minimum_required(VERSION 3.20)
    project(awkward C CXX ASM)
    add_compile_options(-Oz -Wall -Werror -g -gsplit-dwarf)
    add_custom_command(OUTPUT version.h COMMAND cp ../version.in version.h)
    add_library(one STATIC twice.c left/same.c right/same.c start.S main.c version.h)
    target_include_directories(one PRIVATE ${CMAKE_BINARY_DIR})
    target_compile_definitions(one PRIVATE NAME=one SCALE=3 [[GREETING="a \"b\" ?c"]])
    add_library(two STATIC twice.c)
    target_compile_definitions(two PRIVATE NAME=two SCALE=1000)
    add_library(summer STATIC "été/with space.cpp")
    target_precompile_headers(summer PRIVATE pch/box.hpp)
"""
MESON = r"""
    project('awkward', 'c', 'cpp', default_options: ['optimization=s', 'werror=true'])
    configure_file(input: 'version.in', output: 'version.h', copy: true)
    static_library('one', 'twice.c', 'left/same.c', 'right/same.c', 'start.S', 'main.c',
                   c_args: ['-DNAME=one', '-DSCALE=3', '-DGREETING="a `b` $c"'])
    static_library('two', 'twice.c', c_args: ['-DNAME=two', '-DSCALE=1000'])
    static_library('summer', 'été/with space.cpp', cpp_pch: 'pch/box.hpp')
"""
BUILD_SCRIPT = r"""
    set -e
    cp ../version.in version.h
    C="$CC -Oz -MD -c"
    $C -I. '-DGREETING="a \"b\" $c"' ../main.c
    $C -DNAME=one -DSCALE=3 ../twice.c -o one.o
    echo "-DNAME=two '-DSCALE=(1000 + 0)'" > two.rsp
    $C @two.rsp ../twice.c -o two.o
    (cd ../left && $C same.c -o ../build/left.o)
    $C ../right/same.c ../start.S
    $CXX -Oz -include ../pch/box.hpp -c "../été/with space.cpp"
"""
NINJA = r"""
rule cc
  command = mkdir -p obj && LC_ALL=C ccache {cc} -Oz $flags -c $in -o $out 2>&1 && touch stamp
rule long
  command = {cc} @$out.rsp -c $in -o $out
  rspfile = $out.rsp
  rspfile_content = -Oz $flags
rule copy
  command = cp $in $out
rule link
  command = {cc} -r $in -o $out
build version.h: copy ../version.in
build copied.c: copy ../left/same.c
build main.o: cc ../main.c | version.h
  flags = -I. '-DGREETING="a \"b\" $$c"'
build one.o: cc ../twice.c
  flags = -DNAME=one -DSCALE=3
build two.o: long ../twice.c
  flags = -DNAME=two -DSCALE=1000
build left.o: cc ../left/same.c
build right.o: cc ../right/same.c
build start.o: cc ../start.S
build summer.o: cc ../été/with$ space.cpp
  flags = -include ../pch/box.hpp
build all.o: link main.o one.o two.o
build everything: phony all.o
"""


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "my projé"
    for name, text in SOURCES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    (root / "build").mkdir()
    return root


@pytest.fixture(params=["clang", "gcc"])
def compilers(request, clang):
    if request.param == "gcc":
        return {"CC": "gcc", "CXX": "g++"}
    return {"CC": str(clang.clang), "CXX": str(clang.tool("clang++"))}


def build(project, *command, **variables):
    env = {**os.environ, "CCACHE_DIR": str(project.parent / "ccache"), **variables}
    done = subprocess.run(command, cwd=project / "build", env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture
def extract(cli, project, tmp_path):
    """Extracts the project's database, and checks that its tree is left as it was."""

    def run(*flags, entries=None):
        database = project / "build" / "compile_commands.json"
        if entries is not None:
            common = {"directory": "..", "file": "left/same.c"}
            database.write_text(json.dumps([{**common, **entry} for entry in entries]))
        before = snapshot(project)
        output = ("--output_path", tmp_path / "corpus")
        result = cli("extract_corpus", "--compile_commands", database, *output, *flags)
        assert snapshot(project) == before
        return result

    return run


def module_sizes(folder, clang):
    corpus, sizes = open_corpus(folder), {}
    for name in corpus.modules:
        module, paths = corpus.load(name)
        subprocess.run(module.command(clang.clang, paths, folder / "module.o"), check=True)
        sizes[name] = Elf((folder / "module.o").read_bytes()).sizes().text
    return sizes


def built_sizes(project):
    objects = [path for path in project.rglob("*.o") if "start" not in path.name]
    return sorted(Elf(path.read_bytes()).sizes().text for path in objects)


def test_cmake_before_and_after_the_build(project, compilers, extract, tmp_path, clang):
    (project / "CMakeLists.txt").write_text(CMAKE)
    build(project, "cmake", "-GNinja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "..", **compilers)

    status, out, err = extract()  # Neither the generated nor the precompiled header exists yet.
    assert status == 0
    assert "5 modules (1 failed, 2 not C or C++)" in out
    assert "main.c" in err and "'version.h' file not found" in err and "build first" in err

    build(project, "ninja")
    status, out, err = extract()
    assert sorted(open_corpus(tmp_path / "corpus").modules) == MODULES
    assert ("is not a clang" in err) == (compilers["CC"] == "gcc")
    built = built_sizes(project)

    # A corpus needs neither its first place nor the build.
    shutil.rmtree(project)
    sizes = module_sizes((tmp_path / "corpus").rename(tmp_path / "moved"), clang)
    if compilers["CC"] != "gcc":
        assert sorted(sizes.values()) == built


def test_meson_with_ccache_and_a_precompiled_header(project, compilers, extract, tmp_path):
    (project / "meson.build").write_text(MESON)
    build(project, "meson", "setup", "..", **{k: f"ccache {v}" for k, v in compilers.items()})
    assert "ccache" in (project / "build" / "compile_commands.json").read_text()

    status, out, err = extract()
    assert status == 0 and "0 failed" in out, err
    assert sorted(open_corpus(tmp_path / "corpus").modules) == MODULES


def test_bear(project, compilers, extract, tmp_path, clang):
    build(project, "bear", "--", "sh", "-c", BUILD_SCRIPT, **compilers)

    status, out, err = extract()
    assert status == 0 and "0 failed" in out, err
    sizes = module_sizes(tmp_path / "corpus", clang)
    assert sorted(sizes) == MODULES
    if compilers["CC"] != "gcc":
        assert sorted(sizes.values()) == built_sizes(project)


def test_ninja_with_links_custom_rules_and_response_files(project, extract, tmp_path, clang):
    (project / "build" / "build.ninja").write_text(NINJA.format(cc=clang.clang))
    build(project, "ninja", "version.h")
    database = project / "build" / "compile_commands.json"

    database.write_text(build(project, "ninja", "-t", "compdb"))
    status, out, err = extract()
    assert status == 0 and "5 modules (1 failed" in out
    assert "two.o.rsp is missing" in err and "compdb -x" in err

    database.write_text(build(project, "ninja", "-t", "compdb", "-x"))
    extract()
    assert sorted(open_corpus(tmp_path / "corpus").modules) == MODULES


@pytest.mark.parametrize(
    "flags",
    [
        "-MD -MF d.d -MJ entry.json -Wp,-MMD,e.d -save-temps=obj --serialize-diagnostics d.dia",
        "-g -gsplit-dwarf -ftime-trace -fstack-usage -save-stats -fsave-optimization-record",
        "--coverage -fproc-stat-report=stat.csv -gen-cdb-fragment-path fragments",
        "-fmodules -fmodules-cache-path=modules -include stddef.h",
        "-Werror -Weverything -pedantic-errors -Wl,--unused",
        "-fno-integrated-as",
        "-fembed-bitcode",
        "-S",
        "@flags.rsp",
    ],
)
def test_flags_with_side_effects(project, extract, tmp_path, clang, flags, monkeypatch):
    (project / "flags.rsp").write_text("@inner.rsp\r\n'-DX=\\'a b\\''", encoding="utf-8-sig")
    (project / "inner.rsp").write_text("-MJ entry.json -save-temps")
    status, _, err = extract(entries=[{"command": f"{clang.clang} -Oz {flags} -c left/same.c"}])
    assert status == 0, err

    monkeypatch.chdir(project)
    before = snapshot(project)
    assert module_sizes(tmp_path / "corpus", clang)["same.c"] > 0
    assert snapshot(project) == before


def test_a_cross_gcc_that_is_not_here_is_converted(extract, tmp_path):
    flags = "-Os -mcpu=cortex-m4 -mthumb -fconserve-stack -fanalyzer -fstack-reuse=none"
    status, _, err = extract(entries=[{"command": f"/no/arm-none-eabi-gcc {flags} -c left/same.c"}])

    assert status == 0
    assert "-fanalyzer -fconserve-stack -fstack-reuse=none" in err
    module, _ = open_corpus(tmp_path / "corpus").load("same.c")
    assert any(word.startswith("thumbv7em") for word in module.arguments)


def test_clang_path_replaces_each_entrys_compiler(extract, tmp_path, clang, each_clang):
    entries = [{"command": f"{clang.clang} -Oz -c left/same.c"}]
    assert extract("--clang_path", each_clang.clang, entries=entries)[0] == 0
    assert open_corpus(tmp_path / "corpus").llvm_major == each_clang.major

    status, _, err = extract("--clang_path", "/no/clang", entries=entries)
    assert status == 2 and "no clang at /no/clang" in err


@pytest.mark.parametrize(
    ("flags", "note"), [("", "-O0, so they make no decisions"), ("-Oz -O2", "-O2"), ("-Os", None)]
)
def test_a_build_that_is_not_for_size_is_explained(extract, clang, flags, note):
    status, _, err = extract(entries=[{"command": f"{clang.clang} {flags} -c left/same.c"}])
    assert status == 0
    assert f"built with {note}" in err if note else "built with" not in err


def test_nothing_goes_through_a_shell(extract, clang):
    compile_it = f"{clang.clang} -Oz '-DA=$(touch a)' '-DB=`touch b`' -c left/same.c"
    entries = [{"command": f"touch c ; {compile_it} > d"}, {"command": "touch left/same.c e"}]
    status, out, err = extract(entries=entries)  # It checks that no file appears.
    assert "1 entries of C or C++ files run no compiler" in err
    assert status == 0 and "1 modules (0 failed, 1 not C or C++)" in out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_database_with_a_bom_and_crlf(project, extract, clang, encoding):
    entry = {"directory": str(project), "file": "left/same.c"}
    entry["arguments"] = [str(clang.clang), "-Oz", "-c", "left/same.c"]
    text = json.dumps([entry, entry], indent=1, ensure_ascii=False)
    (project / "build" / "compile_commands.json").write_text(text, encoding, newline="\r\n")
    assert "1 modules (0 failed" in extract()[1]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([], "lists no compile commands"),
        ([{}], "Entry 1"),
        ([{"command": "cc -c 'left/same.c"}], "No closing quotation"),
        ([{"arguments": "cc -c left/same.c"}], "not a list"),
        ([{"command": "cc -c start.S", "file": "start.S"}], "no C or C++"),
        ([{"command": "cc -E left/same.c"}], "no C or C++"),
        ([{"command": "cc -c left/same.c", "directory": "/no/such"}], "/no/such does not exist"),
        ([{"command": "cc -c twice.c", "file": "twice.c"}], "SCALE"),
    ],
)
def test_a_useless_database_is_explained(extract, entries, message):
    status, _, err = extract(entries=entries)
    assert status == 2 and message in err


@pytest.mark.parametrize("name", ["notes.txt", "corpus_description.json"])
def test_a_folder_that_we_did_not_make_is_not_written_to(extract, tmp_path, name):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus" / name).write_text('{"modules": ["a"]}')
    status, _, err = extract(entries=[{"command": "cc -Oz -c left/same.c"}])
    assert status == 2 and "Choose another path" in err
    assert os.listdir(tmp_path / "corpus") == [name]
