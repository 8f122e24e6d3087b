"""`train_locally` and then `export_policy`, with no settings."""

import json
import shutil

import pytest

import compiler_rl
from compiler_rl.advisors import inliners
from compiler_rl.library import training_defaults
from compiler_rl.library.setup import Setup
from compiler_rl.policy import llvm_form, locate
from tests import support


@pytest.fixture(scope="module")
def run(tmp_path_factory, corpus):
    root_dir = tmp_path_factory.mktemp("default") / "run"
    flags = ("--data_path", corpus.path, "--root_dir", root_dir, "--num_iterations=2")
    result = support.run_cli("train_locally", *flags)
    assert result.returncode == 0, result.stderr
    return root_dir, result.stdout


def test_it_ends_no_lower_than_the_shipped_policy(run, corpus):
    root_dir, output = run
    summary = json.loads((root_dir / "run.json").read_text())

    shipped = compiler_rl.evaluate(corpus.path, "pretrained-ir").scores[0].gain

    assert summary["best_gain"] >= summary["warm_start_gain"] == shipped != 0
    assert summary["shipped_gains"]["pretrained-ir"] == shipped
    page = (root_dir / "report.html").read_text()
    assert all(each in output and each in page for each in ("pretrained-ir", "KL", "entropy"))
    assert f"{shipped:.2%}" in output and f"{shipped:.2%}" in page


def test_its_export_is_a_clone_that_llvm_can_feed(cli, tmp_path, run, corpus, monkeypatch):
    status, output, _ = cli(
        "export_policy", "--policy_path", run[0], "--output_path", tmp_path / "e"
    )

    assert status == 0 and inliners.features_of(locate.load(run[0])) == "code"
    assert b"ir_trial" not in (tmp_path / "e" / "saved_model.pb").read_bytes()
    gain = compiler_rl.evaluate(corpus.path, tmp_path / "e").scores[0].gain
    assert f"saved {gain:.2%} in validation" in output and gain != 0
    monkeypatch.setenv("COMPILER_RL_ROUTE", "channel")
    assert not compiler_rl.evaluate(corpus.path, tmp_path / "e").scores[0].failures


def test_a_later_run_does_not_pass_that_clone_off_as_its_own(tmp_path, run, corpus):
    compiler_rl.train(corpus.path, tmp_path / "next", policy=run[0], num_iterations=1)
    assert llvm_form.of(locate.load(tmp_path / "next" / "last_policy.npz")) is None


@pytest.mark.parametrize(
    ("given", "policy", "chosen"),
    [
        ({}, None, ("pretrained-ir", "regret.gin")),
        ({"gin_bindings": "Batching.modules=2"}, None, ("pretrained-ir", "regret.gin")),
        ({"gin_bindings": "OnPolicy.epochs=2"}, None, ("pretrained-ir", "ppo_lto.gin")),
        ({"problem": "recipes"}, None, ("default", "regret.gin")),
        ({}, "default", ("default", "ppo.gin")),
        ({}, "pretrained", ("pretrained", "ppo.gin")),
        ({"gin_bindings": "Inlining.features='llvm'"}, None, ("default", "ppo.gin")),
        ({"gin_files": "inlining/dqn.gin"}, None, ("default", "ppo.gin")),
        ({"problem": "regalloc_eviction"}, None, ("default", "ppo.gin")),
    ],
)
def test_where_a_run_starts(tmp_path, corpus, given, policy, chosen):
    assert (
        training_defaults.choose(Setup(**given), [corpus.path], tmp_path, policy, False) == chosen
    )


def test_without_the_plugin_it_starts_from_the_heuristic(tmp_path, corpus, channel):
    chosen = training_defaults.choose(Setup(), [corpus.path], tmp_path, None, False)
    assert chosen == ("default", "ppo.gin")


def test_so_it_does_for_the_back_ends_of_distributed_thinlto(tmp_path, corpus):
    path = shutil.copytree(corpus.path, tmp_path / "corpus") / "corpus_description.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"has_thinlto": True}))
    assert training_defaults.choose(Setup(), [path.parent], tmp_path, None, False)[0] == "default"
