"""Each estimator against a fit to written-out rows, and the maximum-likelihood formula."""

import numpy as np
import pytest
from scipy import optimize

from learnbounds.families.pcbm.studies.estimators.simulate import (
    MinibatchSums,
    SGDSettings,
    draw_minibatches,
    maximum_likelihood,
    sequential,
    sgd,
)
from learnbounds.families.pcbm.theory.maximum_likelihood import leading_squares, ml_variables

INPUTS, OUTPUTS, TACIT, CONCEPTS = 5, 3, 1, 2


def rows(count):
    rng = np.random.default_rng(count)
    x = rng.normal(size=(count, INPUTS))
    return x, x @ rng.normal(size=(INPUTS, 5)) / 2 + rng.normal(size=(count, OUTPUTS + CONCEPTS))


def summed(x, z, parts=1):
    pairs = list(zip(np.split(x, parts), np.split(z, parts), strict=True))
    grams, moments = ([[pair[side].T @ pair[0]] for pair in pairs] for side in (0, 1))
    return MinibatchSums(len(x), np.array(grams), np.array(moments))


def stacked(a, b):
    return np.vstack([a @ b, b[TACIT:]])


def optimised(x, z, fixed_concepts=None):
    """The best of a few runs of a general optimiser on the weights themselves."""

    def fit(weights):
        a, b = weights[:9].reshape(OUTPUTS, 3), weights[9:].reshape(3, INPUTS)
        return stacked(a, b if fixed_concepts is None else np.vstack([b[:TACIT], fixed_concepts]))

    starts = np.random.default_rng(0).normal(size=(3, 24))
    runs = [
        optimize.least_squares(lambda w: (x @ fit(w).T - z).ravel(), start, ftol=1e-14, xtol=1e-14)
        for start in starts
    ]
    return fit(min(runs, key=lambda run: run.cost).x)


def test_maximum_likelihood_is_the_joint_optimum():
    x, z = rows(30)
    found = maximum_likelihood(summed(x, z, 3), TACIT, CONCEPTS)[0]
    assert found == pytest.approx(optimised(x, z), abs=1e-5)


def test_sequential_is_the_optimum_with_the_concepts_fitted_first():
    x, z = rows(30)
    concepts = np.linalg.lstsq(x, z[:, OUTPUTS:])[0].T
    found = sequential(summed(x, z), TACIT, CONCEPTS)[0]
    assert found == pytest.approx(optimised(x, z, concepts), abs=1e-5)
    assert found != pytest.approx(optimised(x, z), abs=1e-3)


@pytest.mark.parametrize("estimator", [maximum_likelihood, sequential])
@pytest.mark.parametrize("count", [1, 3])
def test_too_few_rows_give_the_fit_of_least_norm(estimator, count):
    x, z = rows(count)
    assert estimator(summed(x, z), TACIT, CONCEPTS)[0] == pytest.approx(np.linalg.lstsq(x, z)[0].T)


def test_sgd_takes_the_steps_that_the_rows_themselves_give():
    (x, z), rng = rows(12), np.random.default_rng(0)
    b, a = rng.normal(0, 0.1, (3, INPUTS)), rng.normal(0, 0.1, (5, 3))[:OUTPUTS]
    order = np.concatenate([rng.permutation(4) for _ in range(5)])
    rate = 0.3 / max(np.linalg.norm(part, 2) ** 2 for part in np.split(x, 4))
    for done, batch in enumerate(order):
        inputs, observed = np.split(x, 4)[batch], np.split(z, 4)[batch]
        hidden = inputs @ b.T
        output_miss = hidden @ a.T - observed[:, :OUTPUTS]
        hidden_miss = output_miss @ a
        hidden_miss[:, TACIT:] += hidden[:, TACIT:] - observed[:, OUTPUTS:]
        step = rate * (1 - done / 20)
        a, b = a - step * output_miss.T @ hidden, b - step * hidden_miss.T @ inputs
    found = sgd(
        summed(x, z, 4), TACIT, CONCEPTS, SGDSettings(5, 0.3, 0.1), np.random.default_rng(0)
    )
    assert found[0] == pytest.approx(stacked(a, b))


@pytest.mark.parametrize(("size", "sizes"), [(2, [1, 1]), (10, [3, 3, 4]), (3e9, [1e9] * 3)])
def test_minibatches_have_the_moments_of_their_rows(size, sizes):
    truth, count = np.array([[1.0, -2, 0]]), 20_000
    data = draw_minibatches(truth, size, 3, count, np.random.default_rng(0))
    n = np.array(sizes)[:, None, None, None]
    grams = (data.grams - n * np.eye(3)) / np.sqrt(n * (1 + np.eye(3)))
    for standardised in (grams, (data.moments - truth @ data.grams) / np.sqrt(n)):
        for values in (standardised, standardised**2 - 1):
            assert (abs(values.mean(axis=1)) < 4.5 * values.std(axis=1) / np.sqrt(count)).all()


def test_leading_squares_of_a_two_by_two_matrix():
    """Its singular values are (|u| ± |v|)/√2, for independent normal points u, v of the plane."""
    mean, error = leading_squares(2, 2, 1)
    assert mean == pytest.approx(2 + np.pi / 2, abs=4 * error)
    assert 0 < error < 0.001 * mean


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((5, 4, 3, 2, 1), 15), ((6, 5, 2, 3, 2), 22.5), ((3, 4, 2, 5, 1), 13.5), ((3, 2, 0, 0, 0), 0)],
)
def test_the_formula_is_half_the_dimension_when_no_direction_is_chosen_by_noise(shape, expected):
    assert ml_variables(*shape) == {"ml_coefficient": expected, "ml_coefficient_se": 0}
