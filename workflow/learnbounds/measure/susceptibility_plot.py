"""Draws a heat map of each part's susceptibility to each token or row."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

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
from learnbounds.support.errors import InputError

# Past this many columns the map goes on in another strip, as text goes on in another line.
_STRIP_COLUMNS = 64
# These keep a figure under about 50 inches tall.
_MOST_STRIPS = 16
_MOST_LINES = 300
_LONGEST_PART = 60
_LONGEST_TOKEN = 16
_NOISE_GREY = "#cfcfcf"
# The colour scale covers this share of the coloured values, so that a few cannot wash out the rest.
_SHARE_ON_SCALE = 0.98
# These sizes are in inches. A cell is as small as its label allows, unless the map is small.
_CELL_SIZE = 0.15
_LEAST_MAP_WIDTH = 4.4
_LEAST_MAP_HEIGHT = 1.1
_COLOUR_BAR_HEIGHT = 4.5
_MARGIN_WIDTH = 1.3
_MARGIN_HEIGHT = 1.0
_STRIP_GAP = 0.2


def plot_susceptibility(result: xr.Dataset, row: int = 0, *, tokens: Any = None) -> Figure:
    r"""A Matplotlib heat map of each part's susceptibility to each token of one row.

    A value within two standard errors of 0 is grey. Of the values that are truly 0, about one in
    twenty is coloured by chance. Positions that do not count are left out, and a result that has
    not converged is marked. A result by row has a column for each row. The colour scale may end
    before the largest 2% of the values, and then has pointed ends.

    A long row is cut into strips of up to 64 columns. A figure holds 16 strips and 300 lines, such
    as 512 tokens of 37 parts, or 128 tokens of 150 parts. Draw a larger result in pieces, such as
    `result.sel(position=slice(1, 128))`.

    Parameters
    ----------
    result
        What `measure_susceptibility` returns, or one cell of a cube of such results.
    row
        For a result by token, the number of the row among the probes.
    tokens
        What turns an id into text: a Hugging Face tokenizer, a function, or a list or a dict by
        id. By default the ids are shown. A token is cut at 16 characters, and is never read as
        mathematics. A space at its edge is shown as ␣. A character that does not print, or that
        no installed font has, is shown as Python writes it, such as `\n` or `\u4e2d`. A token
        that is only some of a character's bytes is shown as � and its id.
    """
    result = one_result(result, "susceptibility", ["part", "row"], ["position"])
    if tokens is not None and "token" not in result:
        raise InputError("tokens: the result has no token ids; leave it out")
    if "position" in result.dims:
        result = selected(result, "row", row)
        dim, title = "position", f"Susceptibility to the tokens of row {result['row'].item()}"
    elif row == 0:
        dim, title = "row", "Susceptibility to each row"
    else:
        raise InputError("row: a result by row has a column for every row; leave it out")
    result = result.dropna(dim, how="all", subset=["susceptibility"])
    if not result.sizes[dim]:
        raise InputError("row: every susceptibility to it is NaN; choose another row or cell")
    strips = _strips(result, dim)

    with style.paper_style():
        figure = _heat_map(result, strips, _column_labels(result, dim, tokens))
        figure.suptitle(title, fontsize=9)
        first, *_ = figure.axes
        last = figure.axes[len(strips) - 1]
        last.set_xlabel(_column_meaning(result, dim, tokens))
        mark_if_not_converged(first, result)
        return style.ready_to_show(figure)


def _strips(result: xr.Dataset, dim: str) -> list[slice]:
    """Divide the columns along `dim` evenly into strips, if they fit in a figure."""
    parts, columns = result.sizes["part"], result.sizes[dim]
    if parts > _MOST_LINES:
        raise InputError(
            f"result: it has {parts:,} parts, and a figure holds {_MOST_LINES}; choose some, as "
            f"with `.isel(part=slice({_MOST_LINES}))`"
        )
    most_columns = _STRIP_COLUMNS * min(_MOST_STRIPS, _MOST_LINES // parts)
    if columns > most_columns:
        raise InputError(
            f"result: it has {columns:,} {dim}s, and a figure of this many parts holds "
            f"{most_columns:,}; choose some, as with `.isel({dim}=slice({most_columns}))`"
        )
    width = math.ceil(columns / math.ceil(columns / _STRIP_COLUMNS))
    return [slice(start, start + width) for start in range(0, columns, width)]


def _column_labels(result: xr.Dataset, dim: str, tokens: Any) -> Labels:
    numbers = [str(number) for number in result[dim].to_numpy()]
    if "token" not in result:
        return as_labels(numbers)
    ids = token_ids(result, "token")
    words = list(map(str, ids)) if tokens is None else looked_up("tokens", tokens, ids)
    words = as_labels(words, _LONGEST_TOKEN).texts
    return as_labels(f"{word} ({number})" for word, number in zip(words, numbers, strict=True))


def _column_meaning(result: xr.Dataset, dim: str, tokens: Any) -> str:
    if "token" not in result:
        return dim
    return (
        "id of the predicted token (position)" if tokens is None else "predicted token (position)"
    )


def _heat_map(result: xr.Dataset, strips: list[slice], columns: Labels) -> Figure:
    values = result["susceptibility"].to_numpy()
    is_clear = abs(values) > INTERVAL_ERRORS * result["susceptibility_se"].to_numpy()
    shown = np.ma.masked_where(~is_clear, values)
    sizes = abs(values[is_clear] if is_clear.any() else values)
    limit = float(np.nanquantile(sizes, _SHARE_ON_SCALE, method="higher"))
    scale = CenteredNorm(halfrange=limit or 1)
    diverging = LinearSegmentedColormap.from_list("", [NEGATIVE_COLOUR, "white", POSITIVE_COLOUR])
    colours = diverging.with_extremes(bad=_NOISE_GREY)
    parts = as_labels(map(str, result["part"].to_numpy()), _LONGEST_PART)
    strip_columns = strips[0].stop

    figure = Figure(layout="constrained")
    panels = list(figure.subplots(len(strips), squeeze=False).flat)
    map_height = max(_CELL_SIZE * len(parts.texts), _LEAST_MAP_HEIGHT / len(strips))
    height = _MARGIN_HEIGHT
    for axes, strip in zip(panels, strips, strict=True):
        mesh = axes.pcolormesh(shown[:, strip], cmap=colours, norm=scale)
        texts = columns.texts[strip]
        axes.set_xticks(np.arange(len(texts)) + 0.5, texts, size=8, **columns.keywords)
        axes.set_yticks(np.arange(len(parts.texts)) + 0.5, parts.texts, size=8, **parts.keywords)
        height += map_height + style.widest_inches(axes.get_xticklabels()) + _STRIP_GAP
        axes.tick_params("x", labelrotation=90)
        axes.set(xlim=(0, strip_columns), ylim=(len(parts.texts), 0))
        axes.grid(False)
    map_width = max(_CELL_SIZE * strip_columns, _LEAST_MAP_WIDTH)
    width = map_width + style.widest_inches(panels[0].get_yticklabels()) + _MARGIN_WIDTH
    figure.set_size_inches(width, height)

    shrink = min(1, _COLOUR_BAR_HEIGHT / height)
    extend = "both" if np.nanmax(sizes) > limit else "neither"
    figure.colorbar(mesh, ax=panels, label="susceptibility", shrink=shrink, pad=0.02, extend=extend)
    style.shared_legend(figure, {"within 2 standard errors of 0": Patch(color=_NOISE_GREY)})
    return figure
