"""`@lb.study`, in memory."""

from typing import Annotated, Literal

import numpy as np
import pytest

import learnbounds as lb
from learnbounds.engine.cubes.failures import failed_checks


def test_replicates_are_pooled_as_numpy_would():
    drawn = {}

    @lb.study
    def own(rng, *, size: int, kind: Literal["a", "b"] = "a", on: bool = False, scale=1.0):
        value = rng.normal()
        drawn.setdefault((size, kind, on), []).append(value)
        return {"value": value, "positive": value > 0}

    cube = own.sweep(size=[2, 1], kind=["b", "a"], on=[True, False], replicates=6)
    assert len({value for values in drawn.values() for value in values}) == 48
    for (size, kind, on), values in drawn.items():
        cell = cube.sel(size=size, kind=kind, on=on, scale=1)
        assert cell.value == pytest.approx(np.mean(values))
        assert cell.value_se == pytest.approx(np.std(values, ddof=1) / np.sqrt(6))
        assert cell.positive == pytest.approx(np.mean(np.greater(values, 0)))
    assert list(own.sweep(size=1)) == ["value", "positive"]
    assert repr(own) == "<learnbounds study own(size, kind, on, scale)>"


def test_the_stream_depends_on_the_seed_the_cell_and_the_replicate_alone():
    @lb.study
    def first(rng, *, a: int, b: float):
        return rng.random()

    @lb.study(seconds=lambda a: a * 1e-3)
    def second(rng, b: "float", a: "int"):
        return rng.random()

    alone = first.sweep(a=2, b=1).value.item()
    assert second.sweep(a=[1, 2], b=[1.0, 3]).value.sel(a=2, b=1) == alone
    assert first.sweep(a=2, b=1, seed=1).value != alone
    assert first.sweep(a=2, b=1, replicates=2).value != alone


def test_a_functions_own_standard_error_is_kept_and_never_understated():
    @lb.study
    def own(rng, *, noise: float):
        return {"x": noise * rng.normal(), "x_se": 0.5}

    assert own.sweep(noise=1).x_se == 0.5
    pooled = own.sweep(noise=[0, 100], replicates=25)
    assert list(pooled) == ["x", "x_se"]
    assert pooled.x_se[0] == pytest.approx(0.1)
    assert pooled.x_se[1] > 10


def test_nan_is_stored_and_its_cell_is_named(caplog):
    @lb.study
    def own(rng, *, a: int):
        return {"x": np.nan if a == 2 else 1}

    assert own.sweep(a=[1, 2]).x.isnull().values.tolist() == [False, True]
    assert caplog.messages == ["own at a=2: x is NaN"]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ({"x": "1.5"}, "the result x is '1.5', which is not a number"),
        ({"x": np.ones(2)}, "not a number"),
        ({"x": 1j}, "not a number"),
        (None, "is None"),
        ({}, "returned 0 results"),
        ({"a": 1}, "'a' cannot name a result"),
        ({"=x/y": 1}, "cannot name a result"),
    ],
)
def test_bad_results_name_their_cell(returned, message):
    @lb.study
    def own(rng, *, a: int):
        return returned

    with pytest.raises(lb.InputError, match="own failed at a=3") as refusal:
        own.sweep(a=3)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"a": 1.5}, "a: 1.5 is not allowed; give a whole number"),
        ({"a": True}, "a: true is not allowed"),
        ({"text": 3}, "text: 3 is not allowed; give a line of text"),
        ({"on": 1}, "on: 1 is not allowed; give true or false"),
        ({"choice": "z"}, "give 'x' or 'y'"),
    ],
)
def test_values_are_checked_against_annotations(keys, message):
    @lb.study
    def own(rng, *, a: int = 1, text: str = "t", on: bool = True, choice: Literal["x", "y"] = "x"):
        return 0

    with pytest.raises(lb.InputError, match=message):
        own.sweep(**keys)


def unannotated(rng, *, a): ...
def listed(rng, *, a: list): ...
def reserved(rng, *, seed: int): ...
def open_ended(rng, **keys): ...
def mistyped(rng, *, a: int = 0.5): ...


@pytest.mark.parametrize("function", [unannotated, listed, reserved, open_ended, mistyped])
def test_a_signature_that_cannot_be_swept_is_refused(function):
    with pytest.raises(lb.InputError, match=f"{function.__name__}: the argument"):
        lb.study(function)


def test_impossible_cells_are_nan_and_never_called():
    called = []

    @lb.study(where=lambda rank, kind: kind in ("wide",) or rank <= 2)
    def own(rng, *, rank: int, kind: str):
        called.append((rank, kind))
        return rank

    cube = own.sweep(rank=[1, 3], kind=["thin", "wide"], replicates=2)
    np.testing.assert_equal(cube.value.values, [[1, 1], [np.nan, 3]])
    assert (3, "thin") not in called
    with pytest.raises(lb.InputError, match="no cell is possible"):
        own.sweep(rank=3, kind="thin")


def mean_of_normals():
    @lb.study(
        variables=[lb.Estimate("square", "squared mean of the draws")],
        checks=[lb.Check("few draws", "raise draws", lambda c: c["draws"] < 10, "near_limit")],
    )
    def own(
        rng,
        *,
        sigma: Annotated[float, lb.Axis("noise", 0, 10, symbol="σ")],
        draws: Annotated[int, lb.Setting("draws in a mean", 1, 1000)] = 20,
        bar: Annotated[float, lb.Axis(simulated=False)] = 1,
    ):
        return {"square": rng.normal(0, sigma, draws).mean() ** 2}

    @own.closed_form(lb.Variable("variance", "variance of one draw", "σ²", dims=("sigma",)))
    def theory(sigma):
        return {"variance": sigma**2}

    @own.summary(lb.Variable("above", "1 if square is above bar"), dims=("sigma", "bar"))
    def compared(cube):
        return {"above": cube.square > cube.bar}

    return own


