"""What compiler-rl-cc costs, and whether the programs that it builds still work.

    python benchmarks/launcher.py [--policy pretrained] [start-up] [lua] [libsass] [libsass-sample]

Lua is built with Make, and LibSass with CMake and Ninja. The plain build and the launcher's run at
the same time, so that both meet the same load. CPU time is user plus system, of all processes.
`libsass-sample` only compiles every sixth source of LibSass, for a machine with little time.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from compiler_rl.evaluate import table
from compiler_rl.llvm import toolchain
from compiler_rl.llvm.elf import Elf
from compiler_rl.programs import build, catalogue
from compiler_rl.storage import scratch

LAUNCHER = "compiler-rl-cc"
SASS_MAIN = """
#include <sass.h>
#include <stdio.h>
int main(int count, char **words) {
  struct Sass_Data_Context *data = sass_make_data_context(sass_copy_c_string(words[1]));
  struct Sass_Context *context = sass_data_context_get_context(data);
  int failed = sass_compile_data_context(data);
  puts(failed ? sass_context_get_error_message(context) : sass_context_get_output_string(context));
  return failed;
}
"""
STYLESHEET = """
@function fib($n) { @return if($n < 2, $n, fib($n - 1) + fib($n - 2)); }
@mixin shade($colour, $by) { color: darken($colour, $by); &:hover { color: invert($colour); } }
%base { margin: 0 auto; }
@each $name, $colour in (calm: #369, loud: tomato) {
  @for $i from 1 through 9 {
    .#{$name}-#{$i} > a { @extend %base; @include shade($colour, $i * 3%); width: fib($i) * 1px;
      @media (min-width: 10em * $i) { content: to-upper-case("#{$name}"); } }
  }
}
"""


def start(command: Sequence[object], folder: Path) -> int:
    words = list(map(str, command))
    quiet = (os.POSIX_SPAWN_OPEN, 1, str(folder / "log"), os.O_WRONLY | os.O_CREAT, 0o644)
    return os.posix_spawnp(words[0], words, os.environ, file_actions=[quiet])


def cpu_seconds(process: int) -> float:
    _, status, usage = os.wait4(process, 0)
    if status:
        sys.exit("A build failed.")
    return usage.ru_utime + usage.ru_stime


def start_up(clang: toolchain.Toolchain, folder: Path, repeats: int) -> list[dict[str, str]]:
    """What the launcher adds to commands in which clang has next to nothing to do."""
    source = folder / "tiny.c"
    source.write_text("static int f(int x) { return x * x; }\nint g(int x) { return f(x); }\n")
    rows = []
    for name, flags in (
        ("-E, passed through", "-E"),
        ("-O2, left alone", "-O2 -c"),
        ("-Oz", "-Oz -c"),
    ):
        line = [clang.clang, *flags.split(), source, "-o", folder / "tiny.o"]
        cpu: dict[bool, list[float]] = {False: [], True: []}
        wall: dict[bool, list[float]] = {False: [], True: []}
        for launched in (False, True) * repeats:
            began = time.monotonic()
            cpu[launched].append(cpu_seconds(start([*[LAUNCHER] * launched, *line], folder)))
            wall[launched].append(time.monotonic() - began)
        rows.append(
            {
                "command": name,
                "CPU ms added (median)": _milliseconds(*map(statistics.median, cpu.values())),
                "wall ms added (best)": _milliseconds(*map(min, wall.values())),
            }
        )
    return rows


def _milliseconds(plain: float, launched: float) -> str:
    return f"{1000 * (launched - plain):.0f}"


def lua(clang: toolchain.Toolchain, folder: Path, launcher: str) -> list[object]:
    commands = build.compile_commands(catalogue.PROGRAMS["lua"], clang)
    objects = " ".join(f"{each.source.stem}.o" for each in commands)
    (folder / "Makefile").write_text(
        f"VPATH = {commands[0].source.parent}\nCC = {launcher} {clang.clang}\n"
        f"CFLAGS = {shlex.join(commands[0].arguments[1:-2])}\n"
        f"program: {objects}\n\t$(CC) $^ -lm -o $@\n"
    )
    return ["make", "-C", folder, "-j2"]


def libsass(clang: toolchain.Toolchain, folder: Path, launcher: str) -> list[object]:
    commands = build.compile_commands(catalogue.PROGRAMS["libsass"], clang)
    sources = " ".join(f'"{each.source}"' for each in commands)
    (folder / "main.c").write_text(SASS_MAIN)
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(sass C CXX)\n"
        f"add_compile_options({' '.join(build.SIZE_FLAGS)} -w)\n"
        f'include_directories("{commands[0].directory}/libsass/include")\n'
        f"add_executable(program main.c {sources})\n"
    )
    settings = [
        f"-DCMAKE_C_COMPILER={clang.clang}",
        f"-DCMAKE_CXX_COMPILER={clang.tool('clang++')}",
    ]
    settings += [f"-DCMAKE_{language}_COMPILER_LAUNCHER={launcher}" for language in ("C", "CXX")]
    configure = ["cmake", "-GNinja", ".", *settings]
    subprocess.run(configure, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return ["ninja", "-C", folder, "-j2"]


PROGRAMS = {
    "lua": (lua, str(Path(__file__).absolute().with_name("regalloc.lua"))),
    "libsass": (libsass, STYLESHEET),
}


def compare(name: str, clang: toolchain.Toolchain, root: Path) -> dict[str, str]:
    prepare, argument = PROGRAMS[name]
    folders = {root / f"{name}-plain": "", root / f"{name}-launched": LAUNCHER}
    for folder in folders:
        folder.mkdir()
    builds = [(prepare(clang, folder, launcher), folder) for folder, launcher in folders.items()]
    plain, launched = map(cpu_seconds, [start(*each) for each in builds])
    programs = [folder / "program" for folder in folders]
    outputs = [subprocess.check_output([program, argument]) for program in programs]
    if outputs[0] != outputs[1] or not outputs[0].strip():
        sys.exit(f"The two builds of {name} do not print the same.")
    before, after = (Elf(program.read_bytes()).sizes().text for program in programs)
    return {
        **_cost(name, plain, launched),
        "text, plain": f"{before:,}",
        "text, launcher": f"{after:,}",
        "output": "same",
    }


def sample(clang: toolchain.Toolchain, folder: Path) -> dict[str, str]:
    commands = build.compile_commands(catalogue.PROGRAMS["libsass"], clang)[::6]
    seconds = {False: 0.0, True: 0.0}
    for each in commands:
        line = [*each.arguments[:-1], f"-I{each.directory}/libsass/include", each.source]
        for launched in seconds:
            words = [*[LAUNCHER] * launched, *line, "-o", folder / "sample.o"]
            seconds[launched] += cpu_seconds(start(words, folder))
    return _cost(f"libsass, {len(commands)} sources", *seconds.values())


def _cost(name: str, plain: float, launched: float) -> dict[str, str]:
    return {
        "program": name,
        "CPU s, plain": f"{plain:.1f}",
        "CPU s, launcher": f"{launched:.1f}",
        "ratio": f"{launched / plain:.3f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", default=["start-up", *PROGRAMS])
    parser.add_argument("--policy", default="pretrained")
    options = parser.parse_args()
    if unknown := set(options.parts) - {"start-up", "libsass-sample", *PROGRAMS}:
        parser.error(f"there is no part called {min(unknown)}")
    clang = toolchain.find()
    with scratch.directory() as folder:
        policy = (
            os.path.abspath(options.policy) if os.path.exists(options.policy) else options.policy
        )
        # An installed package has its bytecode compiled; a checkout may not.
        os.environ.update(
            COMPILER_RL_POLICY=policy,
            PYTHONDONTWRITEBYTECODE="",
            PYTHONPYCACHEPREFIX=str(folder / "bytecode"),
        )
        rows = start_up(clang, folder, 10 if "start-up" in options.parts else 1)
        if "start-up" in options.parts:
            print(table.format_rows(rows), flush=True)
        if "libsass-sample" in options.parts:
            print(table.format_rows([sample(clang, folder)]), flush=True)
        if names := [name for name in PROGRAMS if name in options.parts]:
            print(table.format_rows([compare(name, clang, folder) for name in names]))


if __name__ == "__main__":
    main()
