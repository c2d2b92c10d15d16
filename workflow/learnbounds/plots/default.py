"""The default figure of any cube: panels of variables against one axis, with lines for another.

The axis of the lines is called `hue`, as in the config. All other axes are held at one value.
"""

import textwrap
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from learnbounds.engine.axes.labels import value_label
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.cubes.lookup import result_dims
from learnbounds.engine.statements.quoting import as_written
from learnbounds.plots import style
from learnbounds.plots.flags import has_error
from learnbounds.plots.options import FigureOptions
from learnbounds.plots.panel import FLAG_MARKERS, Keywords, PanelCurve, draw_panel
from learnbounds.plots.slicing import (
    MAX_LINES,
    choose_x_and_hue,
    count_known,
    informative_slice,
    is_numeric,
    spread,
)
from learnbounds.plots.style import literal
from learnbounds.support.errors import InputError

MAX_PANELS = 6
_MARKERS = "os^Dv<>ph*"
_DASHES = ("-", "--", ":", "-.")
# More lines than this along a numeric axis get ordered colours.
_MOST_UNORDERED_LINES = 3
# A panel's title and its label are wrapped at this many characters.
_LABEL_WIDTH = 36


class _GroupText(NamedTuple):
    """What is written about a group of panels. `held` names the values of the other axes."""

    held: str
    legend: dict[str, Any]
    caption: str


class _FigureAxes(NamedTuple):
    """The coordinate of the horizontal axis, its dimension, and the dimension of the lines."""

    x: Any
    x_dim: Any
    hue: Any


def draw(
    cube: xr.Dataset,
    panels: Sequence[Sequence[str]],
    estimates: Collection[str],
    options: FigureOptions,
) -> style.Drawing:
    """`panels` has the variables of each panel. Only the `estimates` are marked where flagged."""
    variables = list(dict.fromkeys(name for panel in panels for name in panel))
    for name in variables:
        if name not in cube.data_vars:
            raise InputError(f"y: {unknown_key(name, map(str, cube.data_vars))}")

    # Arrays along different dimensions cannot share a horizontal axis or lines.
    groups: dict[frozenset[Any], list[int]] = {}
    for index, panel in enumerate(panels):
        dims = {dim for name in panel for dim in cube[name].dims}
        groups.setdefault(frozenset(dims & set(result_dims(cube))), []).append(index)
    figure, all_axes = style.panels(len(panels))
    texts = []
    for indices in groups.values():
        own = {all_axes[index]: panels[index] for index in indices}
        texts.append(_draw_group(cube, own, estimates, options))

    handles = style.labelled_handles(figure)
    flags = {meaning: handles[meaning] for meaning in FLAG_MARKERS if meaning in handles}
    if len(texts) == 1:
        (text,) = texts
        if text.held:
            figure.suptitle(text.held, fontsize=9, wrap=True)
        style.shared_legend(figure, text.legend | flags)
    else:
        for text, indices in zip(texts, groups.values(), strict=True):
            _label_group([all_axes[index] for index in indices], text)
        if flags:
            style.shared_legend(figure, flags)

    caption = " ".join(text.caption for text in texts)
    if any(f"{name}_se" in cube for name in variables):
        caption += " Bars and bands are ±2 standard errors."
    return style.Drawing(figure, caption)


def _label_group(panels: Sequence[Axes], text: _GroupText) -> None:
    """Give one of several groups its own titles, and a legend under its first panel."""
    for axes in panels:
        axes.set_title(_wrapped(text.held))
    if text.legend:
        below: Keywords = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.22), "ncols": 2}
        panels[0].legend(text.legend.values(), text.legend.keys(), **below)


