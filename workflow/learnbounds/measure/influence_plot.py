"""Draws the rows that have the most influence on one query."""

from collections.abc import Collection, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from learnbounds.measure.plotted_result import (
    INTERVAL_ERRORS,
    NEGATIVE_COLOUR,
    POSITIVE_COLOUR,
    mark_if_not_converged,
    one_result,
    selected,
    token_ids,
)
from learnbounds.measure.plotted_text import Labels, as_labels, looked_up
from learnbounds.plots import style
from learnbounds.support.arguments import whole
from learnbounds.support.errors import InputError

# More lines than this no longer fit on a screen or two.
_MOST_LINES = 100
_LONGEST_NAME = 40
_LONGEST_TOKEN = 16
_NOISE_GREY = "#aaaaaa"
# Noise alone passes for a clear influence in at most this share of the figures.
_FALSE_ALARM_RATE = 0.05
# These sizes are in inches. The labels add their own width.
_PANEL_WIDTH = 5.4
_LINE_HEIGHT = 0.22
_MARGIN_HEIGHT = 1.7


def plot_influence(
    result: xr.Dataset,
    query: int = 0,
    *,
    top: int = 10,
    names: Any = None,
    query_position: int | None = None,
    tokens: Any = None,
) -> Figure:
    """A Matplotlib figure of the rows with the largest influence on one query, of either sign.

    Each has its 95% interval, and is grey if that includes 0. The largest of many values can also
    clear its interval by chance. A point is therefore filled only if it is clear of 0 after
    Bonferroni's correction for all the rows. A result that has not converged is marked.

    A result by token shows single tokens of the rows, for one token of the query. They are not
    added up, because their errors are correlated. To rank whole rows, measure by row.

    Parameters
    ----------
    result
        What `measure_influence` returns, or one cell of a cube of such results.
    query
        The number of the query.
    top
        How many rows or tokens to show, at most 100.
    names
        A text for each row, as a list, or as a dict or a function of the row's number. It is cut
        at 40 characters, and is never read as mathematics.
    query_position
        For a result by token, the position in the query. By default it is the last that counts.
    tokens
        For a result by token, what turns an id into text, as in `plot_susceptibility`.
    """
    top = whole("top", top, 1, _MOST_LINES)
    result = one_result(result, "influence", ["query", "row"], ["query_position", "position"])
    if tokens is not None and "token" not in result:
        raise InputError("tokens: the result has no token ids; leave it out")
    _check_names(names, result)
    result = _one_query(result, query, query_position)
    count = int(result["influence"].count())
    largest = _largest(result, min(top, count))

    with style.paper_style():
        height = _MARGIN_HEIGHT + _LINE_HEIGHT * largest.sizes["line"]
        figure = Figure((_PANEL_WIDTH, height), layout="constrained")
        axes = figure.add_subplot()
        _draw_intervals(axes, largest, count)
        labels = _line_labels(largest, names, tokens)
        axes.set_yticks(range(len(labels.texts)), labels.texts, **labels.keywords)
        figure.set_figwidth(_PANEL_WIDTH + style.widest_inches(axes.get_yticklabels()))
        title = _title(largest, count, tokens)
        figure.suptitle(title.texts[0], fontsize=9, **title.keywords)
        mark_if_not_converged(axes, result)
        return style.ready_to_show(figure)


def _check_names(names: Any, result: xr.Dataset) -> None:
    """Refuse a list of another length, which would put its names on the wrong rows."""
    if not isinstance(names, Collection) or isinstance(names, Mapping | str):
        return
    if set(result["row"].to_numpy()) != set(range(len(names))):
        raise InputError(
            f"names: its {len(names):,} names do not match the result's {result.sizes['row']:,} "
            "rows; give one for each row that was measured, or a dict by the row's number"
        )


def _one_query(result: xr.Dataset, query: Any, position: Any) -> xr.Dataset:
    result = selected(result, "query", query)
    if result["influence"].isnull().all():
        raise InputError(f"query: every influence on query {query} is NaN; choose another")
    if "query_position" not in result.dims:
        if position is not None:
            raise InputError("query_position: the result is by row, not by token; leave it out")
        return result
    counts = result["influence"].notnull().any(["row", "position"])
    last = int(result["query_position"][counts].max())
    result = selected(result, "query_position", last if position is None else position)
    if result["influence"].isnull().all():
        raise InputError(
            f"query_position: {position} does not count in query {query}; give one that does, "
            f"such as {last}"
        )
    return result


