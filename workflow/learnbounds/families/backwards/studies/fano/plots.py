"""The figures of the `fano` study."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from learnbounds.engine.cubes.lookup import Cell
from learnbounds.engine.statements.quoting import quoted_power
from learnbounds.families.backwards.common.plots import (
    AXIS_LABELS,
    LineStyle,
    draw_lower_bounds,
    draw_orders,
    line_along,
)
from learnbounds.families.backwards.common.symbols import SYMBOLS
from learnbounds.plots import style
from learnbounds.plots.marks import curve, label_as_powers
from learnbounds.plots.slicing import describe, spread, spread_cells

_PANELS = 4
_SIMULATED_POINTS = 25
# A curve is cut off a little after the minimax error has fallen to this.
_NEGLIGIBLE_ERROR = 1e-6
# The number of networks that share a mean is noted if its log₁₀ is above this, and so is not 0.
_LEAST_LOG10_SHARING = 0.1
# From this many digits on, that number is written as a power of ten.
_MOST_DIGITS = 9
_CURVES = {
    "minimax_error": LineStyle("exact: wrong mean", style.EXACT, "-", "o"),
    "minimax_recovery_error": LineStyle("exact: wrong network", style.EXACT, ":", "_"),
    "tight_fano_error": LineStyle("tight Fano bound (mean)", style.TIGHT, "-.", "^"),
    "distance_fano_error": LineStyle("distance-Fano bound (mean)", style.PAPER, "--", "v"),
    "fano_error": LineStyle("Fano bound (network)", style.PAPER, ":", "x"),
}


def error_curves(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """The chance of error, exact and bounded."""
    models = _models(cubes)
    figure, panels = style.panels(len(models))
    for axes, model in zip(panels, models, strict=True):
        slices = {name: cube.sel(model) for name, cube in cubes.items() if _holds(cube, model)}
        _draw_model(axes, slices)
        axes.set(title=describe(model, SYMBOLS), xlabel="sample size n", ylim=(-0.03, 1.12))
        axes.set_ylabel("chance of error")
        label_as_powers(axes.xaxis)
    style.shared_legend(figure)
    caption = (
        "The chance that the best decoder misses the data's mean, or the whole network. Orange "
        "curves are Yang and Honorio's lower bounds (eq. 105 and 130); the green one uses the "
        "exact KL divergence. “Wrong network” levels off where several networks share a mean, "
        "since no sample can tell those apart."
    )
    if "risk" in cubes:
        caption += " Black points are simulated, with exact 95% binomial intervals."
    return style.Drawing(figure, caption)


def _models(cubes: Mapping[str, xr.Dataset]) -> list[Cell]:
    """Choose a model for each panel: simulated ones first, and then others while there is room."""
    models: list[Cell] = []
    for name in ("risk", "fano"):
        if name in cubes:
            cells = spread_cells(cubes[name].kl_max.notnull(), _PANELS - len(models))
            models += [cell for cell in cells if cell not in models]
    return models


def _holds(cube: xr.Dataset, model: Cell) -> bool:
    return all(value in cube.indexes[axis] for axis, value in model.items())


def _draw_model(axes: Axes, slices: Mapping[str, xr.Dataset]) -> None:
    """Draw one model's panel, from its slice of each cube that has it."""
    parts = [part[list(_CURVES)] for part in slices.values()]
    theory = xr.concat(parts, "n_samples", data_vars="all")
    theory = theory.drop_duplicates("n_samples").sortby("n_samples")
    visible = int((theory.minimax_error > _NEGLIGIBLE_ERROR).sum())
    last = min(visible + 2, theory.n_samples.size - 1)
    shown = slice(theory.n_samples[last].item())
    theory = theory.sel(n_samples=shown)
    for name, look in _CURVES.items():
        curve(axes, np.log10(theory.n_samples), theory[name], **look._asdict())
    _note_shared_means(axes, next(iter(slices.values())))
    if "risk" in slices:
        _draw_simulated(axes, slices["risk"], shown)


def _note_shared_means(axes: Axes, model: xr.Dataset) -> None:
    log10_sharing = (model.log_class_size - model.log_mean_count).item() / np.log(10)
    if log10_sharing <= _LEAST_LOG10_SHARING:
        return
    if log10_sharing < _MOST_DIGITS:
        many = f"{10**log10_sharing:,.0f}"
    else:
        many = quoted_power(log10_sharing)
    look = {"color": style.EXACT, "size": 7.5, "ha": "right", "va": "top"}
    axes.text(1, 1, f"{many} networks share each mean", look, transform=axes.transAxes)


