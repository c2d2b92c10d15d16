"""`lb.plot`, the default figure and the `plots:` section."""

import json
import re

import numpy as np
import pytest
import xarray as xr

import learnbounds as lb
from learnbounds.config.model import parse_config
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.engine.discovery.registry import load_study
from learnbounds.plots.options import FigureOptions
from sweeps import FANO, RISK, RLCT, ROOT


@lb.study
def toy(rng, *, n: int, kind: str = "a", on: bool = False):
    return {"error": (1 + on) / n + 1e-3 * rng.normal()}


@pytest.fixture(scope="module")
def cube():
    return toy.sweep(n=[1, 10, 100], kind=["a", r"$\oops{$"], on=[True, False], replicates=3)


def lines(figure):
    return {line.get_label(): line.get_xydata() for line in figure.axes[0].lines}


def test_the_default_figure_draws_the_cubes_numbers_and_keeps_text_as_text(cube):
    figure = lb.plot(cube, on=True)
    assert set(lines(figure)) == {"kind = a", r"kind = \$\oops{\$"}
    expected = np.column_stack([cube.n, cube.error.sel(kind="a", on=True)])
    np.testing.assert_array_equal(lines(figure)["kind = a"], expected)
    assert figure.axes[0].get_xscale() == "log"
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(("plots", "drawn"), [({}, False), ({"learning_curves": True}, True)])
def test_a_figure_on_request_is_drawn_once_it_is_named(plots, drawn):
    figures = parse_config({"rlct": RLCT, "plots": plots}, ROOT).figures
    assert ("learning_curves" in [figure.name for figure in figures]) == drawn


def test_the_help_lists_each_figure_and_each_option():
    for study in map(load_study, STUDY_NAMES):
        for figure in study.plots:
            assert (
                f"`{figure.name}`" if figure.automatic else f"(`{figure.name}`)"
            ) in lb.plot.__doc__
    for option in FigureOptions.model_fields:
        assert re.search(rf"^ *(- `{option}`:|(\w+, )*{option}(, \w+)* : )", lb.plot.__doc__, re.M)


def test_choices_of_axes_slices_labels_and_size(cube):
    look = {"labels": {"error": "$E$", "n": "$"}, "size": [3, 2], "title": "T"}
    figure = lb.plot(cube, "error", x="kind", hue="n", n=slice(5, None), **look)
    assert set(lines(figure)) == {r"\$ = 10", r"\$ = 100"}
    assert (figure.axes[0].get_ylabel(), figure.get_suptitle()) == ("$E$", "T")
    assert figure.get_size_inches().tolist() == [3, 2]
    assert figure.legends[0].get_window_extent().width <= figure.bbox.width


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"a": "A"}, "kind = A"),
        ({"a": "A", "kind": "K"}, "K = A"),
        ({"a": "A", "kind = a": "whole"}, "whole"),
    ],
)
def test_a_label_renames_a_value_or_a_whole_entry_of_the_legend(cube, labels, expected):
    (legend,) = lb.plot(cube, on=True, labels=labels).legends
    assert expected in [text.get_text() for text in legend.get_texts()]


def test_a_label_renames_a_category(cube):
    (axes,) = lb.plot(cube, x="kind", labels={"a": "A"}).axes
    assert "A" in [text.get_text() for text in axes.get_xticklabels()]


@pytest.fixture(scope="module")
def ringed_cube():
    reason = "n is small for the model's size"

    @lb.study(checks=[lb.Check(reason, "", lambda cells: cells["n"] < 5, flag="near_limit")])
    def ringed(*, n: int):
        return {"error": 1 / n}

    return ringed.sweep(n=[1, 10])


def test_a_flag_gets_no_panel(ringed_cube):
    assert [axes.get_ylabel() for axes in lb.plot(ringed_cube).axes] == ["error"]


