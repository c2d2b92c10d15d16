"""Sampled values with their error bars, and the flags on those that cannot be trusted."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from learnbounds.plots import style
from learnbounds.plots.flags import FAR_FROM_LIMIT, NOT_CONVERGED
from learnbounds.plots.slicing import spread

BARS = "Bars are ±2 standard errors."
# More points than this are thinned out.
_MAX_POINTS = 400
# More points than this get smaller markers.
_MANY_POINTS = 40


def draw_estimates(
    axes: Axes, x: ArrayLike, y: ArrayLike, error: ArrayLike, converged: ArrayLike, **look: Any
) -> None:
    """Draw points with error bars where `converged` is 1."""
    xs, ys, errors, passed = np.broadcast_arrays(x, y, error, converged)
    shown = spread(np.flatnonzero(passed == 1).tolist(), _MAX_POINTS)
    if shown:
        size = 3.5 if len(shown) <= _MANY_POINTS else 2
        look = {"marker": "o", "color": style.SIMULATED, "markersize": size, "zorder": 3, **look}
        axes.errorbar(xs[shown], ys[shown], 2 * errors[shown], ls="", elinewidth=size / 5, **look)


def flag_unconverged(axes: Axes, x: ArrayLike, y: ArrayLike, converged: ArrayLike) -> None:
    """Draw crosses where `converged` is 0. Call it once all else is drawn.

    A stuck chain can be wrong by millions, so a cross that lies far out is drawn at the edge.
    """
    xs, ys, passed = np.broadcast_arrays(x, y, converged)
    shown = spread(np.flatnonzero(passed == 0).tolist(), _MAX_POINTS)
    if shown:
        low, high = axes.get_ylim()
        # The axes may grow by half of their range, or of a typical size if the range is narrow.
        margin = max(high - low, 0.25 * max(abs(low), abs(high)), 1) / 2
        heights = np.nan_to_num(ys[shown], nan=np.inf).clip(low - margin, high + margin)
        (crosses,) = axes.plot(xs[shown], heights, "X", color=style.FLAGGED, label=NOT_CONVERGED)
        beyond = heights != ys[shown]
        if beyond.any():
            look: dict[str, Any] = {"color": style.FLAGGED, "markersize": 10, "fillstyle": "none"}
            axes.plot(xs[shown][beyond], heights[beyond], "s", label="lies beyond the edge", **look)
        crosses.set(markersize=6, markeredgecolor="white", markeredgewidth=0.4, zorder=4)


def flag_far_from_limit(axes: Axes, x: ArrayLike, y: ArrayLike, near_limit: ArrayLike) -> None:
    """Draw rings where `near_limit` is 0. Call it after `flag_unconverged`.

    Such a value is a true measurement at its own t or n, so it keeps its place and its error bar.
    The rings do not stretch the axes, since they may be around a cross that lies far out.
    """
    xs, ys, near = np.broadcast_arrays(x, y, near_limit)
    low, high = axes.get_ylim()
    shown = spread(np.flatnonzero((near == 0) & (low <= ys) & (ys <= high)).tolist(), _MAX_POINTS)
    if shown:
        (rings,) = axes.plot(xs[shown], ys[shown], "o", label=FAR_FROM_LIMIT)
        size = 9 if len(shown) <= _MANY_POINTS else 5
        rings.set(color=style.FLAGGED, fillstyle="none", markersize=size, zorder=2.5)


def flag_cells(axes: Axes, x: ArrayLike, y: ArrayLike, cells: xr.Dataset) -> None:
    """Draw both flags, for `cells` that have `converged` and `near_limit` along `x`."""
    flag_unconverged(axes, x, y, cells.converged)
    flag_far_from_limit(axes, x, y, cells.near_limit)
