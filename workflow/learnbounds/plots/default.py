"""The figure of any cube: panels of variables against one axis, with a line for another."""

import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from learnbounds.engine.axes.labels import value_label
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.cubes.lookup import result_dims
from learnbounds.engine.statements.quoting import as_written
from learnbounds.plots import style
from learnbounds.plots.flags import FAR_FROM_LIMIT, NOT_CONVERGED, flags_on, has_error
from learnbounds.plots.marks import label_as_powers, log10_or_nan, whole_ticks
from learnbounds.plots.options import FigureOptions
from learnbounds.plots.slicing import MAX_LINES, is_numeric, roles, spread, telling_slice
from learnbounds.plots.style import literal
from learnbounds.support.errors import InputError
from learnbounds.support.home import with_tilde

MAX_PANELS = 6
_MAX_POINTS, _MARKED_POINTS, _MAX_CATEGORIES = 500, 40, 25
_MARKERS = "os^Dv<>ph*"
_DASHES = ("-", "--", ":", "-.")
_FLAG_MARKERS = {NOT_CONVERGED: "X", FAR_FROM_LIMIT: "o"}
# Past these, Matplotlib's own log scale overflows, and logs are drawn instead.
_SAFE_RANGE = (1e-150, 1e150)

Look = dict[str, Any]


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
    views = []
    for indices in groups.values():
        own = {all_axes[index]: panels[index] for index in indices}
        views.append(_draw_group(cube, own, estimates, options))
    handles = style.labelled_handles(figure)
    flags = {meaning: handles[meaning] for meaning in _FLAG_MARKERS if meaning in handles}
    if len(views) == 1:
        if views[0].fixed:
            figure.suptitle(views[0].fixed, fontsize=9, wrap=True)
        style.shared_legend(figure, views[0].legend | flags)
    else:
        for view, indices in zip(views, groups.values(), strict=True):
            for index in indices:
                all_axes[index].set_title(_wrapped(view.fixed))
            if view.legend:
                below: Look = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.22), "ncols": 2}
                all_axes[indices[0]].legend(view.legend.values(), view.legend.keys(), **below)
        if flags:
            style.shared_legend(figure, flags)

    caption = " ".join(view.caption for view in views)
    if any(f"{name}_se" in cube for name in variables):
        caption += " Bars and bands are ±2 standard errors."
    return style.Drawing(figure, caption)


class _View(NamedTuple):
    """What is said of some panels: the values that are held `fixed`, and the lines by label."""

    fixed: str
    legend: dict[str, Any]
    caption: str


def _draw_group(
    cube: xr.Dataset,
    panels: Mapping[Axes, Sequence[str]],
    estimates: Collection[str],
    options: FigureOptions,
) -> _View:
    """Panels that have the same horizontal axis and lines."""
    variables = list(dict.fromkeys(name for panel in panels.values() for name in panel))

    def label(name: Any) -> str:
        return options.labels.get(name, literal(str(name).replace("_", " ")))

    def where(part: xr.Dataset, dims: Sequence[Any]) -> str:
        names = [n for n, c in part.coords.items() if not c.dims and set(cube[n].dims) & set(dims)]
        return ", ".join(f"{label(n)} = {literal(value_label(part[n]))}" for n in names)

    known = sum(cube[name].notnull() for name in variables)
    assert isinstance(known, xr.DataArray)
    x, along, hue = _roles(cube, known, options)
    held = telling_slice([cube[name] for name in variables], along, hue)
    part = cube.sel(held)
    lines = (
        [part.isel({hue: i}) for i in spread(range(part.sizes[hue]), MAX_LINES)] if hue else [part]
    )
    shared = [name for panel in panels.values() if len(panel) > 1 for name in panel]
    of_variables = _variable_looks(cube, variables) if shared else {name: {} for name in variables}
    of_lines: list[Look] = _line_looks(cube[hue], len(lines), not shared) if hue else [{}]

    legend: dict[str, Any] = {}
    for axes, panel in panels.items():
        curves = []
        for name in panel:
            for line, look in zip(lines, of_lines, strict=True):
                text = ", ".join(filter(None, [label(name) * (len(panel) > 1), where(line, [hue])]))
                curves.append((line, name, of_variables[name] | look | {"label": text}))
        _draw_panel(axes, curves, x, estimates, options)
        names = ", ".join(map(label, panel))
        axes.set(xlabel=label(x) if x else "", ylabel=names if "$" in names else _wrapped(names))
        drawn = zip(*axes.get_legend_handles_labels(), strict=True)
        legend |= {text: handle for handle, text in drawn if text not in _FLAG_MARKERS}
    fixed = where(part, [dim for dim in held if cube.sizes[dim] > 1])
    if shared and hue:  # An entry for each variable and for each line, not for each pair.
        grey: Look = {"color": style.MUTED}
        keys = {label(name): of_variables[name] | grey for name in shared}
        keys |= {where(line, [hue]): look for line, look in zip(lines, of_lines, strict=True)}
        legend = {text: Line2D([], [], **look) for text, look in keys.items()}

    caption = as_written(", ".join(variables) + (f" against {x}." if x else "."))
    caption += f" Held at {fixed}." * bool(fixed)
    if hue and len(lines) < part.sizes[hue]:
        caption += f" The lines are {len(lines)} of the {part.sizes[hue]:,} values of {hue}."
    return _View(fixed, legend, caption)