def _draw_simulated(axes: Axes, simulated: xr.Dataset, shown: slice) -> None:
    count = max(simulated.sel(n_samples=shown).n_samples.size, 1)
    points = simulated.isel(n_samples=spread(range(count), _SIMULATED_POINTS))
    rate = points.mean_error.to_numpy()
    bars = abs(np.array([points.mean_error_ci_low, points.mean_error_ci_high]) - rate)
    axes.errorbar(
        np.log10(points.n_samples),
        rate,
        bars,
        fmt="o",
        markersize=2.5,
        elinewidth=0.9,
        color=style.SIMULATED,
        label="simulated: wrong mean",
    )


def sample_complexity(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Samples needed, against width, depth and rank."""
    cube = cubes["fano"]
    possible = cube.kl_max.notnull()
    count = len(AXIS_LABELS)
    figure, panels = style.panels(2 * count)
    for exact, orders, axis in zip(panels[:count], panels[count:], AXIS_LABELS, strict=True):
        line = line_along(cube, axis, possible, exact)
        x = line[axis]
        curve(exact, x, line.log10_n_minimax, label="exact need", color=style.EXACT, zorder=3)
        draw_lower_bounds(exact, x, line)
        draw_lower_bounds(orders, x, line)
        draw_orders(orders, x, line)
        orders.sharex(exact)
        orders.set_xlabel(AXIS_LABELS[axis])
        label_as_powers(exact.yaxis)
        label_as_powers(orders.yaxis)
    panels[0].set_ylabel("samples to find the mean")
    panels[count].set_ylabel("samples, up to a constant")
    style.shared_legend(figure)
    return style.Drawing(
        figure,
        "Top: the sample size at which the best decoder finds the mean half of the time, beside "
        "Yang and Honorio's lower bounds. Bottom: the same bounds beside the four sufficient sizes "
        "of their section 4. Those are orders with unknown constants, for a small generalization "
        "gap and not for recovery, so the exact sample size can lie above them.",
    )


_GAPS = {
    "log10_risk_gap_true": LineStyle("true gap", style.EXACT, "-", "o"),
    "log10_risk_gap": LineStyle("claimed gap (Lemma A.13)", style.PAPER, "--", "x"),
    "log10_risk_gap_linear": LineStyle("linearised (eq. 132)", style.BASELINE, "-.", "+"),
}
# This one is drawn only in the first panel.
_SIMPLE_GAP = {"log10_risk_gap_simple": LineStyle("simplified (eq. 134)", style.MUTED, ":", "2")}


def risk_gap(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """The least cost of a wrong mean, true and as claimed."""
    cube = cubes["fano"]
    overstated = cube.log10_risk_gap > cube.log10_risk_gap_true
    figure, panels = style.panels(len(AXIS_LABELS))
    for axes, axis in zip(panels, AXIS_LABELS, strict=True):
        # Among equally full lines, prefer one that shows where the lemma fails.
        bonus = xr.where(overstated.any(axis), 0.5, 0) / cube.sizes[axis]
        line = line_along(cube, axis, cube.kl_max.notnull().astype(int) + bonus, axes)
        if axes is panels[0]:
            for name, look in (_GAPS | _SIMPLE_GAP).items():
                curve(axes, line[axis], line[name], **look._asdict())
            axes.set_ylabel("excess risk")
        else:
            for name, look in _GAPS.items():
                curve(axes, line[axis], line[name] - line.log10_risk_gap_true, **look._asdict())
            axes.set_ylabel("ratio to the true gap")
        label_as_powers(axes.yaxis)
    style.shared_legend(figure)
    return style.Drawing(
        figure,
        "Left: the least excess risk of a wrong mean in the class. Middle and right: Yang and "
        "Honorio's values divided by the true one. Above 1, a value is not a lower bound: "
        r"Lemma A.13 overstates the gap at $r = p \ge 3$, and at $r = p - 1 \ge 2$ with $d = 1$, "
        r"and the linearisation always does. Eq. 134 applies only for $p \ge 3$ and "
        r"$r \le p/2 + 1$.",
    )
