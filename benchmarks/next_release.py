"""How much of the gain of `shrink` on Lua 5.4.7 is left on Lua 5.4.8, with no new search.

    python benchmarks/next_release.py [--minutes 4] [--work runs/next_release]

It builds the interpreter as the README does, with CMake and full LTO.
"""

import argparse
import shutil
import subprocess
from pathlib import Path

from commands import compiler_rl

from compiler_rl.llvm import toolchain
from compiler_rl.programs import build, catalogue
from compiler_rl.programs.executable import flash_bytes
from compiler_rl.reports import table

OLD = catalogue.PROGRAMS["lua"].distribution
NEW = catalogue.Distribution(
    "lupa", "2.6", "9a770a6e89576be3447668d7ced312cd6fd41d3c13c2462c9dc2c2ab570e45d9"
)
PROJECT = """\
cmake_minimum_required(VERSION 3.21)
project(lua C)
file(GLOB sources src/l*.c)
list(FILTER sources EXCLUDE REGEX ltests)
add_executable(app ${sources})
target_link_libraries(app m)
"""
SETTINGS = (
    "-GNinja",
    "-DCMAKE_BUILD_TYPE=MinSizeRel",
    "-DCMAKE_C_FLAGS_MINSIZEREL=-Oz -DNDEBUG -flto -ffunction-sections -fdata-sections",
    "-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld -Wl,--gc-sections,--icf=safe",
)


def built(work: Path, name: str, *settings: str) -> int:
    folder, clang = work / name, f"-DCMAKE_C_COMPILER={toolchain.find().clang}"
    shutil.rmtree(folder, ignore_errors=True)
    for command in (
        ["cmake", "-S", str(work), "-B", str(folder), clang, *SETTINGS, *settings],
        ["ninja", "-C", str(folder)],
        [str(folder / "app"), str(Path(__file__).with_name("regalloc.lua"))],
    ):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return flash_bytes(folder / "app")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=4)
    parser.add_argument("--work", type=Path, default=Path("runs/next_release"))
    options = parser.parse_args()
    work, rows = options.work.absolute(), []
    work.mkdir(parents=True, exist_ok=True)
    (work / "CMakeLists.txt").write_text(PROJECT)
    for release, distribution in (("5.4.7", OLD), ("5.4.8", NEW)):
        shutil.rmtree(work / "src", ignore_errors=True)
        shutil.copytree(build.source_tree(distribution) / "third-party/lua54", work / "src")
        plain = built(work, "build")
        if distribution is OLD:
            paths = (f"--build_dir={work / 'build'}", f"--output_path={work / 'tuned'}")
            compiler_rl("shrink", *paths, f"--minutes={options.minutes}")
        tuned = built(work, "applied", f"-DCMAKE_PROJECT_INCLUDE={work / 'tuned/use.cmake'}")
        sizes = {"plain": f"{plain:,}", "tuned": f"{tuned:,}", "saved": f"{1 - tuned / plain:.2%}"}
        rows.append({"Lua": release, **sizes})
    print(table.format_rows(rows))


if __name__ == "__main__":
    main()
