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

# A longer curve is thinned to this many points.
_MAX_POINTS = 500
# A curve has markers if it has at most this many points.
_FEW_POINTS = 12

# The constants below are exponents, since the axes that they are for hold log₁₀ values.
# An axis that spans fewer decades than this has ticks at 2 and 5 too …
_FEW_DECADES = 2.2
# … as long as its values fit a float.
_MAX_FLOAT_EXPONENT = 300
# From this exponent on, labels are wide, so there are fewer ticks.
_WIDE_EXPONENT = 100
# An axis that lies between these has plain numbers for labels …
_LEAST_PLAIN_EXPONENT = -3
_MOST_PLAIN_EXPONENT = 4
# … except on a tick as far out as this.
_NEVER_PLAIN_EXPONENT = 9
# An exponent of this size is itself rounded.
_HUGE_EXPONENT = 1e7
# A tick this close below a whole exponent is taken to be at it.
_ROUNDING = 1e-9


def curve(axes: Axes, x: ArrayLike, y: ArrayLike, marker: str = "o", **style: Any) -> None:
    """Draw a line through the finite points, if there are any, with markers if they are few."""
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
        low = middle - 0.5
        high = middle + 0.5
        axis.set_view_interval(low, high, ignore=True)
    if high - low < _FEW_DECADES and abs(high) < _MAX_FLOAT_EXPONENT:
        decades = np.arange(math.floor(low), math.ceil(high) + 1)[:, None]
        axis.set_major_locator(FixedLocator((decades + np.log10([1, 2, 5])).ravel().tolist()))
    else:
        bins = 6 if max(abs(low), abs(high)) < _WIDE_EXPONENT else 4
        axis.set_major_locator(MaxNLocator(bins, integer=True, steps=[1, 2, 3, 4, 5, 10]))
    plain = low > _LEAST_PLAIN_EXPONENT and high < _MOST_PLAIN_EXPONENT
    axis.set_major_formatter(FuncFormatter(lambda value, _: _power(value, plain)))


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _power(value: float, plain: bool) -> str:
    """Return the label of a tick at 10 to the power `value`."""
    if plain and abs(value) < _NEVER_PLAIN_EXPONENT:
        return f"{10**value:.5g}"
    if abs(value) >= _HUGE_EXPONENT:
        return f"$10^{{\\mathrm{{{value:.6g}}}}}$"
    exponent = math.floor(value + _ROUNDING)
    mantissa = f"{10 ** (value - exponent):.2g}"
    return f"$10^{{{exponent}}}$" if mantissa == "1" else f"${mantissa}\\times10^{{{exponent}}}$"
