"""Influence, susceptibility and the singular fluctuation, against exact values, in JAX."""

import math

import numpy as np
import pytest

import learnbounds as lb
from learnbounds.measure import chain_setup, moment_results, part_runs
from linear_moments import Regression

SMALL = Regression(80, 6, off=0.1)
HALVES = {"first": np.arange(6) < 3, "last": np.arange(6) >= 3}
X, Y = SMALL.data


def z_scores(result, name, exact):
    return ((result[name] - exact) / result[f"{name}_se"]).to_numpy()


def susceptibility_z_scores(case, result, masks):
    exact = [case.exact_susceptibility(result, mask) for mask in masks.values()]
    return z_scores(result, "susceptibility", np.array(exact))


def test_influence_and_correlation_are_the_exact_ones():
    result = SMALL.influence(precision=0.05)
    assert result.converged
    assert result.reason == ""
    assert dict(result.influence.sizes) == {"query": 5, "row": 80}
    assert result.nbeta == 80 / math.log(80)
    share = np.linalg.norm(result.influence_se) / np.linalg.norm(result.influence)
    assert 0.03 < result.noise_share.item() == pytest.approx(share)
    assert share < 0.055
    assert abs(z_scores(result, "influence", SMALL.exact_influence(result))).max() < 4.5
    sds = [
        np.diag(SMALL.covariances(result, part, part)) ** 0.5 for part in (SMALL.held_out, (X, Y))
    ]
    error = result.correlation + SMALL.exact_influence(result) / np.outer(*sds)
    assert (abs(error) < 4.5 * result.influence_se / np.outer(*sds)).all()


def test_one_query_and_other_rows_with_a_model_that_squeezes():
    query, rows = (X[7:8], Y[7:8]), SMALL.held_out
    result = lb.measure_influence(
        lambda w, x: (x @ w[:, None]).squeeze(),
        SMALL.data,
        lambda outputs, targets: (outputs - targets) ** 2 / 2,
        weights=SMALL.w,
        queries=query,
        rows=rows,
    )
    assert dict(result.influence.sizes) == {"query": 1, "row": 5}
    assert abs(z_scores(result, "influence", -SMALL.covariances(result, query, rows))).max() < 4


def test_susceptibilities_are_the_exact_ones():
    result = SMALL.susceptibility(HALVES, precision=0.2)
    assert result.converged
    assert result.susceptibility.dims == ("part", "row")
    assert result.part.to_numpy().tolist() == ["first", "last"]
    assert result.noise_share < 0.24
    assert abs(susceptibility_z_scores(SMALL, result, HALVES)).max() < 4


@pytest.mark.calibration
def test_a_result_that_is_mostly_noise_has_not_converged(caplog):
    """The query and the rows depend on different weights, so every true value is 0."""
    x = np.eye(2).repeat(20, axis=0)[:, :, None] * np.random.default_rng(0).normal(size=(40, 1, 20))
    x, y = x.reshape(40, 40), np.ones(40)
    result = lb.measure_influence(
        lambda w, x: x @ w,
        (x, y),
        "squared_error",
        weights=np.zeros(40),
        queries=(x[:20], y[:20]),
        rows=(x[20:], y[20:]),
        precision=0.4,
    )
    assert not result.converged
    assert result.noise_share == pytest.approx(1, abs=0.25)
    assert "of the result is noise" in result.reason
    assert result.reason in caplog.text


def test_when_there_is_no_time_the_result_says_so():
    for result in (SMALL.influence(seconds=1e-6), SMALL.susceptibility(HALVES, seconds=1e-6)):
        assert not result.converged
        assert "the time ran out" in result.reason
        assert np.isnan(result.noise_share)


