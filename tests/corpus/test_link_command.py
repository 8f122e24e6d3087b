"""Link commands as people copy them from scripts, terminals and build logs."""

import contextlib
import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_rl.corpus import link_command, shell
from compiler_rl.errors import InputError

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
LINK = "ld.lld a.o b.o -o app"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("build")
    for place in (path, path / "sub"):
        place.mkdir(exist_ok=True)
        (place / "a.o").touch()
        (place / "b.o").touch()
    (path / "objects.rsp").write_text("a.o\nb.o")
    return path


@pytest.mark.parametrize(
    "text",
    [
        "ld.lld \\\n\t  a.o b.o \\ \n -o app\n",
        f"#!/bin/sh\n# It's linked with -o last.\nset -e\n{LINK} # the link\nllvm-size app\n",
        f": && {LINK} && objcopy -O binary app app.bin && :",
        f"(cd sub && touch x); LC_ALL=C ccache {LINK} 2>&1 | tee log",
        f"$ {LINK}",
        f"2026-01-02T03:04:05.6Z \x1b[1m[12/12] {LINK}\x1b[0m",
        f"ninja: Entering directory `out'\n[1/2] cc -c a.c -o a.o\na.c: can't\n[2/2] {LINK}",
        f"/bin/sh ./libtool --mode=link cc a.lo -o app.la\nlibtool: link: {LINK}",
        f"cd sub && cc -c a.c -o a.o\nld -r c.o d.o -o b.o\n{LINK}\nstrip app -o small",
        f"make: Entering directory 'HERE/sub'\nmake: Leaving directory 'HERE/sub'\n{LINK}",
        "ld.lld *.o -o app",
        "ld.lld @objects.rsp -o app",
    ],
)
def test_the_link_is_found(folder, text):
    command = link_command.read(text.replace("HERE", str(folder)), folder)
    assert (command.directory, command.arguments) == (folder, ("a.o", "b.o", "-o", "app"))


@pytest.mark.parametrize(
    "text",
    [
        f"cd sub; {LINK}",
        f"cd sub || exit 1\n{LINK}",
        f"cd sub &&\n  {LINK}",
        f"make[1]: Entering directory 'HERE/sub'\n{LINK}",
        f"cd HERE/sub && cmake -E cmake_link_script link.txt --verbose=1\n{LINK}",
        "cd sub && ld.lld a.o -oapp",
        "ld.lld a.o --output=sub/app",
    ],
)
def test_its_folder_and_output_are_followed(folder, text):
    command = link_command.read(text.replace("HERE", str(folder)), folder)
    assert command.output == folder / "sub" / "app"


def test_a_file_with_a_bom_and_crlf(folder, tmp_path):
    (tmp_path / "link.txt").write_text("ld.lld a.o \\\n -o app\n", "utf-8-sig", newline="\r\n")
    assert link_command.read(str(tmp_path / "link.txt"), folder).arguments == ("a.o", "-o", "app")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ld.lld $OBJECTS -o app", "depends on $OBJECTS"),
        ("cd $(dirname x) && ld.lld a.o -o app", "depends on $(dirname x)"),
        ("$CC a.o -o app", "depends on $CC"),
        (f"{LINK}\nld.lld a.o -o test", "links 2 programs"),
        ("clang 'a.o -o app", "the quote ' is not closed"),
        ("ld.lld 'a.o -o app", "the quote ' is not closed"),
        ("ld.lld @gone.rsp -o app", "gone.rsp is missing"),
        (f"cd gone && {LINK}", "gone does not exist"),
        ("clang -c a.c -o a.o", "holds no link command"),
        ("\x7fELF\0", "is not text"),
    ],
)
def test_a_refusal_names_its_cause(folder, text, cause):
    with pytest.raises(InputError) as refusal:
        link_command.read(text, folder)
    assert cause in str(refusal.value)


PIECES = st.sampled_from(
    [
        *" \t\n\r'\"\\`$(){}<>&|;#*[]~=@\0é\udc80",
        *("ld.lld ", " -o ", " -o", "a.o", "cd ", "sub", "&&", "\\\n", "@objects.rsp", "''", "-r"),
        *("make: Entering directory 'x'\n", "make: Leaving directory 'x'\n", "[1/2] ", "n" * 5000),
        "# compiler-rl link record, version 1\n",
    ]
)


@seeded
@given(st.lists(PIECES, max_size=12), st.lists(PIECES, max_size=12))
def test_any_text_gives_a_link_or_a_refusal(folder, before, after):
    with contextlib.suppress(InputError):
        command = link_command.read("".join([*before, f" {LINK} ", *after]), folder)
        assert command.directory.is_dir()
        assert not any(word.startswith("@") for word in command.arguments)


@seeded
@given(st.lists(st.text(" \t'\"\\$`*#;&|()<>aé=~/", max_size=6), max_size=6))
def test_quoted_words_come_back_as_they_were(folder, words):
    command = link_command.read(shlex.join(["ld.lld", *words, "-o", "app"]), folder)
    assert command.arguments == (*words, "-o", "app")


@settings(seeded, max_examples=100)
@given(st.text(" '\"\\ab#", max_size=12))
def test_words_are_split_as_the_shell_splits_them(text):
    line = f"printf '%s\\0' first {text} last"
    real = subprocess.run(["sh", "-c", line], capture_output=True, text=True, check=False)
    if real.returncode:
        with pytest.raises(ValueError, match="is not closed"):
            shell.commands(line)
    else:
        words = [word.text for word in shell.commands(line)[0].words]
        assert words[2:] == real.stdout.split("\0")[:-1]
