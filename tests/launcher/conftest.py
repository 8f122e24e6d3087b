import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from compiler_rl.policy import locate
from compiler_rl.policy.decisions import Decisions
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.search.folder import Folder
from tests import support


class Shell:
    """Runs build commands in one folder, with `compiler-rl-cc` on PATH."""

    def __init__(self, folder, environment):
        self.folder = folder
        self.environment = environment

    def options(self, policy=None, env=None):
        chosen = {"COMPILER_RL_POLICY": str(policy)} if policy else {}
        chosen["COMPILER_RL_ROUTE"] = os.environ.get("COMPILER_RL_ROUTE", "")
        return {"cwd": self.folder, "env": {**self.environment, **chosen, **(env or {})}}

    def __call__(self, *command, policy=None, env=None, check=True, stdin=""):
        result = subprocess.run(
            list(map(str, command)),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
            **self.options(policy, env),
        )
        assert not (check and result.returncode), result.stdout + result.stderr
        return result

    def read(self, name):
        return (self.folder / name).read_bytes()

    def code(self, name):
        """An object without its mark, which differs by policy and by route."""
        return support.unmarked(self.read(name))


@pytest.fixture(scope="session")
def shell_in(tmp_path_factory, private_cache):
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("MAKE")},
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(support.ROOT),
        # Compiled once for the hundred or so starts that follow, and outside the checkout.
        "PYTHONPYCACHEPREFIX": str(tmp_path_factory.mktemp("pycache")),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    return lambda folder: Shell(folder, environment)


@pytest.fixture
def sh(tmp_path, shell_in):
    """A shell in a copy of the shapes program."""
    shutil.copytree(support.SHAPES, tmp_path / "work")
    return shell_in(tmp_path / "work")


@pytest.fixture
def result(sh, always):
    """Writes the folder `tuned`: a result with these settings, which inlines all that it can."""

    def write(**settings):
        settings = {"tuned_bytes": 1 << 20, "route": "plugin", **settings}
        policy = NamedPolicy(Decisions(settings), locate.load_network(always))
        Folder(sh.folder / "tuned").save_policy(policy)
        return sh.folder / "tuned"

    return write
