"""The package as users install it: from a wheel, away from the checkout.

Each install gets a virtual environment with nothing but what its wheel requires. Those packages are
linked from the tests' own environment, so nothing is downloaded.
"""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compiler_rl import tensorflow_setup
from compiler_rl.cli.main import COMMANDS
from compiler_rl.policy import shipped
from compiler_rl.programs.executable import flash_bytes
from tests import plugin_support, support


def requirements(distribution, extras=("",)):
    return [
        each
        for each in map(Requirement, distribution.requires or ())
        if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in extras)
    ]


def needed_by(distribution):
    """By name, the distributions that it needs, directly or not."""
    found, waiting = {}, requirements(distribution)
    while waiting:
        if (name := canonicalize_name(waiting.pop().name)) not in found:
            found[name] = metadata.distribution(name)
            waiting += requirements(found[name])
    return found


def described(wheel):
    (folder,) = (each for each in zipfile.Path(wheel).iterdir() if each.name.endswith("-info"))
    return metadata.PathDistribution(folder)


def environment_for(wheel):
    """The `site-packages` of a new environment beside `wheel`, which has only what that needs."""
    prefix = wheel.with_name("venv")
    venv.create(prefix, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    for each in needed_by(described(wheel)).values():
        for name in {path.parts[0] for path in each.files} - {"..", "__pycache__"}:
            if name.endswith(".dist-info"):
                shutil.copytree(each.locate_file(name), site / name)
            elif not (site / name).exists():
                (site / name).symlink_to(each.locate_file(name))
    return site


def build(folder, *arguments):
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, *arguments]
    subprocess.run(command, check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source distribution."""
    return build(tmp_path_factory.mktemp("full"), support.ROOT)


@pytest.fixture(scope="module")
def full_site(wheel):
    """uv runs in the checkout, where it finds the pins that it is to lift."""
    site = environment_for(wheel)
    install = ["uv", "pip", "install", "--offline", "--no-index", "--no-cache", wheel]
    command = [sys.executable, "-m", *install, "--python", program(site, "python")]
    subprocess.run(command, cwd=support.ROOT, check=True)
    return site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """That of the small install."""
    wheel = build(tmp_path_factory.mktemp("small"), "--wheel", support.ROOT / "small")
    site = environment_for(wheel)
    install = ["pip", "--python", program(site, "python"), "install", "--no-index", "--no-compile"]
    subprocess.run([sys.executable, "-m", *install, wheel], env=variables(site), check=True)
    return site


def program(site, name):
    return site.parents[2] / "bin" / name


def variables(site):
    """As if the environment of `site` were the active one."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "MAKE"))}
    return {**kept, "PATH": f"{program(site, '')}:{os.environ['PATH']}"}


def run(site, *command, cwd=None, status=0, **more):
    """Returns the standard output, or for a failure the standard error."""
    env = {**variables(site), **more}
    done = subprocess.run(command, cwd=cwd or site.parent, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def run_python(site, script):
    return run(site, "python", "-c", script)


def files_in(folder, prefix=""):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {prefix + path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.mark.parametrize("install", ["full_site", "site"])
def test_the_wheel_holds_the_package_its_data_and_the_gin_files(request, install):
    site = request.getfixturevalue(install)
    wanted = files_in(support.ROOT / "compiler_rl")
    wanted |= files_in(support.ROOT / "gin_configs", "gin_configs/")
    held = files_in(site / "compiler_rl")
    assert held.keys() == wanted.keys()
    assert [name for name in wanted if held[name] != wanted[name]] == []


def test_the_small_install_is_the_full_one_with_fewer_dependencies(wheel, site):
    full, (small,) = described(wheel), metadata.distributions(name="compiler-rl", path=[str(site)])
    assert (small.version, set(small.entry_points)) == (full.version, set(full.entry_points))
    assert needed_by(small).keys() < needed_by(full).keys()
    paths = (Path(path.locate()) for each in needed_by(small).values() for path in each.files)
    dependencies = sum(path.stat().st_size for path in paths if path.exists())
    assert dependencies + sum(map(len, files_in(site / "compiler_rl").values())) < 120e6


def test_every_import_is_of_a_declared_dependency(wheel):
    full, imported = described(wheel), set()
    for path in (support.ROOT / "compiler_rl").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    declared = requirements(full, full.metadata.get_all("Provides-Extra"))
    offered = {
        path.parts[0].removesuffix(".py") for each in declared for path in metadata.files(each.name)
    }
    assert imported - sys.stdlib_module_names - offered == {"compiler_rl"}


@pytest.mark.parametrize("minor", [11, 12, 13])
def test_a_missing_tensorflow_gets_the_readmes_command_for_that_python(monkeypatch, minor):
    readme = (support.ROOT / "README.md").read_text()
    (command,) = re.findall(rf"(?m)^\| [^|]*3\.{minor}\b[^|]*\| `(.*)` \|$", readme)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, minor, 0))
        hint = tensorflow_setup.install_hint()
    assert hint.endswith(f"compiler-rl: {command}")


def test_the_small_install_shrinks_builds_checks_and_compares(site, tmp_path):
    # The heuristic inlines `wait`, whose assembly it takes for one instruction.
    (tmp_path / "main.c").write_text(r"""
        static void wait(void) { __asm volatile(".rept 200\n nop\n .endr"); }
        void _start(void) { volatile int x = 1; wait(); x = 2; wait(); x = 3; wait(); for (;;); }
    """)
    (tmp_path / "Makefile").write_text(
        "CC = clang-22\nCFLAGS = -Oz -ffunction-sections\n"
        "app: main.o\n\t$(CC) -nostdlib -static -fuse-ld=lld $^ -o $@\n"
    )

    def sh(line):
        return run(site, *line.split(), cwd=tmp_path)

    brief = "--num_iterations=2 --nooptions --max_stack_growth=16"
    sh(f"compiler-rl shrink --output_path=tuned {brief} -- make -B")
    shutil.copy(tmp_path / "app", tmp_path / "plain")
    assert "the very images" in sh("compiler-rl check --policy_path=tuned -- make -B")
    sh("make -f Makefile -f tuned/use.mk app")
    saved = flash_bytes(tmp_path / "plain") - flash_bytes(tmp_path / "app")
    assert saved > 300 and f"-{saved}" in sh("compiler-rl diff plain app")


@pytest.mark.parametrize(
    "line",
    [
        "demo --root_dir=run",
        "train_locally --data_path={} --root_dir=run",
        "train_distributed --data_path={} --root_dir=run",
        "train_bc --data_path={} --root_dir=run",
        "collect_traces --data_path={} --output_path=traces",
        "explain --data_path={} --policy_path=pretrained",
        "export_policy --policy_path=pretrained --output_path=export",
    ],
    ids=lambda line: line.split()[0],
)
def test_a_command_that_needs_tensorflow_says_what_to_install(site, corpus, line):
    said = run(site, "compiler-rl", *(each.format(corpus.path) for each in line.split()), status=2)
    assert tensorflow_setup.install_hint() in said and "Traceback" not in said


def test_a_function_that_needs_tensorflow_says_what_to_install(site, corpus):
    script = f"""
from compiler_rl import *
try:
    train({str(corpus.path)!r}, "run")
except InputError as error:
    print(error)
"""
    assert tensorflow_setup.install_hint() in run_python(site, script)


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
    command = ("compiler-rl", "setup", "--clang_path", clang.clang)
    assert run(site, *command, COMPILER_RL_CACHE=str(tmp_path)).strip() == str(plugin.path)


def test_the_installed_launcher_applies_the_shipped_policy(site, clang, tmp_path):
    source = support.SHAPES / "hull.cpp"
    command = (clang.clang, "-Oz", "-c", source)
    run(site, "compiler-rl-cc", *command, COMPILER_RL_POLICY="pretrained")
    plain, advised = (
        plugin_support.Build(clang, tmp_path, settings).compile(source).read_bytes()
        for settings in (None, {"policy": shipped.path(shipped.PRETRAINED)})
    )
    launched = support.unmarked((site.parent / "hull.o").read_bytes())
    assert launched == support.unmarked(advised) != support.unmarked(plain)


def test_the_installed_command_evaluates_as_the_checkout_does(site, corpus, cli):
    flags = ("--data_path", corpus.path, "--policy_path", "pretrained", "--num_workers", "1")
    cache = str(site.parent / "cache")
    out = run(site, "compiler-rl", "evaluate", *flags, COMPILER_RL_CACHE=cache)
    assert "%" in out
    assert cli("evaluate", *flags)[:2] == (0, out)


@pytest.mark.parametrize("name", ["collect_traces", "train_locally", "export_policy"])
def test_a_script_under_tools_is_its_command(site, name):
    script = support.ROOT / "tools" / f"{name}.py"
    assert f"compiler-rl {name}" in run(site, "python", script, "--help")
