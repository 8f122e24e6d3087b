import errno
import os
import pwd
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import process
from compiler_rl.storage import archive, cache, files, scratch
from tests import support


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    files.write_text(tmp_path / "new" / "a", "old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*new/a'"):
        files.write_text(tmp_path / "new" / "a", "new")
    assert [path.read_text() for path in (tmp_path / "new").iterdir()] == ["old"]


def test_a_killed_write_is_unseen_and_cleaned_up(tmp_path):
    (tmp_path / ".theirs.partial").touch()
    with pytest.raises(FileNotFoundError), files.replacing(tmp_path / "a") as partial:
        partial.write_text("half")
        assert not (tmp_path / "a").exists()
        files.remove_partial_files(tmp_path)
    assert os.listdir(tmp_path) == [".theirs.partial"]


def test_the_remains_of_one_output_are_removed_and_no_others(tmp_path):
    files.partial_name(tmp_path / "t[1]").touch()
    (files.partial_name(tmp_path / "t[1]") / "variables").mkdir(parents=True)
    other = files.partial_name(tmp_path / "t1")
    other.touch()
    files.remove_partial_files(tmp_path, "t[1]")
    assert list(tmp_path.iterdir()) == [other]


def test_links_and_pipes_are_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to("target")
    files.write_text(tmp_path / "link", "text")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "target").read_text() == "text"

    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="pipe"):
        files.check_replaceable(tmp_path / "pipe", "ours", lambda path: True)
    with pytest.raises(InputError, match="pipe"):
        files.write_text(tmp_path / "pipe", "text")
    assert (tmp_path / "pipe").is_fifo()


def test_stale_scratch_goes_and_live_scratch_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "theirs").mkdir()
    with scratch.directory() as live:
        stale = live.with_name(f"{live.name}-stale")
        stale.mkdir()
        for path in live.iterdir():  # The same files, but nobody holds their lock.
            (stale / path.name).touch()
        scratch.remove_stale()
        assert live.exists() and not stale.exists()
    assert os.listdir(tmp_path) == ["theirs"]


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPILER_RL_CACHE", str(tmp_path / "cache"))
    return lambda: list(tmp_path.glob("cache/results/*/*"))


def test_the_cache_computes_once_per_key_and_again_after_damage(results):
    assert cache.cached(("a",), lambda: 1) == cache.cached(("a",), lambda: 2) == 1
    (path,) = results()
    assert cache.cached(("b",), lambda: 3) == 3
    path.write_bytes(path.read_bytes()[:-1])
    assert cache.cached(("a",), lambda: 4) == 4


class Retired:
    pass


def test_a_result_that_this_release_cannot_load_is_computed_again(results, monkeypatch):
    cache.cached(("a",), Retired)
    monkeypatch.delattr(sys.modules[__name__], "Retired")
    assert cache.cached(("a",), lambda: 1) == 1


def test_a_cache_that_cannot_be_written_only_costs_time(results, tmp_path):
    (tmp_path / "cache").touch()
    assert [cache.cached(("a",), lambda n=n: n) for n in (1, 2)] == [1, 2]


def test_trimming_drops_the_least_recently_used(results, monkeypatch):
    for key in "ab":
        cache.cached((key,), lambda: "first")
    for path in results():
        os.utime(path, (0, 0))
    cache.cached(("a",), lambda: "second")
    monkeypatch.setenv(cache.LIMIT_VARIABLE, str(results()[0].stat().st_size))
    cache.trim()
    assert [cache.cached((key,), lambda: "second") for key in "ab"] == ["first", "second"]


def test_the_limit_holds_after_every_write(results, monkeypatch):
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "10K")
    for number in range(40):
        cache.cached((number,), lambda: bytes(700))
        cache.store(cache.directory() / "failures" / str(number) / "replies", bytes(300))
        assert sum(path.stat().st_size for path in cache.directory().glob("*/*/*")) <= 10 << 10
    assert cache.cached((39,), lambda: b"") == bytes(700)
    assert cache.cached(("too large",), lambda: bytes(20_000)) == bytes(20_000)
    assert 8 << 10 < cache.used_bytes() <= 10 << 10


