"""Archives as real tools write them, and as damage leaves them."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_rl.llvm import ar

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
MEMBERS = {"a.o": b"odd", "a name that is too long for its header.o": b"`\n" * 40, "empty.o": b""}
KINDS = {"gnu": "--format=gnu", "bsd": "--format=bsd", "thin": "--thin"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, clang):
    path = tmp_path_factory.mktemp("archives")
    for name, content in MEMBERS.items():
        (path / name).write_bytes(content)
    for kind, flag in KINDS.items():
        subprocess.run([clang.tool("llvm-ar"), flag, "rcs", kind, *MEMBERS], cwd=path, check=True)
    return path


def members_of(folder, data):
    (folder / "copy").write_bytes(data)
    return list(ar.members(folder / "copy"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_archive_is_refused_or_gives_its_first_members_whole(folder, kind):
    data, whole = (folder / kind).read_bytes(), list(MEMBERS.items())
    assert members_of(folder, data) == whole
    for length in range(len(data)):
        try:
            found = members_of(folder, data[:length])
        except ValueError as error:
            assert "member" in str(error)
        else:
            assert found == whole[: len(found)]


FIELDS = st.sampled_from([b"/", b"//", b"#1/", b"/9", b"-1", b"9" * 10, b"\0", b" ", b"`\n"])


@settings(seeded, max_examples=400)
@given(st.sampled_from(list(KINDS)), st.integers(0, 600), FIELDS | st.binary(max_size=4))
def test_damage_is_explained_or_invents_no_content(folder, kind, place, written):
    data = bytearray((folder / kind).read_bytes())
    place %= len(data)
    data[place : place + len(written)] = written
    try:
        found = members_of(folder, data)
    except ValueError as error:
        assert "member" in str(error)
    else:
        assert all(content in data or content in MEMBERS.values() for _, content in found)


@seeded
@given(st.lists(st.tuples(st.text("a/. #1é", min_size=1, max_size=20), st.binary()), max_size=4))
def test_what_is_packed_is_read_again(folder, members):
    assert members_of(folder, ar.pack(members)) == members
