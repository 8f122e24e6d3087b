import asyncio
import dataclasses
import socket
import subprocess
import sys

import distributed
import numpy as np
import psutil
import pytest

from compiler_rl.collect.cluster import loopback, station
from compiler_rl.collect.cluster.executor import DaskExecutor
from compiler_rl.collect.cluster.settings import Cluster, Scheduler
from compiler_rl.collect.collector import Request
from compiler_rl.collect.executor import WorkerLost
from compiler_rl.errors import Error, InputError
from compiler_rl.problems.episode import Play
from compiler_rl.storage import files
from tests import cluster_support, support
from tests.cluster_support import describe, hold, wait_until

WAIT = 300


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One worker with two threads."""
    with cluster_support.Cluster(tmp_path_factory.mktemp("cluster")) as running:
        running.add_worker("steady", threads=2, has_plugin=False)
        yield running


@pytest.fixture
def executor(cluster, clang):
    with DaskExecutor(clang, Scheduler(cluster.address)) as running:
        yield running


@pytest.fixture
def empty_cluster(tmp_path):
    with cluster_support.Cluster(tmp_path) as running:
        yield running


def test_episodes_equal_those_of_local_workers(executor, collector, corpus, policy):
    requests = [Request(corpus, name, [Play(policy=policy, seed=7)]) for name in corpus.modules]
    remote = dataclasses.replace(collector, executor=executor)
    for ours, theirs in zip(remote.stream(requests), collector.stream(requests), strict=True):
        (one,), (other,) = ours.rollouts[0].episodes, theirs.rollouts[0].episodes
        np.testing.assert_array_equal(one.observations, other.observations)
        np.testing.assert_array_equal(one.actions, other.actions)
        assert ours.compiler_seconds + ours.worker_seconds > 0


def test_evaluate_gives_the_same_table_on_a_cluster(cli, cluster, corpus, policy_path):
    command = ("evaluate", "--data_path", corpus.path, "--policy_path", policy_path)
    remote = cli(*command, "--scheduler_address", cluster.address.removeprefix("tcp://"))
    assert remote[:2] == (0, cli(*command)[1])
    assert [*(cluster.folder / "steady").glob("results/*/*")]  # The default sizes.


@pytest.mark.parametrize(
    "words", [("collect_traces",), ("tune", "--num_iterations=1", "--nooptions")]
)
def test_other_commands_say_the_same_on_a_cluster(
    cli, cluster, corpus, policy_path, tmp_path, monkeypatch, words
):
    command = (*words, "--data_path", corpus.path, "--policy_path", policy_path)
    local = cli(*command, "--output_path", tmp_path / "local")
    monkeypatch.delattr("compiler_rl.collect.local.LocalExecutor")
    flags = ("--output_path", tmp_path / "remote", "--scheduler_address", cluster.address)
    remote = cli(*command, *flags)
    assert local[0] == remote[0] == 0
    before_clock = [
        each[1].replace("remote", "local").partition("(")[0] for each in (local, remote)
    ]
    assert before_clock[0] == before_clock[1]


def test_a_file_travels_once_and_is_read_from_the_workers_disk(executor, cluster, clang, tmp_path):
    source = tmp_path / "module.bc"
    source.write_bytes(b"once" * 100)
    paths = {files.digest(source): source}
    for future in [executor.submit(describe, number, paths) for number in range(6)]:
        ((path, content),) = future.result(WAIT)["files"].values()
        assert path.is_relative_to(cluster.folder / "steady")
        assert content == source.read_bytes()
    assert executor.bytes_delivered == 400

    with DaskExecutor(clang, Scheduler(cluster.address)) as later:
        later.submit(describe, 0, paths).result(WAIT)
        assert later.bytes_delivered == 0
    with DaskExecutor(clang, Scheduler(cluster.address), Cluster(cache_megabytes=1e-4)) as small:
        small.submit(describe, 0, paths).result(WAIT)
        assert not path.exists()


def test_workers_import_no_tensorflow(executor, cluster, policy):
    in_task = executor.submit(describe, Play(policy=policy), {}).result(WAIT)["modules"]
    with distributed.Client(cluster.address, set_as_default=False) as client:
        (in_dask,) = client.run(cluster_support.imported_by_dask).values()
    assert "compiler_rl.policy.portable" in in_task
    assert "compiler_rl.collect.cluster.station" in in_dask
    assert "tensorflow" not in in_task | in_dask


def test_failures_reach_the_caller_and_leave_nothing_behind(executor, cluster, tmp_path):
    with pytest.raises(LookupError, match="no such thing"):
        executor.submit(cluster_support.fail, "no such thing", {}).result(WAIT)
    with pytest.raises(WorkerLost, match=r"worker tcp://.* No space left"):
        executor.submit(cluster_support.fill_disk, "data", {}).result(WAIT)
    with pytest.raises(WorkerLost, match="vanished"):
        executor.submit(describe, 0, {"0" * 64: tmp_path / "gone.bc"}).result(WAIT)
    held = [executor.submit(hold, tmp_path, {}) for _ in range(4)]
    wait_until(lambda: [*tmp_path.iterdir()])
    assert all(future.cancel() for future in held[1:])
    (tmp_path / "open").touch()
    assert held[0].result(WAIT)
    with distributed.Client(cluster.address, set_as_default=False) as client:
        wait_until(
            lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )


def test_a_killed_client_does_not_block_the_workers_that_wait_for_its_files(
    cluster, clang, tmp_path
):
    source = tmp_path / "module.bc"
    source.write_bytes(b"orphan")
    script = f"""
