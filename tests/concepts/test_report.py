"""The concept report, intervals and deviations, against refits of each fold and simulation."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from folds import folds_of
from learnbounds import ConceptReport, InputError, PCBMRegressor, load_model, select_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def draw(rows, seed=0, misread=0):
    """Outputs that follow three concepts: the second most, and the third not at all."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 6))
    unseen = rng.normal(size=(rows, 3))
    c = x[:, :3] if misread else x[:, :3] + unseen
    y = c @ [[1, -1], [2, 1], [0, 0]] + rng.normal(size=(rows, 2))
    return x, y, c + misread * rng.normal(size=c.shape)


@pytest.fixture(scope="module")
def refitted():
    x, y, c = draw(400)
    folds = list(folds_of(y).split())
    models = [select_model(x[fit], y[fit], c[fit], ridge=0).model for fit, _ in folds]
    return select_model(x, y, c, ridge=0), models, folds, (x, y, c)


def test_the_report_is_that_of_refitting_without_each_fold(refitted):
    result, models, folds, (x, y, c) = refitted
    report, concepts = result.concept_report, np.empty(c.shape)
    errors = dict.fromkeys([(), (0,), (1,), (2,), (0, 1), (0, 1, 2), "true", "independent"], 0)
    for model, (fit, held) in zip(models, folds, strict=True):
        concepts[held], true = (
            model.predict_concepts(x[held]),
            LinearRegression().fit(c[fit], y[fit]),
        )
        own_fit = LinearRegression().fit(x[fit], c[fit]).predict(x[held])
        for key in errors:
            if isinstance(key, str):
                predicted = true.predict(c[held] if key == "true" else own_fit)
            else:
                predicted = model.predict(
                    x[held], np.where(np.isin(range(3), key), c[held], np.nan)
                )
            errors[key] += np.sum((predicted - y[held]) ** 2) / y.size
    assert (report.tacit_dim, report.next_concept, report.leaks) == (0, "c2", False)
    assert report.interventions["concept"][1:].tolist() == ["c2", "c1", "c3"]
    assert_allclose(report.table["r2"], r2_score(c, concepts, multioutput="raw_values"))
    # The report takes a split's covariance from held-out residuals, and a model from its own.
    assert_allclose(report.table["saving"], [errors[()] - errors[k,] for k in range(3)], atol=0.01)
    curve = [errors[key] for key in ((), (1,), (0, 1), (0, 1, 2))]
    assert_allclose(report.interventions["error"], curve, rtol=0.01)
    assert_allclose(report.true_concept_error, errors["true"], rtol=0.01)
    assert_allclose(report.independent_error, errors["independent"], rtol=0.01)
    assert_allclose([report.sequential_error, report.joint_error], [result.cv_cbm, errors[()]])


def test_margins_are_the_jackknifes(refitted):
    result, models, _, _ = refitted
    for name, margins in result.model.margins.items():
        changes = np.array([getattr(model, name) - getattr(result.model, name) for model in models])
        expected = stats.t.ppf(0.975, 9) * np.sqrt(0.9 * np.sum(changes**2, axis=0))
        assert_allclose(margins, expected, rtol=1e-6)
    assert "identified in principle, but these rows leave the sign unknown for 2 out of 6" in (
        result.model.identification
    )
    assert "no intervals" in result.fit(1).identification


def test_an_effect_is_not_the_weight():
    """With noisy labels of the hidden unit, knowing one tells nothing of the outputs' noise."""
    result = select_model(*draw(4000, misread=1))
    assert_allclose(result.model.concept_to_output, [[1, 2, 0], [-1, 1, 0]], atol=0.12)
    assert_allclose(result.concept_report.effects, 0, atol=4 / 4000**0.5)
    assert result.concept_report.leaks
    assert "Noisy concept labels have the same effect" in result.warnings[-1]
    effects = select_model(*draw(4000)).concept_report.table
    assert_allclose(effects["effect"][:2], [-1, 2], atol=0.15)
    assert effects["effect_on"][:2].tolist() == ["y2", "y1"]


