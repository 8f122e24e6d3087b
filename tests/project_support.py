"""Small programs with their own link, built plainly and through the launcher."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from compiler_rl.binary.elf import Elf
from tests import support
from tests.regalloc_support import PRESSURE


class Project:
    """A copy of the shapes program with its own link, and the corpus of that."""

    FOLDER = support.SHAPES
    SOURCES = ("gaps.cpp", "hull.cpp", "main.cpp", "walk.cpp")

    def __init__(self, folder, clang, cli, compile_flags, link_flags):
        self.work = shutil.copytree(self.FOLDER, folder / "work")
        self.corpus = folder / "corpus"
        objects = [f"{Path(name).stem}.o" for name in self.SOURCES]
        self._compile = [str(clang.clang), *support.SIZE_FLAGS, *compile_flags, "-c"]
        self._link = [str(clang.clang), "-fuse-ld=lld", *link_flags, *objects]
        self._link += ["-o", "shapes"]
        entries = [
            {"directory": ".", "file": name, "arguments": [*self._compile, name]}
            for name in self.SOURCES
        ]
        (self.work / "compile_commands.json").write_text(json.dumps(entries))
        self.plain_bytes, self.output = self.build()
        paths = ("--compile_commands", self.work, "--output_path", self.corpus)
        assert cli("extract_corpus", *paths, "--link_command", " ".join(self._link))[0] == 0

    def build(self, policy=None, compile_flags=(), link_flags=()):
        """The program's flash and what it prints. With a `policy`, through the launcher."""
        launcher = [Path(sys.executable).with_name("compiler-rl-cc")] if policy else []
        settings = {"COMPILER_RL_POLICY": str(policy), "COMPILER_RL_STRICT": "1"}
        env = {**os.environ, **settings, "PYTHONPATH": str(support.ROOT)}
        for command in (
            [*self._compile, *compile_flags, *self.SOURCES],
            [*self._link, *link_flags],
        ):
            subprocess.run([*launcher, *command], cwd=self.work, env=env, check=True)
        program = self.work / "shapes"
        return Elf(program.read_bytes()).sizes().flash, subprocess.check_output(program)


class Pressure(Project):
    """A C program whose functions run out of registers."""

    FOLDER, SOURCES = PRESSURE, ("kernels.c", "main.c")
