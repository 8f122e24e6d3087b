"""The manual's Python, run as it is written, and what it says can be added from outside."""

import functools
import importlib
import json
import os
import re
import runpy
import shlex
import subprocess
import sys

import pytest

import compiler_rl
from compiler_rl import problems
from compiler_rl.search import levers
from tests import support

EXTENDING = support.ROOT / "docs/extending.md"
QUICK = ["Cloning.steps=5", "Batching.modules=2"]
# Its jump table is larger than the comparisons that can stand for it.
SWITCH = """
void a(void), b(void), c(void), d(void), e(void);
void choose(int x) {
  switch (x) {
  case 0: a(); break; case 2: b(); break; case 4: c(); break; case 6: d(); break; case 9: e();
  }
}
"""


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


def command(name):
    (text,) = (each for each in blocks(EXTENDING, "sh") if each.startswith(f"compiler-rl {name}"))
    return shlex.split(text.replace("\\\n", ""))[1:]


SCRIPTS = [
    pytest.param(text, id=f"{page.stem}-{number}")
    for page in sorted({support.ROOT / "README.md", *support.ROOT.glob("docs/*.md")} - {EXTENDING})
    for number, text in enumerate(blocks(page, "python"))
]


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """The working folder, with the files of extending.md. It is on Python's path."""
    for text in blocks(EXTENDING, "python"):
        (tmp_path / re.match(r"# (\S+)\n", text)[1]).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{support.ROOT}{os.pathsep}{tmp_path}")
    return tmp_path


@pytest.mark.parametrize("text", SCRIPTS)
def test_a_script_runs(text, tmp_path, corpus, monkeypatch):
    if "extract_corpus" in text:
        (tmp_path / "build").mkdir()
        (tmp_path / "build/compile_commands.json").symlink_to(corpus.path.with_suffix(".json"))
    else:
        (tmp_path / "corpus").symlink_to(corpus.path)
    brief = functools.partial(compiler_rl.train, num_iterations=1, gin_bindings=QUICK)
    monkeypatch.setitem(vars(compiler_rl), "train", brief)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text(text)

    names = runpy.run_path("script.py", run_name="__main__")

    assert names.keys() & {"run", "reward", "py_env", "batch"}  # Each script's outcome.


def test_the_problem_the_reward_and_the_agent_train(outside, corpus):
    (outside / "corpus").symlink_to(corpus.path)
    with (outside / "object_reward.py").open("a") as file:
        file.write("\nObjectReward.state = lambda self: open('rewarded', 'w').close() or {}\n")
    quick = (f"--gin_bindings={each}" for each in QUICK)
    environment = {"PYTHONPATH": os.environ["PYTHONPATH"], "XLA_FLAGS": ""}  # As users have it.

    result = support.run_cli(*command("train_locally"), *quick, env=environment)

    assert result.returncode == 0, result.stderr
    summary = json.loads((outside / "run/run.json").read_text())
    assert (summary["problem"], summary["algorithm"]) == ("few_features", "DoubleDQNAgentConfig")
    assert summary["updates"] == 3 and (outside / "rewarded").exists()
    read = compiler_rl.load_policy("run").normaliser.layout.specs
    assert {spec.name.partition("_")[0] for spec in read} == {"callee"}
    scored = compiler_rl.evaluate("corpus", "run", problem="few_features", num_workers=1)
    assert scored.problem == "few_features" and not scored.scores[0].failures


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("import compiler_rl, tf_agents.agents, double_dqn", ""),
        ("import compiler_rl, tensorflow, double_dqn", "compiler_rl.agents before tensorflow"),
    ],
    ids=["tf_agents first", "tensorflow first"],
)
def test_a_script_imports_the_agent(outside, script, error):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    run = subprocess.run([sys.executable, "-c", script], env=clean, capture_output=True, text=True)
    assert (run.returncode, error in run.stderr) == (bool(error), True), run.stderr


def test_the_lever_saves_bytes_in_a_build_that_does_without_it(outside, clang, monkeypatch):
    (outside / "a.c").write_text(SWITCH)
    support.make_corpus(outside / "corpus", clang, [outside / "a.c"])
    alone = ("--nooptions", "--noallocation", "--policy_path=default")
    environment = {"PYTHONPATH": os.environ["PYTHONPATH"]}

    result = support.run_cli(*command("tune"), *alone, env=environment)

    assert result.returncode == 0, result.stderr
    stored = compiler_rl.load_policy("tuned").metadata
    assert stored["levers"][-1] == "jump_tables"
    assert stored["tuned_bytes"] < stored["allocation_bytes"] == stored["default_bytes"]
    (score,) = compiler_rl.evaluate("corpus", "tuned", num_workers=1).scores
    assert score.policy_flash_bytes == stored["tuned_bytes"]

    monkeypatch.setattr(levers, "_FOR_SIZE", dict(levers._FOR_SIZE))
    importlib.import_module("jump_tables")
    settings = {"options": False, "allocation": False, "policy": "default", "num_workers": 1}
    called = compiler_rl.tune("corpus", "called", num_iterations=3, **settings)
    assert called.tuned_cost == stored["tuned_bytes"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("no_problem", "open('was run', 'w')", "There is no problem called 'no_problem'"),
        ("broken", "PROBLEM = 1 / 0", "broken.py cannot be imported: ZeroDivisionError"),
        ("misnamed", "from few_features import PROBLEM", "name = 'misnamed'"),
    ],
)
def test_a_mistake_in_a_problem_is_named(outside, name, text, message):
    (outside / f"{name}.py").write_text(text)
    importlib.invalidate_caches()
    with pytest.raises(compiler_rl.InputError, match=message):
        problems.find(name)
    assert not (outside / "was run").exists()
