"""Classifiers, against scikit-learn, direct optimisation and linear programming."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from learnbounds import InputError, PCBMClassifier, select_model
from learnbounds.concepts.fit.logistic import SoftmaxHead
from learnbounds.concepts.fit.separation import maximum_likelihood

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def draw(rows, seed=0):
    """Five classes from a real concept, a binary one and one tacit unit."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    logits = x[:, :3] @ [[1, -1, 0, 0, 0], [0, 0, 1, -1, 0], [1, 1, -1, -1, 0]]
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    real = 10 + 3 * (x[:, 0] + rng.normal(size=rows))
    return 2 * x + 1, y, np.column_stack([real, 1.5 * x[:, 1] > rng.logistic(size=rows)])


@pytest.mark.usefixtures("few_folds")
def test_at_full_rank_a_given_penalty_is_logistic_and_ridge_regression():
    x, y, c = draw(200)
    c[50:, 0] = c[:80, 1] = np.nan
    model, x_standard = (
        select_model(x, None, c, label=y, ridge=5).fit(3),
        StandardScaler().fit_transform(x),
    )
    peer = LogisticRegression(C=1 / 5, tol=1e-10)
    assert_allclose(
        model.predict_proba(x), peer.fit(x_standard, y).predict_proba(x_standard), atol=1e-3
    )
    real = Ridge(5).fit(x_standard[:50], c[:50, 0]).predict(x_standard)
    binary = peer.fit(x_standard[80:], c[80:, 1]).predict_proba(x_standard)[:, 1]
    assert_allclose(model.predict_concepts(x), np.column_stack([real, binary]), atol=2e-3)


@pytest.mark.usefixtures("few_folds")
def test_sbic_uses_the_networks_maximum_and_corollary_5_2():
    x, y, c = draw(400)

    def log_likelihood(logits, scores):
        residuals = c[:, 0] - scores[:, 0]
        return (
            special.log_softmax(logits, axis=1)[np.arange(400), y].sum()
            - 200 * np.log(2 * np.pi * np.e * np.mean(residuals**2))
            + special.log_expit((2 * c[:, 1] - 1) * scores[:, 1]).sum()
        )

    def loss(w):
        hidden = (x - 1) @ w[:15].reshape(5, 3)
        logits = hidden @ w[15:30].reshape(3, 5) + w[30:35]
        return -log_likelihood(logits, hidden[:, :2] + w[35:] + [10, 0])

    result = select_model(x, None, c, label=y, ridge=0)
    best = optimize.minimize(loss, np.append(np.eye(5, 3), np.zeros(22)))
    assert (result.best, result.rule) == (1, "sbic")
    assert_allclose(result.log_likelihood[1], -best.fun, rtol=1e-7)
    concepts = result.model.predict_concepts(x)
    scores = np.column_stack([concepts[:, 0], special.logit(concepts[:, 1])])
    assert_allclose(log_likelihood(np.log(result.model.predict_proba(x)), scores), -best.fun, 1e-7)
    # With every unit needed, λ is half the dimension of the 5 × (4 + 2) matrices of that rank.
    assert result.rlct.tolist() == [rank * (5 + 6 - rank) / 2 for rank in (2, 3, 4, 5)]


def test_a_maximum_is_found_exactly_when_no_direction_separates():
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(40):
        x = np.column_stack([np.ones(18), rng.normal(size=18), rng.random(18) < 0.4])
        y = rng.permutation(np.arange(18) % 3)
        # Each row of `margins` is a row's own logit less another's.
        margins = np.vstack(
            [np.kron(np.eye(3)[k] - np.eye(3), row) for row, k in zip(x, y, strict=True)]
        )
        widest = optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(54), bounds=(-1, 1))
        outcomes.append(-widest.fun < 1e-7)
        assert (maximum_likelihood(x, SoftmaxHead(y, 3), np.zeros((3, 2))) is not None) == outcomes[
            -1
        ]
    assert 0 < np.mean(outcomes) < 1


