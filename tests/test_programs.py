import dataclasses
import tarfile

import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.errors import Error, InputError, ToolError
from compiler_rl.programs import build, catalogue, executable, gcc, project
from compiler_rl.programs.catalogue import Distribution, Linking, Program
from compiler_rl.storage import cache, files

PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import pathlib
pathlib.Path({witness!r}).touch()

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    info = pathlib.Path(folder, "packed-1.dist-info")
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\\nName: packed\\nVersion: 1\\n")
    return info.name
"""
LIBRARY = """
int counter = 3;
__attribute__((noinline)) int first(int n) { return n * counter++; }
__attribute__((noinline)) int second(int n) { return n * counter++; }
const char *unused(void) { return "never linked"; }
const char *verdict(int n) { return n ? "only for another input" : "fine"; }
"""
DRIVER = """
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include "opaque.h"
int first(int), second(int), started;
const char *verdict(int);
__attribute__((constructor)) static void start(void) { started = OPAQUE(5); }
int main(void) {
  int *a = malloc(OPAQUE(sizeof *a));
  *a = first(started);
  strtol(OPAQUE("99999999999999999999"), NULL, 10); // errno is thread-local.
  printf("%d %d %d %s\\n", *a, second(*a), errno == ERANGE, verdict(OPAQUE(0)));
  return STATUS;
}
"""
PRINTED = "15 60 1 fine\n"
SHAPES = """
struct Shape { virtual int sides(); virtual const char *name(); };
int Shape::sides() { return 0; }
const char *Shape::name() { return "never called"; }
Shape shape, *volatile chosen = &shape;
int main() { return chosen->sides(); }
"""


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A source distribution in a folder that stands in for pip's index."""
    root, path = tmp_path / "packed-1", tmp_path / "index" / "packed-1.tar.gz"
    files.write_text(root / "pyproject.toml", PYPROJECT)
    files.write_text(root / "backend.py", BACKEND.format(witness=str(tmp_path / "ran")))
    files.write_text(root / "library.c", LIBRARY)
    path.parent.mkdir()
    with tarfile.open(path, "w:gz") as packed:
        packed.add(root, root.name)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(path.parent))
    monkeypatch.setenv("COMPILER_RL_CACHE", str(tmp_path / "cache"))
    return path


def test_a_distribution_is_unpacked_and_fetched_only_once(archive, tmp_path):
    distribution = Distribution("packed", "1", files.digest(archive))
    tree = build.source_tree(distribution)
    archive.unlink()

    assert build.source_tree(distribution) == tree
    assert (tree / "library.c").read_text() == LIBRARY and (tmp_path / "ran").exists()


def test_an_archive_with_another_hash_is_neither_run_nor_kept(archive, tmp_path):
    with pytest.raises(Error, match="packed does not have its pinned SHA-256"):
        build.source_tree(Distribution("packed", "1", "0" * 64))

    assert not (tmp_path / "ran").exists()
    assert not list((cache.directory() / "sources").iterdir())


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    # A distribution that is already unpacked in the cache is not fetched.
    files.write_text(cache.directory() / "sources" / "pair-1" / "library.c", LIBRARY)
    driver = tmp_path_factory.mktemp("driver") / "main.c"
    driver.write_text(DRIVER)
    linking = Linking(str(driver), bare_metal_flags=())
    source = Distribution("pair", "1", sha256="")
    return Program("pair", source, ("library.c",), ("-DSTATUS=0",), linking=linking)


@pytest.mark.parametrize(
    ("target", "lto"),
    [("x86-64", "none"), ("x86-64", "thin"), ("cortex-m4", "full"), ("riscv32", "full")],
)
def test_an_executable_runs_and_its_corpus_builds_the_same(program, clang, tmp_path, target, lto):
    built = executable.Executable(program, clang, target, lto)
    image = built.build(tmp_path / "source", 2)
    built.compile_from_corpus(tmp_path / "corpus", 2)

    assert built.output_of(image) == PRINTED
    assert b"never linked" not in image.read_bytes()
    assert b"only for another input" in image.read_bytes()
    assert executable.flash_bytes(built.link(tmp_path / "corpus")) == executable.flash_bytes(image)
    link = built.corpus(2).link
    assert {"--gc-sections", "--icf=safe", "-O2"} <= set(link.arguments)
    assert (link.lto or "none") == lto


@pytest.mark.parametrize("target", ["x86-64", "cortex-m4", "riscv32"])
def test_gcc_builds_the_same_program_as_lean_as_clang(program, clang, tmp_path, target):
    built = executable.Executable(program, clang, target)
    image, clangs = gcc.build(built.project, tmp_path / "gcc", 1), built.build(tmp_path, 1)

    assert built.output_of(image) == PRINTED
    assert b"never linked" not in image.read_bytes()
    assert b"only for another input" in image.read_bytes()
    # With another C library, they would be kilobytes apart.
    assert executable.flash_bytes(image) == pytest.approx(executable.flash_bytes(clangs), abs=300)
    for each in (image, clangs):
        names = {section.name for section in Elf(each.read_bytes()).sections}
        assert (".relr.dyn" in names) == (target == "x86-64")


def test_full_lto_drops_a_virtual_function_that_nothing_calls(clang, tmp_path):
    files.write_text(cache.directory() / "sources" / "virtual-1" / "main.cpp", SHAPES)
    source = Distribution("virtual", "1", sha256="")
    program = Program("virtual", source, ("main.cpp",), linking=Linking(has_main=True))
    for lto, is_kept in (("full", False), ("thin", True)):
        image = executable.Executable(program, clang, lto=lto).build(tmp_path / lto, 1)
        assert (b"never called" in image.read_bytes()) == is_kept


def test_an_optimised_module_links_to_the_same_image(program, clang, tmp_path):
    built = executable.Executable(program, clang)
    flash = executable.flash_bytes(built.build(tmp_path, 2))
    module = built.link(tmp_path, ["--lto-emit-llvm"]).rename(tmp_path / "optimised.o")
    image = built.link_optimised(module)

    assert (built.output_of(image), executable.flash_bytes(image)) == (PRINTED, flash)


@pytest.mark.parametrize("target", ["cortex-m4", "riscv32"])
def test_an_image_that_fails_in_qemu_is_an_error(program, clang, tmp_path, target):
    failing = dataclasses.replace(program, flags=("-DSTATUS=1",))
    built = executable.Executable(failing, clang, target)
    with pytest.raises(ToolError, match="exited with status 1"):
        built.output_of(built.build(tmp_path, 2))


@pytest.mark.parametrize(
    ("name", "lto", "message"),
    [
        ("luna", "full", "no program luna"),
        ("lua:z80", "full", "no target z80"),
        ("lua", "fat", "no LTO fat"),
        ("libuv:cortex-m4", "full", "needs an operating system"),
    ],
)
def test_an_executable_that_cannot_be_built_is_refused(clang, name, lto, message):
    with pytest.raises(InputError, match=message):
        executable.named(name, clang, lto)


def test_every_test_program_has_a_driver_to_run():
    drivers = {path.name for path in project.DRIVERS.iterdir()}
    assert {program.linking.driver for program in catalogue.TEST} <= drivers


@pytest.mark.parametrize("target", ["x86-64", "cortex-m4"])
def test_a_library_keeps_all_that_it_defines(program, clang, tmp_path, target):
    library = dataclasses.replace(program, linking=Linking(bare_metal_flags=()))
    image = executable.Executable(library, clang, target).build(tmp_path, 1)
    assert {"first", "unused", "verdict"} <= Elf(image.read_bytes()).function_names()