def _largest(result: xr.Dataset, count: int) -> xr.Dataset:
    """The entries of largest size along a new dimension `line`, with the largest first."""
    influence = result["influence"]
    order = np.argsort(-abs(influence.to_numpy()), axis=None, kind="stable")  # NaN comes last.
    indices = np.unravel_index(order[:count], influence.shape)
    pairs = zip(influence.dims, indices, strict=True)
    return result.isel({dim: xr.Variable("line", index) for dim, index in pairs})


def _draw_intervals(axes: Axes, largest: xr.Dataset, count: int) -> None:
    """Draw a point and its interval on each line. They are the largest of `count` values."""
    clear_errors = max(INTERVAL_ERRORS, -NormalDist().inv_cdf(_FALSE_ALARM_RATE / 2 / count))
    values = largest["influence"].to_numpy()
    errors = largest["influence_se"].to_numpy()
    for line, (value, error) in enumerate(zip(values, errors, strict=True)):
        reach = INTERVAL_ERRORS * error
        colour = _NOISE_GREY
        if abs(value) > reach:
            colour = NEGATIVE_COLOUR if value < 0 else POSITIVE_COLOUR
        face = colour if abs(value) > clear_errors * error else "white"
        axes.plot([value - reach, value + reach], [line, line], color=colour)
        axes.plot(value, line, "o", color=colour, markerfacecolor=face, markersize=5)
    axes.axvline(0, color=style.SIMULATED, lw=0.8, zorder=1)
    # With 0 in the middle, each sign's words lie under its own half.
    limit = max(map(abs, axes.get_xlim()))
    axes.set(xlim=(-limit, limit), ylim=(len(values) - 0.5, -0.5))
    axes.set_xlabel(
        "influence, with its 95% interval. More weight on it in training…\n"
        "← lowers the query's loss (helps)      raises the query's loss (harms) →"
    )
    hollow: dict[str, Any] = {"marker": "o", "markerfacecolor": "white"}
    legend = {
        "clear of noise": Line2D([], [], color=style.SIMULATED, marker="o"),
        f"may be chance among {count:,}": Line2D([], [], color=style.SIMULATED, **hollow),
        "within noise": Line2D([], [], color=_NOISE_GREY, **hollow),
    }
    axes.figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=3)


def _line_labels(largest: xr.Dataset, names: Any, tokens: Any) -> Labels:
    rows = largest["row"].to_numpy().tolist()
    texts = [f"row {row}" for row in rows]
    if names is not None:
        texts = as_labels(looked_up("names", names, rows), _LONGEST_NAME).texts
    if "position" in largest.coords:
        places = _token_places(largest, "position", "token", tokens)
        texts = [f"{text}, {place}" for text, place in zip(texts, places, strict=True)]
    return as_labels(texts)


def _title(largest: xr.Dataset, count: int, tokens: Any) -> Labels:
    query = f"query {largest['query'].item()}"
    noun = "rows"
    if "query_position" in largest.coords:
        (place,) = _token_places(largest, "query_position", "query_token", tokens)
        query = f"{query}, {place}"
        noun = "tokens"
    return as_labels([f"The top {largest.sizes['line']} of {count:,} {noun} for {query}"])


def _token_places(largest: xr.Dataset, dim: str, name: str, tokens: Any) -> list[str]:
    """Texts such as "position 3: ␣the", from the coordinate `dim` and the ids in `name`."""
    places = [f"position {position}" for position in largest[dim].to_numpy().ravel()]
    if name not in largest:
        return places
    ids = token_ids(largest, name)
    words = [f"id {each}" for each in ids] if tokens is None else looked_up("tokens", tokens, ids)
    words = as_labels(words, _LONGEST_TOKEN).texts
    return [f"{place}: {word}" for place, word in zip(places, words, strict=True)]
