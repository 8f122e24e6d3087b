"""The package as users install it: from a wheel, away from the checkout."""

import json
import os
import subprocess
import sys

import pytest

from compiler_rl.cli.main import COMMANDS
from compiler_rl.policy import shipped
from tests import plugin_support, support


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the wheel installed, built by way of the source distribution."""
    folder = tmp_path_factory.mktemp("wheel")
    build = ["build", "--no-isolation", "--outdir", folder, support.ROOT]
    subprocess.run([sys.executable, "-m", *build], check=True)
    install = ["pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", "site"]
    subprocess.run([sys.executable, "-m", *install, *folder.glob("*.whl")], cwd=folder, check=True)
    return folder / "site"


def run(site, *command, **variables):
    env = {**os.environ, "PYTHONPATH": str(site), **variables}
    done = subprocess.run(command, cwd=site.parent, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_python(site, script):
    """Runs `script`, which must import nothing of ours from the checkout."""
    script += """
import os, sys
ours = [each.__file__ for name, each in sys.modules.items() if name.startswith("compiler_rl")]
assert all(path.startswith(os.environ["PYTHONPATH"]) for path in ours), ours
"""
    return run(site, sys.executable, "-c", script)


def files_in(folder, prefix=""):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {prefix + path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_the_wheel_holds_the_package_its_data_and_the_gin_files(site):
    wanted = files_in(support.ROOT / "compiler_rl")
    wanted |= files_in(support.ROOT / "gin_configs", "gin_configs/")
    held = files_in(site / "compiler_rl")
    assert held.keys() == wanted.keys()
    assert [name for name in wanted if held[name] != wanted[name]] == []


def test_every_command_has_help_with_an_example(site):
    script = """
import contextlib, io, json
from compiler_rl.cli import main
texts = {}
for name in main.COMMANDS:
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main.run([name, "--help"]) == 0
    texts[name] = out.getvalue()
print(json.dumps(texts))
"""
    texts = json.loads(run_python(site, script))
    assert list(texts) == list(COMMANDS)
    for name, text in texts.items():
        assert f"compiler-rl {name}" in text.partition("Example")[2], name


def test_the_shipped_gin_files_and_options_are_found(site):
    """Without following the gin file's imports, which would load TensorFlow."""
    script = """
import gin, importlib.resources, tomllib
from compiler_rl import configuration
gin.parse_config_file = print
configuration.load(["inlining/ppo.gin"], [])
options = importlib.resources.files("compiler_rl.search.levers.options") / "options.toml"
assert tomllib.loads(options.read_text())["candidate"]
"""
    found = run_python(site, script).strip()
    assert found == str(site / "compiler_rl" / "gin_configs" / "inlining" / "ppo.gin")


def test_the_shipped_source_is_that_of_the_tested_plugin(site, clang, tmp_path):
    """A plugin is filed under the digest of its source, so any other source would not find it."""
    plugin = plugin_support.install(clang, tmp_path)
    command = (site / "bin" / "compiler-rl", "setup", "--clang_path", clang.clang)
    assert run(site, *command, COMPILER_RL_CACHE=str(tmp_path)).strip() == str(plugin.path)


def test_the_installed_launcher_applies_the_shipped_policy(site, clang, tmp_path):
    source = support.SHAPES / "hull.cpp"
    command = (clang.clang, "-Oz", "-c", source)
    run(site, site / "bin" / "compiler-rl-cc", *command, COMPILER_RL_POLICY="pretrained")
    plain, advised = (
        plugin_support.Build(clang, tmp_path, settings).compile(source).read_bytes()
        for settings in (None, {"policy": shipped.path(shipped.PRETRAINED)})
    )
    launched = support.unmarked((site.parent / "hull.o").read_bytes())
    assert launched == support.unmarked(advised) != support.unmarked(plain)


def test_the_installed_command_evaluates_as_the_checkout_does(site, corpus, cli):
    flags = ("--data_path", corpus.path, "--policy_path", "pretrained", "--num_workers", "1")
    cache = str(site.parent / "cache")
    out = run(site, site / "bin" / "compiler-rl", "evaluate", *flags, COMPILER_RL_CACHE=cache)
    assert "%" in out
    assert cli("evaluate", *flags)[:2] == (0, out)


@pytest.mark.parametrize("name", ["collect_traces", "train_locally", "export_policy"])
def test_a_script_under_tools_is_its_command(site, name):
    script = support.ROOT / "tools" / f"{name}.py"
    assert f"compiler-rl {name}" in run(site, sys.executable, script, "--help")