import os, pathlib
from compiler_rl.collect.cluster import executor, settings
from compiler_rl.llvm import toolchain
from tests.cluster_support import describe
executor.DaskExecutor._on_request = lambda self, event: os._exit(9)
tools = toolchain.identify({str(clang.clang)!r})
with executor.DaskExecutor(tools, settings.Scheduler({cluster.address!r})) as running:
    running.submit(describe, 0, {{{files.digest(source)!r}: pathlib.Path("unread")}}).result()
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=support.ROOT).returncode == 9
    with DaskExecutor(clang, Scheduler(cluster.address)) as running:
        assert running.submit(describe, 1, {files.digest(source): source}).result(120)["task"] == 1


def test_a_task_outlasts_workers_that_come_and_go(empty_cluster, clang, tmp_path, capsys):
    (gate := tmp_path / "gate").mkdir()
    with DaskExecutor(clang, Scheduler(empty_cluster.address)) as executor:
        future = executor.submit(hold, gate, {})
        for name, end in (("killed", subprocess.Popen.kill), ("asked", subprocess.Popen.terminate)):
            worker = empty_cluster.add_worker(name)
            wait_until((gate / str(worker.pid)).exists)
            end(worker)
            worker.wait()
        last = empty_cluster.add_worker("last")
        (gate / "open").touch()
        assert future.result(WAIT) == last.pid

        (gate / "open").unlink()
        future = executor.submit(hold, gate, {})
        empty_cluster.scheduler.kill()
        for doomed in (future, executor.submit(describe, 0, {})):
            with pytest.raises(Error, match="Lost the Dask scheduler"):
                doomed.result(WAIT)
    messages = capsys.readouterr().err
    assert "Waiting for a worker" in messages
    assert "has left" in messages


def test_a_worker_with_another_clang_is_refused_by_name(empty_cluster, clang, capsys):
    scheduler, old = Scheduler(empty_cluster.address), support.find_clang(19)
    with (
        DaskExecutor(clang, scheduler, Cluster(wait_seconds=0.1)) as executor,
        pytest.raises(Error, match="no usable worker"),
    ):
        executor.submit(describe, 0, {}).result(WAIT)

    empty_cluster.add_worker("antique", threads=4, COMPILER_RL_CLANG=str(old.clang))
    refusal = f"antique at tcp://.* is refused.*{old.version}.*{clang.version}"
    with pytest.raises(InputError, match=refusal), DaskExecutor(clang, scheduler):
        pass

    empty_cluster.add_worker("current")
    capsys.readouterr()
    with DaskExecutor(clang, scheduler) as executor:
        assert executor.workers == 1
        futures = [executor.submit(describe, number, {}) for number in range(8)]
        assert {future.result(WAIT)["clang"] for future in futures} == {clang}
    assert capsys.readouterr().err.count("antique") == 1


