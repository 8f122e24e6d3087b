"""Workers and the launcher stay quick because nothing that they import loads TensorFlow."""

import ast
import importlib.util
import subprocess
import sys

import pytest

from compiler_rl.collect.collector import Collector, Request
from compiler_rl.collect.local import LocalExecutor
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import Inlining
from tests import support

TENSORFLOW = {"tensorflow", "tensorflow_probability", "tf_agents", "tf_keras", "keras"}
# Every other part of the package, also a new one, is in the lower layer.
UPPER = {"traces", "agents", "training", "export", "cli", "tensorflow_setup", "__main__"}


def lower_modules():
    for path in sorted((support.ROOT / "compiler_rl").rglob("*.py")):
        parts = path.relative_to(support.ROOT).with_suffix("").parts
        if parts[1] not in UPPER:
            yield ".".join(parts).removesuffix(".__init__"), ".".join(parts[:-1]), path


def forbidden_imports(source, package):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{base}.{alias.name}" for alias in node.names]
    return [name for name in names if is_forbidden(name)]


def is_forbidden(name):
    top, second, *_ = [*name.split("."), ""]
    return top in TENSORFLOW or (top == "compiler_rl" and second in UPPER)


def loaded_modules(task, workspace):
    return list(sys.modules)


@pytest.mark.parametrize(
    "source",
    ["def f():\n import tensorflow.lite", "from compiler_rl import cli", "from ..agents import a"],
)
def test_the_check_sees_each_kind_of_import(source):
    assert forbidden_imports(source, "compiler_rl.llvm")


def test_no_lower_module_names_an_upper_one():
    found = {
        name: forbidden_imports(path.read_text(), package)
        for name, package, path in lower_modules()
    }
    assert "compiler_rl.llvm.channel" in found
    assert {name: imports for name, imports in found.items() if imports} == {}


def test_the_lower_layer_and_its_commands_load_no_tensorflow():
    names = [name for name, _, _ in lower_modules()]
    names += [f"compiler_rl.cli.{name}" for name in ("doctor", "evaluate", "extract_corpus")]
    script = f"import sys, {', '.join(names)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=support.ROOT, text=True)
    assert not TENSORFLOW & set(loaded.split())


def test_a_worker_that_ran_a_policy_has_loaded_no_tensorflow(clang, corpus, policy):
    with LocalExecutor(clang, 1) as executor:
        request = Request(corpus, "hull.cpp", [Play(policy=policy, seed=1)])
        assert Collector(Inlining(), executor).submit(request).result().rollouts[0].episodes
        loaded = executor.submit(loaded_modules, None, {}).result()
    assert "compiler_rl.policy.portable" in loaded
    assert not [name for name in loaded if is_forbidden(name) or name == "gin"]
