import json
import os
import subprocess

import pytest

from compiler_rl.corpus.corpus import open_corpus


class Build:
    """A small build in `folder`, which keeps a compile_commands.json of its compiles."""

    def __init__(self, folder, clang, cli):
        self.folder, self.output = folder, folder.parent.parent / "corpus"
        self.clang, self._cli, self.entries = clang, cli, []
        folder.mkdir(parents=True)

    def expanded(self, text):
        """`text` with the tools of this LLVM, and the folder, in place of names like {lld}."""
        tools = {"lld": "ld.lld", "ar": "llvm-ar", "objcopy": "llvm-objcopy"}
        names = {key: self.clang.tool(name) for key, name in tools.items()}
        for key, value in {**names, "cc": self.clang.clang, "here": self.folder}.items():
            text = text.replace(f"{{{key}}}", str(value))
        return text

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(self.expanded(text))

    def sh(self, line):
        subprocess.run(self.expanded(line), shell=True, cwd=self.folder, check=True)

    def record(self, source, flags):
        """Adds the compile of `source` to the database, and returns its command."""
        command = self.expanded(f"{{cc}} {flags} -c {source} -o {os.path.splitext(source)[0]}.o")
        self.entries.append({"directory": str(self.folder), "file": source, "command": command})
        return command

    def compile(self, source, flags):
        self.sh(self.record(source, flags))

    def extract(self, link=None):
        """Returns the exit status, and all that the command said."""
        (self.folder / "compile_commands.json").write_text(json.dumps(self.entries))
        flags = ["--link_command", self.expanded(link)] if link else []
        paths = ["--compile_commands", self.folder, "--output_path", self.output]
        status, out, err = self._cli("extract_corpus", *paths, "--num_workers=2", *flags)
        return status, out + err

    @property
    def corpus(self):
        return open_corpus(self.output)


@pytest.fixture
def build(tmp_path, clang, cli):
    return Build(tmp_path / "project" / "build", clang, cli)
