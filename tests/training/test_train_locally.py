import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from compiler_rl.policy import locate
from compiler_rl.training.learners.on_policy import OnPolicy
from compiler_rl.training.run import directory as run_directory
from tests import support

QUICK = ("Batching.modules=2", "OnPolicy.batch_size=64", "Training.checkpoint_seconds=0")


def command(corpus, root_dir, iterations, *flags):
    bindings = [f"--gin_bindings={binding}" for binding in QUICK]
    paths = ("--data_path", corpus.path, "--root_dir", root_dir, "--policy_path=default")
    return ("train_locally", *paths, "--num_iterations", iterations, *bindings, *flags)


def summary_of(root_dir):
    return json.loads((root_dir / "run.json").read_text())


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory, corpus):
    """Four iterations on two workers, as a user runs them."""
    root_dir = tmp_path_factory.mktemp("runs") / "run"
    result = support.run_cli(*command(corpus, root_dir, 4, "--num_workers", 2))
    assert result.returncode == 0, result.stderr
    return root_dir, result


@pytest.fixture
def run(tmp_path, finished_run):
    return shutil.copytree(finished_run[0], tmp_path / "run")


def test_a_run_reports_its_scores_and_keeps_the_best_policy(cli, tmp_path, corpus, finished_run):
    root_dir, result = finished_run
    summary = summary_of(root_dir)
    assert summary["iterations"] == 4 >= summary["updates"] > 1  # Equal rollouts teach nothing.
    assert (
        f"{summary['updates']} updates" in result.stdout
        and "which the policy trained on" in result.stdout
    )
    assert all(word in result.stdout for word in ("warm start", "last", "best"))
    assert "tensorflow" not in result.stderr.lower() and "Warning" not in result.stderr
    assert summary["warm_start_gain"] == 0  # The clone decides as the heuristic does.
    gains = [each["gain"] for each in summary["validations"]]
    assert summary["best_gain"] in gains and summary["best_gain"] >= max(gains) - 0.002
    assert (root_dir / "report.html").exists()
    assert b"learner/kl" in next((root_dir / "tensorboard").iterdir()).read_bytes()

    scores = tmp_path / "scores.json"
    cli("evaluate", "--data_path", corpus.path, "--policy_path", root_dir, "--json", scores)
    assert json.loads(scores.read_text())["programs"][0]["gain"] == summary["best_gain"]


def test_the_number_of_workers_does_not_change_the_policy(cli, tmp_path, corpus, finished_run):
    assert cli(*command(corpus, tmp_path / "run", 4, "--num_workers", 1))[0] == 0
    for name in ("last_policy.npz", "policy.npz"):
        assert (tmp_path / "run" / name).read_bytes() == (finished_run[0] / name).read_bytes()


def test_resuming_continues_exactly(cli, tmp_path, corpus):
    no_lag = "--gin_bindings=Batching.policy_lag=0"
    cli(*command(corpus, tmp_path / "whole", 3, no_lag))
    cli(*command(corpus, tmp_path / "halves", 2, no_lag))
    status, _, stderr = cli(*command(corpus, tmp_path / "halves", 1, no_lag))
    whole, halves = (
        locate.load(tmp_path / name / "last_policy.npz") for name in ("whole", "halves")
    )
    assert status == 0 and "Resuming" in stderr
    assert np.array_equal(whole.weights(), halves.weights())


def test_learning_shrinks_the_program(cli, tmp_path, corpus):
    settings = ("Batching.modules=4", "OnPolicy.batch_size=1024")
    flags = [f"--gin_bindings={setting}" for setting in settings]
    assert cli(*command(corpus, tmp_path / "run", 22, *flags))[0] == 0
    assert summary_of(tmp_path / "run")["best_gain"] > 0.01