@pytest.mark.parametrize("patterns", [2, 4])
def test_classes_that_share_their_concepts_are_told_apart_only_by_a_leak(patterns):
    rng = np.random.default_rng(0)
    y = np.arange(400) % 4
    x = 3 * np.eye(4)[y] + rng.normal(size=(400, 4))
    by_class = {2: [[0, 1], [1, 0], [0, 1], [1, 0]], 4: [[0, 0], [1, 0], [0, 1], [1, 1]]}
    c = np.array(by_class[patterns])[y]
    x[y == 0, 0] += 4  # So a concept's score also says which of its classes a row has.
    result = select_model(x, None, c, label=rng.permutation(4)[y])
    report = result.concept_report
    assert report.leaks == (patterns == 2) == any("leakage" in w for w in result.warnings)
    assert report.true_concept_error == pytest.approx(1 - patterns / 4, abs=0.06)
    curve = report.interventions["error"]
    assert curve[0] == pytest.approx(result.cv_error[result.best])
    if patterns == 4:
        assert curve[2] == 0
    else:
        assert 0 < curve[2] < curve[0]


def test_a_classifiers_report_matches_the_true_probabilities():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    x = y[:, None] + rng.normal(size=(4000, 1))
    c = rng.random((4000, 2)) < np.array([[0.5, 0.1], [0.5, 0.9]])[y]
    report = select_model(np.c_[x, rng.normal(size=(4000, 2))], None, c, label=y).concept_report
    odds = x[:, 0] - 0.5
    effect = np.mean(special.expit(odds + np.log(9)) - special.expit(odds - np.log(9)))
    assert_allclose(report.effects.loc["1"], [0, effect], atol=0.05)
    errors = [np.mean((odds + known * np.log(9) * (2 * c[:, 1] - 1) > 0) != y) for known in (0, 1)]
    assert_allclose(report.interventions["error"][:2], errors, atol=0.01)
    assert_allclose(
        report.table["auc"], [0.5, 0.5 + 0.8 * (stats.norm.cdf(0.5**0.5) - 0.5)], atol=0.03
    )
    assert report.next_concept == "c2"


def test_without_rows_that_have_every_concept_each_is_still_scored():
    x, y, c = draw(300)
    c[:150, 0] = c[150:, 1] = np.nan
    report = select_model(x, y, c).concept_report
    assert (report.leaks, report.n_rows, report.table["rows"].tolist()) == (
        None,
        0,
        [150, 150, 300],
    )
    assert report.table["saving"]["c2"] == pytest.approx(
        (4 + 1) / 2, abs=3 * report.table["saving_se"]["c2"]
    )
    again = ConceptReport.from_dict(json.loads(json.dumps(report.to_dict(), allow_nan=False)))
    assert again.to_dict() == report.to_dict()
    assert len(again.plot().axes) == 2


def test_the_figure_shows_the_report(refitted):
    report = refitted[0].concept_report
    _, saved, curve, kinds = report.plot().axes
    assert [bar.get_width() for bar in saved.patches] == sorted(report.table["saving"])[::-1]
    assert_allclose(curve.lines[0].get_ydata().astype(float), report.interventions["error"])
    assert kinds.patches[0].get_width() == report.true_concept_error


@pytest.mark.calibration
def test_standard_deviations_cover_new_rows():
    hits = []
    for seed in range(20):
        x, y, c = draw(1080, seed)
        model = PCBMRegressor(ridge=1).fit(x[:80], y[:80], c[:80])
        known = np.where(np.arange(1000)[:, None] < 500, c[80:], np.nan)
        mean, deviation = model.predict(x[80:], known, return_std=True)
        hits.append(np.mean((np.abs(y[80:] - mean) < 1.96 * deviation).reshape(2, -1), axis=1))
    assert (np.abs(np.mean(hits, axis=0) - 0.95) < 3 * stats.sem(hits)).all()


def test_standard_deviations_are_saved_and_exist_only_for_a_measured_model(tmp_path):
    x, y, c = draw(100)
    model = PCBMRegressor(ridge=1).fit(x[:80], y[:80], c[:80])
    c[:50] = np.nan
    _, deviations = model.predict(x, c, return_std=True)
    assert (deviations[50:] < deviations[:50]).all()
    model.model_.save(tmp_path / "model.json")
    _, saved_deviations = load_model(tmp_path / "model.json").predict(x, c, return_std=True)
    assert_allclose(saved_deviations, deviations)
    with pytest.raises(InputError, match="no standard deviations"):
        model.selection_.fit(2).predict(x, return_std=True)


def test_a_class_that_is_never_predicted_is_named():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2))
    kind = pd.Series(np.where(0.5 * x[:, 0] - 2.5 > rng.logistic(size=400), "rare", "common"))
    result = select_model(x, label=kind)
    assert result.base_error == pytest.approx(np.mean(kind == "rare"))
    assert result.cv_balanced_accuracy[result.best] == 0.5
    assert "base rate" in result.warnings[0]
    assert result.warnings[1].startswith("'rare' is never predicted")
    assert select_model(x, label=x[:, 0] > 1).warnings == []
