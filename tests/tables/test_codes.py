"""Numbers such as -999 are refused far outside their column, and honest columns are not."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from learnbounds import InputError, plan_from_pilot, select_model
from learnbounds.tables.codes import CodeScreen
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.table import MemoryTable

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=200)
AGES = np.linspace(18, 90, 200).round()
SCALE = np.tile([1.0, 2, 3, 4, 5], 40)
INCOMES = RNG.lognormal(10, 1, 200)


def read(column, **options):
    table = MemoryTable({"inputs": column}, ReadingOptions.parse(options))
    return np.vstack(list(table.blocks()))


CODED = [
    *((NORMAL, [code]) for code in (999, -999, -99, 9999, 99999, 999.9, -999.25, 99, 1e20, -32768)),
    (NORMAL, [-999, -998, 999, 999]),
    (NORMAL + 500, [999] * 300),
    (AGES, [999]),
    (AGES, [-1] * 3),
    (AGES, [-9, -9, -9, -8, -2]),
    (AGES + 100, [-1]),
    (INCOMES, [-999]),
    (SCALE, [77, 88, 99]),
    (SCALE, [8, 9, 9, 9]),
    (SCALE % 2, [9]),
    (np.arange(200.0) % 31, [77, 99, 99, 99]),
    (np.array([1.0, 2, 4]), [-999]),
    (np.tile([7.0, 8, 9], 9), [999]),
]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("ordinary", "codes"), CODED, ids=[str(codes[:4]) for _, codes in CODED])
def test_a_code_is_refused_and_both_of_the_messages_fixes_work(ordinary, codes, dtype):
    column = np.append(ordinary, codes).astype(dtype)
    with pytest.raises(InputError, match="column 'x1' holds") as caught:
        read(column)
    missing, real = re.findall(r"missing (\S+) \(or", str(caught.value))
    assert set(map(float, missing.split(","))) == set(codes)
    assert np.isnan(read(column, missing=missing)[:, 0]).tolist() == [
        row >= len(ordinary) for row in range(len(column))
    ]
    assert read(column, not_missing=real)[:, 0].tolist() == column.tolist()


HONEST = {
    "an outlier that is no code": [*NORMAL, 1234],
    "the oldest": [*AGES, 99, 99, 99],
    "a long tail": [*np.geomspace(1, 800, 200), 999],
    "signs": [-1, 1] * 50,
    "a rare sign": [0, 1] * 50 + [-1] * 3,
    "contrasts": [-2, -1, 1, 2] * 25,
    "doses": [1, 3, 9] * 30,
    "cylinders": [4, 6] * 50 + [8] * 5,
    "counts": [0, 1, 2, 3] * 50 + [9],
    "years": [95, 96, 97, 98, 99] * 20,
    "two values": [0, 99] * 50,
    "a few rows": [1, 2, 3, 99],
    "operations": [1e17, 1e18, 1e20] * 10,
    "ten million": [*INCOMES, 1e7],
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_column_is_read(name):
    assert read(np.array(HONEST[name]))[:, 0].tolist() == HONEST[name]


def test_the_verdict_depends_on_neither_the_order_nor_the_blocks():
    def verdict(blocks):
        screen = CodeScreen({0: "x"}, {}, {})
        for block in blocks:
            screen.add(block[:, None])
        try:
            return screen.finish()
        except InputError as error:
            return str(error)

    rng, refused = np.random.default_rng(0), 0
    values = [-999, -99, -9, -2, -1, 0, 1, 2, 5, 7, 8, 9, 30, 77, 99, 600, 998, 999, np.nan]
    for _ in range(150):
        column = rng.choice(values, rng.integers(3, 80), p=rng.dirichlet([0.1] * len(values)))
        whole = verdict([column])
        refused += isinstance(whole, str)
        for order in np.sort(column), np.sort(column)[::-1], rng.permutation(column):
            assert verdict(np.array_split(order, 7)) == whole
    assert 30 < refused < 120


def test_a_code_that_is_real_in_another_column_is_named_for_its_own(load):
    frame = pd.DataFrame({"x": np.append(SCALE, 99), "y": np.append(99, AGES)})
    with pytest.raises(InputError, match="--missing x=99 "):
        load(frame.to_csv())
    for content in frame.to_csv(), frame.to_parquet():
        assert np.argwhere(np.isnan(load(content, missing="x=99"))).tolist() == [[200, 0]]
    assert np.isnan(load(missing="x=99", categorical="x")[200]).tolist() == [True] * 4 + [False]
    assert load(not_missing="x=99") == frame.to_numpy().tolist()
    with pytest.raises(InputError, match="'x' holds 99"):
        load(not_missing="y=99")


def test_a_named_marker_does_not_excuse_other_gaps(load):
    with pytest.raises(InputError, match=r"line 4 .*--drop-missing"):
        load("x,y\n1,?\n-999.0,2\n3,\n", missing="?,-999")


@pytest.fixture
def frame():
    x, noise, c = np.random.default_rng(0).normal(size=(3, 120))
    return pd.DataFrame({"x": x, "y": 3 * x + noise, "c": x + c, "kind": (x > noise) * 999})


@pytest.mark.parametrize("name", ["x", "y", "c"])
def test_fits_and_plans_refuse_a_code_in_any_role(frame, path, name):
    frame.loc[:3, name] = 999
    frame.to_csv(path)
    message = f"column '{name}' holds 999 in 4 rows"
    with pytest.raises(InputError, match=message):
        select_model("x", "y", "c", data=path)
    with pytest.raises(InputError, match=message):
        select_model("x,y", None, "c", label="kind", data=frame)
    with pytest.raises(InputError, match=message):
        plan_from_pilot("x", "y", "c", data=frame, target_rmse=2)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_naming_the_code_gives_the_fit_of_the_other_rows(frame):
    frame.loc[:3, "x"] = 999
    result = select_model("x", "y", data=frame, missing=999, ridge=0)
    assert result.n_dropped == 4
    assert_allclose(result.model.input_to_output, np.polyfit(frame.x[4:], frame.y[4:], 1)[0])
    assert np.isnan(result.model.predict([999]))


def test_new_rows_are_judged_by_the_range_that_was_fitted():
    model = select_model(AGES[:, None] + 10, AGES + NORMAL).model
    assert np.isfinite(model.predict([30, 31, 32] * 10 + [99])).all()
    with pytest.raises(InputError, match="'x1' holds 999 in 1 row"):
        model.predict([999])


def test_a_frame_that_ends_in_its_totals_is_refused(frame):
    with pytest.raises(InputError, match=r"data row 121\) is the total"):
        select_model("x", "y", data=pd.concat([frame, frame.sum().to_frame().T]))
