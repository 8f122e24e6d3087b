"""The package as users install it: from a wheel, away from the checkout."""

import os
import subprocess
import sys

import pytest

from compiler_rl.cli.main import COMMANDS
from tests import support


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


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder).as_posix() for path in paths}


def test_the_wheel_holds_the_package_its_data_and_the_gin_files(site):
    gin_files = {f"gin_configs/{name}" for name in files_in(support.ROOT / "gin_configs")}
    assert "gin_configs/inlining/ppo.gin" in gin_files
    assert files_in(site / "compiler_rl") == files_in(support.ROOT / "compiler_rl") | gin_files


def test_every_command_has_help_with_an_example(site):
    script = (
        "from compiler_rl import configuration\n"
        "from compiler_rl.cli import main\n"
        "print(configuration.GIN_DIRECTORY)\n"
        "assert not any([main.run([name, '--help']) for name in main.COMMANDS])"
    )
    out = run(site, sys.executable, "-c", script)
    assert out.splitlines()[0] == str(site / "compiler_rl" / "gin_configs")
    assert [name for name in COMMANDS if f"compiler-rl {name} " not in out] == []


def test_the_installed_commands_evaluate_and_compile(site, corpus, clang, policy_path):
    flags = ("--data_path", corpus.path, "--policy_path", policy_path, "--num_workers", "1")
    assert "shapes" in run(site, site / "bin" / "compiler-rl", "evaluate", *flags)

    command = (clang.clang, "-Oz", "-c", support.SHAPES / "hull.cpp")
    run(site, site / "bin" / "compiler-rl-cc", *command, COMPILER_RL_POLICY=str(policy_path))
    assert (site.parent / "hull.o").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize("name", ["collect_traces", "train_locally", "export_policy"])
def test_a_script_under_tools_is_its_command(site, name):
    script = support.ROOT / "tools" / f"{name}.py"
    assert f"compiler-rl {name}" in run(site, sys.executable, script, "--help")
