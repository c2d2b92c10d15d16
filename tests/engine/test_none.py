"""None as a value of a key, computed in memory."""

from pathlib import Path
from typing import Annotated, Literal, Optional

import numpy as np
import pytest

import learnbounds as lb
from learnbounds.engine.cubes.failures import failed_checks
from learnbounds.families.pcbm.studies.rlct.study import rlct
from learnbounds.report.claims import check_claims
from learnbounds.report.findings import sweep_findings


def recording(annotation):
    given = []

    def own(rng, *, x):
        given.append(x)
        return rng.normal()

    own.__annotations__ = {"x": annotation}
    return lb.study(own), given


@pytest.mark.parametrize(
    ("annotation", "values", "none"),
    [
        (float | None, [0.0, 1.5], None),
        (None | int, [0, 3], None),
        (Optional[int], [-1, 2], None),  # noqa: UP045
        ("int | None", [1], None),
        (bool | None, [False, True], None),
        (str | None, ["a", "null"], "None"),
        (Literal["a", "b"] | None, ["a", "b"], "None"),
        (Literal["a", None], ["a"], "None"),
        (Annotated[int | None, lb.Axis("x", 1, 5)], [1, 5], None),
        (Annotated[int, lb.Axis("x", 1, 5)] | None, [1, 5], None),
        (Annotated[float | None, lb.Setting("x")], [0.5, 2.0], None),
    ],
)
def test_the_function_gets_none_and_the_other_cells_keep_their_draws(annotation, values, none):
    own, given = recording(annotation)
    cube = own.sweep(x=[None, *values[::-1], None])
    assert list(map(repr, given)) == list(map(repr, [*values, None]))
    assert cube.value.values[:-1].tolist() == own.sweep(x=values).value.values.tolist()
    assert cube.value.sel(x=none).item() == own.sweep(x=None).value.item() == cube.value[-1]


def test_a_path_may_be_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("s10.pt", "s2.pt"):
        Path(name).write_text(name)
    own, given = recording(Path | None)
    assert own.sweep(x=[None, "*.pt"]).x.values.tolist() == ["s2.pt", "s10.pt", "None"]
    assert given == [tmp_path / "s2.pt", tmp_path / "s10.pt", None]


def test_a_default_of_none_is_the_cell_that_leaves_the_key_out():
    @lb.study
    def own(rng, *, a: int, x: float | None = None):
        return rng.normal() + np.random.normal()  # noqa: NPY002

    left_out = own.sweep(a=1)
    assert own.sweep(a=1, x=None).identical(left_out)
    assert own.sweep(a=1, x=[1, None]).value.sel(x=None).item() == left_out.value.item()


def test_a_first_argument_that_takes_none_is_no_generator():
    @lb.study
    def own(x: int | None):
        return x or -1

    assert own.sweep(x=[2, None]).value.values.tolist() == [2, -1]


def test_none_can_be_zipped_and_listed_with_ranges():
    @lb.study
    def own(*, a: int | None, b: str | None):
        return (a or 0) + 10 * len(b or "")

    cube = own.sweep(a=[None, {"start": 1, "stop": 2}], b=["xx", None, "y"], zip=["a", "b"])
    assert cube.b.values.tolist() == ["None", "y", "xx"]
    assert cube.value.values.tolist() == [1, 12, 20]


def test_hooks_get_none_singly_and_nan_in_arrays_and_labels_say_none(caplog):
    check = lb.Check("unclipped", "", lambda cells: np.isnan(cells["x"]))

    @lb.study(
        where=lambda x, on: x is not None or on is None, checks=[check], seconds=lambda x: x or 1
    )
    def own(*, x: int | None, on: bool | None):
        return 9 if x is None else x

    @own.closed_form(lb.Variable("twice", ""))
    def theory(x):
        return {"twice": 2 * np.nan_to_num(x, nan=4)}

    @own.claim
    def small(cube):
        return cube.value, cube.twice

    cube = own.sweep(x=[1, None], on=[True, None])
    np.testing.assert_array_equal(cube.value, [[1, 1], [np.nan, 9]])
    assert caplog.messages == ["own at x=None on=None: not converged: unclipped"]
    assert failed_checks(own, cube)[check].values.tolist() == [[False, False], [False, True]]
    assert check_claims([("own", own, cube)]).worst_violation.item() == "x=None on=None"
    told = str(sweep_findings(own, cube.drop_vars("converged"))[""])
    assert "lowest at x = 1, on = true" in told
    assert "highest at x = None, on = None" in told


@pytest.mark.parametrize("keys", [{}, {"x": None, "norm": None}, {"x": [None], "norm": [None]}])
def test_a_formula_gets_an_axis_that_is_left_out_as_it_gets_none(keys):
    @lb.study
    def own(*, n: int, x: float | None = None, norm: str | None = None):
        return n

    @own.closed_form(lb.Variable("bound", ""))
    def theory(n, x, norm):
        return {"bound": np.where(np.isnan(x) & (norm == "None"), 1 / n, 0)}

    assert own.sweep(n=[1, 2], **keys).bound.values.ravel().tolist() == [1, 0.5]


def test_a_formulas_own_default_stands_for_an_axis_that_is_left_out():
    @lb.study
    def own(*, n: int, x: float | None = None):
        return n

    @own.closed_form(lb.Variable("bound", ""))
    def theory(n, x=7):
        return {"bound": n * x}

    assert own.sweep(n=2).bound.item() == 14


def test_figures_show_none():
    @lb.study
    def own(*, x: float | None, n: int):
        return n * (x or 9)

    cube = own.sweep(x=[0.5, None], n=[1, 2])
    (axes,) = lb.plot(cube).axes
    lines = {line.get_label(): line.get_ydata().tolist() for line in axes.lines}
    assert lines == {"x = 0.5": [0.5, 1], "x = None": [9, 18]}
    (axes,) = lb.plot(cube, n=2, hue="n").axes
    assert [text.get_text() for text in axes.get_xticklabels()] == ["0.5", "None"]
    assert axes.lines[0].get_ydata().tolist() == [1, 18]
    for figure in (lb.plot(cube, x=None), lb.plot(cube.sel(x=None))):
        assert [line.get_ydata().tolist() for line in figure.axes[0].lines] == [[9, 18]]


@pytest.mark.parametrize(
    ("annotation", "values", "message"),
    [
        (float, [1, None], "an empty value is not allowed"),
        (float | None, ["None"], "null is allowed too"),
        (float | None, [np.nan], "nan is not allowed"),
        (str | None, ["None", None], "cannot share an axis"),
        (int | None, [2**53 + 1, None], r"below 2\*\*53"),
    ],
)
def test_refusals(annotation, values, message):
    with pytest.raises(lb.InputError, match=message):
        recording(annotation)[0].sweep(x=values)


def test_arithmetic_on_none_is_refused_and_a_failure_names_it():
    @lb.study
    def own(*, x: int | None, y: int):
        return x

    with pytest.raises(lb.InputError, match="y: '2 \\* x' has no value where x is null"):
        own.sweep(x=[1, None], y="2 * x")
    with pytest.raises(lb.InputError, match="own failed at x=None y=1"):
        own.sweep(x=[1, None], y=1)


def test_none_only_leaves_a_built_in_studys_key_out():
    shape = {"input_dim": 2, "output_dim": 2, "tacit_dim": 1, "concept_dim": 1, "true_rank": 1}
    assert "concept_rank" not in rlct.sweep(**shape, concept_rank=None).coords
    with pytest.raises(lb.InputError, match="concept_rank: an empty value is not allowed"):
        rlct.sweep(**shape, concept_rank=[None, 1])
