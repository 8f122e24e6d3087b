"""Response files are read as clang reads them, whatever they hold."""

import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_rl.errors import InputError
from compiler_rl.llvm import response

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
PIECES = st.sampled_from(
    [b"@a ", b"@b ", b"@./a ", b"@", b"@.", b"\xff\xfe", b"\xef\xbb\xbf", b"n" * 5000]
    + [bytes([each]) for each in b" \n\"'\\\0x\x80"]
)
CONTENTS = st.lists(PIECES, max_size=8).map(b"".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("responses")


@settings(seeded, max_examples=25)
@given(st.text(" \t\n\"'\\#x", min_size=12, max_size=40))
def test_words_are_split_as_clang_splits_them(folder, clang, text):
    (folder / "words").write_text(f"first {text}")
    said = subprocess.run([clang.clang, "@words"], cwd=folder, capture_output=True, check=False)
    missing = re.findall(rb"no such file or directory: '(.*?)'\n(?=clang)", said.stderr, re.DOTALL)
    assert response.expand_all(["@words"], folder) == [word.decode() for word in missing]


@seeded
@given(CONTENTS, CONTENTS)
def test_any_files_are_expanded_or_refused_by_name(folder, first, second):
    (folder / "a").write_bytes(first)
    (folder / "b").write_bytes(second)
    lenient = response.expand(["@a"], str(folder))
    try:
        assert response.expand_all(["@a"], folder) == lenient
    except InputError as error:
        assert f"The response file {folder}" in str(error)
        assert any(word.startswith("@") for word in lenient)
    else:
        assert not any(word.startswith("@") or "\0" in word for word in lenient)


def test_files_that_multiply_each_other_reach_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(response, "_MAX_FILES", 1000)
    for level in range(30):
        (tmp_path / str(level)).write_text(f"@{level + 1} " * 10)
    (tmp_path / "30").write_text("word")
    with pytest.raises(InputError, match="1,000 such files"):
        response.expand_all(["@0"], tmp_path)
