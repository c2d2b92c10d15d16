"""Panels that vary a network's width, depth or rank, and the paper's sample sizes in them."""

from typing import NamedTuple

import xarray as xr
from matplotlib.axes import Axes

from learnbounds.families.backwards.common.symbols import SYMBOLS
from learnbounds.plots import style
from learnbounds.plots.marks import curve, log10_or_nan, whole_ticks
from learnbounds.plots.slicing import describe, fullest_slice

AXIS_LABELS = {"input_dim": "width p", "depth": "depth d", "rank": "rank r"}


def line_along(cube: xr.Dataset, axis: str, weight: xr.DataArray, axes: Axes) -> xr.Dataset:
    """Return the cube's line along `axis` that has the most `weight`, and label `axes` for it."""
    held = fullest_slice(weight, [axis])
    axes.set(title=describe(held, SYMBOLS), xlabel=AXIS_LABELS[axis])
    whole_ticks(axes.xaxis)
    line = cube.drop_dims("n_samples").sel(held)
    return line.isel({axis: line.true_risk.notnull()})


class LineStyle(NamedTuple):
    """How one variable is drawn."""

    label: str
    color: str
    linestyle: str
    marker: str


_LOWER_BOUNDS = {
    "n_recovery": LineStyle("lower bound, network (Theorem 3.1)", style.PAPER, ":", "x"),
    "n_excess_risk": LineStyle("lower bound, mean (Theorem 3.3)", style.PAPER, "--", "v"),
}
_ORDERS = {
    "log10_n_neyshabur2015": LineStyle("order, Neyshabur et al. 2015", style.TIGHT, "-", "s"),
    "log10_n_bartlett2017": LineStyle("order, Bartlett et al. 2017", style.BASELINE, "-", "D"),
    "log10_n_neyshabur2018": LineStyle("order, Neyshabur et al. 2018", style.SIMULATED, "-", "^"),
    "log10_n_golowich2018": LineStyle("order, Golowich et al. 2018", style.SKY_BLUE, "-", "P"),
}


def draw_lower_bounds(axes: Axes, x: xr.DataArray, line: xr.Dataset) -> None:
    """Draw log₁₀ of the sample sizes that the paper proves necessary."""
    for name, look in _LOWER_BOUNDS.items():
        curve(axes, x, log10_or_nan(line[name]), **look._asdict())


def draw_orders(axes: Axes, x: xr.DataArray, line: xr.Dataset) -> None:
    """Draw log₁₀ of the orders of the sufficient sample sizes in the paper's section 4."""
    for name, look in _ORDERS.items():
        curve(axes, x, line[name], linewidth=1, markersize=3.5, **look._asdict())
