"""One panel of the default figure: curves with their error bars and flags, on fitting scales."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, NullFormatter

from learnbounds.engine.axes.labels import value_label
from learnbounds.plots import style
from learnbounds.plots.flags import FAR_FROM_LIMIT, NOT_CONVERGED, flags_on
from learnbounds.plots.marks import label_as_powers, log10_or_nan, whole_ticks
from learnbounds.plots.options import FigureOptions
from learnbounds.plots.slicing import is_numeric, spread
from learnbounds.support.arrays import Floats
from learnbounds.support.home import with_tilde

FLAG_MARKERS = {NOT_CONVERGED: "X", FAR_FROM_LIMIT: "o"}
# A longer curve is thinned to this many points.
_MAX_POINTS = 500
# Up to this many points get markers and error bars. More would overlap, and get a band.
_MARKED_POINTS = 40
# The curves at one category are spread over this share of the distance to the next.
_CATEGORY_WIDTH = 0.6
# At most this many categories are labelled, each with at most this many characters.
_MAX_CATEGORIES = 25
_MAX_LABEL_CHARACTERS = 24
# Labels with more characters than this in all do not fit side by side, and are slanted.
_UPRIGHT_CHARACTERS = 36
# An axis is logarithmic by default if its values span this ratio. explorer.js has the same rule.
_LOG_X_RATIO = 20
_LOG_Y_RATIO = 100
# Under this ratio there are too few powers of ten to read a scale by, so 2 and 5 get ticks too.
_FINE_TICKS_RATIO = 200
# Past these, Matplotlib's own log scale overflows, and logs are drawn instead.
_LEAST_ON_LOG_SCALE = 1e-150
_MOST_ON_LOG_SCALE = 1e150

# Keyword arguments for Matplotlib.
Keywords = dict[str, Any]
Transform = Callable[..., Any]


class PanelCurve(NamedTuple):
    """One variable along one line of the cube, with the keywords that draw it."""

    line: xr.Dataset
    variable: str
    look: Keywords


def draw_panel(
    axes: Axes,
    curves: Sequence[PanelCurve],
    x: Any,
    estimates: Collection[str],
    options: FigureOptions,
) -> None:
    """Draw the curves against the coordinate `x`. Only the `estimates` are marked where flagged."""
    across = curves[0].line[x] if x else xr.DataArray([""], dims="cell")
    numeric = is_numeric(across)
    heights = np.concatenate([curve.line[curve.variable].to_numpy().ravel() for curve in curves])
    to_x: Transform = np.asarray
    if numeric:
        to_x = _choose_scale(axes.xaxis, across.to_numpy(), options.xscale, _LOG_X_RATIO)
    to_y = _choose_scale(axes.yaxis, heights, options.yscale, _LOG_Y_RATIO)

    for index, curve in enumerate(curves):
        if numeric:
            xs = across.to_numpy()
        else:
            xs = np.arange(across.size) + _CATEGORY_WIDTH * ((index + 0.5) / len(curves) - 0.5)
        is_estimate = curve.variable in estimates
        _draw_curve(axes, curve, xs, to_x, to_y, is_joined=numeric, is_estimate=is_estimate)

    if not numeric:
        _label_categories(axes, across, options.labels)
    elif to_x is log10_or_nan:
        label_as_powers(axes.xaxis)
    elif axes.get_xscale() == "linear" and (across % 1 == 0).all():
        whole_ticks(axes.xaxis)
    if to_y is log10_or_nan:
        label_as_powers(axes.yaxis)


def _draw_curve(
    axes: Axes,
    curve: PanelCurve,
    all_x: Floats,
    to_x: Transform,
    to_y: Transform,
    *,
    is_joined: bool,
    is_estimate: bool,
) -> None:
    all_y = np.broadcast_to(curve.line[curve.variable], all_x.shape)
    order = np.argsort(all_x)
    shown = spread(order[np.isfinite(all_y[order])].tolist(), _MAX_POINTS)
    x = to_x(all_x[shown])
    y = all_y[shown]
    has_few_points = len(shown) <= _MARKED_POINTS

    look: Keywords = {"color": style.EXACT, "marker": "o", "linestyle": "-"} | curve.look
    if not is_joined:
        look["linestyle"] = ""
    elif not has_few_points and look["linestyle"]:
        look["marker"] = ""
    elif not has_few_points:
        look["markersize"] = 1.5
    axes.plot(x, to_y(y), **look)

    errors = np.broadcast_to(curve.line.get(f"{curve.variable}_se", 0), all_x.shape)
    bar = 2 * np.nan_to_num(errors[shown], posinf=0)
    if bar.any():
        low = to_y(y - bar)
        high = to_y(y + bar)
        if has_few_points:
            axes.vlines(x, low, high, color=look["color"], alpha=0.8, lw=1)
        else:
            axes.fill_between(x, low, high, color=look["color"], alpha=0.2, lw=1)

    if is_estimate:
        mark: Keywords = {"color": style.FLAGGED, "markersize": 9, "fillstyle": "none"}
        for meaning, cells in flags_on(curve.line, curve.variable).items():
            flagged = np.broadcast_to(cells, all_x.shape)[shown]
            if flagged.any():
                axes.plot(
                    x[flagged], to_y(y[flagged]), FLAG_MARKERS[meaning], label=meaning, **mark
                )


def _label_categories(axes: Axes, categories: xr.DataArray, labels: dict[str, str]) -> None:
    ticks = spread(range(categories.size), _MAX_CATEGORIES)
    texts = []
    for index in ticks:
        value = value_label(categories[index])
        shortened = with_tilde(style.literal(value))[:_MAX_LABEL_CHARACTERS]
        texts.append(labels.get(value, shortened))
    slant: Keywords = {}
    if len("".join(texts)) > _UPRIGHT_CHARACTERS:
        slant = {"rotation": 40, "ha": "right"}
    axes.set_xticks(ticks, texts, **slant)
    axes.set_xlim(-0.5, categories.size - 0.5)


def _choose_scale(axis: Axis, values: Any, chosen: str | None, ratio: float) -> Transform:
    """Make the axis logarithmic if the user has `chosen` so, or if its values span `ratio`.

    Return the function to apply to values before they are drawn.
    """
    finite = np.unique(values[np.isfinite(values)])
    positive = finite[finite > 0]
    wants_log = chosen == "log" if chosen else _suits_log_scale(finite, ratio)
    if not wants_log or not positive.size:
        return np.asarray
    if positive.min() < _LEAST_ON_LOG_SCALE or positive.max() > _MOST_ON_LOG_SCALE:
        return log10_or_nan
    axis.axes.set(**{"xscale" if axis is axis.axes.xaxis else "yscale": "log"})
    axis.set_minor_formatter(NullFormatter())
    if positive.max() < _FINE_TICKS_RATIO * positive.min():
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
    return np.asarray


def _suits_log_scale(ascending: Floats, ratio: float) -> bool:
    """Whether these distinct values are positive, span `ratio` and are not evenly spaced."""
    if len(ascending) < 2 or ascending[0] <= 0:
        return False
    steps = np.diff(ascending)
    evenly_spaced = len(steps) > 1 and np.allclose(steps, steps[0], atol=0)
    return bool(ascending[-1] / ratio >= ascending[0]) and not evenly_spaced