def _roles(cube: xr.Dataset, known: xr.DataArray, options: FigureOptions) -> tuple[Any, Any, Any]:
    """The coordinate of the horizontal axis, its dimension, and the dimension of the lines."""

    def dimension(role: str, name: str | None) -> Any:
        if name and (name not in cube.coords or cube[name].ndim != 1):
            along_one = [str(key) for key, values in cube.coords.items() if values.ndim == 1]
            raise InputError(f"{role}: {name!r} is not allowed; give one of {', '.join(along_one)}")
        return name and cube[name].dims[0]

    chosen_x, chosen_hue = dimension("x", options.x), dimension("hue", options.hue)
    if chosen_hue in result_dims(cube) and chosen_hue not in known.dims:
        chosen_hue = None  # Its lines would all be the same.
    along, hue = roles(known, chosen_x, chosen_hue)
    if hue and hue == along:
        raise InputError(f"hue: {options.hue} changes with x; give another axis")
    return options.x or along, along, hue


def _variable_looks(cube: xr.Dataset, variables: Sequence[str]) -> dict[str, Look]:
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


def _line_looks(hue: xr.DataArray, count: int, with_markers: bool) -> list[Look]:
    ordered = is_numeric(hue) and count > 3
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.85, count)) if ordered else style.PALETTE
    return [
        {"color": colours[index]} | ({"marker": _MARKERS[index]} if with_markers else {})
        for index in range(count)
    ]


def _nth(items: Sequence[Any], index: int) -> Any:
    return items[index % len(items)]


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 36, break_long_words=False)


def _draw_panel(
    axes: Axes,
    curves: Sequence[tuple[xr.Dataset, str, Look]],
    x: Any,
    estimates: Collection[str],
    options: FigureOptions,
) -> None:
    """Each curve is a line of the cube, one of its variables and a look."""
    across = curves[0][0][x] if x else xr.DataArray([""], dims="cell")
    numeric, places = is_numeric(across), np.arange(across.size)
    heights = np.concatenate([line[name].to_numpy().ravel() for line, name, _ in curves])
    to_x = _scale(axes, "x", across.to_numpy(), options.xscale, 20) if numeric else np.asarray
    to_y = _scale(axes, "y", heights, options.yscale, 100)

    def column(values: Any) -> Any:
        return np.broadcast_to(values, across.shape)

    for index, (line, name, own) in enumerate(curves):
        y = column(line[name])
        error = 2 * np.nan_to_num(column(line.get(f"{name}_se", 0)), posinf=0)
        xs = across.to_numpy() if numeric else places + 0.6 * ((index + 0.5) / len(curves) - 0.5)
        order = np.argsort(xs)
        shown = spread(order[np.isfinite(y[order])].tolist(), _MAX_POINTS)
        xs, y, error = to_x(xs[shown]), y[shown], error[shown]
        look: Look = {"color": style.EXACT, "marker": "o", "linestyle": "-"} | own
        few = len(shown) <= _MARKED_POINTS
        if not numeric:
            look["linestyle"] = ""
        elif not few:
            look |= {"marker": ""} if look["linestyle"] else {"markersize": 1.5}
        axes.plot(xs, to_y(y), **look)
        if error.any():
            band = axes.vlines if few else axes.fill_between
            low, high = to_y(y - error), to_y(y + error)
            band(xs, low, high, color=look["color"], alpha=0.8 if few else 0.2, lw=1)
        for meaning, cells in flags_on(line, name).items() if name in estimates else ():
            if (flagged := column(cells)[shown]).any():
                mark: Look = {"color": style.FLAGGED, "markersize": 9, "fillstyle": "none"}
                axes.plot(
                    xs[flagged], to_y(y[flagged]), _FLAG_MARKERS[meaning], label=meaning, **mark
                )
    if not numeric:
        ticks = spread(places.tolist(), _MAX_CATEGORIES)
        texts = [literal(value_label(across[i])) for i in ticks]
        slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if len("".join(texts)) > 36 else {}
        axes.set_xticks(ticks, [with_tilde(text)[:24] for text in texts], **slant)
        axes.set_xlim(-0.5, across.size - 0.5)
    elif to_x is log10_or_nan:
        label_as_powers(axes.xaxis)
    elif axes.get_xscale() == "linear" and (across % 1 == 0).all():
        whole_ticks(axes.xaxis)
    if to_y is log10_or_nan:
        label_as_powers(axes.yaxis)


def _scale(
    axes: Axes, side: str, values: Any, chosen: str | None, ratio: float
) -> Callable[..., Any]:
    """Make the axis logarithmic if its values span `ratio`. Returns what to apply to values."""
    finite = np.unique(values[np.isfinite(values)])
    positive = finite[finite > 0]
    wide = len(finite) == len(positive) > 1 and finite[-1] / ratio >= finite[0]
    evenly_spaced = len(finite) > 2 and np.allclose(np.diff(finite), finite[1] - finite[0], atol=0)
    if not len(positive) or not (chosen == "log" or (not chosen and wide and not evenly_spaced)):
        return np.asarray
    if positive[0] < _SAFE_RANGE[0] or positive[-1] > _SAFE_RANGE[1]:
        return log10_or_nan
    axes.set(**{f"{side}scale": "log"})
    axis = getattr(axes, f"{side}axis")
    axis.set_minor_formatter(NullFormatter())
    if positive[-1] < 200 * positive[0]:  # Too few powers of ten to read the scale by.
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
    return np.asarray
