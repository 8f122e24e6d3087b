import os
import subprocess
import sys
from pathlib import Path

import pytest

from compiler_rl.llvm import process
from tests import support

SOURCES = {
    "main.c": """
        int mix(int), twin_a(int), twin_b(int);
        void _start(void) { volatile int x = 1; x = mix(x) + twin_a(x) + twin_b(x); for (;;); }
    """,
    "lib/mix.h": "#define FACTOR 31\n",
    "lib/mix.c": """
        #include "mix.h"
        static volatile int seen;
        static int step(int x) { seen = x * FACTOR; seen += x >> 3; seen ^= x; return seen + 7; }
        int mix(int x) { return step(x) + step(-x) + step(x * 5) + step(x - 9) * step(3); }
        int twin_a(int x) { return x * x * 77 + (x >> 2) + seen; }
        int twin_b(int x) { return x * x * 77 + (x >> 2) + seen; }
        int unused(int x) { return x * x * x + 12345 + seen; }
    """,
}


class Project:
    """A program without a C library, which is quick to configure and link."""

    def __init__(self, folder):
        self.folder = folder
        self.write(SOURCES)

    def write(self, texts):
        for name, text in texts.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def run(self, *command, ok=True):
        done = subprocess.run(
            list(map(str, command)), cwd=self.folder, capture_output=True, text=True, timeout=120
        )
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done.stdout + done.stderr

    def cmake(self, generator, *settings, ok=True):
        self.write(
            {
                "cross.cmake": """
                    set(CMAKE_SYSTEM_NAME Generic)
                    set(CMAKE_C_COMPILER clang-22)
                    set(CMAKE_C_COMPILER_FORCED ON)
                    set(CMAKE_C_FLAGS_INIT -Oz)
                    set(CMAKE_FIND_ROOT_PATH /nowhere)
                    set(CMAKE_EXE_LINKER_FLAGS_INIT "-nostdlib -static -fuse-ld=lld")
                """,
                "CMakeLists.txt": """
                    cmake_minimum_required(VERSION 3.16)
                    project(outer C)
                    set(CMAKE_C_COMPILER_LAUNCHER ${CACHE_TOOL})
                    enable_testing()
                    add_subdirectory(lib)
                    add_library(entry OBJECT main.c)
                    add_executable(fw.app $<TARGET_OBJECTS:entry>)
                    set_target_properties(fw.app PROPERTIES OUTPUT_NAME image)
                    target_link_libraries(fw.app mix)
                    add_custom_command(TARGET fw.app POST_BUILD COMMAND llvm-strip-22 image)
                    add_executable(check main.c lib/mix.c)
                    add_test(NAME checks COMMAND check)
                """,
                "lib/CMakeLists.txt": "project(inner C)\nadd_library(mix STATIC mix.c)\n",
            }
        )
        toolchain = "-DCMAKE_TOOLCHAIN_FILE=cross.cmake"
        return self.run("cmake", "-B", "build", "-G", generator, toolchain, *settings, ok=ok)

    def makefile(self, flags="-Oz", link_flags="", first=""):
        self.write(
            {
                "Makefile": f"{first}\nCC = clang-22\nLD = ld.lld-22\nCFLAGS = {flags}\n"
                f"app: main.o lib/mix.o\n\t$(LD) {link_flags} $^ -o $@\n"
            }
        )


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MAKE")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(support.ROOT))
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    made = Project(tmp_path / "my project")
    monkeypatch.chdir(made.folder)
    return made


@pytest.fixture
def compiled(monkeypatch):
    """The `clang -cc1` commands that compiler-rl itself runs."""
    commands, run = [], process.run

    def recording(command, **options):
        if "-cc1" in command:
            commands.append(command)
        return run(command, **options)

    monkeypatch.setattr(process, "run", recording)
    return commands
