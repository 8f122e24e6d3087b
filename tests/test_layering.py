"""Imports point one way, and nothing that workers and the launcher import loads TensorFlow."""

import ast
import graphlib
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
UPPER = {
    "traces", "agents", "training", "export", "library", "cli", "tensorflow_setup", "__main__",
}  # fmt: skip
# A package imports only those before it.
ORDER = (
    "errors", "progress", "settings", "storage", "llvm", "binary", "policy", "advisors", "corpus",
    "credit", "problems", "collect", "environment", "import_hook", "scoring", "search", "reports",
    "launcher", "builds", "programs", "configuration", "tensorflow_setup", "traces", "agents",
    "training", "export", "library", "cli", "__main__",
)  # fmt: skip


def lower_modules():
    for path in sorted((support.ROOT / "compiler_rl").rglob("*.py")):
        parts = path.relative_to(support.ROOT).with_suffix("").parts
        if parts[1] not in {*UPPER, "__init__"}:  # It names the library, and loads it on demand.
            yield ".".join(parts).removesuffix(".__init__"), ".".join(parts[:-1]), path


def imports(source, package):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{base}.{alias.name}" for alias in node.names]
    return names


def forbidden_imports(source, package):
    return [name for name in imports(source, package) if is_forbidden(name)]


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
    assert "compiler_rl.llvm.cc1" in found
    assert {name: imports for name, imports in found.items() if imports} == {}


def import_graph():
    """By module, the modules of ours that it imports anywhere."""
    paths = {
        ".".join(path.relative_to(support.ROOT).with_suffix("").parts): path
        for path in (support.ROOT / "compiler_rl").rglob("*.py")
    }
    modules = {name.removesuffix(".__init__") for name in paths}
    graph = {}
    for name, path in paths.items():
        named = imports(path.read_text(), name.rpartition(".")[0])
        found = {each if each in modules else each.rpartition(".")[0] for each in named}
        graph[name.removesuffix(".__init__")] = found & modules - {"compiler_rl"}
    return graph


def test_imports_point_one_way_and_never_in_a_circle():
    graph = import_graph()
    del graph["compiler_rl"]

    def layer(module):
        return ORDER.index(module.split(".")[1])

    wrong = {(a, b) for a, imported in graph.items() for b in imported if layer(b) > layer(a)}
    assert wrong == set()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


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
