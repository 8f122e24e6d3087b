"""`import compiler_rl`, as a researcher's script uses it."""

import inspect
import json
import os
import subprocess
import sys

import gin
import pytest

import compiler_rl
from compiler_rl.search.folder import Folder
from tests import support

SCRIPT = """
import sys
import compiler_rl

assert not {"numpy", "gin", "typing"} & set(sys.modules) - set(sys.argv[2:])

class Limit:
    blocks = 2

def small(features):
    return features["callee_basic_block_count"] <= Limit.blocks

print(compiler_rl.evaluate(sys.argv[1], small, num_workers=1).gains["shapes"])
assert "tensorflow" not in sys.modules
"""


def test_a_function_in_a_script_is_a_policy_and_no_tensorflow_is_loaded(tmp_path, corpus):
    def run(*words):
        environment = {**os.environ, "PYTHONPATH": str(support.ROOT)}
        return subprocess.check_output([sys.executable, *words], env=environment, text=True)

    (tmp_path / "script.py").write_text(SCRIPT)
    at_start = run("-c", "import sys; print(*sys.modules)").split()

    gain = float(run(tmp_path / "script.py", corpus.path, *at_start))

    assert gain != 0
    assert gain != compiler_rl.evaluate(corpus.path, lambda _: 0, num_workers=1).gains["shapes"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda features: features["size"], "reads the feature 'size'.*callee_users"),
        (lambda features: 2, r"returned 2.*one of \[0, 1\]"),
        (lambda features: 1 / 0, "(?s)raised an exception.*ZeroDivisionError"),
    ],
)
def test_a_functions_mistakes_are_named(corpus, function, message):
    with pytest.raises(compiler_rl.InputError, match=message):
        compiler_rl.evaluate(corpus.path, function, num_workers=1)


def test_evaluate_gives_what_its_command_gives_and_keeps_the_callers_gin(tmp_path, cli, corpus):
    flags = ("--data_path", corpus.path, "--policy_path", "pretrained", "--json", tmp_path / "a")
    assert cli("evaluate", *flags)[0] == 0
    gin.bind_parameter("Inlining.exclude", ["*"])

    result = compiler_rl.evaluate(corpus.path, compiler_rl.load_policy("pretrained"))

    assert json.loads(json.dumps(result.as_json())) == json.loads((tmp_path / "a").read_text())
    assert result.gains["shapes"] != 0
    assert gin.query_parameter("Inlining.exclude") == ["*"]


def test_from_a_build_to_a_tuned_result(tmp_path, clang):
    entry = {"directory": str(support.SHAPES), "file": "hull.cpp"}
    entry["arguments"] = [str(clang.clang), *support.SIZE_FLAGS, "-c", "hull.cpp"]
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))

    corpus = compiler_rl.extract_corpus(tmp_path, tmp_path / "corpus")
    brief = {"num_iterations": 3, "options": False, "allocation": False, "policy": "default"}
    tuned = compiler_rl.tune(corpus.path, tmp_path / "tuned", **brief)

    assert corpus.modules == ["hull.cpp"] and tuned.gain > 0
    (score,) = compiler_rl.evaluate(corpus.path, tuned.path).scores
    assert score.policy_flash_bytes == tuned.tuned_cost


def test_a_seed_repeats_a_search_that_counts_iterations(tmp_path, clang):
    corpus = support.make_corpus(tmp_path / "one", clang, [support.SHAPES / "hull.cpp"])

    def search(name, seed):
        settings = {"num_iterations": 2, "options": False, "num_workers": 2, "seed": seed}
        folder = compiler_rl.tune(corpus.path, tmp_path / name, **settings).path
        return (folder / "decisions.txt").read_text(), Folder(folder).load_state().levers

    assert search("first", 1) == search("again", 1) != search("other", 2)


def test_train_gives_the_policy_that_its_command_gives(tmp_path, cli, corpus):
    quick = ["Cloning.steps=5", "Batching.modules=1"]
    flags = ["--num_iterations=1", *(f"--gin_bindings={each}" for each in quick)]
    cli("train_locally", "--data_path", corpus.path, "--root_dir", tmp_path / "command", *flags)

    result = compiler_rl.train(corpus.path, tmp_path / "call", num_iterations=1, gin_bindings=quick)

    called, commanded = (
        compiler_rl.load_policy(tmp_path / name / "last_policy.npz") for name in ("call", "command")
    )
    assert result.updates == 1
    assert [each.kernel.tolist() for each in called.layers] == [
        each.kernel.tolist() for each in commanded.layers
    ]


def test_the_public_names_are_typed():
    assert (support.ROOT / "compiler_rl/py.typed").exists()
    for name in ("extract_corpus", "collect_traces", "train", "evaluate", "tune", "export_policy"):
        assert name in compiler_rl.__all__
        signature = inspect.signature(getattr(compiler_rl, name))
        assert signature.return_annotation is not signature.empty
    with pytest.raises(compiler_rl.InputError, match="no argument 'workers'"):
        compiler_rl.evaluate("corpus", "default", workers=2)
