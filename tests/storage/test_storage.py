import errno
import os
import sys
import tempfile

import numpy as np
import pytest

from compiler_rl.errors import InputError
from compiler_rl.storage import archive, cache, files, scratch


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    files.write_text(tmp_path / "new" / "a", "old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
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
    files.remove_partial_copies(tmp_path / "t[1]")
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


def test_trimming_drops_the_least_recently_used(results):
    for key in "ab":
        cache.cached((key,), lambda: "first")
    for path in results():
        os.utime(path, (0, 0))
    cache.cached(("a",), lambda: "second")
    cache.trim(results()[0].stat().st_size)
    assert [cache.cached((key,), lambda: "second") for key in "ab"] == ["first", "second"]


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
