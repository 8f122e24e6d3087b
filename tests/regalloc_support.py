"""Builders for the tests of register allocation."""

import numpy as np

from compiler_rl.advisors.channel import probe
from compiler_rl.policy.normaliser import Layout, Normaliser
from compiler_rl.policy.portable import Dense, Head, PortablePolicy
from tests import support

PRESSURE = support.ROOT / "tests" / "data" / "pressure"


def make_corpus(folder, clang, *flags, sources=("kernels.c", "main.c")):
    return support.make_corpus(folder, clang, [PRESSURE / s for s in sources], ("-O2", *flags))


def random_policy(problem, clang, seed=0):
    """An untrained policy. Its samples spread over all columns, or far past the priority range."""
    random = np.random.default_rng(seed)
    specs = {spec.name: spec for spec in probe.header(clang, problem.advisor).features}
    sample = {name: random.random((64, spec.size)) for name, spec in specs.items()}
    mask = specs.pop("mask", None)
    normaliser = Normaliser.fit(Layout(tuple(specs.values()), mask), sample)
    outputs, head = (1, Head.CATEGORICAL) if mask else (2, Head.GAUSSIAN)
    kernel = random.normal(0, 0.1, (normaliser.shape[-1], outputs)).astype(np.float32)
    layers = (Dense(kernel, np.zeros(outputs, np.float32)),)
    return PortablePolicy(problem.name, problem.action, normaliser, layers, head)