@pytest.mark.parametrize(("size", "says_why"), [(None, True), ([3.4, 2.6], False), ([2, 3], False)])
def test_the_note_on_rings_fits_the_figure(ringed_cube, size, says_why):
    figure = lb.plot(ringed_cube, size=size)
    (legend,) = figure.legends
    assert ("n is small" in " ".join(legend.get_title().get_text().split())) == says_why
    assert legend.get_window_extent().width <= figure.bbox.width
    assert legend.get_window_extent().height <= figure.bbox.height / 5


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize(
    "made",
    [
        lambda: toy.sweep(n=1).squeeze(),
        lambda: toy.sweep(n=range(1, 2000), replicates=2),
        lambda: toy.sweep(n=[1, 2]) * np.nan,
        lambda: xr.Dataset({"y": ("x", [1e-300, 1e300, np.inf])}, {"x": [1, 2, 1e300]}),
        lambda: lb.fano_bounds(**FANO).sel(depth=1, input_dim=4),
        lambda: lb.fano_bounds(**FANO)[["minimax_error"]],
        lambda: lb.fano_bounds(**FANO | {"rank": "input_dim - 1", "n_samples": [1, 1e300]}),
        lambda: lb.train_learners(input_dim=3, depth=1, rank=2, learner="decoder", trials=2),
        lambda: lb.simulate_risk(**RISK | {"trials": [5, 9]}, seed=[1, 2]),
    ],
)
def test_any_cube_has_a_figure(made):
    assert lb.plot(made()).axes[0].lines


def test_a_studys_figure_takes_a_slice_and_labels():
    cube = lb.fano_bounds(**FANO)
    figure = lb.plot(cube, "error_curves", input_dim=4, rank=2, labels={"sample size n": "rows"})
    (axes,) = figure.axes
    assert (axes.get_title(), axes.get_xlabel()) == ("p = 4, d = 1, r = 2, σ = 1", "rows")
    for name, chosen, message in (
        ("curves", {}, "did you mean 'error_curves'"),
        (None, {"input_dim": 9}, "its values include 3, 4"),
        (None, {"input_dim": 3, "rank": 4}, "no cell of it is possible"),
        (None, {"dept": 1}, "did you mean 'depth'"),
    ):
        with pytest.raises(lb.InputError, match=message):
            lb.plot(cube, name, **chosen)


def figures(plots, **sweeps):
    config = parse_config({"fano": FANO, "plots": plots, **sweeps}, ROOT)
    return {figure.name: figure for figure in config.figures}


def test_which_figures_a_config_has():
    zipped = RISK | {"study": "risk", "zip": ["input_dim", "n_samples"]}
    listed = RISK | {"study": "risk", "trials": [5, 9]}
    plots = {"formats": "svg", "risk_gap": False, "mine": {"sweep": "fano", "formats": ["pdf"]}}
    found = figures(plots, risk=RISK, zipped=zipped, listed=listed)
    expected = {"error_curves", "sample_complexity", "zipped", "listed", "listed_error_curves"}
    assert set(found) == {*expected, "mine"}
    assert found["error_curves"].sweeps == ("fano", "risk")
    assert (found["zipped"].options.formats, found["mine"].options.formats) == (["svg"], ["pdf"])


@pytest.mark.parametrize(
    ("plots", "message"),
    [
        ([1], "plots: give `key: value` lines"),
        ({"formats": ["gif"]}, "plots.formats.0: 'gif' is not allowed; give 'png'"),
        ({"size": 3}, "plots.size: 3 is not allowed"),
        ({"error_curve": {}}, "did you mean 'error_curves'?"),
        ({"error_curves": {"x": "depth"}}, "plots.error_curves.x: this figure has its own axes"),
        ({"error_curves": {"slice": {"depth": 9}}}, "slice.depth: the sweep has no depth of 9"),
        ({"a": {"sweep": "fan"}}, "plots.a.sweep: unknown key 'fan'"),
        ({"a": {"sweep": "fano", "y": "fano_eror"}}, "did you mean 'fano_error'?"),
        ({"a": {"sweep": "fano", "figure": "gap"}}, "give one of error_curves"),
        ({"../a": {"sweep": "fano"}}, "cannot name a file"),
    ],
)
def test_a_bad_plots_section_is_refused(plots, message):
    with pytest.raises(lb.InputError) as refusal:
        figures(plots)
    assert message in str(refusal.value)


def test_a_dict_from_python_may_hold_arrays():
    plots = {"a": {"sweep": "fano", "slice": {"input_dim": np.array([3])}, "size": (3, 2)}}
    resolved = parse_config({"fano": FANO, "plots": plots}, ROOT).resolved()
    assert json.loads(json.dumps(resolved))["plots"]["a"]["slice"] == {"input_dim": [3]}
