"""Real observations of all three advisors, and an exported policy for each kind of network."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from compiler_rl.advisors.channel import fifo
from compiler_rl.collect.collector import Request
from compiler_rl.llvm import tensors
from compiler_rl.policy.interface import Action
from compiler_rl.policy.normaliser import Layout, Normaliser
from compiler_rl.policy.portable import Dense, Head, PortablePolicy
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import Inlining
from compiler_rl.problems.regalloc.eviction import RegallocEviction
from compiler_rl.problems.regalloc.priority import RegallocPriority
from tests import support

# The standard library gives thousands of real call sites for two lines.
REGEX = """#include <regex>
bool search(const char *text, const char *in) { return std::regex_search(in, std::regex(text)); }
"""
EVICT, PRIORITY = RegallocEviction.action, RegallocPriority.action
LINEAR = Action("priority", low=-10.0, high=500.0)

# Name: (source of observations, action, head, constants).
KINDS = {
    "categorical": ("inlining", Inlining.action, Head.CATEGORICAL, ()),
    "masked-q-constants": ("regalloc_eviction", EVICT, Head.Q, (0.5, -1.0)),
    "gaussian-logarithmic": ("regalloc_priority", PRIORITY, Head.GAUSSIAN, ()),
    "squashed-constants": ("regalloc_priority", LINEAR, Head.SQUASHED, (0.7,)),
    "deterministic": ("regalloc_priority", PRIORITY, Head.DETERMINISTIC, ()),
}


@dataclasses.dataclass(frozen=True)
class Exported:
    policy: PortablePolicy
    folder: Path
    observations: np.ndarray

    def extreme_observations(self):
        """Real ones, with NaN, infinities and the ends of the ranges strewn in."""
        rows, random = self.observations[:200].copy(), np.random.default_rng(0)
        for name in rows.dtype.names:
            values = rows[name]
            if values.dtype.kind == "f":
                extremes = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, -0.0], values.dtype)
            else:
                extremes = np.array([-(2**63), 2**63 - 1, -1, 2**31], values.dtype)
            if name != "mask":
                spoiled = random.random(values.shape) < 0.3
                values[spoiled] = random.choice(extremes, spoiled.sum())
        return rows

    def assert_same_decisions(self, found, rows):
        expected = self.policy.decide(rows)
        assert found.dtype == self.policy.action.dtype
        if self.policy.action.is_discrete:
            np.testing.assert_array_equal(found, expected)
        else:
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3, equal_nan=False)


@pytest.fixture(scope="session")
def observed(tmp_path_factory, clang, collector, policy):
    """The specs and observations of each problem."""
    folder = tmp_path_factory.mktemp("observed")
    (folder / "regex.cpp").write_text(REGEX)
    corpus = support.make_corpus(folder / "regex", clang, [folder / "regex.cpp"])
    plays = [Play(), Play(policy=policy), Play(policy=policy, seed=1)]
    result = collector.submit(Request(corpus, "regex.cpp", plays)).result()
    episodes = [rollout.episodes[0] for rollout in result.rollouts]
    distinct = {row.tobytes(): None for episode in episodes for row in episode.observations}
    return {
        "inlining": (episodes[0].specs, tensors.to_records(episodes[0].specs, distinct)),
        **_allocate_registers(clang, folder),
    }


@pytest.fixture(scope="session")
def exported(tmp_path_factory, observed):
    """Returns the export of one of `KINDS`, making it on first use."""
    from compiler_rl import export

    made = {}

    def get(kind):
        if kind not in made:
            problem, action, head, constants = KINDS[kind]
            specs, rows = observed[problem]
            policy = _random_policy(problem, action, head, constants, specs, rows)
            made[kind] = Exported(policy, tmp_path_factory.mktemp(kind) / "policy", rows)
            export.export(policy, made[kind].folder)
        return made[kind]

    return get


@pytest.fixture(params=KINDS)
def each_export(request, exported):
    return exported(request.param)


def _allocate_registers(clang, folder):
    random = np.random.default_rng(0)
    with (folder / "crowded.c").open("w") as source:
        for function in range(6):
            values = range(18 + 3 * function)
            loads = " ".join(f"long v{i} = p[{i}];" for i in values)
            steps = " ".join(
                "if (v{} & 1) v{} += g(v{}); else v{} *= v{};".format(*random.choice(values, 5))
                for _ in range(8)
            )
            stores = " ".join(f"p[{i}] = v{i};" for i in values)
            print(
                f"long g(long); void f{function}(long *p, int n) "
                f"{{ {loads} while (n--) {{ {steps} }} {stores} }}",
                file=source,
            )
    names = {fifo.EVICTION: "regalloc_eviction", fifo.PRIORITY: "regalloc_priority"}
    specs, seen = {}, {name: [] for name in names.values()}
    with fifo.Channel(list(names), folder) as line:
        command = [str(clang.clang), "--target=x86_64-linux-gnu", "-O2", "-c", "crowded.c"]
        line.start([*command, *line.mllvm_flags()], timeout=120, cwd=folder)
        for query in line:
            (row,) = tensors.to_records(query.header.features, [query.observation])
            if query.advisor == fifo.EVICTION:
                query.answer(int(random.choice(np.flatnonzero(row["mask"]))))
            else:
                query.answer(float(row["li_size"][0]))
            specs[names[query.advisor]] = query.header.features
            seen[names[query.advisor]].append(query.observation)
    return {name: (specs[name], tensors.to_records(specs[name], seen[name])) for name in specs}


def _random_policy(problem, action, head, constants, specs, rows):
    mask = next((spec for spec in specs if spec.name == action.mask), None)
    normaliser = Normaliser.fit(Layout(tuple(spec for spec in specs if spec != mask), mask), rows)
    outputs = 1 if mask or head == Head.DETERMINISTIC else 2
    widths = [normaliser.shape[-1] + len(constants), 64, 64, outputs]
    random = np.random.default_rng(1)
    layers = [
        Dense(
            random.normal(0, before**-0.5, (before, after)).astype(np.float32),
            random.normal(0, 0.1, after).astype(np.float32),
            activation,
        )
        for before, after, activation in zip(
            widths, widths[1:], ("relu", "tanh", "linear"), strict=False
        )
    ]
    policy = PortablePolicy(problem, action, normaliser, tuple(layers), head, constants)
    if not mask:  # Centred, so that it decides both ways.
        layers[-1].bias[:] -= policy.outputs(normaliser(rows)).mean(axis=0)
    return policy
