"""Decisions per CPU-second from a development-mode inlining log.

    python benchmarks/read_log.py [--decisions N] [--traces]

The log has the features of the clang on PATH, and random values. --traces also times the whole
conversion to a TFRecord.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from compiler_rl.advisors.channel import fifo, probe
from compiler_rl.llvm import log, toolchain
from compiler_rl.llvm.wire import TensorSpec
from compiler_rl.problems import logged
from compiler_rl.problems.inlining import Inlining
from compiler_rl.storage import scratch


def write_log(path: Path, decisions: int) -> None:
    labels = [TensorSpec(name, "int64_t") for name in (probe.DEFAULT_FEATURE, Inlining.action.name)]
    specs = [*probe.header(toolchain.find(), fifo.INLINER).features, *labels]
    rows = np.random.default_rng(0).integers(0, 1000, (decisions, len(specs)), np.int64)
    rows[:, -2:] %= 2
    with path.open("wb") as file:
        file.write(json.dumps({"features": [spec.as_json() for spec in specs]}).encode())
        file.write(b'\n{"context":""}\n')
        for index, row in enumerate(rows):
            file.write(b'{"observation":%d}\n%b\n' % (index, row.tobytes()))


def report(what: str, decisions: int, work: Callable[[], object]) -> None:
    seconds = []
    for _ in range(3):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    print(f"log to {what}: {decisions / sorted(seconds)[1]:,.0f} decisions per CPU-second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=100_000)
    parser.add_argument("--traces", action="store_true")
    arguments = parser.parse_args()
    decisions, action = arguments.decisions, Inlining.action
    with scratch.directory() as folder:
        path = folder / "log"
        write_log(path, decisions)
        report("arrays", decisions, lambda: list(log.read(path)))
        report("episodes", decisions, lambda: list(logged.episodes(path, action)))
        if arguments.traces:
            from compiler_rl.traces import files

            trace = folder / "trace"
            report(
                "trace",
                decisions,
                lambda: files.write(trace, logged.episodes(path, action), action),
            )


if __name__ == "__main__":
    main()
