"""The first release had eviction and priority directly under `problems/`."""

import importlib

import pytest

from compiler_rl import configuration, problems


@pytest.mark.parametrize(
    ("name", "offered"),
    [
        ("eviction", ("RegallocEviction", "least_dense", "COLUMNS", "NO_EVICTION")),
        ("priority", ("RegallocPriority", "longest_first", "LOWEST", "HIGHEST")),
    ],
)
def test_a_former_module_offers_the_same_objects(name, offered):
    configuration.load([], [f"import compiler_rl.problems.regalloc_{name}"])
    former = importlib.import_module(f"compiler_rl.problems.regalloc_{name}")
    present = importlib.import_module(f"compiler_rl.problems.regalloc.{name}")
    assert former.PROBLEM is present.PROBLEM is problems.find(f"regalloc_{name}")
    assert all(getattr(former, each) is getattr(present, each) for each in offered)
