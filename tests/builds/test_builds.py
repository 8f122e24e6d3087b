"""Finding a build's targets, and making their corpora."""

import os
import shutil
from pathlib import Path

import pytest

from compiler_rl.builds import builds, corpora
from compiler_rl.errors import InputError


def contents(corpus):
    return {name: corpus.load(name)[0].content for name in corpus.modules}


def test_meson_targets_share_modules_and_only_edits_are_compiled_again(
    project, tmp_path, compiled, monkeypatch, capsys
):
    monkeypatch.setenv("CC", "clang-22")
    text = """project('p', 'c')
        flags = ['-nostdlib', '-static', '-fuse-ld=lld']
        mix = static_library('mix', 'lib/mix.c')
        executable('app', 'main.c', link_with: mix, link_args: flags)
        executable('tool', 'main.c', link_with: mix, link_args: flags)
        test('t', executable('check', 'main.c', link_with: mix, link_args: flags))
    """
    project.write({"meson.build": text})
    project.run("meson", "setup", "build", "--optimization=s", "-Ddebug=false")

    def extract():
        compiled.clear()
        return corpora.extract(builds.from_directory(Path("build"), []), tmp_path / "corpora", 2)

    app, tool = extract()
    assert "Taking app, tool, and leaving out the tests check" in capsys.readouterr().err
    assert corpora.origin(app).reproduces and corpora.origin(tool).reproduces
    before = contents(app)
    assert before == contents(tool) and set(before) == {"main.c", "lib/mix.c"}
    # The front end reads main.c twice, as each target has an -I of its own.
    assert len(compiled) == 5

    written = (app.path / "main.c.bc").stat().st_ino
    assert contents(extract()[0]) == before
    assert not compiled and (app.path / "main.c.bc").stat().st_ino == written

    # This edit changes the bitcode, and leaves the object as it was.
    project.write({"lib/mix.h": "#define FACTOR 31 + 0 * (x & 1)\n"})
    after = contents(extract()[0])
    assert after["main.c"] == before["main.c"] and after["lib/mix.c"] != before["lib/mix.c"]
    assert len(compiled) == 2


def test_a_command_is_recorded_through_scripts_submakes_and_ccache(project, tmp_path):
    clang = shutil.which("clang-22")
    project.write(
        {
            "build.sh": "set -e\nmake -C lib\n"
            "clang-22 -Oz -nostdlib -static -fuse-ld=lld main.c lib/libmix.a -o app\n",
            "lib/other.c": "int other;\n",
            "lib/Makefile": f"CC = ccache {clang}\nCFLAGS = -Oz\nall: libmix.a other.o\n"
            "libmix.a: mix.o\n\tar rc $@ $^\n",
        }
    )
    [target] = builds.from_command(["sh", "build.sh"], ["./app"])
    assert (target.name, target.image) == ("app", project.folder / "app")
    assert (clang, "-Oz", "-c", "-o", "mix.o", "mix.c") in [c.arguments for c in target.compiles]
    [corpus] = corpora.extract([target], tmp_path / "corpora", 2)
    assert set(corpus.modules) == {"main.c", "lib/mix.c"}
    assert corpora.origin(corpus).reproduces

    project.run("llvm-objcopy-22", "--remove-section=.eh_frame", "app")
    [corpus] = corpora.extract([target], tmp_path / "corpora", 2)
    assert corpora.origin(corpus).reproduces is False
    assert any("does NOT reproduce" in note for note in corpora.origin(corpus).notes)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["true"], "make -B"),
        (["false"], "`false` failed"),
        (["make", "CC=gcc"], "gcc, which is not clang"),
        (["make", "main.o"], "links no executable"),
        (["no-such-tool"], "no program no-such-tool"),
    ],
)
def test_a_command_that_gives_no_target_is_explained(project, command, message):
    project.makefile("-Os")
    with pytest.raises(InputError, match=message):
        builds.from_command(command, [])


def test_a_missing_bear_and_a_wrong_folder_are_explained(project, monkeypatch):
    with pytest.raises(InputError, match="not a build folder"):
        builds.from_directory(project.folder, [])
    make = shutil.which("make")
    monkeypatch.setenv("PATH", os.fspath(project.folder))
    with pytest.raises(InputError, match="apt-get install bear"):
        builds.from_command([make], [])
