"""Real `dask scheduler` and `dask worker` processes on loopback, and tasks for them to run."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from compiler_rl.llvm import process

ROOT = Path(__file__).parent.parent
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_FRUGAL = {
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
}


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "Gave up waiting."
        time.sleep(0.05)
    return value


class Cluster(contextlib.ExitStack):
    def __init__(self, folder, *tls_flags):
        super().__init__()
        self.folder = folder
        self._tls_flags = tls_flags

    def __enter__(self):
        contact = self.folder / "scheduler.json"
        self.scheduler = self._start(
            "scheduler", "scheduler", "--port", 0, "--scheduler-file", contact
        )
        try:
            wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        except BaseException:
            self.close()
            raise
        self.address = json.loads(contact.read_text())["address"]
        return self

    def add_worker(self, name, threads=1, has_plugin=True, **environment):
        """Returns its process once the scheduler knows it. Compiling a plugin takes it a while."""
        if has_plugin:
            from tests import plugin_support, support  # Workers import this module for its tasks.

            plugin_support.install(support.find_clang(22), self.folder / name)
        flags = ("--name", name, "--nthreads", threads, "--no-nanny", "--memory-limit", 0)
        worker = self._start(name, "worker", self.address, *flags, **environment)
        wait_until(lambda: "Registered to" in (self.folder / name / "log").read_text())
        return worker

    def _start(self, name, *arguments, **environment):
        home = self.folder / name
        home.mkdir(exist_ok=True)
        words = [*arguments, *_LOOPBACK, *self._tls_flags]
        own = {"TMPDIR": str(home), "COMPILER_RL_CACHE": str(home), "PYTHONPATH": str(ROOT)}
        with (home / "log").open("w") as log:
            return self.enter_context(
                process.child(
                    [sys.executable, "-m", "dask", *map(str, words)],
                    stdout=log,
                    stderr=subprocess.STDOUT,
                    cwd=home,
                    env={**os.environ, **_FRUGAL, **own, **environment},
                )
            )


def describe(task, workspace):
    files = {digest: (path, path.read_bytes()) for digest, path in workspace.paths.items()}
    return {"task": task, "files": files, "clang": workspace.toolchain, "modules": {*sys.modules}}


def hold(gate, workspace):
    """Leaves its parent's process id in `gate`, and ends once the file `open` is there."""
    (gate / str(os.getppid())).touch()
    wait_until((gate / "open").exists)
    return os.getppid()


def fail(message, workspace):
    raise LookupError(message)


def imported_by_dask():
    return {*sys.modules}


def fill_disk(task, workspace):
    Path("/dev/full").write_text(task)
