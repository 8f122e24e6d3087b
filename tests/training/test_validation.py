"""What a run holds out, and when a policy replaces its best one."""

import types

import pytest

from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.corpus.sampler import Sampler
from compiler_rl.training.collection.split import Validation, split
from compiler_rl.training.collection.validation import Validator, Verdict
from compiler_rl.training.run.summary import Summary


def programs(tmp_path, *counts, lto=False):
    names = ([f"m{n}" for n in range(count)] for count in counts)
    about = {"has_link": True, "lto": lto}
    return [
        Corpus(tmp_path, f"p{number}", (*own, *[LINK] * lto), {**about, "modules": own})
        for number, own in enumerate(names)
    ]


def test_a_single_program_spares_modules_that_are_never_drawn(tmp_path):
    found = split(programs(tmp_path, 20), Validation(), None)

    (spared,) = found.spared.values()
    sampler = Sampler(found.train, found.spared)
    drawn = {name for seed in range(50) for _, name in sampler.draw(8, seed)}
    assert len(spared) == 4 and set(spared) < set(found.spared_programs(6)[0].modules)
    assert drawn == set(found.train[0].modules) - set(spared)


@pytest.mark.parametrize(
    ("counts", "lto", "validated", "spared"),
    [((20,), True, 1, 0), ((9,), False, 1, 0), ((20, 3), False, 1, 1), ((20,) * 8, False, 2, 0)],
)
def test_what_is_held_out(tmp_path, counts, lto, validated, spared):
    found = split(programs(tmp_path, *counts, lto=lto), Validation(), None)
    assert (len(found.validate), len(found.spared)) == (validated, spared)


def test_a_run_that_held_out_less_goes_on_so(tmp_path):
    earlier = Summary(problem="inlining", seed=0, validation_programs=["p0"])
    found = split(programs(tmp_path, *[20] * 8), Validation(), earlier)
    assert len(found.validate) == 1 and not found.spared


@pytest.mark.parametrize(
    ("best", "new", "modules", "replaces"),
    [
        ([0.05], [0.0506], (None, None), False),
        ([0.05], [0.053], (None, None), True),
        ([0.05], [0.09], (0.03, 0.02), False),
        ([0.05], [0.09], (0.03, 0.04), True),
        ([0.05, 0.01, 0.01], [0.2, 0.0, 0.0], (None, None), False),
        ([0.05, 0.01], [0.2, 0.0], (None, None), False),
        ([0.05, 0.01, 0.01], [0.07, 0.02, 0.0], (None, None), True),
    ],
)
def test_the_best_policy_is_only_replaced_on_good_evidence(tmp_path, best, new, modules, replaces):
    summary = Summary(problem="inlining", seed=0)
    summary.add_validation(summary.moment(), sum(best) / len(best), modules[0])
    summary.keep_last([{"gain": each} for each in best])
    validator = Validator(split(programs(tmp_path, 1), Validation(), None), None, Validation())

    verdict = Verdict(None, [types.SimpleNamespace(gain=each) for each in new], modules[1], 0)

    assert validator.is_better(verdict, summary) == replaces
