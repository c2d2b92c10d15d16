"""Independent rows give one result, in whatever order they come."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_iris, load_wine

from learnbounds import select_model
from learnbounds.concepts.fit import shuffling
from learnbounds.concepts.fit.rows import TableRows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("kind", ["outputs", "gaps", "ties", "label", "groups"])
@pytest.mark.usefixtures("few_folds")
def test_a_small_table_gives_the_very_same_numbers(frame, kind):
    keys = {"outputs": "y*"}
    if kind == "gaps":
        frame = frame[:120].assign(c1=frame.c1.where(frame.index % 3 > 0))
    if kind == "ties":
        frame = (frame > frame.median()).astype(int)
    if kind == "label":
        frame, keys = frame[:120].assign(kind=frame.y1 > frame.y2), {"label": "kind"}
    if kind == "groups":
        frame, keys = frame.assign(site=frame.index % 37), keys | {"groups": "site"}
    orders = frame, frame.sample(frac=1, random_state=0), frame.sort_values("y1")
    first, *others = (select_model("x*", concepts="c1", data=t, **keys).to_dict() for t in orders)
    assert others == [first, first]


@pytest.mark.parametrize("discrete", [False, True])
def test_a_streamed_table_gives_the_same_numbers_but_for_rounding(frame, monkeypatch, discrete):
    monkeypatch.setattr(shuffling, "_HELD_ROWS", 10)
    monkeypatch.setattr("learnbounds.tables.arrays.BLOCK_VALUES", 100)
    frame = (frame > frame.median()).astype(int) if discrete else frame
    one, other = (select_model("x1,x2", "y1,y2", data=t) for t in (frame, frame.sort_values("y2")))
    assert_allclose(one.cv_error, other.cv_error, rtol=1e-9)
    assert_allclose(one.predict(frame), other.predict(frame), rtol=1e-9)


def test_the_copies_of_a_row_are_spread_over_the_folds_of_a_streamed_table(monkeypatch):
    monkeypatch.setattr(shuffling, "_HELD_ROWS", 10)
    zeros = np.zeros(100)
    block = TableRows(np.ones((100, 2)), np.arange(100), zeros, zeros, np.empty((100, 0)))
    blocks = shuffling.with_random_positions([block] * 20, slice(1, 2), independent=True)
    positions = np.concatenate([positions for _, positions in blocks])
    assert len(set(positions)) == 2000
    assert stats.chisquare(np.bincount(positions % 10)).pvalue > 0.001


@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.usefixtures("few_folds")
def test_a_real_table_that_is_sorted_by_its_label_is_left_alone(load):
    x, y = load(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    result = select_model(x, label=y)
    assert result.groups is None
    assert result.to_dict() == select_model(x[order], label=y[order]).to_dict()


def test_measurements_that_are_sorted_by_species_are_left_alone():
    penguins = pd.read_csv(Path(__file__).with_name("tables") / "penguins.csv").dropna()
    assert select_model("bill*", "flipper*,body*", data=penguins).groups is None


def test_sorting_by_an_input_with_a_curved_effect_is_left_alone():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3))
    x = x[np.argsort(x[:, 0])]
    y = x[:, 0] + x[:, 0] ** 2 + 0.3 * rng.normal(size=400)
    assert select_model(x, y).groups is None
