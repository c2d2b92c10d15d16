"""The exact KL divergence of SciPy's normals, and SciPy's classes in one object."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from learnbounds import class_bounds


def mean_kl(means, covariances):
    """The textbook formula, pair by pair."""
    total = 0
    for (m, s), (other_m, other_s) in product(zip(means, covariances, strict=True), repeat=2):
        ratio, shift = np.linalg.solve(other_s, s), m - other_m
        total += np.trace(ratio) - len(m) - np.linalg.slogdet(ratio)[1]
        total += shift @ np.linalg.solve(other_s, shift)
    return total / 2 / len(means) ** 2


def assert_exact(members, expected):
    bounds = class_bounds(members, 1, trials=20)
    assert bounds.mean_kl.item() == pytest.approx(expected, rel=1e-6, abs=0)
    assert not {"mean_kl_se", "fano_error_se", "n_fano_se"} & set(bounds)


MEANS, SDS = np.array([0, 0.5, 2]), np.array([1, 2, 0.7])


@pytest.mark.parametrize(
    "members",
    [
        list(map(stats.norm, MEANS, SDS)),
        stats.norm(MEANS, scale=SDS),
        stats.Normal(mu=MEANS, sigma=SDS),
        [stats.Normal(), -2 * stats.Normal() + 0.5, stats.Normal(mu=2, sigma=0.7)],
        [stats.norm(), stats.Normal(mu=0.5, sigma=2), stats.multivariate_normal(2, 0.49)],
    ],
)
def test_univariate_normals(members):
    assert_exact(members, mean_kl(MEANS[:, None], SDS[:, None, None] ** 2))


def test_multivariate_normals():
    rng = np.random.default_rng(0)
    means, roots = rng.normal(size=(4, 3)), rng.normal(size=(4, 3, 5))
    covariances = roots @ roots.mT
    precisions = map(stats.Covariance.from_precision, np.linalg.inv(covariances))
    for given in (covariances, precisions):
        members = list(map(stats.multivariate_normal, means, given))
        assert_exact(members, mean_kl(means, covariances))
    matrices = map(stats.matrix_normal, means[:, :, None] * [1, 1], covariances)
    assert_exact(list(matrices), 2 * mean_kl(means, covariances))


def test_many_or_close_normals_stay_exact():
    means = 1e6 + np.linspace(0, 1, 600)
    assert_exact(stats.norm(means), means.var())
    assert_exact([stats.norm(0, 1), stats.norm(0, 1 + 2**-27)], 2.0**-54 / 2)


@pytest.mark.parametrize(
    "members",
    [
        [stats.norm(), stats.logistic()],
        [stats.Normal(), stats.Mixture([stats.Normal(mu=-1), stats.Normal(mu=1)])],
        [stats.multivariate_normal([m, 0], [1, 0], allow_singular=True) for m in (0, 1)],
    ],
)
def test_other_classes_are_still_simulated(members):
    assert "mean_kl_se" in class_bounds(members, 1, trials=20)


CHANCES = np.array([[0.1, 0.5, 0.7], [0.3, 0.8, 0.9]])
# The chances of 0 to 3 successes, as the coefficients of a product of polynomials.
COUNTS = [np.poly(1 - 1 / row)[::-1] * row.prod() for row in CHANCES]


@pytest.mark.parametrize(
    ("members", "error"),
    [
        (stats.poisson_binom(CHANCES), np.minimum(*COUNTS).sum() / 2),
        (list(map(stats.poisson_binom, CHANCES)), np.minimum(*COUNTS).sum() / 2),
        (stats.Normal(mu=[0, 2]), stats.norm.cdf(-1)),
        (stats.Uniform(a=0, b=[1, 2]), 0.25),
        (stats.Binomial(n=1, p=[0.2, 0.6]), 0.3),
    ],
)
def test_two_members_in_one_object(members, error):
    bounds = class_bounds(members, 1, trials=2000)
    assert bounds.class_size == 2
    assert abs(bounds.bayes_error - error) <= 4 * bounds.bayes_error_se