def test_a_study_has_settings_formulas_summaries_and_checks(caplog):
    cube = mean_of_normals().sweep(sigma=[1, 4], draws=[4, 16], bar=[0.5, 2], replicates=400)
    assert cube.square.dims == ("sigma", "draws")
    assert (abs(cube.square - cube.variance / cube.draws) < 4 * cube.square_se).all()
    assert cube.above.sel(sigma=4).values.tolist() == [[1, 1], [1, 0]]
    assert cube.near_limit.values.tolist() == [[0, 1], [0, 1]]
    assert caplog.messages == [
        "own at sigma=1 draws=4 and 1 more: far from the limit: few draws; raise draws"
    ]
    assert (cube.sigma.long_name, cube.variance.equation) == ("noise", "σ²")
    assert "draws" not in mean_of_normals().sweep(sigma=1).coords
    with pytest.raises(lb.InputError, match="sigma: 11 is not allowed; give a number from 0 to 10"):
        mean_of_normals().sweep(sigma=11)


def test_a_returned_flag_is_never_raised_by_passing_checks(caplog):
    @lb.study(checks=[lb.Check("large", "", lambda cells: cells["x"] > 2)])
    def own(rng, *, a: int):
        return {"x": a if a else np.nan, "converged": a != 1}

    assert own.sweep(a=[0, 1, 2, 3]).converged.values.tolist() == [1, 0, 1, 0]
    assert caplog.messages == [
        "own at a=3: not converged: large",
        "own at a=0: x is NaN",
        "own at a=1: not converged",
    ]


def test_a_vectorised_study_is_called_once_on_arrays():
    shapes = []

    @lb.study(vectorised=True, variables=[lb.Variable("ratio", "a/b")], where=lambda b: b != 2)
    def own(*, a: int, b: float):
        shapes.append((a.shape, b.shape))
        return {"ratio": a / b}

    np.testing.assert_equal(own.sweep(a=[4], b=[1, 2, 8]).ratio.values, [[4, np.nan, 0.5]])
    assert shapes == [((1, 1), (1, 3))]


def test_an_axis_can_come_whole():
    @lb.study(along="n")
    def own(seed, replicate, *, n: int, scale: float):
        return {"total": scale * np.cumsum(n) + seed}

    assert own.sweep(n=[3, 1], scale=[1, 2], seed=10).total.values.tolist() == [[11, 12], [14, 18]]


def drawn(rng, *, a: int):
    return {"x": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": lambda b: True}, "where= takes b; give it some of a"),
        ({"where": "a > 1"}, "give a function of some of the axes"),
        ({"where": lambda a: 1 / (a - 1)}, "where= failed at {'a': 1}: ZeroDivisionError"),
        ({"seconds": -1}, "seconds= is negative"),
        ({"along": "a"}, "take `seed, replicate` in place of `rng`"),
        ({"vectorised": True}, "needs variables="),
        ({"variables": ["x"]}, "'x' is not an lb.Variable"),
        ({"variables": [lb.Variable("y", "")]}, "the result x is not among its variables="),
        ({"variables": [lb.Variable("x", ""), lb.Variable("y", "")]}, "y is not returned"),
        ({"checks": [lambda cells: True]}, "give a list of lb.Check"),
        ({"checks": [lb.Check("odd", "", lambda c: c["y"] > 0)]}, "the check 'odd' reads 'y'"),
    ],
)
def test_a_faulty_declaration_is_refused(options, message):
    with pytest.raises(lb.InputError) as refusal:
        lb.study(**options)(drawn).sweep(a=1)
    assert message in str(refusal.value)


def test_a_misplaced_setting_is_refused():
    def as_type(*, k: lb.Setting): ...

    def as_default(*, k: int = lb.Setting("k")): ...

    for function in (as_type, as_default):
        with pytest.raises(lb.InputError, match=r"Annotated\[int, lb.Setting"):
            lb.study(function)


def test_a_formula_may_take_only_axes():
    with pytest.raises(
        lb.InputError, match="takes k, but a formula may take only axes, which are a"
    ):
        lb.study(drawn).closed_form(lb.Variable("y", ""))(lambda a, k: {"y": a * k})


@pytest.mark.parametrize("read", [lambda cube: cube.x_se, lambda cube: cube["x_se"]])
def test_a_summary_that_reads_a_standard_error_needs_replicates(read):
    own = lb.study(drawn)
    own.summary(lb.Variable("y", ""))(lambda cube: {"y": read(cube)})
    with pytest.raises(lb.InputError, match=r"reads x_se.*`replicates: 2` or more"):
        own.sweep(a=1)
    assert own.sweep(a=1, replicates=2).y.item() == 0


def test_a_check_gets_the_same_arrays_from_a_run_and_from_a_saved_cube():
    def fails(cells):
        return np.where(cells["a"] > 1, cells["x"], 0) > 15

    @lb.study(checks=[lb.Check("large", "", fails)])
    def own(rng, *, a: int, b: int):
        return {"x": 10 * b}

    cube = own.sweep(a=[1, 2], b=[1, 2])
    assert cube.converged.values.tolist() == [[1, 1], [1, 0]]
    for stored in (cube, cube.transpose("b", "a")):
        (cells,) = failed_checks(own, stored).values()
        assert (cells == (cube.converged == 0)).all()
