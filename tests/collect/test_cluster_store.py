import concurrent.futures
import dataclasses
import hashlib
import pickle
import threading

import numpy as np
import pytest

from compiler_rl.collect.cluster import parcel
from compiler_rl.collect.cluster.store import Store
from compiler_rl.collect.executor import WorkerLost
from compiler_rl.problems.episode import Play, Workspace
from tests import cluster_support

FILES = {hashlib.sha256(data).hexdigest(): data for data in (b"a" * 10, b"b" * 10, b"c" * 10)}
A, B, C = FILES


class Source:
    def __init__(self):
        self.asked = []

    def __call__(self, digests):
        self.asked += digests
        return {digest: FILES[digest] for digest in digests}


def test_the_least_recently_used_file_makes_room(tmp_path):
    store, source = Store(tmp_path, 20), Source()
    for digest in (A, B, A, C, A, B):
        with store.holding([digest], source) as paths:
            assert paths[digest].read_bytes() == FILES[digest]
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 20
    assert source.asked == [A, B, C, B]


def test_a_file_in_use_stays_even_over_the_limit(tmp_path):
    store = Store(tmp_path, 5)
    with store.holding([A], Source()) as paths:
        with store.holding([A, B], Source()):
            pass
        assert [*tmp_path.iterdir()] == [paths[A]]
    assert not [*tmp_path.iterdir()]


def test_threads_that_want_one_file_fetch_it_once(tmp_path):
    store, source, together = Store(tmp_path, 100), Source(), threading.Barrier(8)

    def use(_):
        together.wait()
        with store.holding([A, B], source) as paths:
            return paths[A].read_bytes()

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert set(pool.map(use, range(8))) == {FILES[A]}
    assert sorted(source.asked) == sorted([A, B])


def test_other_content_than_the_digest_names_is_not_kept(tmp_path):
    store = Store(tmp_path, 100)
    with pytest.raises(WorkerLost, match="changed"), store.holding([A], lambda _: {A: b"other"}):
        pass
    with store.holding([A], Source()) as paths:
        assert paths[A].read_bytes() == FILES[A]


def test_a_policy_travels_beside_the_tasks_and_not_in_them(tmp_path, clang, policy):
    packer, newer = parcel.Packer(), policy.with_weights(policy.weights() + 1)
    play = Play(policy=policy, seed=1)
    first = packer.pack(cluster_support.describe, [play, dataclasses.replace(play, seed=2)], {})
    second = packer.pack(cluster_support.describe, [play], {})
    third = packer.pack(cluster_support.describe, [Play(policy=newer)], {})
    assert len(first.call) < 1000 < len(pickle.dumps(policy))
    assert first.contents.keys() == second.contents.keys() != third.contents.keys()

    with Store(tmp_path, 1e6).holding(first.contents, lambda _: first.contents) as paths:
        plays = pickle.loads(parcel.run(first.call, Workspace(clang, paths, tmp_path)))["task"]
    assert [each.seed for each in plays] == [1, 2]
    np.testing.assert_array_equal(plays[1].policy.weights(), policy.weights())
