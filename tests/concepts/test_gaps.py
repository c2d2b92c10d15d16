"""Concepts that most rows lack, and interventions with the concepts that are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.linear_model import LinearRegression

from learnbounds import select_model

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("few_folds"),
]


def test_every_row_informs_the_outputs(xyc):
    x, y, c = xyc
    result = select_model(x, y, np.where(np.arange(300)[:, None] < 60, c, np.nan), ridge=0)
    assert (result.n_samples, result.n_dropped, result.n_labelled) == (300, 0, 60)
    assert (result.best, result.rule) == (1, "sbic")
    # The likelihood factors into that of y given x, and that of c given x and y.
    plain = select_model(x, y)
    given = select_model(np.hstack([x, y])[:60], c[:60])
    assert_allclose(result.log_likelihood[-1], plain.log_likelihood[-1] + given.log_likelihood[-1])
    assert_allclose(result.fit(4).predict(x), LinearRegression().fit(x, y).predict(x), atol=1e-3)


@pytest.mark.parametrize("noise", ["full", "unit"])
def test_optimising_the_network_directly_gains_nothing(noise):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(80, 3))
    z = x @ rng.normal(size=(3, 3)) + rng.normal(size=(80, 3)) @ (np.eye(3) + 0.3)
    known = np.column_stack([np.ones(80, dtype=bool), rng.random((80, 2)) < 0.7])
    patterns = np.unique(known, axis=0)

    def loss(weights):
        concepts = x @ weights[:6].reshape(3, 2)
        residuals = z - np.column_stack([concepts @ weights[6:8], concepts]) - weights[8:11]
        root = np.eye(3)
        if noise == "full":
            root += np.tril(weights[11:].reshape(3, 3))
        total = 0
        for pattern in patterns:
            rows = residuals[(known == pattern).all(axis=1)][:, pattern]
            scale = np.linalg.cholesky(root[pattern] @ root[pattern].T)
            total -= np.sum(np.linalg.solve(scale, rows.T) ** 2 + np.log(2 * np.pi)) / 2
            total -= len(rows) * np.log(np.diagonal(scale)).sum()
        return -total

    result = select_model(x, z[:, 0], np.where(known, z, np.nan)[:, 1:], noise=noise)
    model = result.fit(0)
    layers = model.input_to_concept.T, model.concept_to_output, model.output_intercept
    start = np.concatenate([*map(np.ravel, layers), model.concept_intercept, np.zeros(9)])
    assert_allclose(result.log_likelihood[0], -optimize.minimize(loss, start).fun, rtol=1e-7)


def test_a_few_labels_are_shrunk_and_call_for_no_spare_unit():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(400, 6))
    y = x[:, :1] * [1, -1, 2] + rng.normal(size=(400, 3))
    c = np.where(np.arange(400) < 8, x[:, 0] + 0.3 * rng.normal(size=400), np.nan)
    result = select_model(x, y, c)
    assert (result.best, result.rule, result.n_samples) == (0, "cross_validation", 400)
    assert np.mean((result.predict(x) - x[:, :1] * [1, -1, 2]) ** 2) < 0.03
    # Eight labels alone could not find the concept's direction among six inputs.
    assert np.corrcoef(result.model.predict_concepts(x)[:, 0], x[:, 0])[0, 1] > 0.99


@pytest.mark.parametrize("tacit", [0, 4])
def test_an_intervention_regresses_the_errors_on_the_known_concepts_errors(xyc, frame, tacit):
    x, y, c = xyc
    model = select_model(x, y, c, ridge=0).fit(tacit)
    plain, surprises = model.predict(x), c - model.predict_concepts(x)
    both, second = (
        plain + LinearRegression().fit(part, y - plain).predict(part)
        for part in (surprises, surprises[:, 1:])
    )
    known = c.copy()
    known[:100, 0] = known[:50, 1] = np.nan
    expected = np.vstack([plain[:50], second[50:100], both[100:]])
    assert_allclose(model.predict(x, known), expected, atol=1e-9)
    assert_allclose(model.predict(frame, frame[["c2"]]), second, atol=1e-9)
    assert_allclose(model.predict(x[7], c[7]), both[7:8], atol=1e-9)


def test_an_input_that_is_constant_on_the_labelled_rows_is_no_fault(xyc):
    x, y, c = xyc
    late = np.arange(300)[:, None] >= 100
    result = select_model(np.hstack([x, late]), y, np.where(late, np.nan, c))
    assert (result.best, result.rule) == (1, "cross_validation")
    assert "collinear on the rows that have every concept" in result.warnings[0]
