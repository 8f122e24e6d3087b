"""Kills training at random moments, and checks that each restart resumes and loses little.

    python benchmarks/kills.py [--kills 50] [--seconds 45]

Each run gets SIGKILL, SIGTERM or SIGINT up to `--seconds` after its training began.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

from commands import data_flags

from compiler_rl.programs import catalogue
from compiler_rl.storage import scratch


def processes_using(folder: Path) -> list[str]:
    """Every clang and worker of a run has the run's TMPDIR in its environment."""
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            if f"TMPDIR={folder}".encode() in environment.read_bytes():
                found.append(environment.parent.name)
        except OSError:
            continue
    return found


def kill_once(command: list[str], folder: Path, delay: float, number: int) -> tuple[bool, float]:
    """Returns whether the run said that it resumed, and the seconds of work that it lost."""
    environment = {**os.environ, "TMPDIR": str(folder)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as run:
        assert run.stderr
        said = ""
        while "Validating on" not in said:
            line = run.stderr.readline()
            said += line
            if not line:
                sys.exit(f"Training stopped by itself:\n{said}")
        began = time.time()
        time.sleep(delay)
        run.send_signal(number)
        killed = time.time()
        run.communicate()
    time.sleep(1)
    if left := processes_using(folder):
        sys.exit(f"Processes {left} outlived signal {number}.")
    saved = [path.stat().st_mtime for path in folder.glob("run/checkpoints/*.npz")]
    return "Resuming" in said, killed - max([began, *saved])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=45)
    options = parser.parse_args()
    # A background job ignores SIGINT, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    chance, losses = random.Random(0), []
    with scratch.directory() as folder:
        command = [sys.executable, "-m", "compiler_rl", "train_locally", "--minutes=60"]
        command += [*data_flags([catalogue.PROGRAMS["box2d"]]), f"--root_dir={folder / 'run'}"]
        for _ in range(options.kills):
            had_checkpoint = any(folder.glob("run/checkpoints/*.npz"))
            number = chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
            resumed, lost = kill_once(command, folder, chance.uniform(0, options.seconds), number)
            if resumed != had_checkpoint:
                sys.exit("A run did not resume from its checkpoint.")
            losses.append(lost)
        iterations = json.loads((folder / "run" / "run.json").read_text())["iterations"]
        stale = len(list(folder.glob("compiler-rl-scratch-*")))
    print(
        f"{options.kills} kills: every restart resumed and no process was left. At most "
        f"{max(losses):.0f} s were lost. Iterations: {iterations}. Scratch folders: {stale}."
    )


if __name__ == "__main__":
    main()
