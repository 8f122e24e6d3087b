import math

import numpy as np
import pytest

from compiler_rl.agents.mutual_information import Estimator, MutualInformation
from compiler_rl.errors import InputError

CORRELATIONS = np.array([0.0, 0.5, 0.9])


def gaussians(random, count):
    x, noise = random.standard_normal((2, len(CORRELATIONS), count, 1))
    correlation = CORRELATIONS[:, None, None]
    return x, correlation * x + np.sqrt(1 - correlation**2) * noise


@pytest.mark.parametrize(
    ("bound", "marginal"),
    [
        ("donsker_varadhan", "shuffle"),
        ("donsker_varadhan", "shift"),
        ("kl", "buffer"),
        ("jensen_shannon", "double_buffer"),
        ("likelihood", "shuffle"),
    ],
)
def test_estimates_match_correlated_gaussians(bound, marginal):
    random = np.random.default_rng(0)
    settings = MutualInformation(bound, marginal)
    estimator = Estimator(settings, 1, 1, discrete=False, seed=0, members=len(CORRELATIONS))
    for _ in range(200):
        estimator.train(*gaussians(random, 256), random)
    estimates = estimator.pointwise(*gaussians(random, 20_000), random).mean(axis=1)
    assert estimates == pytest.approx(-np.log(1 - CORRELATIONS**2) / 2, abs=0.05)


def test_a_noisy_bit_has_its_known_information():
    random = np.random.default_rng(0)

    def sample(count):
        x = random.standard_normal((1, count, 1))
        return x, np.eye(2)[((x[..., 0] > 0) ^ (random.random(count) < 0.1)).astype(int)]

    estimator = Estimator(MutualInformation(), 1, 2, discrete=True, seed=0)
    for _ in range(300):
        estimator.train(*sample(256), random)
    known = math.log(2) + 0.1 * math.log(0.1) + 0.9 * math.log(0.9)
    assert estimator.pointwise(*sample(20_000), random).mean() == pytest.approx(known, abs=0.04)


def test_an_unknown_bound_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"MutualInformation\.bound is 'dv'.*'donsker_varadhan'"):
        MutualInformation("dv")
