"""A study that returns xarray's arrays, computed in memory."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import learnbounds as lb
from learnbounds.engine.cubes.failures import failed_checks
from learnbounds.engine.results import joining, returned
from learnbounds.engine.results.agreement import compare
from learnbounds.engine.results.entries import named_entries
from learnbounds.plots.drawing import draw
from learnbounds.plots.options import FigureOptions
from learnbounds.report.claims import check_claims


def along(dim, labels, values=None, **attributes):
    values = labels if values is None else values
    return xr.DataArray(values, {dim: labels}, dim, attrs=attributes)


def returning(function, **options):
    @lb.study(**options)
    def own(seed, replicate, *, a: int):
        return function(a, replicate)

    return own


def coins(count, seed, sizes=(1, 4, 16)):
    members = [stats.bernoulli(chance) for chance in np.linspace(0.2, 0.8, count)]
    return lb.class_bounds(members, list(sizes), trials=200, seed=seed)


def test_class_bounds_joins_the_cube_as_it_is():
    cube = returning(coins).sweep(a=[3, 5])
    for count in (3, 5):
        direct = coins(count, 0)
        xr.testing.assert_equal(cube.sel(a=count, drop=True), direct)
    assert cube.bayes_error.dims == ("a", "n_samples")
    assert cube.mean_kl.dims == ("a",)
    assert cube.bayes_error.long_name == direct.bayes_error.long_name
    assert cube.n_samples.long_name == "sample size"


def test_replicates_pool_entry_by_entry():
    cube = returning(coins).sweep(a=4, replicates=3).squeeze("a", drop=True)
    each = xr.concat([coins(4, seed) for seed in range(3)], "replicate")
    scatter = each.bayes_error.std("replicate", ddof=1) / np.sqrt(3)
    own = np.sqrt((each.bayes_error_se**2).sum("replicate")) / 3
    xr.testing.assert_allclose(cube.bayes_error, each.bayes_error.mean("replicate"))
    xr.testing.assert_allclose(cube.bayes_error_se, np.maximum(scatter, own))


def test_a_dimension_that_only_repeats_the_cells_value_is_that_axis():
    @lb.study
    def own(*, n_samples: int):
        return coins(3, 0, [n_samples])

    cube = own.sweep(n_samples=[2, 8])
    assert cube.bayes_error.values.tolist() == [coins(3, 0, [n]).bayes_error.item() for n in (2, 8)]


def test_a_number_that_only_repeats_the_cells_value_is_that_axis():
    own = returning(lambda a, _: xr.Dataset({"x": along("k", [1, 2]), "a": float(min(a, 5))}))
    cube = own.sweep(a=[4, 5])
    assert list(cube) == ["x"]
    assert cube.a.values.tolist() == [4, 5]
    with pytest.raises(lb.InputError, match=r"a=6: .* differs from the study's key a; rename"):
        own.sweep(a=6)


def test_an_array_that_explains_its_nan_warns_only_if_it_has_nothing_else(caplog):
    def padded(a, _):
        values = [1 if a == 1 else np.nan, np.nan]
        return {
            "x": along("k", [1, 2], values, nan_means="padding"),
            "y": along("k", [1, 2], values),
        }

    own = returning(padded)
    cube = own.sweep(a=[1, 2])
    assert caplog.messages == ["own at a=2: x is NaN", "own at a=1 and 1 more: y is NaN"]
    assert cube.x.nan_means == "padding"
    found = {check.reason: int(cells.sum()) for check, cells in failed_checks(own, cube).items()}
    assert found == {"x is NaN": 1, "y is NaN": 2}


def test_an_axis_that_comes_in_one_call_can_be_a_dimension_beside_others():
    @lb.study(along="n")
    def own(seed, replicate, *, n: int):
        return {"product": along("k", [1, 10]) * along("n", n[::-1])}

    assert own.sweep(n=[2, 3]).product.values.tolist() == [[2, 20], [3, 30]]


def test_entries_are_matched_by_label_whatever_their_order():
    table = along("part", ["z", "b", "m"], [1, 2, 3]) * along("rate", [0.5, 0.1])
    table.coords["depth"] = "part", [7, 8, 9]

    def shuffled(a, replicate):
        turned = table.roll(part=a - 1 + replicate, rate=replicate, roll_coords=True)
        return {"x": a * (turned.T if a == 2 else turned), "y": turned.T, "y_se": turned}

    cube = returning(shuffled).sweep(a=[1, 2, 3], replicates=2)
    xr.testing.assert_allclose(cube.x, along("a", [1, 2, 3]) * table)
    assert not cube.x_se.any()
    xr.testing.assert_allclose(cube.y.sel(a=3, drop=True), table.T)
    xr.testing.assert_allclose(cube.y_se, cube.y / np.sqrt(2))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (None, [0, 1]),
        (np.float32([0.1, 0.3]), [0.1, 0.3]),
        (np.array(["b", "a"], dtype=object), ["b", "a"]),
        ([True, False], [True, False]),
        (np.array(["2024-01-31", "2024-02-01"], "M8[ns]"), ["2024-01-31", "2024-02-01"]),
    ],
)
def test_coordinates_of_each_kind(labels, expected):
    array = xr.DataArray([5, 6], None if labels is None else {"k": labels}, "k")
    cube = returning(lambda a, _: array).sweep(a=1)
    assert cube.k.values.tolist() == expected
    assert cube.value.values.tolist() == [[5, 6]]


def test_a_dict_mixes_numbers_and_arrays_and_one_nan_stands_for_an_array():
    reused = along("step", [1, 2], [0.0, 0.0], units="nats", long_name="the loss")

    def mixed(a, _):
        reused.values[:] = a, 2 * a
        curve = np.nan if a == 1 else reused
        return {"loss": curve, "first": reused[0], "last": reused[-1], "plain": a}

    cube = returning(mixed).sweep(a=[1, 2, 3], replicates=2)
    np.testing.assert_array_equal(cube.loss, [[np.nan, np.nan], [2, 4], [3, 6]])
    assert cube["last"].values.tolist() == [2, 4, 6]
    assert (cube.loss.long_name, cube.loss.units, cube.loss_se.units) == (
        "the loss",
        "nats",
        "nats",
    )


def test_declared_variables_pool_arrays_as_they_say():
    variables = [
        lb.Variable("top", "largest", pooling="max"),
        lb.Estimate("mean", "mean", draws="n"),
    ]
    draws = np.random.default_rng(0).normal(size=(2, 5, 3))

    @lb.study(variables=variables)
    def own(seed, replicate, *, a: int, n: int = 5):
        mine = xr.DataArray(a * draws[replicate], dims=("draw", "k"))
        error = mine.std("draw", ddof=1) / np.sqrt(n)
        return {"top": mine.max("draw"), "mean": mine.mean("draw"), "mean_se": error}

    cube, everything = own.sweep(a=[1, 2, 3], replicates=2).sel(a=2), 2 * draws.reshape(10, 3)
    np.testing.assert_allclose(cube.top.squeeze(), everything.max(axis=0))
    np.testing.assert_allclose(cube.mean_se.squeeze(), stats.sem(everything))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda a, _: along("k", [1, 1 + a]),
            "coordinates of k disagree: it has 2 in value at a=1 replicate=0, but has 3 in "
            "value at a=2",
        ),
        (
            lambda _, r: xr.DataArray(np.ones(2 + r), dims="k"),
            "length 2 in value at a=1 replicate=0, but has length 3 in value at a=1 replicate=1",
        ),
        (lambda a, _: along("jk"[a - 1], [1]), "lies along j, but value at a=2"),
        (lambda a, _: along("k", [1]) if a == 2 else 1, "value at a=1 .* is a single number"),
        (lambda a, _: along("k", [1]).assign_coords(tag=("k", [a])), "coordinates of tag disagree"),
        (lambda a, _: along("k", [1], units="sm"[a - 1]), "is in 's', but"),
        (lambda a, _: {"x": along("k", [1]), "y": along("k", [2])}, "has 1 in x, but has 2 in y"),
        (lambda a, _: along("a", [1, 2]), "a is a key of the study, and also a dimension"),
        (lambda a, _: along("a", [7]), "a is a key of the study, and also a dimension"),
        (lambda a, _: along("k", [1]).assign_coords(a=("k", [5])), "'a' cannot name a dimension"),
        (lambda a, _: along("seed", [1, 2]), "'seed' cannot name a dimension"),
        (lambda a, _: {"k": 1, "x": along("k", [1])}, "k names a result and a coordinate"),
        (lambda a, _: {"k": 1} if a == 1 else along("k", [1]), "k is a coordinate of a returned"),
        (lambda a, _: along("k", [1, 1]), "the coordinate k of value repeats a value"),
        (lambda a, _: along("k", []), "at least one value"),
        (lambda a, _: {"x": along("k", [1]), "x_se": 0.1}, "x_se and x have different dimensions"),
        (lambda a, _: xr.Dataset({"x": 1, "why": "text"}), r"drop_vars\('why'\)"),
    ],
)
def test_what_cannot_share_a_cube_is_refused(function, message):
    with pytest.raises(lb.InputError, match=message):
        returning(function).sweep(a=[1, 2], replicates=2)


def test_size_limits_refuse_at_the_first_call(monkeypatch):
    monkeypatch.setattr(returned, "MAX_CALL_NUMBERS", 100)
    monkeypatch.setattr(joining, "MAX_SWEEP_NUMBERS", 1000)
    calls = []
    own = returning(lambda a, _: calls.append(a) or xr.DataArray(np.ones(a), dims="k"))
    with pytest.raises(lb.InputError, match="101 numbers, past the limit of 100 for a call"):
        own.sweep(a=101)
    with pytest.raises(lb.InputError, match="1,100 numbers, past the limit of 1,000"):
        own.sweep(a=100, replicates=11)
    assert calls == [101, 100]


def test_a_check_pairs_dimensions_by_name_and_flags_the_cell(caplog):
    # As many steps as cells, so that pairing them by position would go unnoticed.
    checks = [
        lb.Check("high", "", lambda cells: (cells["loss"] > 5) & (cells["a"] < 3)),
        lb.Check("early", "", lambda cells: cells["loss"] < 2, "near_limit", along="step"),
    ]
    own = returning(lambda a, _: {"loss": a * along("step", [1, 2, 3])}, checks=checks)
    cube = own.sweep(a=[1, 2, 3])
    assert cube.converged.values.tolist() == [1, 0, 1]
    assert cube.near_limit.values.tolist() == [0, 1, 1]
    assert caplog.messages == ["own at a=2: not converged: high"]
    found = {
        check.reason: cells.values.tolist() for check, cells in failed_checks(own, cube).items()
    }
    assert found == {"high": [False, True, False], "early": [True, False, False]}


def test_summaries_and_claims_see_the_dimensions():
    own = returning(lambda a, _: {"loss": a * along("step", [1, 2, 4], [9, 5, 3])})

    @own.summary(lb.Variable("best", ""), lb.Variable("fall", ""), along="step")
    def summary(cube):
        return {"best": cube.loss.min("step"), "fall": -cube.loss.diff("step")[:, ::-1]}

    @own.claim
    def small(cube):
        return cube.loss, 15

    cube = own.sweep(a=[1, 2])
    assert cube.best.values.tolist() == [3, 6]
    np.testing.assert_array_equal(cube.fall, [[np.nan, 4, 2], [np.nan, 8, 4]])
    (row,) = check_claims([("own", own, cube)]).itertuples()
    assert (row.cells_checked, row.cells_violated, row.worst_cell) == (6, 1, "a=2 step=1")


def test_each_panel_of_the_default_figure_has_its_variables_own_axis():
    def function(a, _):
        return {
            "loss": a * along("step", [1, 2, 4]),
            "norm": along("layer", ["x", "y"], [a, 7]),
            "n": a,
        }

    own = returning(function)
    cube = own.sweep(a=[1, 2])
    loss, norm, number = draw([(own, cube)], None, FigureOptions()).figure.axes
    assert [axes.get_xlabel() for axes in (loss, norm, number)] == ["step", "a", "a"]
    assert [line.get_ydata().tolist() for line in loss.lines] == [[1, 2, 4], [2, 4, 8]]
    (axes,) = lb.plot(cube, "loss", x="a", step=4).axes
    assert axes.lines[0].get_ydata().tolist() == [4, 8]


@pytest.mark.parametrize("size", [4, 300])
def test_a_comparison_sees_one_changed_entry_or_label_but_not_order_or_rounding(size):
    values = np.random.default_rng(0).normal(size=(size, size))
    array = xr.DataArray(values, {"q": np.arange(size), "r": np.arange(size)}, ("q", "r"))

    def differs(other):
        rows = (returned.checked_results(each, {}, {}, None) for each in (array, other))
        stored, fresh = (named_entries("value", row["value"]) for row in rows)
        return stored.keys() != fresh.keys() or bool(compare(stored, fresh, (), False).differing)

    assert not differs(array.T[::-1] * (1 + 1e-12))
    others = (array.q != 2) | (array.r != 1)
    for changed in (array + 0.01, -array, np.nan, np.inf):
        assert differs(array.where(others, changed))
    assert differs(array.assign_coords(q=array.q + 1))
