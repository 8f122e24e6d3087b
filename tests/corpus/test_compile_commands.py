"""compile_commands.json as tools write it, and as people edit it."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_rl.corpus import compile_commands
from compiler_rl.corpus.corpus import open_corpus
from compiler_rl.errors import InputError

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
WORDS = st.sampled_from(
    [
        "clang",
        "-c",
        "a.c",
        "-o",
        "cd",
        "&&",
        ";",
        "env",
        "A=1",
        "-E",
        "'",
        '"',
        "\\",
        "",
        "\0",
        "\ud800",
    ]
)
VALUES = st.none() | st.integers(0, 1) | WORDS | st.lists(WORDS | st.none(), max_size=2)
ENTRIES = st.fixed_dictionaries(
    {"directory": st.just(".") | VALUES, "file": st.just("a.c") | VALUES},
    optional={
        "command": st.lists(WORDS, max_size=6).map(" ".join) | VALUES,
        "arguments": st.lists(WORDS, max_size=6) | VALUES,
    },
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("build") / "compile_commands.json"


@seeded
@given(ENTRIES | VALUES)
def test_any_entry_can_be_run_or_is_refused_by_number(path, entry):
    path.write_text(json.dumps([entry]))
    try:
        (command,) = compile_commands.read(path)
    except InputError as error:
        assert f"Entry 1 of {path}" in str(error)
    else:
        words = [str(command.directory), str(command.source), *command.arguments]
        assert b"\0" not in "".join(words).encode(errors="surrogateescape")


@pytest.mark.parametrize("form", ["{}", "[{}]", "[\n{}\n]\n"])
def test_the_fragments_that_clang_writes_are_read_when_joined(tmp_path, clang, form):
    for name in "ab":
        (tmp_path / f"{name}.c").touch()
        subprocess.run([clang.clang, "-MJ", name, "-c", f"{name}.c"], cwd=tmp_path, check=True)
    joined = (tmp_path / "a").read_text() + (tmp_path / "b").read_text()
    (tmp_path / "compile_commands.json").write_text(form.format(joined))
    assert [each.source.name for each in compile_commands.read(tmp_path)] == ["a.c", "b.c"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("\n", "it is empty"), ("[\n// Mine.\n]", "line 2 .* at '// Mine.'"), ("[{", "the file ends")],
)
def test_what_is_not_json_is_pointed_out(path, text, cause):
    path.write_text(text)
    with pytest.raises(InputError, match=cause):
        compile_commands.read(path)


def test_names_with_accents_in_an_ascii_locale(tmp_path, clang):
    (tmp_path / "café.c").write_text("int f(void) { return 1; }")
    entry = {"directory": ".", "file": "café.c", "command": f"{clang.clang} -Oz -c café.c -o é.o"}
    subprocess.run(entry["command"].split(), cwd=tmp_path, check=True)
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    (tmp_path / "link.txt").write_text(f"{clang.tool('ld.lld')} -e f é.o -o app")
    flags = ["--compile_commands=.", "--link_command=link.txt", "--output_path=corpus"]
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}

    command = [sys.executable, "-m", "compiler_rl", "extract_corpus", *flags]
    subprocess.run(command, cwd=tmp_path, env=os.environ | locale, check=True)

    assert open_corpus(tmp_path / "corpus").load("café.c")[0].name == "café.c"