@pytest.mark.parametrize("name", ["es", "bc_max"])
def test_the_other_learners_update_and_resume(cli, tmp_path, corpus, run, name):
    flags = ("--gin_files", f"inlining/{name}.gin", "--gin_bindings=Batching.modules=4")
    arguments = command(corpus, tmp_path / name, 1, *flags)
    weights = [locate.load(run).weights()]
    for _ in range(2):
        assert cli(*arguments, "--policy_path", run)[0] == 0
        weights.append(locate.load(tmp_path / name / "last_policy.npz").weights())
        assert 0 < np.abs(weights[-1] - weights[-2]).max() < 0.5
    assert summary_of(tmp_path / name)["updates"] == 2


def test_bc_max_learns_what_tune_found(cli, tmp_path, corpus, run):
    tuned = tmp_path / "tuned"
    levers = ("--nooptions", "--noallocation")
    cli("tune", "--data_path", corpus.path, "--output_path", tuned, "--num_iterations=2", *levers)
    settings = (
        f"BCMax.policies=['{tuned}']",
        "BCMax.steps=400",
        "BCMax.sigma=0",
        "Batching.modules=4",
    )
    flags = ["--gin_files=inlining/bc_max.gin", *(f"--gin_bindings={each}" for each in settings)]

    assert cli(*command(corpus, tmp_path / "max", 1, *flags, "--policy_path", run))[0] == 0

    found = locate.load(tuned).metadata
    gain = 1 - found["tuned_bytes"] / found["default_bytes"]
    assert summary_of(tmp_path / "max")["last_gain"] > 0.7 * gain > 0


def test_a_warm_start_of_another_shape_is_distilled(cli, tmp_path, corpus, policy, policy_path):
    status, _, stderr = cli(*command(corpus, tmp_path / "run", 1, "--policy_path", policy_path))
    trained = locate.load(tmp_path / "run")
    assert status == 0 and "Warm start: agrees with" in stderr
    assert len(trained.layers) != len(policy.layers)
    assert np.array_equal(trained.normaliser.knots, policy.normaliser.knots)


def test_minutes_end_a_run_that_has_iterations_left(cli, corpus, run):
    assert cli(*command(corpus, run, 10**9, "--minutes", 0.05))[0] == 0
    assert summary_of(run)["iterations"] > 4


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_run_resumes_and_says_so(cli, corpus, run, number):
    arguments = [sys.executable, "-m", "compiler_rl", *map(str, command(corpus, run, 1000))]
    with subprocess.Popen(arguments, cwd=support.ROOT, stderr=subprocess.PIPE) as trainer:
        while summary_of(run)["iterations"] < 5 and trainer.poll() is None:
            time.sleep(0.05)
        trainer.send_signal(number)
        trainer.communicate(timeout=120)  # A worker that outlived it would hold the pipe open.
    reached = summary_of(run)["iterations"]

    status, _, stderr = cli(*command(corpus, run, 1))

    assert status == 0 and "Resuming" in stderr
    assert summary_of(run)["iterations"] > reached >= 5


def test_a_damaged_newest_checkpoint_leaves_the_one_before_in_use(cli, corpus, run):
    newest = max((run / "checkpoints").iterdir())
    newest.write_bytes(newest.read_bytes()[:1000])
    (run / ".policy.npz.0123abcd.partial").write_text("left by a killed run")
    status, _, stderr = cli(*command(corpus, run, 1))
    assert status == 0
    assert f"{newest} is damaged" in stderr and "after iteration 3" in stderr
    assert not list(run.glob(".*.partial"))


