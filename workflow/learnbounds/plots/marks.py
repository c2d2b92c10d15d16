"""Curves and scales that stay readable with one point or a million, and past 1e300."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike

from learnbounds.plots.slicing import spread
from learnbounds.support.arrays import Floats

_MAX_POINTS = 500
_FEW_POINTS = 12


def curve(axes: Axes, x: ArrayLike, y: ArrayLike, marker: str = "o", **style: Any) -> None:
    """A line through the finite points, marked when they are few. Nothing if there are none."""
    xs, ys = np.broadcast_arrays(x, y)
    shown = spread(np.flatnonzero(np.isfinite(ys)).tolist(), _MAX_POINTS)
    if shown:
        axes.plot(xs[shown], ys[shown], marker=marker if len(shown) <= _FEW_POINTS else "", **style)


def log10_or_nan(values: ArrayLike) -> Floats:
    return np.log10(np.where(np.greater(values, 0), values, np.nan))


def label_as_powers(axis: Axis) -> None:
    """Label an axis that holds log₁₀ values. Call it once the data are drawn.

    Matplotlib's own log scale overflows near 1e300, and our values go far beyond.
    """
    low, high = axis.get_view_interval()
    if high - low < 1:
        middle = (low + high) / 2
        low, high = middle - 0.5, middle + 0.5
        axis.set_view_interval(low, high, ignore=True)
    if high - low < 2.2 and abs(high) < 300:
        decades = np.arange(math.floor(low), math.ceil(high) + 1)[:, None]
        axis.set_major_locator(FixedLocator((decades + np.log10([1, 2, 5])).ravel().tolist()))
    else:
        bins = 6 if max(abs(low), abs(high)) < 100 else 4
        axis.set_major_locator(MaxNLocator(bins, integer=True, steps=[1, 2, 3, 4, 5, 10]))
    plain = low > -3 and high < 4
    axis.set_major_formatter(FuncFormatter(lambda value, _: _power(value, plain)))


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _power(value: float, plain: bool) -> str:
    if plain and abs(value) < 9:
        return f"{10**value:.5g}"
    if abs(value) >= 1e7:
        return f"$10^{{\\mathrm{{{value:.6g}}}}}$"
    exponent = math.floor(value + 1e-9)
    mantissa = f"{10 ** (value - exponent):.2g}"
    return f"$10^{{{exponent}}}$" if mantissa == "1" else f"${mantissa}\\times10^{{{exponent}}}$"