@pytest.fixture
def no_sampling(monkeypatch):
    monkeypatch.delattr(chain_setup.ChainSetup, "start")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": []}, "queries: it has no rows"),
        ({"queries": None}, "queries: it has no rows"),
        ({"queries": (X[:0], Y[:0])}, "queries: it has no rows"),
        ({"queries": X[:3]}, r"queries: give \(inputs, targets\)"),
        ({"queries": (X[0], Y[0])}, r"queries: its rows are shaped .* as in x\[:1\]"),
        ({"queries": (X[:, :5], Y)}, r"queries: .* like \(\[5\], \[\]\), .* like \(\[6\], \[\]\)"),
        ({"queries": (X, None)}, "queries: its rows are shaped"),
        ({"queries": {"x": X, "labels": Y}}, "queries: its rows are shaped"),
        ({"queries": (X, Y[:3])}, r"queries: its arrays have \[80, 3\] rows"),
        ({"rows": (X[:3], np.array([0, math.nan, 0]))}, "rows: loss: it is nan .* on row 1"),
        ({"per_token": True}, "per_token: the loss has one value a row"),
        ({"nbeta": "limit"}, "nbeta: 'limit' is not possible"),
        ({"precision": 0.5}, "precision: 0.5 is not possible"),
    ],
)
def test_bad_arguments_are_refused_before_sampling(no_sampling, options, message):
    with pytest.raises(lb.InputError, match=message):
        SMALL.influence(**options)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({}, "parts: give a dict"),
        (["w"], "parts: give a dict"),
        ({"a": "w", "b": "v"}, r"parts\['b'\]: 'v' matches no weight"),
    ],
)
def test_bad_parts_are_refused_before_sampling(no_sampling, parts, message):
    with pytest.raises(lb.InputError, match=message):
        SMALL.call(lb.measure_susceptibility, probes=SMALL.held_out, parts=parts)


def test_a_result_that_would_not_fit_is_refused_before_sampling(no_sampling, monkeypatch):
    many = (np.zeros((10**5, 6)), np.zeros(10**5))
    with pytest.raises(lb.InputError, match="queries: a result of 100,000 × 100,000 values needs"):
        SMALL.influence(queries=many, rows=many)
    monkeypatch.setattr(moment_results, "_SHARE_OF_MEMORY", 1e-12)
    with pytest.raises(lb.InputError, match="probes: a result of 2 × 5 values needs"):
        SMALL.susceptibility(HALVES)


def test_a_query_of_an_unknown_class_is_named(no_sampling):
    with pytest.raises(lb.InputError, match="queries: row 0 has the class 3"):
        lb.measure_influence(
            lambda w, x: x @ w,
            (X, np.arange(80) % 3),
            "cross_entropy",
            weights=np.eye(6, 3),
            queries=(X[:1], [3]),
        )


def test_the_singular_fluctuation_is_the_exact_one():
    result = SMALL.call(lb.measure_llc, precision=0.03)
    error = result.singular_fluctuation - SMALL.exact_fluctuation(result)
    assert abs(error) < 4 * result.singular_fluctuation_se < result.singular_fluctuation / 3
    assert result.trace.fluctuation.mean() == pytest.approx(result.singular_fluctuation)


@pytest.mark.calibration
def test_the_singular_fluctuation_of_a_regular_model_is_half_its_weights():
    case = Regression(2000, 10)
    result = case.call(lb.measure_llc, localization=1)
    assert result.singular_fluctuation_se < 0.25
    assert (
        abs(result.singular_fluctuation - case.exact_fluctuation(result))
        < 4 * result.singular_fluctuation_se
    )
    # These rows' own noise and γ make the rest of the difference.
    assert case.exact_fluctuation(result) == pytest.approx(5, rel=4 * math.sqrt(2 / 2000))


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("case", "options"),
    [
        (Regression(200, 30, held_out=30, off=0.05), {"precision": 0.2}),
        (Regression(20_000, 30, held_out=30), {"nbeta": 30, "batch_size": 256, "precision": 0.3}),
    ],
    ids=["all rows", "minibatches"],
)
def test_95_percent_intervals_cover_the_exact_influences(case, options):
    rows = (case.x[:200], case.y[:200])
    covered = []
    for seed in range(4):
        result = case.influence(seed=seed, rows=rows, **options)
        exact = -case.covariances(result, case.held_out, rows)
        covered.append(np.mean(abs(z_scores(result, "influence", exact)) < 1.96))
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.calibration
def test_a_mean_loss_from_some_rows_does_not_bias_a_susceptibility(monkeypatch):
    monkeypatch.setattr(part_runs, "_ROWS_PER_NBETA", 0.1)
    case = Regression(1000, 6, off=0.2)
    result = case.susceptibility(HALVES, nbeta=100, localization=30, batch_size=64, precision=0.3)
    assert result.converged
    assert abs(susceptibility_z_scores(case, result, HALVES)).max() < 4