def _draw_group(
    cube: xr.Dataset,
    panels: Mapping[Axes, Sequence[str]],
    estimates: Collection[str],
    options: FigureOptions,
) -> _GroupText:
    """Draw panels that have the same horizontal axis and the same lines."""
    variables = list(dict.fromkeys(name for panel in panels.values() for name in panel))

    def label(name: Any) -> str:
        return options.labels.get(name, literal(str(name).replace("_", " ")))

    def position(part: xr.Dataset, dims: Sequence[Any]) -> str:
        """Say where `part` lies along these dimensions, such as "depth = 2"."""
        selected = [name for name, values in part.coords.items() if not values.dims]
        names = [name for name in selected if set(cube[name].dims) & set(dims)]
        return ", ".join(f"{label(name)} = {literal(value_label(part[name]))}" for name in names)

    x, x_dim, hue = _figure_axes(cube, variables, options)
    held = informative_slice([cube[name] for name in variables], x_dim, hue)
    part = cube.sel(held)
    sharing = [name for panel in panels.values() if len(panel) > 1 for name in panel]
    variable_looks = _variable_looks(cube, variables) if sharing else {}
    lines = [part]
    line_looks: list[Keywords] = [{}]
    if hue:
        lines = [part.isel({hue: index}) for index in spread(range(part.sizes[hue]), MAX_LINES)]
        line_looks = _line_looks(cube[hue], len(lines), with_markers=not sharing)
    line_labels = [position(line, [hue]) for line in lines]

    legend: dict[str, Any] = {}
    for axes, panel in panels.items():
        curves = []
        for name in panel:
            variable_label = label(name) if len(panel) > 1 else ""
            for line, line_look, line_label in zip(lines, line_looks, line_labels, strict=True):
                look = variable_looks.get(name, {}) | line_look
                look["label"] = ", ".join(filter(None, [variable_label, line_label]))
                curves.append(PanelCurve(line, name, look))
        draw_panel(axes, curves, x, estimates, options)
        names = ", ".join(map(label, panel))
        axes.set(xlabel=label(x) if x else "", ylabel=names if "$" in names else _wrapped(names))
        drawn = zip(*axes.get_legend_handles_labels(), strict=True)
        legend |= {text: handle for handle, text in drawn if text not in FLAG_MARKERS}
    if sharing and hue:  # The legend has an entry for each variable and line, not for each pair.
        grey: Keywords = {"color": style.MUTED}
        looks = {label(name): variable_looks[name] | grey for name in sharing}
        looks |= zip(line_labels, line_looks, strict=True)
        legend = {text: Line2D([], [], **look) for text, look in looks.items()}

    held_text = position(part, [dim for dim in held if cube.sizes[dim] > 1])
    caption = as_written(", ".join(variables) + (f" against {x}." if x else "."))
    if held_text:
        caption += f" Held at {held_text}."
    if hue and len(lines) < part.sizes[hue]:
        caption += f" The lines are {len(lines)} of the {part.sizes[hue]:,} values of {hue}."
    return _GroupText(held_text, legend, caption)


def _figure_axes(cube: xr.Dataset, variables: Sequence[str], options: FigureOptions) -> _FigureAxes:
    """Check the user's choices of `x` and `hue`, and make the ones that are left out."""

    def dimension(option: str, name: str | None) -> Any:
        if not name:
            return None
        allowed = [str(key) for key, values in cube.coords.items() if values.ndim == 1]
        if name not in allowed:
            raise InputError(f"{option}: {name!r} is not allowed; give one of {', '.join(allowed)}")
        (dim,) = cube[name].dims
        return dim

    known = count_known([cube[name] for name in variables])
    chosen_x = dimension("x", options.x)
    chosen_hue = dimension("hue", options.hue)
    if chosen_hue in result_dims(cube) and chosen_hue not in known.dims:
        chosen_hue = None  # Its lines would all be the same.
    x_dim, hue = choose_x_and_hue(known, chosen_x, chosen_hue)
    if hue and hue == x_dim:
        raise InputError(f"hue: {options.hue} changes with x; give another axis")
    return _FigureAxes(options.x or x_dim, x_dim, hue)


def _variable_looks(cube: xr.Dataset, variables: Sequence[str]) -> dict[str, Keywords]:
    """In a shared panel, a measurement is points and what it is compared with is a line."""
    measured = [name for name in variables if has_error(cube, name)]
    others = [name for name in variables if name not in measured]
    looks = {}
    for index, name in enumerate(variables):
        look = {"color": _nth(style.PALETTE, index), "marker": _nth(_MARKERS, index)}
        if name in measured:
            look["linestyle"] = "" if others else _nth(_DASHES, index)
        else:
            look["linestyle"] = _nth(_DASHES, others.index(name))
            look["marker"] = "_" if measured else look["marker"]
        looks[name] = look
    return looks


def _line_looks(hue: xr.DataArray, count: int, with_markers: bool) -> list[Keywords]:
    colours: Any = style.PALETTE
    if is_numeric(hue) and count > _MOST_UNORDERED_LINES:
        colours = mpl.colormaps["viridis"](np.linspace(0, 0.85, count))
    looks = [{"color": colour} for colour in colours[:count]]
    if with_markers:
        for look, marker in zip(looks, _MARKERS, strict=False):
            look["marker"] = marker
    return looks


def _nth(items: Sequence[Any], index: int) -> Any:
    return items[index % len(items)]


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _LABEL_WIDTH, break_long_words=False)
