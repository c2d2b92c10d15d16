"""Panels that vary a network's width, depth or rank, and the paper's sample sizes in them."""

import xarray as xr
from matplotlib.axes import Axes

from learnbounds.families.backwards.common.symbols import SYMBOLS
from learnbounds.plots import style
from learnbounds.plots.marks import curve, log10_or_nan, whole_ticks
from learnbounds.plots.slicing import describe, fullest_slice

AXIS_LABELS = {"input_dim": "width p", "depth": "depth d", "rank": "rank r"}


def along(cube: xr.Dataset, axis: str, weight: xr.DataArray, axes: Axes) -> xr.Dataset:
    """The line of the cube along `axis` with the most `weight`. Titles and labels `axes` for it."""
    held = fullest_slice(weight, [axis])
    axes.set(title=describe(held, SYMBOLS), xlabel=AXIS_LABELS[axis])
    whole_ticks(axes.xaxis)
    line = cube.drop_dims("n_samples").sel(held)
    return line.isel({axis: line.true_risk.notnull()})


_LOWER_BOUNDS = (
    ("n_recovery", "lower bound, network (Theorem 3.1)", ":", "x"),
    ("n_excess_risk", "lower bound, mean (Theorem 3.3)", "--", "v"),
)
_ORDERS = (
    ("log10_n_neyshabur2015", "order, Neyshabur et al. 2015", style.TIGHT, "s"),
    ("log10_n_bartlett2017", "order, Bartlett et al. 2017", style.BASELINE, "D"),
    ("log10_n_neyshabur2018", "order, Neyshabur et al. 2018", style.SIMULATED, "^"),
    ("log10_n_golowich2018", "order, Golowich et al. 2018", "#56B4E9", "P"),
)


def draw_paper_sizes(axes: Axes, x: xr.DataArray, line: xr.Dataset, orders: bool = True) -> None:
    """The paper's necessary sizes and its section 4's orders, as log₁₀."""
    for name, label, dashes, marker in _LOWER_BOUNDS:
        y = log10_or_nan(line[name])
        curve(axes, x, y, marker, label=label, color=style.PAPER, linestyle=dashes)
    for name, label, color, marker in _ORDERS if orders else ():
        curve(axes, x, line[name], marker, label=label, color=color, linewidth=1, markersize=3.5)
