"""Builders that several test files share."""

import functools
import json
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

from compiler_rl.corpus import compile_commands, extract, link_command
from compiler_rl.corpus.corpus import open_corpus
from compiler_rl.llvm import toolchain
from compiler_rl.policy.earlier import tuned
from compiler_rl.policy.normaliser import Layout, Normaliser
from compiler_rl.policy.portable import Dense, Head, PortablePolicy
from compiler_rl.problems.inlining import Inlining

ROOT = Path(__file__).parent.parent
SHAPES = ROOT / "tests" / "data" / "shapes"
SIZE_FLAGS = ("-Oz", "-ffunction-sections")


@functools.cache
def find_clang(major):
    """A missing clang is a failure, not a reason to skip."""
    found = [each for each in toolchain.installed() if each.major == major]
    assert found, f"The tests need clang {major} on PATH; `make test` installs it."
    return found[0]


def make_corpus(folder, clang, sources=None, flags=SIZE_FLAGS, link=None):
    """Extracts `sources`, by default the shapes program, into the corpus `folder`.

    With the flags `link`, it has a link of their objects.
    """
    entries = [
        {
            "directory": str(source.parent),
            "file": source.name,
            "arguments": [str(clang.clang), *flags, "-c", source.name],
        }
        for source in sources or sorted(SHAPES.glob("*.cpp"))
    ]
    database = folder.with_suffix(".json")
    database.write_text(json.dumps(entries))
    if link:
        for entry in entries:
            subprocess.run(entry["arguments"], cwd=entry["directory"], check=True)
        words = [str(clang.clang), *link, *(f"{each.stem}.o" for each in sources), "-o", "app"]
        link = link_command.read(shlex.join(words), sources[0].parent)
    result = extract.extract(compile_commands.read(database), folder, workers=2, link_command=link)
    assert not result.failures
    return open_corpus(folder)


def random_policy(episodes, seed=0, hidden=16, problem=Inlining):
    """An untrained policy over the features of `episodes`; it says both yes and no."""
    observations = np.concatenate([episode.observations for episode in episodes])
    normaliser = Normaliser.fit(Layout(episodes[0].specs), observations)
    random = np.random.default_rng(seed)
    first = random.normal(0, 0.3, (normaliser.shape[-1], hidden)).astype(np.float32)
    second = random.normal(0, 0.5, (hidden, 2)).astype(np.float32)
    logits = np.tanh(normaliser(observations) @ first) @ second
    layers = (
        Dense(first, np.zeros(hidden, np.float32), "tanh"),
        Dense(second, -logits.mean(axis=0)),
    )
    return PortablePolicy(problem.name, problem.action, normaliser, layers, Head.CATEGORICAL)


class Script:
    """A policy that gives `decisions` in order, through all the streams of a run, and then no."""

    problem = "inlining"

    def __init__(self, decisions):
        self.metadata, self._decisions = {}, list(decisions)

    def actor(self, header, seed=None):
        return self

    def act(self, observation):
        return self._decisions.pop(0) if self._decisions else 0

    def policy_info(self):
        return {}


def unmarked(code):
    """An ELF object without the launcher's mark, in a form that compares with any other such."""
    command = [find_clang(22).tool("llvm-objcopy"), "--remove-section=.compiler_rl.mark", "-", "-"]
    return subprocess.run(command, input=code, capture_output=True, check=True).stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run_cli(*arguments, env=None, timeout=600):
    """Runs `compiler-rl` in a process of its own. That costs seconds if it loads TensorFlow."""
    return subprocess.run(
        [sys.executable, "-m", "compiler_rl", *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
        timeout=timeout,
        check=False,
    )


def first_result(answers, network, metadata=None):
    """The bytes of a result of `tune` in version 1, with `answers` by key."""
    keys = sorted(answers)
    chosen = np.array([answers[key] for key in keys], bool)
    return tuned.encode(tuned.TunedPolicy(np.int64(keys), chosen, network, metadata or {}))
