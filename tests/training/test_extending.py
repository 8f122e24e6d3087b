"""The examples of docs/extending.md, added to a copy of the package as a reader would add them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

from tests import support


def test_the_documented_problem_and_agent_train(tmp_path, corpus):
    page = (support.ROOT / "docs" / "extending.md").read_text()
    for folder in ("compiler_rl", "gin_configs"):
        shutil.copytree(support.ROOT / folder, tmp_path / folder)
    (tmp_path / "corpus").symlink_to(corpus.path)
    for name, text in re.findall(r"(?s)```python\n# (\S+)\n(.*?)```", page):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (command,) = re.findall(r"(?s)```sh\ncompiler-rl (.*?)```", page)
    quick = ("--gin_bindings=Cloning.steps=50", "--gin_bindings=Batching.modules=2")
    result = subprocess.run(
        [sys.executable, "-m", "compiler_rl", *shlex.split(command.replace("\\\n", "")), *quick],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path), "XLA_FLAGS": ""},  # XLA as users have it.
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stderr
    summary = json.loads((tmp_path / "run" / "run.json").read_text())
    assert (summary["problem"], summary["algorithm"]) == ("object_size", "DoubleDQNAgentConfig")
    assert summary["updates"] == 3