def test_the_local_cluster_stays_on_loopback_and_ends_with_its_block(clang):
    before = set(psutil.Process().children(recursive=True))
    with loopback.cluster(clang, 3) as scheduler, DaskExecutor(clang, scheduler) as executor:
        assert executor.workers == 3
        assert executor.submit(describe, "task", {}).result(WAIT)["task"] == "task"
        started = set(psutil.Process().children(recursive=True)) - before
        hosts = {each.laddr.ip for process in started for each in process.net_connections()}
    assert hosts == {"127.0.0.1"}
    wait_until(lambda: all(map(_has_ended, started)))
    assert executor.submit(describe, "late", {}).cancelled()


def _has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("listens", [False, True], ids=["closed", "silent"])
def test_an_unreachable_scheduler_is_named(clang, listens):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        with (
            pytest.raises(InputError, match=f"Cannot connect to the Dask scheduler at {address}"),
            DaskExecutor(clang, Scheduler(address, connect_seconds=0.5)),
        ):
            pass


def test_only_a_client_with_a_certificate_gets_in(cli, clang, corpus, policy_path, tmp_path):
    def certificate(name):
        pair = distributed.Security.temporary()  # Self-signed, so it is its own authority.
        (tmp_path / f"{name}.pem").write_text(pair.tls_client_cert)
        (tmp_path / f"{name}.key").write_text(pair.tls_client_key)
        return tmp_path / f"{name}.pem", tmp_path / f"{name}.key"

    (cert, key), (foreign_cert, foreign_key) = certificate("ours"), certificate("foreign")
    flags = ("--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key)
    with cluster_support.Cluster(tmp_path, *flags) as cluster:
        cluster.add_worker("secure")
        assert cluster.address.startswith("tls://")
        command = ("evaluate", "--data_path", corpus.path, "--policy_path", policy_path)
        command += ("--scheduler_address", cluster.address)
        assert cli(*command, "--tls_ca_file", cert, "--tls_cert", cert, "--tls_key", key)[0] == 0

        for given, message in (
            ((), "needs a certificate"),
            (("--tls_ca_file", cert, "--tls_cert", cert, "--tls_key", foreign_key), "not matching"),
            (("--tls_ca_file", cert, "--tls_cert", tmp_path / "none.pem"), "none.pem: No such"),
        ):
            status, _, errors = cli(*command, *given)
            assert (status, message in errors) == (2, True), errors
        for outsider in (
            Scheduler(cluster.address.replace("tls:", "tcp:"), connect_seconds=2),
            Scheduler(cluster.address, cert, foreign_cert, foreign_key, connect_seconds=2),
        ):
            with pytest.raises(InputError, match="Cannot connect"), DaskExecutor(clang, outsider):
                pass


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--scheduler_address", "127.0.0.1"), "tcp://HOST:PORT"),
        (("--scheduler_address", "http://127.0.0.1:0"), "tcp://HOST:PORT"),
        (("--scheduler_address", ""), "tcp://HOST:PORT"),
        (("--tls_cert", "client.pem"), "Add --scheduler_address"),
        (("--scheduler_address", "", "--gin_bindings", "Cluster.cache_megabytes=0"), "above 0"),
    ],
)
def test_mistakes_in_flags(cli, corpus, flags, message):
    status, _, errors = cli("evaluate", "--data_path", corpus.path, "--policy_path=default", *flags)
    assert status == 2
    assert message in errors


def test_a_worker_with_other_code_or_another_plugin_is_refused(clang):
    terms = station.Terms(clang, station.release(), 1e6, "another plugin")

    other_plugin = asyncio.run(station.admit(terms, None))
    other_code = asyncio.run(station.admit(dataclasses.replace(terms, release="0.1.0"), None))

    assert "the run's is another plugin" in other_plugin
    assert "it has other code of compiler-rl" in other_code
