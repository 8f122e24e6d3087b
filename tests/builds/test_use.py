"""Applying a result with use.cmake and use.mk, and reading a build that does."""

import os
from pathlib import Path

import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.builds import builds, corpora, use
from compiler_rl.errors import InputError
from compiler_rl.policy import locate
from compiler_rl.policy.decisions import Decisions
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.search.folder import Folder


def set_result(folder, policy):
    Folder(folder).save_policy(NamedPolicy(Decisions({}), locate.load_network(policy)))


def flash(image):
    return Elf(image.read_bytes()).sizes().flash


def stored(corpus):
    return corpus.link, [corpus.load(name)[0].content for name in corpus.modules]


@pytest.mark.parametrize(
    ("generator", "setting"),
    [("Ninja", "-DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON"), ("Unix Makefiles", "-DCACHE_TOOL=ccache")],
)
def test_cmake_from_a_plain_build_to_one_result_and_the_next(
    project, tmp_path, always, never, compiled, generator, setting
):
    project.cmake(generator, setting)
    cache = Path("build/CMakeCache.txt").read_bytes()
    with pytest.raises(InputError, match=r"called nope. It links: check, fw\.app"):
        builds.from_directory(Path("build"), ["nope"])
    [target] = builds.from_directory(Path("build"), [])
    assert (target.name, target.image) == ("fw.app", project.folder / "build/image")
    assert Path("build/CMakeCache.txt").read_bytes() == cache
    [corpus] = corpora.extract([target], tmp_path / "corpora", 2)
    assert corpora.origin(corpus).reproduces and set(corpus.modules) == {"main.c", "lib/mix.c"}
    plain, baseline = flash(target.image), stored(corpus)

    tuned = project.folder / "tuned"
    set_result(tuned, always)
    use.write(tuned, [target])
    project.run("cmake", "-DCMAKE_PROJECT_INCLUDE=tuned/use.cmake", "build")
    [applied] = builds.from_directory(Path("build"), ["image"])
    inlined = flash(target.image)
    assert inlined > plain
    assert all(each.has_policy for each in applied.invocations)
    compiled.clear()
    [corpus] = corpora.extract([applied], tmp_path / "corpora", 2)
    assert corpora.origin(corpus).reproduces is None
    assert stored(corpus) == baseline and not compiled and flash(target.image) == inlined

    set_result(tuned, never)
    log = project.run("cmake", "--build", "build", "--target", "fw.app", "--verbose")
    assert flash(target.image) < inlined
    assert ("compiler-rl-cc ccache " in log) == ("ccache" in setting)


@pytest.mark.parametrize(
    ("generator", "own", "is_cached", "free"),
    [
        ("Ninja", "# set(CMAKE_PROJECT_INCLUDE x)", False, "CMAKE_PROJECT_INCLUDE"),
        ("Ninja", "SET(CMAKE_PROJECT_INCLUDE ${board})", False, "CMAKE_PROJECT_outer_INCLUDE"),
        (
            "Unix Makefiles",
            "set(CMAKE_PROJECT_${PROJECT_NAME}_INCLUDE ${board})",
            True,
            "CMAKE_PROJECT_INCLUDE_BEFORE",
        ),
    ],
)
def test_the_setting_for_cmake_displaces_no_other(project, generator, own, is_cached, free):
    settings = [f"-DCMAKE_PROJECT_INCLUDE={project.folder}/board.cmake"] * is_cached
    project.write(
        {
            "board.cmake": "add_compile_definitions(BOARD)",
            "tools.cmake": "set(board ${CMAKE_CURRENT_LIST_DIR}/board.cmake)\n"
            f"include(${{CMAKE_CURRENT_LIST_DIR}}/cross.cmake)\n{own}",
            "tuned/decisions.txt": "a result",
        }
    )
    project.cmake(generator, "-DCMAKE_TOOLCHAIN_FILE=tools.cmake", *settings)
    use.write(Path("tuned"), [])

    setting = use.cmake_setting(Path("tuned"), Path("build"))

    assert setting == f"-D{free}=tuned/use.cmake"
    project.run("cmake", setting, "build")
    rules = "build.ninja" if generator == "Ninja" else "lib/CMakeFiles/mix.dir/flags.make"
    text = Path("build", rules).read_text()
    assert "COMPILER_RL_RESULT" in text and ("-DBOARD" in text) == (own[0] != "#")
    assert use.cmake_setting(Path("tuned"), Path("build")) == setting


def test_make_applies_a_result_to_compiles_and_a_bare_linker(project, tmp_path, always, never):
    project.makefile()
    [target] = builds.from_command(["make"], [])
    plain, tuned = flash(target.image), project.folder / "tuned"
    set_result(tuned, always)
    os.utime(tuned / "decisions.txt", (0, 0))
    use.write(tuned, [target])
    assert str(tmp_path) not in (tuned / "use.mk").read_text()

    project.run("make", "-f", "Makefile", "-f", "tuned/use.mk", "CC=ccache clang-22")
    inlined = flash(target.image)
    assert inlined > plain

    project.makefile(first="include tuned/use.mk")
    assert "up to date" in project.run("make")
    set_result(tuned, never)
    [applied] = builds.from_command(["make"], [])
    assert flash(target.image) < inlined
    assert applied.has_policy and applied.compiles == target.compiles
    assert applied.link == target.link

    written = [path.stat().st_ino for path in tuned.glob("use.*")]
    use.write(tuned, [applied])
    assert [path.stat().st_ino for path in tuned.glob("use.*")] == written

    assert "cannot reach the link" in project.run("make", "CC=gcc", "LD=ld", ok=False)


def test_make_hands_the_result_to_the_makes_that_it_runs(project, tmp_path, monkeypatch, always):
    project.makefile()
    project.folder = project.folder.rename(tmp_path / "inner")
    monkeypatch.chdir(tmp_path)
    Path("Makefile").write_text("all:\n\t$(MAKE) -C inner\n")
    use.write(Path("tuned"), builds.from_command(["make"], []))
    plain = flash(project.folder / "app")
    set_result(Path("tuned"), always)
    project.run("make", "-C", tmp_path, "-f", "Makefile", "-f", "tuned/use.mk")
    assert flash(project.folder / "app") > plain


def test_a_missing_launcher_and_a_file_of_the_user_are_explained(project, monkeypatch):
    project.makefile(first="include tuned/use.mk")
    project.write({"tuned/decisions.txt": "a result", "mine/use.mk": "CC = clang\n"})
    with pytest.raises(InputError, match="not a file that `shrink` wrote"):
        use.write(Path("mine"), [])
    use.write(Path("tuned"), [])
    folders = [each for each in os.get_exec_path() if not Path(each, "compiler-rl-cc").exists()]
    monkeypatch.setenv("PATH", ":".join(folders))
    assert "compiler-rl-cc is not on PATH" in project.run("make", ok=False)
    log = project.cmake("Ninja", "-DCMAKE_PROJECT_INCLUDE=tuned/use.cmake", ok=False)
    assert "compiler-rl-cc is not on PATH" in log
