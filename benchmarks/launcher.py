"""What it costs a build to apply a policy, by each way of applying it.

    python benchmarks/launcher.py [--policy pretrained] [--every 1] [lua] [libsass] [thin-link]

Each source is compiled in every way in turn, so that all ways meet the same load, and the objects
must be the same. CPU time is user plus system, of all processes. `thin-link` is the wall time of
RE2's ThinLTO link on every core, so nothing else should run beside it. It needs a policy
that decides at a link, such as `pretrained-v1`.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from compiler_rl.advisors import inliners
from compiler_rl.advisors.plugin import library
from compiler_rl.corpus.compile_commands import CompileCommand
from compiler_rl.llvm import toolchain
from compiler_rl.policy import locate
from compiler_rl.programs import build, catalogue, executable
from compiler_rl.reports import table
from compiler_rl.storage import scratch

LAUNCHER = str(Path(sys.executable).with_name("compiler-rl-cc"))
PLAIN, THIN_LINK = "plain clang", "thin-link"
LINK_REPEATS = 3


class Way(NamedTuple):
    route: str = ""
    launcher: Sequence[str] = ()
    flags: Sequence[str] = ()


def ways(policy: str, clang: toolchain.Toolchain, *more: str) -> dict[str, Way]:
    command = [sys.executable, "-m", "compiler_rl", "flags", f"--policy_path={policy}", *more]
    flags = shlex.split(
        subprocess.check_output([*command, f"--clang_path={clang.clang}"], text=True)
    )
    found = {
        PLAIN: Way(),
        "flags": Way(flags=flags),
        "launcher, plugin": Way("plugin", [LAUNCHER]),
    }
    if not inliners.needs_plugin(locate.load_network(policy), {}):
        found["launcher, channel"] = Way("channel", [LAUNCHER])
    return found


def compile_seconds(source: CompileCommand, way: Way, output: Path) -> float:
    words = [*way.launcher, *source.arguments, *way.flags, "-w", "-o", str(output)]
    environment = {**os.environ, "COMPILER_RL_ROUTE": way.route}
    with subprocess.Popen(words, cwd=source.directory, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {shlex.join(words)}")
    return usage.ru_utime + usage.ru_stime


def compiles(sources: Sequence[CompileCommand], chosen: dict[str, Way]) -> dict[str, float]:
    def in_every_way(source: CompileCommand) -> list[float]:
        with scratch.directory() as folder:
            outputs = [folder / f"{number}.o" for number in range(len(chosen))]
            pairs = zip(chosen.values(), outputs, strict=True)
            seconds = [compile_seconds(source, way, output) for way, output in pairs]
            if len({output.read_bytes() for output in outputs[1:]}) > 1:
                sys.exit(f"The ways give different objects for {source.source}.")
        return seconds

    in_every_way(sources[0])  # It fills the caches of the launcher and of the system.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rows = list(pool.map(in_every_way, sources))
    return dict(zip(chosen, map(sum, zip(*rows, strict=True)), strict=True))


def thin_link(clang: toolchain.Toolchain, chosen: dict[str, Way]) -> dict[str, float]:
    built, seconds = (
        executable.named("re2", clang, "thin"),
        {name: list[float]() for name in chosen},
    )
    # By default lld counts only physical cores.
    jobs = [f"--thinlto-jobs={os.cpu_count()}"]
    with scratch.directory() as folder:
        built.compile_from_corpus(folder, os.cpu_count() or 1)
        for _ in range(LINK_REPEATS):
            for name, way in chosen.items():
                flags = [flag for word in way.flags for flag in word.split(",")[1:]]
                launcher = ["env", f"COMPILER_RL_ROUTE={way.route}", *way.launcher]
                began = time.monotonic()
                built.link(folder, [*jobs, *flags], launcher)
                seconds[name].append(time.monotonic() - began)
    return {name: statistics.median(each) for name, each in seconds.items()}


def row(measure: str, seconds: dict[str, float]) -> dict[str, str]:
    ratios = {name: f"{each / seconds[PLAIN]:.3f}" for name, each in seconds.items()}
    return {"measure": measure, **ratios, PLAIN: f"{seconds[PLAIN]:.1f} s"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", default=["lua", "libsass", THIN_LINK])
    parser.add_argument("--policy", default="pretrained")
    parser.add_argument("--every", type=int, default=1, help="compile only every Nth source")
    options = parser.parse_args()
    if unknown := set(options.parts) - {THIN_LINK, *catalogue.PROGRAMS}:
        parser.error(f"there is no part called {min(unknown)}")
    clang, rows = toolchain.find(), []
    library.build(clang)
    policy = os.path.abspath(options.policy) if os.path.exists(options.policy) else options.policy
    with scratch.directory() as folder:
        # An installed package has its bytecode compiled; a checkout may not.
        os.environ.update(
            COMPILER_RL_POLICY=policy, PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=str(folder)
        )
        for part in options.parts:
            if part == THIN_LINK:
                seconds = thin_link(clang, ways(policy, clang, "--link"))
                rows.append(row("wall time of RE2's ThinLTO link", seconds))
            else:
                sources = build.compile_commands(catalogue.PROGRAMS[part], clang)[:: options.every]
                seconds = compiles(sources, ways(policy, clang))
                rows.append(row(f"CPU time of {len(sources)} sources of {part}", seconds))
    print(table.format_rows(rows))


if __name__ == "__main__":
    main()
