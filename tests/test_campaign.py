"""A slice of benchmarks/correctness.py, and proof that it catches each lever that was withdrawn."""

import itertools

import pytest

from benchmarks.campaign import levers, trial
from tests import support


@pytest.fixture(autouse=True)
def quick_launcher(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("PYTHONPATH", str(support.ROOT))
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "pycache"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "")


# Each processor meets each kind of LTO, and both routes.
@pytest.mark.parametrize("seed", [36, 1, 2, 15, 4, 17, 42, 7, 20, 9, 22, 11])
def test_forced_levers_change_no_behaviour(tmp_path, clang, seed):
    found = trial.generated(seed, tmp_path).run(clang)
    assert (found.verdict, found.detail) == (trial.SAME, "")


# To save time, only the programs that can show a lever's fault are tried: those with these words in
# the name of their way, and these in their flags or source. The last is a part of the complaint.
EXPOSED_BY = {
    "merge-functions-first": ("full, plugin", ["test_aliasing"], "prints 'aliasing"),
    "merge-functions": ("m0, -flto=full, plugin", ["naked)) void handler"], "qemu"),
    "merge-similar-functions": ("riscv32, -flto=full, plugin", ["test_interrupts"], "interrupt"),
    "gvn-sink": ("x86-64, -flto=thin, plugin", ["test_thread_locals"], "Broken module"),
    "short-inline-copies": ("x86-64, -fno-lto, plugin", ["test_memcpy", "-Os"], "signal 11"),
    # The plugin keeps the outliner away from such functions by itself.
    "outliner-with-cf-protection": ("x86-64, -flto=full, channel", ["-fcf-protection"], "landing"),
    "sink": ("plugin", ["test_arrays"], "prints 'arrays"),
}


def trials_with(way, words, folder):
    for seed in range(5000):
        if way in str(trial.WAYS[seed % len(trial.WAYS)]):
            (folder / str(seed)).mkdir()
            case = trial.generated(seed, folder / str(seed))
            text = " ".join([*case.flags, *(each.read_text() for each in case.subject.sources)])
            if all(word in text for word in words):
                yield case


@pytest.mark.parametrize("lever", levers.WITHDRAWN)
def test_a_withdrawn_lever_is_caught(tmp_path, clang, lever):
    way, words, complaint = EXPOSED_BY[lever]
    cases = itertools.islice(trials_with(way, words, tmp_path), 10)

    caught = next((case for case in cases if complaint in case.run(clang, lever).detail), None)

    assert caught and caught.run(clang).verdict == trial.SAME
