"""Ridge fits and cross-validated errors, against refitting the rows themselves."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from folds import folds_of
from learnbounds import select_model
from learnbounds.concepts.fit import folds
from learnbounds.concepts.fit.linear import RidgePath
from learnbounds.concepts.fit.rows import Reservoir, TableRows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("options", [{}, {"noise": "unit", "intercept": False}])
def test_each_error_is_that_of_refitting_without_each_fold(xyc, options, request):
    x, y, c = xyc
    result = select_model(x, y, c, ridge=0, **options)
    errors, concept_errors = np.zeros((2, len(result.tacit_dim)))
    request.getfixturevalue("few_folds")  # The refits' own cross-validation is not used.
    for fit, held in folds_of(y).split():
        part = select_model(x[fit], y[fit], c[fit], ridge=0, **options)
        for tacit, model in enumerate(map(part.fit, part.tacit_dim)):
            errors[tacit] += np.sum((model.predict(x[held]) - y[held]) ** 2) / y.size
            concept_errors[tacit] += (
                np.sum((model.predict_concepts(x[held]) - c[held]) ** 2) / c.size
            )
    assert_allclose([result.cv_error, result.cv_concept_error], [errors, concept_errors], 1e-9)


def test_the_baselines_are_scikit_learns(xyc):
    x, y, c = xyc
    result, through = select_model(x, y, c, ridge=0), np.empty(y.shape)
    plain = cross_val_predict(LinearRegression(), x, y, cv=folds_of(y))
    for fit, held in folds_of(y).split():
        fitted = LinearRegression().fit(x[fit], c[fit]).predict(x)
        through[held] = LinearRegression().fit(fitted[fit], y[fit]).predict(fitted[held])
    assert_allclose(result.cv_least_squares, np.mean((plain - y) ** 2))
    assert_allclose(result.cv_cbm, np.mean((through - y) ** 2))


@pytest.mark.parametrize("rows", [5, 300])
@pytest.mark.usefixtures("few_folds")
def test_at_full_rank_a_given_penalty_is_ridge_regression(xyc, rows):
    x, y, c = (part[:rows] for part in xyc)
    result = select_model(x, y, c, ridge=7)
    expected = make_pipeline(StandardScaler(), Ridge(7)).fit(x, y).predict(xyc[0])
    assert_allclose(result.fit(result.tacit_dim[-1]).predict(xyc[0]), expected, atol=1e-9)


@pytest.mark.usefixtures("few_folds")
def test_a_shrunk_fit_of_low_rank_minimises_the_penalised_error(xyc):
    x, y, c = ((part - part.mean(axis=0)) / part.std(axis=0) for part in xyc)
    z = np.hstack([y, c])

    def loss(weights):
        return np.sum((z - x @ weights) ** 2) + 40 * np.sum(weights**2)

    start = np.random.default_rng(0).normal(size=24)
    best = optimize.minimize(lambda w: loss(w[:12].reshape(6, 2) @ w[12:].reshape(2, 6)), start)
    model = select_model(x, y, c, ridge=40).fit(0)
    assert_allclose(loss(np.vstack([model.input_to_output, model.input_to_concept]).T), best.fun)


def test_repeated_concepts_do_not_stand_in_for_tacit_units(xyc):
    x, y, c = xyc
    assert select_model(x, y, np.hstack([c, 3 - c]), ridge="auto").best == 1


def test_a_wide_table_is_fitted_with_a_penalty():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(230, 2))
    x = hidden @ rng.normal(size=(2, 60)) + rng.normal(size=(230, 60))
    y = hidden @ [[1, 1, 0, 0.5], [0, 0.5, 1, -1]] + 0.3 * rng.normal(size=(230, 4))
    result = select_model(x[:30], y[:30])
    assert (result.best, result.rule, result.best_sbic) == (2, "cross_validation", None)
    assert result.ridge > 0
    assert np.mean((result.predict(x[30:]) - y[30:]) ** 2) < 2 * 0.3**2
    assert result.to_dict()["sbic"] == [None] * 5


def test_on_tecator_the_default_halves_the_error_and_known_water_cuts_it_again():
    meat = pd.read_csv(Path(__file__).parents[2] / "examples/tecator/tecator.csv")
    fit, held = meat[meat.index % 4 > 0], meat[meat.index % 4 == 0]
    plain, shrunk = (
        select_model("x_*", "fat,protein", "water", data=fit, ridge=r) for r in (0, None)
    )
    predictions = plain.predict(held), shrunk.predict(held), shrunk.predict(held, held[["water"]])
    errors = [np.mean((p - held[["fat", "protein"]].to_numpy()) ** 2) for p in predictions]
    assert errors[2] < errors[1] / 2 < errors[0] / 4
    assert "predicts clearly better" in plain.warnings[-1]


def test_what_is_kept_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr(folds, "_BUFFERED_VALUES", 2000)
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    rows[::3, 2] = np.nan
    compressor = folds.FoldCompressor(3, intercept=False)
    sample = Reservoir(200)
    fold, zeros = np.arange(len(rows)) % 10, np.zeros(len(rows))
    whole = TableRows(rows, np.arange(len(rows)), zeros, zeros, rows[:, :0])
    for part in np.array_split(np.arange(len(rows)), 37):
        compressor.add(rows[part], fold[part])
        sample.add(whole.where(part), rows[part, 0])
    kept = compressor.result()
    assert len(kept.values) == 10 * (4 + 3)
    assert_allclose(sample.rows().values, rows[np.argsort(rows[:, 0])[:200]])
    own = kept.where(kept.fold == 4).values[:, 1:], rows[fold == 4]
    assert_allclose(*(np.nan_to_num(part).T @ np.nan_to_num(part) for part in own))


def test_each_folds_penalty_is_tuned_on_the_other_folds_alone():
    rng = np.random.default_rng(0)
    x = scale(rng.normal(size=(40, 50)))
    y = x[:, :10].sum(axis=1, keepdims=True) + rng.normal(size=(40, 1))
    grid = RidgePath(np.hstack([np.ones((40, 1)), x, y]), 50).penalties()
    outer, errors, chosen = folds_of(y), [], set()

    def total(model, x, y):
        return -np.sum((model.predict(x) - y) ** 2)

    for fit, held in outer.split():
        fold = outer.test_fold[fit]
        inner = PredefinedSplit(np.searchsorted(np.unique(fold), fold) // 2)
        search = GridSearchCV(Ridge(), {"alpha": grid}, cv=inner, scoring=total)
        errors += [*search.fit(x[fit], y[fit, 0]).predict(x[held]) - y[held, 0]]
        chosen.add(search.best_params_["alpha"])
    assert len(chosen) > 1
    assert_allclose(select_model(x, y).cv_error[1], np.mean(np.square(errors)))


@pytest.mark.parametrize("gaps", [0, 3])
def test_the_default_keeps_maximum_likelihood_where_a_precise_concept_makes_it_best(gaps):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1100, 30))
    y, c = x[:, 0] + rng.normal(size=1100), x[:100, 0] + 0.02 * rng.normal(size=100)
    x[:, 1:] += 3 * x[:, :1]  # No penalty can single out the first input.
    c[:gaps] = np.nan
    default, shrunk = (select_model(x[:100], y[:100], c, ridge=r) for r in (None, 1))
    errors = [np.mean((r.predict(x[100:])[:, 0] - x[100:, 0]) ** 2) for r in (default, shrunk)]
    assert (default.best, default.ridge) == (0, 0)
    assert errors[0] < errors[1] / 2
