"""Wall time and peak memory of `make demo`, in a fresh clone with empty caches.

    python benchmarks/demo.py DIR

DIR must not exist. Memory is the resident total of all processes, sampled every second.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil


def resident_bytes(root: psutil.Process) -> int:
    total = 0
    for each in root.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += each.memory_info().rss
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.absolute()
    subprocess.run(["git", "clone", "--quiet", Path(__file__).parent.parent, folder], check=True)
    caches = ("COMPILER_RL_CACHE", "UV_CACHE_DIR", "PIP_CACHE_DIR")
    environment = {**os.environ, **{name: str(folder / "runs" / name) for name in caches}}
    start, peak = time.monotonic(), 0
    with subprocess.Popen(["make", "demo"], cwd=folder, env=environment) as make:
        while make.poll() is None:
            peak = max(peak, resident_bytes(psutil.Process()))
            time.sleep(1)
    print(f"{(time.monotonic() - start) / 60:.1f} minutes, at most {peak / 1e9:.2f} GB")
    sys.exit(make.returncode)


if __name__ == "__main__":
    main()
