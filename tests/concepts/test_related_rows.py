"""Groups and time, against scikit-learn's splitters and tables whose truth is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import config_context
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, TimeSeriesSplit, cross_validate
from sklearn.preprocessing import scale

from learnbounds import InputError, PCBMClassifier, PCBMRegressor, plan_from_pilot, select_model
from learnbounds.concepts.fit import splits
from learnbounds.concepts.fit.rows import TableRows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def visits(seed, signal=0, people=40, each=6):
    rng, person = np.random.default_rng(seed), np.arange(people * each) // each
    values = 0.95 * rng.normal(size=(people, 6))[person] + 0.3 * rng.normal(size=(len(person), 6))
    return values[:, :4], values[:, 4:] + signal * values[:, :1], person


def held_out_errors(model, x, y, folds):
    return [model.fit(x[fit], y[fit]).predict(x[held]) - y[held] for fit, held in folds]


def test_groups_are_held_out_whole_and_give_the_standard_error():
    x, y, person = visits(0, people=10, each=12)
    order = np.random.default_rng(0).permutation(len(x))
    result = select_model(x[order], y[order], groups=[f"p{p}" for p in person[order]], ridge=0)
    errors = held_out_errors(LinearRegression(), x, y, LeaveOneGroupOut().split(x, y, person))
    means = np.mean(np.square(errors), axis=(1, 2))
    assert_allclose([result.cv_error[-1], result.cv_error_se[-1]], [means.mean(), stats.sem(means)])
    assert (result.rule, result.best_sbic, result.ridge) == ("cross_validation", None, 0)


def test_time_never_trains_on_the_future():
    x, y, _ = visits(1, signal=1, people=50)
    days, order = (
        pd.date_range("2020-01-01", periods=300),
        np.random.default_rng(0).permutation(300),
    )
    folds = list(TimeSeriesSplit(10, test_size=20).split(x))
    result = select_model(x[order], y[order], time=days[order])
    errors = held_out_errors(LinearRegression(), x, y, folds)
    assert_allclose(result.cv_least_squares, np.mean(np.square(errors)))
    label = 1 * (y[:, 0] > 0)
    result = select_model(x[order], label=label[order], time=days[order], ridge=30)
    # Two classes share the weights between them, which halves the penalty.
    peer, x = LogisticRegression(C=2 / 30), scale(x)
    losses = [log_loss(label[t], peer.fit(x[f], label[f]).predict_proba(x[t])) for f, t in folds]
    assert result.cv_log_loss[-1] == pytest.approx(np.mean(losses), rel=0.003)


def test_series_that_only_drift_together_give_no_unit():
    rng, time = np.random.default_rng(0), np.arange(300)
    x = np.c_[time / 100 + 0.3 * rng.normal(size=300), rng.normal(size=300)]
    drifting, steady = (time / 100) ** 3 + rng.normal(size=300), x[:, 1] + rng.normal(size=300)
    trend = time / 100 + rng.normal(size=300)
    assert [select_model(x, y, time=time).best for y in (drifting, steady)] == [0, 1]
    assert select_model(time, trend, time=time).best == 1


@pytest.fixture(scope="module")
def walks():
    return np.random.default_rng(0).normal(size=(40, 200, 7)).cumsum(axis=1)


@pytest.mark.calibration
def test_random_walks_seldom_give_a_unit(walks):
    time = np.arange(200)
    found = [select_model(each[:, :4], each[:, 4:], time=time).best for each in walks]
    assert np.count_nonzero(found) <= stats.binom.ppf(0.99, 40, 0.05)


def test_a_delayed_effect_of_a_random_walk_is_found(walks):
    walk = walks[0, :, 0]
    assert select_model(walk[3:], walk[:-3], time=np.arange(3, 200)).best == 1


def test_unrelated_random_walks_give_no_unit_with_or_without_their_time():
    table = Path(__file__).with_name("tables") / "walks.csv"
    assert select_model("x*", "y*", data=table, time="day").best == 0
    assert select_model("x*", "y*", data=table).best == 0


@pytest.mark.calibration
def test_a_concept_that_is_real_does_not_let_a_random_walk_pass_for_a_unit():
    found = []
    for each in np.random.default_rng(1).normal(size=(15, 200, 8)).cumsum(axis=1):
        x, c = each[:, :4], each[:, 0] + 0.1 * each[:, 4]
        found.append(select_model(x, x[:, :1] + each[:, 5:], c, time=np.arange(200)).best)
    assert np.count_nonzero(found) <= stats.binom.ppf(0.99, 15, 0.05)


def test_groups_and_time_both_hold_across_blocks_and_past_the_groups_remembered(monkeypatch):
    monkeypatch.setattr(splits, "_REMEMBERED_GROUPS", 7)
    keys = np.random.default_rng(0).integers([60, 4], size=(600, 2)) * 1.0
    splitter = splits.Splitter(5, grouped=True, times=keys[:, 1])
    rows = TableRows(keys[:, :0], np.arange(600), keys[:, 0], keys[:, 1], keys[:, :0])
    parts = np.array_split(np.arange(600), 9)
    fold = np.concatenate([splitter.assign(rows.where(part), part) for part in parts])
    found = list(splitter.splits(fold, np.ones(600), fold))
    assert len(found) == 5
    for train, test in found:
        assert not set(keys[train, 0]) & set(keys[test, 0])
        assert keys[train, 1].max() < keys[test, 1].min()
    every = splitter.splits(fold, np.ones(600), fold)
    assert len(every.inner(0)) == 4
    for train, test in every.inner(0):
        own = keys[every.train[0]]
        assert not set(own[train, 0]) & set(own[test, 0])
        assert own[train, 1].max() < own[test, 1].min()


def best_with_groups(seed, signal):
    x, y, person = visits(seed, signal)
    return select_model(x, y, groups=person).best


@pytest.mark.calibration
def test_noise_seldom_gives_a_unit():
    assert np.count_nonzero([best_with_groups(seed, signal=0) for seed in range(60)]) <= 3


def test_a_real_unit_is_found():
    assert [best_with_groups(seed, signal=1.5) for seed in range(5)] == [1] * 5


def test_too_few_groups_are_refused_and_rows_without_one_are_counted():
    x, y, person = visits(0)
    with pytest.raises(InputError, match="groups: too few values differ"):
        select_model(x, y, groups=person % 2)
    with pytest.raises(InputError, match="time: too few values differ"):
        select_model(x, y, time=np.ones(240))
    result = select_model(x, y, groups=np.where(person, person, np.nan), drop_missing=True)
    assert result.warnings == ["Dropped 6 of 240 rows for a missing group or time."]


@pytest.mark.parametrize("kind", [PCBMRegressor, PCBMClassifier])
def test_the_estimators_are_routed_groups_and_time(kind):
    x, y, person = visits(0)
    y, params = y[:, 0] > 0, {"groups": person, "time": np.arange(240) % 6}
    with config_context(enable_metadata_routing=True):
        found = cross_validate(kind(), x, y, cv=GroupKFold(2), params=params, return_estimator=True)
    assert "over the groups of 'groups1' and forwards" in found["estimator"][0].selection_.decision


def test_copies_of_each_row_multiply_the_planned_rows():
    x, y, _ = visits(0, signal=1, people=2000, each=1)
    once = plan_from_pilot(x, y, target_rmse=1.05)
    x, y, person = (np.repeat(part, 5, axis=0) for part in (x, y, np.arange(2000)))
    plan = plan_from_pilot(x, y, groups=person, target_rmse=1.05)
    # The design effect has about 90 degrees of freedom, so a standard error of 15%.
    assert plan.n_samples_least_squares == pytest.approx(5 * once.n_samples_least_squares, rel=0.4)
    assert plan.output_rank == once.output_rank == 1
    assert plan.noise_rmse == pytest.approx(once.noise_rmse, rel=0.002)
