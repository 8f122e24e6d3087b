import json
import os
import signal
import subprocess
import sys
import threading

import distributed

from compiler_rl.llvm import process
from compiler_rl.training.collection.streaming import StreamingBatches
from compiler_rl.training.learners.on_policy import OnPolicy
from tests import cluster_support, support

QUICK = ("Cloning.steps=50", "Batching.modules=4", "OnPolicy.rollouts=2")


def command(corpus, root_dir, *flags, bindings=()):
    settings = [f"--gin_bindings={binding}" for binding in (*QUICK, *bindings)]
    return (
        "train_distributed",
        "--data_path",
        corpus.path,
        "--root_dir",
        root_dir,
        *settings,
        *flags,
    )


def read_summary(root_dir):
    path = root_dir / "run.json"
    return json.loads(path.read_text()) if path.exists() else {}


def test_training_outlasts_a_killed_worker_and_counts_no_episode_twice(
    cli, corpus, tmp_path, monkeypatch
):
    learned, update = [], OnPolicy.update

    def watched_update(self, episodes):
        learned.append([episode.id for episode in episodes])
        return update(self, episodes)

    def next_after_a_kill(self, version, last, take=StreamingBatches.next):
        # Stopped first, so that it certainly dies with tasks that it was given.
        if len(learned) == 1:
            victim.send_signal(signal.SIGSTOP)
            threading.Thread(target=kill_when_busy).start()
        return take(self, version, last)

    def kill_when_busy():
        with distributed.Client(cluster.address, set_as_default=False) as client:
            address = next(
                a for a, w in client.scheduler_info(-1)["workers"].items() if w["name"] == "victim"
            )
            try:
                lost.extend(cluster_support.wait_until(lambda: client.processing()[address]))
            finally:
                victim.kill()

    lost = []
    monkeypatch.setattr(OnPolicy, "update", watched_update)
    monkeypatch.setattr(StreamingBatches, "next", next_after_a_kill)
    with cluster_support.Cluster(tmp_path) as cluster:
        victim = cluster.add_worker("victim")
        cluster.add_worker("survivor")
        flags = ("--scheduler_address", cluster.address, "--num_iterations", 5)
        status, output, errors = cli(*command(corpus, tmp_path / "run", *flags))
    assert status == 0, errors
    assert lost
    assert "has left" in errors
    assert "Dropped 0 episodes" in output
    summary, ids = read_summary(tmp_path / "run"), [each for batch in learned for each in batch]
    assert len(ids) == len(set(ids)) == summary["episodes"] == 5 * 4 * 2
    assert summary["algorithm"] == "DistributedPPOAgentConfig"
    assert summary["updates"] > 0
    assert not summary["failures"]


def test_a_killed_learner_resumes_and_reports_what_it_drops(cli, corpus, tmp_path):
    root_dir = tmp_path / "run"
    first = command(corpus, root_dir, "--num_workers=2", bindings=["Training.checkpoint_seconds=0"])
    with process.child(
        [sys.executable, "-m", "compiler_rl", *map(str, first)],
        env={**os.environ, "PYTHONPATH": str(support.ROOT)},
        stderr=subprocess.DEVNULL,
    ) as learner:
        cluster_support.wait_until(
            lambda: learner.poll() is not None or read_summary(root_dir).get("updates"), 600
        )
        assert learner.poll() is None
        learner.kill()
    saved = max(int(path.stem) for path in root_dir.glob("checkpoints/[0-9]*.npz"))

    flags = ("--num_workers=2", "--num_iterations=3")
    status, output, errors = cli(
        *command(corpus, root_dir, *flags, bindings=["Streaming.max_staleness=0"])
    )
    assert status == 0, errors
    assert f"after iteration {saved}" in errors
    summary = read_summary(root_dir)
    assert summary["iterations"] == saved + 3
    assert summary["dropped_episodes"] > 0
    assert f"Dropped {summary['dropped_episodes']} episodes" in output
