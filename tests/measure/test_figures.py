"""The figures of influence and of susceptibility."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.colors import same_color

import learnbounds as lb
from learnbounds.measure import plotted_text
from learnbounds.plots import style
from made_up_results import influence, susceptibility

NAN = np.nan
# Each text, and what the figure must show.
AWKWARD = {
    "$": "$",
    "$x$": "$x$",
    r"$\bad{$": r"$\bad{$",
    r"\$_^": r"\$_^",
    " the": "␣the",
    "  ": "␣␣",
    "a\n\tb": r"a\n\tb",
    "": "''",
    "\u200b": r"\u200b",
    "\ufe0f": r"\ufe0f",
    "😀é": "😀é",
    "𝐰": "𝐰",  # Only a second font has it.
    "\ud800": r"\ud800",
}


def texts(labels):
    return [label.get_text() for label in labels]


def points(figure):
    return [line for line in figure.axes[0].lines if line.get_marker() == "o"]


def cells(axes):
    (mesh,) = axes.collections
    return mesh.get_array().filled(NAN)


def test_the_largest_influences_of_either_sign_come_first_with_their_intervals():
    result = influence([[9, 9, 9, 9, 9], [1, -7, NAN, 5, 0]], [1, 0.5, 1, 2, 1])
    figure = lb.plot_influence(result, 1, top=3)
    (axes,) = figure.axes
    assert texts(axes.get_yticklabels()) == ["row 1", "row 3", "row 0"]
    assert axes.yaxis_inverted()
    assert [point.get_xydata().tolist() for point in points(figure)] == [
        [[-7, 0]],
        [[5, 1]],
        [[1, 2]],
    ]
    intervals = [list(line.get_xdata()) for line in axes.lines[:6:2]]
    assert intervals == [[-8, -6], [1, 9], [-1, 3]]
    assert figure.get_suptitle() == "The top 3 of 4 rows for query 1"
    assert axes.get_xlabel().index("lowers") < axes.get_xlabel().index("raises")
    assert len(points(lb.plot_influence(result, 1))) == 4


def test_noise_is_grey_and_what_may_be_chance_is_hollow():
    values = np.zeros((1, 1000))
    values[0, :4] = 9, -5, 3, 1.9
    errors = np.ones(1000)
    errors[0] = NAN
    unknown, clear, chance, noise = points(lb.plot_influence(influence(values, errors), top=4))
    assert same_color(clear.get_markerfacecolor(), style.EXACT)
    assert same_color(chance.get_color(), style.PAPER)
    assert chance.get_markerfacecolor() == noise.get_markerfacecolor() == "white"
    assert unknown.get_color() == noise.get_color() not in (style.EXACT, style.PAPER)
    # Among four rows, three standard errors are no longer chance.
    _, _, among_few, _ = points(lb.plot_influence(influence(values[:, :4])))
    assert same_color(among_few.get_markerfacecolor(), style.PAPER)


def test_influence_by_token_shows_single_tokens_for_one_position_of_the_query():
    values = np.zeros((1, 3, 2, 3))
    values[0, 0, 0, 1], values[0, 1, 1, 2], values[0, 2] = 5, -6, NAN
    result = influence(values)
    last = lb.plot_influence(result, top=1)
    assert texts(last.axes[0].get_yticklabels()) == ["row 1, position 3: id 103"]
    assert last.get_suptitle() == "The top 1 of 6 tokens for query 0, position 2: id 52"
    first = lb.plot_influence(result, top=1, query_position=1, names=["a", "b"], tokens=hex)
    assert texts(first.axes[0].get_yticklabels()) == ["a, position 2: 0x2"]
    with pytest.raises(lb.InputError, match="query_position: 3 does not count"):
        lb.plot_influence(result, query_position=3)


def test_the_heat_map_greys_noise_and_leaves_out_what_does_not_count():
    result = susceptibility([[[1] * 4, [3, NAN, -1.9, 50]], [[1] * 4, [-8, NAN, 2.1, 0]]])
    result.susceptibility_se[0, 1, 3] = 30
    axes, _ = lb.plot_susceptibility(result, 1).axes
    np.testing.assert_array_equal(cells(axes), [[3, NAN, NAN], [-8, 2.1, NAN]])
    assert axes.collections[0].get_clim() == (-8, 8)
    assert texts(axes.get_xticklabels()) == ["101 (1)", "103 (3)", "104 (4)"]
    assert texts(axes.get_yticklabels()) == ["h0", "h1"]


def test_a_result_by_row_has_a_column_for_each_row():
    axes, _ = lb.plot_susceptibility(susceptibility([[0, 0, 0]])).axes
    assert texts(axes.get_xticklabels()) == ["0", "1", "2"]
    assert np.isnan(cells(axes)).all()


def test_a_long_row_is_cut_into_strips_whose_labels_do_not_overlap():
    values = 3.0 + np.arange(2 * 70).reshape(2, 1, 70)
    first, second, _ = lb.plot_susceptibility(susceptibility(values)).axes
    np.testing.assert_array_equal(np.hstack([cells(first), cells(second)]), values[:, 0])
    assert texts(second.get_xticklabels())[0] == "36 (36)"
    left, right, *_ = (label.get_window_extent() for label in first.get_xticklabels())
    assert left.x1 <= right.x0


@pytest.mark.filterwarnings("error")  # Matplotlib warns of a character that it cannot draw.
def test_tokens_and_names_stay_text():
    given = [*AWKWARD, "x" * 500]
    values = 100.0 - np.arange(len(given))
    rows = lb.plot_influence(influence([values]), top=len(given), names=given)
    heat_map = lb.plot_susceptibility(
        susceptibility([[values]]).assign_coords(part=["$a_$"]), tokens=["", *given]
    )
    names = rows.axes[0].get_yticklabels()
    tokens = heat_map.axes[0].get_xticklabels()
    assert texts(names) == [*AWKWARD.values(), "x" * 40 + "…"]
    assert [text.rpartition(" ")[0] for text in texts(tokens)] == [
        *AWKWARD.values(),
        "x" * 16 + "…",
    ]
    assert not any(label.get_parse_math() for label in [*names, *tokens])
    for figure in (rows, heat_map):
        figure.savefig(io.BytesIO(), format="pdf")


def test_a_character_that_no_font_has_is_spelled_out(monkeypatch):
    monkeypatch.setattr(plotted_text, "_other_fonts", list)
    assert plotted_text.as_labels(["é中"]).texts == [r"é\u4e2d"]


class Tokenizer:
    """It drops a first space, as SentencePiece does. Calling it would encode, and not decode."""

    def __call__(self, text):
        raise AssertionError

    def convert_ids_to_tokens(self, token):
        return {1: "▁the", 2: "<0xE4>"}.get(token)

    def decode(self, tokens, **_):
        return {1: "the", 2: "�"}[tokens[0]]


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        (Tokenizer(), ["␣the (1)", "�#2 (2)"]),
        ({1: "a", 2: "b"}, ["a (1)", "b (2)"]),
        (pd.Series(["z", "a", "b"], [2, 1, 0]), ["a (1)", "b (2)"]),
    ],
)
def test_each_way_to_give_tokens(tokens, expected):
    axes, _ = lb.plot_susceptibility(susceptibility([[[3, 4]]]), tokens=tokens).axes
    assert texts(axes.get_xticklabels()) == expected


@pytest.mark.parametrize(
    ("make", "plot"), [(influence, lb.plot_influence), (susceptibility, lb.plot_susceptibility)]
)
def test_one_cell_of_a_cube_is_drawn_and_marked_if_any_replicate_did_not_converge(make, plot):
    @lb.study
    def own(seed, replicate, *, width: int, depth: int):
        return make([[3, 4]], converged=width == 1 or replicate == 0)

    cube = own.sweep(width=[1, 2], depth=1, replicates=2)
    assert plot(cube.sel(width=1)).axes[0].get_title() == ""
    assert plot(cube.sel(width=2)).axes[0].get_title().startswith("Not converged")
    with pytest.raises(lb.InputError, match=r"2 values of width; choose one, as with `.sel\(width"):
        plot(cube)


def test_a_selection_keeps_its_own_numbers():
    result = influence([[0, 0, 0], [1, 2, 3]]).sel(query=1, row=[2, 0])
    figure = lb.plot_influence(result, 1, names={0: "first", 2: "third"})
    assert texts(figure.axes[0].get_yticklabels()) == ["third", "first"]


def test_a_mean_over_different_tokens_is_refused():
    @lb.study
    def own(seed, replicate, *, width: int):
        result = susceptibility([[[3, 4]]])
        return result.assign(token=result.token + 2 * replicate)

    with pytest.raises(lb.InputError, match="a mean over different tokens"):
        lb.plot_susceptibility(own.sweep(width=1, replicates=2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"result": xr.DataArray([1])}, "give the Dataset that measure_influence returns"),
        ({"result": susceptibility([[1]])}, "give the Dataset that measure_influence returns"),
        ({"result": influence([[1]]).isel(row=[])}, "it has no values of row"),
        ({"result": influence([[NAN]])}, "every influence on query 0 is NaN"),
        ({"query": 2}, "query: 2 is not possible; give a whole number from 0 to 1"),
        ({"query": "a"}, "query: 'a' is not possible"),
        ({"top": 0}, "top: 0 is not possible"),
        ({"names": ["a", "b", "c"]}, "its 3 names do not match the result's 2 rows"),
        ({"names": {0: "a"}}, "names: it gives nothing for 1"),
        ({"names": [7, 8]}, "names: it gives 8 for 1; it must give a text"),
        ({"names": "ab"}, "names: 'ab' is not possible"),
        ({"query_position": 1}, "the result is by row"),
        ({"tokens": str}, "the result has no token ids"),
    ],
)
def test_bad_arguments_of_plot_influence(arguments, message):
    with pytest.raises(lb.InputError, match=message):
        lb.plot_influence(**{"result": influence([[1, 2], [3, 4]])} | arguments)


@pytest.mark.parametrize(
    ("values", "arguments", "message"),
    [
        ([[[1]]], {"row": 1}, "row: 1 is not possible"),
        ([[1, 2]], {"row": 1}, "a column for every row"),
        ([[[NAN]]], {}, "every susceptibility to it is NaN"),
        ([[[1, 2]]], {"tokens": ["a", "b"]}, "tokens: it gives nothing for 2"),
        ([[[1, 2, 3]]], {"tokens": Tokenizer()}, "tokens: it gives nothing for 3"),
        ([[[1]]], {"tokens": 5}, "tokens: 5 is not possible"),
        (np.ones((144, 1, 512)), {}, r"512 positions.*`.isel\(position=slice\(128\)\)`"),
        (np.ones((301, 1)), {}, "301 parts, and a figure holds 300"),
    ],
)
def test_bad_arguments_of_plot_susceptibility(values, arguments, message):
    with pytest.raises(lb.InputError, match=message):
        lb.plot_susceptibility(susceptibility(values), **arguments)