def test_a_failed_command_trims_only_what_can_be_computed_again(results, monkeypatch, cli):
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "0")
    for folder in ("results", "failures", "plugins", "sources", "corpora"):
        files.write_text(cache.directory() / folder / "00" / "file", "text")
    assert cli("extract_corpus", "--compile_commands=missing", "--output_path=unused")[0] == 2
    kept = {path.parent.parent.name for path in cache.directory().glob("*/*/file")}
    assert kept == {"plugins", "sources", "corpora"}


def test_the_limit_is_a_size(monkeypatch, cli):
    for text, size in {"": 2 << 30, "1.5g": 3 << 29, "500 MiB": 500 << 20, "9": 9}.items():
        monkeypatch.setenv(cache.LIMIT_VARIABLE, text)
        assert cache.limit_bytes() == size
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "lots")
    status, _, said = cli("doctor")
    assert status == 2 and "COMPILER_RL_CACHE_LIMIT is 'lots'" in said


def test_a_user_without_a_home_gets_a_private_cache(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "COMPILER_RL_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folder = cache.directory()
    assert folder.parent == tmp_path and folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    with pytest.raises(InputError, match="others can write"):
        cache.directory()


def test_a_tool_that_fills_the_disk_is_reported_with_its_file(clang):
    command = [str(clang.clang), "-cc1", "-emit-obj", "-x", "c", "-", "-o", "/dev/full"]
    with pytest.raises(ToolError, match="cannot write /dev/full: No space left on device"):
        process.run(command, timeout=60)


def test_a_tool_that_dies_without_a_word_on_a_full_disk_is_explained(monkeypatch):
    no_room = os.statvfs_result((4096, 4096, 100, 0, 0, 0, 0, 0, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda path: no_room)
    with pytest.raises(ToolError, match=f"the disk of {tempfile.gettempdir()} is full"):
        process.run(["false"], timeout=60)


def test_a_text_over_the_limit_is_refused(tmp_path, cli):
    with (tmp_path / "compile_commands.json").open("wb") as file:
        file.truncate(64 << 30)  # Sparse, and too large to read into memory.
    status, _, said = cli("extract_corpus", "--compile_commands", tmp_path, "--output_path=unused")
    assert status == 2 and "compile_commands.json is larger than the limit of 1,024 MiB" in said
    with pytest.raises(InputError, match="limit of 2 MiB"):
        files.read_text(Path("/dev/zero"), 2 << 20)


def test_the_version_is_the_projects(cli):
    project = tomllib.loads((support.ROOT / "pyproject.toml").read_text())["project"]
    assert cli("--version")[:2] == (0, f"compiler-rl {project['version']}\n")


@pytest.mark.parametrize(
    ("kind", "newest", "limit", "message"),
    [
        ("policy", 2, None, "is a checkpoint, not a policy"),
        ("checkpoint", 1, None, "version 2.*Upgrade"),
        ("checkpoint", 2, 500, "the limit is 500"),
    ],
)
def test_an_archive_of_the_wrong_kind_version_or_size(kind, newest, limit, message):
    data = archive.pack("checkpoint", 2, {}, {"a": np.zeros(100)})
    with pytest.raises(InputError, match=f"file.npz .*{message}"):
        archive.unpack(data, "file.npz", kind, newest, limit)


def test_an_archive_never_unpickles(tmp_path):
    meta = np.frombuffer(b'{"format": "policy", "version": 1}', np.uint8)
    np.savez(tmp_path / "a.npz", meta=meta, a=np.array([{}], object))
    with pytest.raises(InputError, match="allow_pickle"):
        archive.unpack((tmp_path / "a.npz").read_bytes(), "a.npz", "policy", 1)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.integers(0, 1000), st.integers(0, 4), st.binary(max_size=4))
def test_a_damaged_archive_is_refused_and_never_misread(place, removed, inserted):
    data = archive.pack("test", 1, {"name": "a"}, {"weights": np.arange(3)})
    place %= len(data)
    damaged = data[:place] + inserted + data[place + removed :]
    try:
        meta, arrays = archive.unpack(damaged, "the file", "test", 1, 1000)
    except InputError as error:
        assert "the file" in str(error)
    else:
        assert meta["name"] == "a" and all(each.tolist() == [0, 1, 2] for each in arrays.values())
