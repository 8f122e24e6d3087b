"""A corpus has every module of its build, each compiles again, and none is a mix or damaged."""

import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from compiler_rl.corpus import compile_commands, extract, module_files
from compiler_rl.corpus.corpus import open_corpus
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import cc1
from tests import support

CODE = "static int f(int x) { return x * x + 1; } int g(int x) { return f(x) + f(x + 2); }"


def recompiled(build, name):
    module, paths = build.corpus.load(name)
    made = build.output.parent / "module.o"
    subprocess.run(module.command(build.clang.clang, paths, made), cwd=made.parent, check=True)
    return made.read_bytes()


def levels(corpus):
    return {name: cc1.optimisation_level(corpus.load(name)[0].arguments) for name in corpus.modules}


def record(build, level, *names):
    build.entries.clear()
    for name in names:
        build.write(name, CODE)
        build.record(name, level)


def test_clang_says_what_a_source_is(build):
    build.write("unit.cppm", "export module unit; export int triple(int x) { return x * 3; }")
    build.write("user.CPP", "import unit; int use(int x) { return triple(x); }")
    build.write("table.inc", CODE)
    build.write("done.i", CODE)
    build.write("start.c", ".byte 0")
    build.compile("unit.cppm", "-Oz -std=c++20 -fmodule-output=unit.pcm")
    build.compile("user.CPP", "-Oz -std=c++20 -fmodule-file=unit=unit.pcm")
    build.compile("table.inc", "-Oz -x c")
    build.compile("done.i", "-Oz")
    build.record("start.c", "-x assembler")

    status, said = build.extract()

    assert status == 0 and "4 modules (0 failed, 1 not C or C++)" in said, said
    built = {name: (build.folder / name).with_suffix(".o") for name in build.corpus.modules}
    built = {name: path.read_bytes() for name, path in built.items()}
    shutil.rmtree(build.folder)
    assert {name: recompiled(build, name) for name in built} == built


def test_files_of_the_front_end_are_not_needed_again(build):
    build.write("a.c", CODE)
    build.write("overlay.yaml", '{"version": 0, "roots": []}')
    build.write("quiet.txt", "[unused]\nsrc:*vendor/*\n")
    build.write("list.txt", "fun:f\n")
    build.write("first.h", "")
    build.compile(
        "a.c",
        "-Oz -ivfsoverlay overlay.yaml --warning-suppression-mappings=quiet.txt -include first.h "
        "-fsanitize=shift -fsanitize-trap=all -fsanitize-ignorelist=list.txt "
        "-fxray-instrument -fxray-attr-list=list.txt",
    )
    built = (build.folder / "a.o").read_bytes()

    assert build.extract()[0] == 0

    shutil.rmtree(build.folder)
    assert recompiled(build, "a.c") == built


def test_files_of_the_back_end_are_found_from_any_folder(build):
    build.write("a.c", CODE + ' __asm__(".pushsection .rodata; .incbin \\"blob\\"; .popsection");')
    build.write("blob", "embedded text")
    build.write("list.txt", "fun:g\n")
    build.compile("a.c", "-Oz -fsanitize-coverage=trace-pc -fsanitize-coverage-ignorelist=list.txt")

    assert build.extract()[0] == 0

    assert recompiled(build, "a.c") == (build.folder / "a.o").read_bytes()


def test_a_module_that_does_not_compile_again_is_left_out(build, monkeypatch):
    record(build, "-Oz", "a.c", "b.c")
    build.write("overlay.yaml", '{"version": 0, "roots": []}')
    build.entries[1]["command"] += " -ivfsoverlay overlay.yaml"
    monkeypatch.setattr(cc1, "for_bitcode", lambda words, _: words)  # As for an unknown flag.

    status, said = build.extract()

    assert status == 0 and "Left out b.c: it does not compile again" in said
    assert "overlay.yaml" in said
    assert build.corpus.modules == ("a.c",) and not list(build.output.glob("b.c*"))


@pytest.fixture
def old(build):
    """A build that has changed since its corpus was extracted."""
    record(build, "-Oz", "a.c", "b.c", "gone/c.c")
    assert build.extract()[0] == 0
    (build.output / "notes.txt").write_text("the user's")
    record(build, "-Os", "a.c", "b.c", "d.c")
    return build


OLD = dict.fromkeys(["a.c", "b.c", "gone/c.c"], "-Oz")
NEW = dict.fromkeys(["a.c", "b.c", "d.c"], "-Os")


def listing(folder):
    return {path.name for path in folder.iterdir()} - {".extract.lock", "corpus_description.json"}


def files_of(names):
    return {f"{name}{suffix}" for name in names for suffix in (".bc", ".cmd")}


@pytest.mark.parametrize(
    ("fault", "status"),
    [(KeyboardInterrupt(), 130), (ToolError("failed", ["clang"], "No space left on device"), 1)],
)
def test_an_extraction_that_stops_leaves_the_old_corpus(old, monkeypatch, fault, status):
    write = module_files.write

    def failing(job, *rest):
        if job.source == "d.c":
            raise fault
        write(job, *rest)

    monkeypatch.setattr(module_files, "write", failing)

    assert old.extract()[0] == status
    assert levels(old.corpus) == OLD
    assert listing(old.output) == {*files_of(["a.c", "b.c"]), "gone", "notes.txt"}


def test_a_replacement_that_is_cut_short_is_finished_by_the_next_reader(old, monkeypatch):
    replace, moved = Path.replace, []

    def failing(path, target):
        if ".incoming" in path.parts:
            if moved:
                raise KeyboardInterrupt
            moved.append(target)
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing)
        assert old.extract()[0] == 130

    assert levels(old.corpus) == NEW
    assert listing(old.output) == {*files_of(NEW), "notes.txt"}


def test_a_second_extraction_waits_for_the_first(build, monkeypatch):
    def start(level, *names, advance=lambda: None):
        commands = [
            compile_commands.CompileCommand(
                build.folder, build.folder / name, (str(build.clang.clang), level, "-c", name)
            )
            for name in names
        ]
        record(build, level, *names)
        options = {"workers": 1, "advance": advance}
        return threading.Thread(
            target=extract.extract, args=(commands, build.output), kwargs=options
        )

    waiting = threading.Event()
    monkeypatch.setattr("compiler_rl.progress.say", lambda _: waiting.set())
    second = start("-Os", *NEW)

    def interleave():
        if second.ident is None:
            second.start()
            waiting.wait(60)

    first = start("-Oz", *OLD, advance=interleave)
    first.run()
    second.join()

    assert waiting.is_set()
    assert levels(build.corpus) == NEW and listing(build.output) == files_of(NEW)


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("gaps.cpp.bc", lambda path: os.truncate(path, 0)),
        ("gaps.cpp.bc", halve),
        ("gaps.cpp.bc", lambda path: shutil.copy(path.with_name("walk.cpp.bc"), path)),
        ("gaps.cpp.cmd", lambda path: os.truncate(path, 0)),
        ("gaps.cpp.cmd", halve),
    ],
)
def test_a_damaged_module_is_refused(tmp_path, corpus, name, damage):
    copy = shutil.copytree(corpus.path, tmp_path / "copy")
    damage(copy / name)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        open_corpus(copy).load("gaps.cpp")


def test_empty_bitcode_is_refused_in_a_corpus_without_checksums(tmp_path):
    copy = shutil.copytree(support.ROOT / "tests/data/formats/corpus_v1", tmp_path / "copy")
    os.truncate(copy / "gaps.cpp.bc", 0)
    with pytest.raises(InputError, match="not LLVM bitcode"):
        open_corpus(copy).load("gaps.cpp")