@pytest.mark.usefixtures("few_folds")
def test_indicators_with_a_concept_that_they_determine_are_a_label():
    x, y, _ = draw(150)
    frame = pd.DataFrame(x).add_prefix("x").assign(c=np.isin(y, (2, 3)), kind=y)
    frame = frame.join(pd.get_dummies(y, prefix="y", drop_first=True))
    expected = select_model("x*", None, "c", label="kind", data=frame).model.predict_proba(frame)
    for role in "outputs", "label":
        model = select_model("x*", concepts="c", data=frame, **{role: "y*"}).model
        assert model.classes == ["none", "y_1", "y_2", "y_3", "y_4"]
        assert_allclose(model.predict_proba(frame), expected)


def test_interventions_approach_the_true_probabilities():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=3000)
    x = np.eye(3)[y] + rng.normal(size=(3000, 3))
    means, chances = np.array([0, 2, 1.0]), np.array([0.1, 0.5, 0.9])
    c = np.column_stack(
        [50 + 5 * (means[y] + rng.normal(size=3000)), rng.random(3000) < chances[y]]
    )
    model = select_model(x, None, c, label=y).model
    c[:1000, 0] = c[:500, 1] = np.nan
    real = np.nan_to_num(stats.norm.logpdf((c[:, :1] - 50) / 5, means))
    binary = np.nan_to_num(stats.bernoulli.logpmf(c[:, 1:], chances))
    truth = special.softmax(x + real + binary, axis=1)
    assert np.abs(model.predict_proba(x, c) - truth).mean() < 0.015
    with pytest.raises(InputError, match="'c2' is binary, but holds 2"):
        model.predict(x[0], [50, 2])
    assert model.predict([x[0], [np.nan, 0, 0]]).tolist() == [truth[0].argmax(), None]


@pytest.mark.calibration
def test_digits_match_logistic_regression_and_their_segments_name_them():
    x, y = load_digits(return_X_y=True)
    lit = ("abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg")
    c = np.array([[segment in on for segment in "abcdefg"] for on in lit])[y]
    fit, held = slice(0, None, 2), slice(1, None, 2)
    result = select_model(x[fit], None, c[fit], label=y[fit])
    peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    right = [np.mean(peer.fit(x[fit], z[fit]).predict(x[held]) == z[held]) for z in (y, *c.T)]
    assert (result.rule, result.best_sbic) == ("cross_validation", None)
    assert np.mean(result.predict(x[held]) == y[held]) > right[0] - 0.015
    concepts = result.model.predict_concepts(x[held]) > 0.5
    assert np.mean(concepts == c[held]) > np.mean(right[1:]) - 0.015
    assert np.mean(result.predict(x[held], c[held]) == y[held]) > 0.99


@pytest.mark.calibration
def test_penguins_are_scored_and_calibrated_as_outer_folds_find():
    penguins = pd.read_csv(Path(__file__).with_name("tables") / "penguins.csv")
    keys = {"inputs": "bill*,flipper*,body*", "label": "species"}
    result = select_model(concepts="island,sex", data=penguins, drop_missing=True, **keys)
    whole = penguins.dropna()
    x, y = whole.filter(regex="_mm|_g"), whole["species"].to_numpy(str)
    peer = make_pipeline(StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss"))
    ours, theirs = (
        cross_val_predict(
            m, x, y, cv=KFold(4, shuffle=True, random_state=0), method="predict_proba"
        )
        for m in (PCBMClassifier(), peer)
    )
    own = np.unique(y) == y[:, None]
    losses, peer_losses = -np.log(ours[own]), -np.log(theirs[own])
    assert losses.mean() < peer_losses.mean() + 3 * stats.sem(losses - peer_losses)
    assert result.n_samples == 342
    assert 0 < result.cv_error[result.best] < 0.01 + 3 * (0.01 / 342) ** 0.5
    assert result.cv_log_loss[result.best] == pytest.approx(
        losses.mean(), abs=2 * stats.sem(losses)
    )


@pytest.mark.calibration
def test_tuning_does_not_flatter_a_fit_to_noise():
    """No model of noise beats log 2 on new rows."""
    losses = []
    for seed in range(8):
        x = np.random.default_rng(seed).normal(size=(30, 10))
        losses.append(select_model(x, label=np.arange(30) % 2).cv_log_loss[1])
    assert np.mean(losses) > np.log(2)