def test_a_full_disk_leaves_the_last_checkpoint_in_use(cli, corpus, run, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = {path: path.read_bytes() for path in run.rglob("*.npz")}
    monkeypatch.setattr(os, "fsync", full)
    status, _, stderr = cli(*command(corpus, run, 1))
    assert status == 1 and "No space left" in stderr
    assert {path: path.read_bytes() for path in run.rglob("*.npz*")} == before


def test_a_nan_loss_never_reaches_a_saved_policy(cli, corpus, run, monkeypatch):
    update = OnPolicy.update

    def poisoned(self, episodes):
        episodes[0].rewards[:] = np.nan
        return update(self, episodes)

    before = (run / "last_policy.npz").read_bytes()
    monkeypatch.setattr(OnPolicy, "update", poisoned)
    status, _, stderr = cli(*command(corpus, run, 1))
    assert status == 1 and "not finite" in stderr
    assert (run / "last_policy.npz").read_bytes() == before


def test_a_run_without_an_update_fails(cli, tmp_path, corpus, run, monkeypatch):
    monkeypatch.setattr(OnPolicy, "update", lambda self, episodes: {})
    status, _, stderr = cli(*command(corpus, tmp_path / "idle", 1, "--policy_path", run))
    assert status == 1 and "no update" in stderr


@pytest.mark.parametrize(
    ("flags", "difference"),
    [
        (("--problem", "regalloc_priority"), "its problem is inlining, not regalloc_priority"),
        (("--gin_files", "inlining/es.gin"), "its algorithm is PPOAgentConfig, not Evolution"),
        (("--gin_bindings", "ActorDistributionNetwork.fc_layer_params=(8,)"), "not [8 relu]"),
        (("--gin_bindings", "Features.exclude=()"), "Features.exclude is ['edge_count'], not []"),
    ],
)
def test_resuming_with_other_settings_says_what_differs(cli, corpus, run, flags, difference):
    status, _, stderr = cli(*command(corpus, run, 1, *flags))
    assert status == 2 and difference in stderr


def test_a_second_program_is_held_out_and_a_broken_module_is_skipped(
    cli, tmp_path, corpus, clang, run
):
    broken = shutil.copytree(corpus.path, tmp_path / "broken")
    (broken / "walk.cpp.bc").write_bytes(b"not bitcode" * 10_000)
    small = support.make_corpus(tmp_path / "small", clang, [support.SHAPES / "gaps.cpp"])
    flags = ("--data_path", broken, "--policy_path", run)

    status, stdout, stderr = cli(*command(small, tmp_path / "two", 1, *flags))

    assert status == 0 and "Gain on small (held out)" in stdout
    assert "broken/walk.cpp failed and is skipped" in stderr
    assert summary_of(tmp_path / "two")["train_programs"] == ["broken"]
    status, _, stderr = cli(*command(corpus, tmp_path / "two", 1))
    assert status == 2 and "its validation corpus is 1 modules" in stderr


def test_two_runs_on_one_root_dir_are_refused(cli, corpus, run):
    with run_directory.claim(run):
        status, _, stderr = cli(*command(corpus, run, 1))
    assert status == 2 and "Another run is using" in stderr


def test_a_folder_of_somebody_elses_files_is_refused(cli, tmp_path, corpus):
    (tmp_path / "report.html").write_text("mine")
    status, _, stderr = cli(*command(corpus, tmp_path, 1))
    assert status == 2 and "report.html" in stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_bc_agrees_with_the_heuristic_on_unseen_code(cli, tmp_path, corpus, clang):
    from compiler_rl.traces import files
    from compiler_rl.training.imitation import cloning

    def trace_of(name, headers):
        """The standard library gives thousands of varied call sites for a line of source."""
        sources = [tmp_path / f"{name}{index}.cpp" for index in range(len(headers))]
        for source, text in zip(sources, headers, strict=True):
            source.write_text(text)
        made = support.make_corpus(tmp_path / name, clang, sources)
        cli("collect_traces", "--data_path", made.path, "--output_path", tmp_path / f"{name}.tfr")
        return tmp_path / f"{name}.tfr"

    def instances(*kinds):
        return [
            f"#include <string>\n#include <{kind.partition('<')[0]}>\ntemplate class std::{kind};"
            for kind in kinds
        ]

    seen = trace_of("seen", instances("deque<std::string>", "map<int, std::string>", "list<int>"))
    unseen = trace_of("unseen", instances("vector<std::string>", "set<long>"))

    assert cli("train_bc", "--data_path", seen, "--root_dir", tmp_path / "bc")[0] == 0

    episodes = list(files.read([unseen], "inlining_decision"))
    assert 0.1 < np.concatenate([episode.actions for episode in episodes]).mean() < 0.9
    assert cloning.agreement(locate.load(tmp_path / "bc"), episodes) >= 0.995
