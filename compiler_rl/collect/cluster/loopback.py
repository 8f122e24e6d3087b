"""A Dask cluster on this machine: a scheduler and one worker, in a process of their own.

`distributed.LocalCluster` would put the scheduler in the learner's process, to compete with it for
Python's lock, and import the learner's main module in each worker.
"""

import asyncio
import contextlib
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import dask
import distributed

from compiler_rl.collect.cluster.settings import Scheduler
from compiler_rl.collect.local import ONE_BLAS_THREAD
from compiler_rl.errors import Error
from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import CLANG_VARIABLE, Toolchain
from compiler_rl.storage import scratch

_HOST = "127.0.0.1"
# Dask opens an HTTP port even without a dashboard. Its diagnostics would take CPU from compiles.
_QUIET = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.scheduler.active-memory-manager.start": False,
}


@contextlib.contextmanager
def cluster(toolchain: Toolchain, threads: int) -> Iterator[Scheduler]:
    environment = {
        **os.environ,
        **ONE_BLAS_THREAD,
        CLANG_VARIABLE: str(toolchain.clang),
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
    }
    with (
        scratch.directory() as folder,
        tempfile.TemporaryFile() as errors,
        process.child(
            [sys.executable, "-P", "-m", __name__, str(threads)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            env={**environment, "TMPDIR": str(folder)},  # It is killed, so it cannot clean up.
        ) as child,
    ):
        assert child.stdout
        address = child.stdout.readline().decode().strip()
        if not address:
            errors.seek(0)
            cause = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise Error(f"The local Dask cluster did not start: {cause}")
        yield Scheduler(address)


async def _serve(threads: int) -> None:
    listening: dict[str, Any] = {
        "host": _HOST,
        "port": 0,
        "dashboard": False,
        "dashboard_address": f"{_HOST}:0",
    }
    async with (
        distributed.Scheduler(**listening) as scheduler,
        distributed.Worker(scheduler.address, nthreads=threads, memory_limit=0, **listening),
    ):
        print(scheduler.address, flush=True)
        await scheduler.finished()


if __name__ == "__main__":
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with dask.config.set(_QUIET):
        asyncio.run(_serve(int(sys.argv[1])))
