"""The figures of the `fano` study."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from learnbounds.engine.cubes.lookup import Cell
from learnbounds.engine.statements.quoting import quoted_power
from learnbounds.families.backwards.common.plots import AXIS_LABELS, along, draw_paper_sizes
from learnbounds.families.backwards.common.symbols import SYMBOLS
from learnbounds.plots import style
from learnbounds.plots.marks import curve, label_as_powers
from learnbounds.plots.slicing import describe, spread, spread_cells

_PANELS = 4
_SIMULATED_POINTS = 25
_NEGLIGIBLE_ERROR = 1e-6
_CURVES = (
    ("minimax_error", "exact: wrong mean", style.EXACT, "-", "o"),
    ("minimax_recovery_error", "exact: wrong network", style.EXACT, ":", "_"),
    ("tight_fano_error", "tight Fano bound (mean)", style.TIGHT, "-.", "^"),
    ("distance_fano_error", "distance-Fano bound (mean)", style.PAPER, "--", "v"),
    ("fano_error", "Fano bound (network)", style.PAPER, ":", "x"),
)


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
    """Simulated models first, then others while there is room."""
    models: list[Cell] = []
    for name in ("risk", "fano"):
        if name in cubes:
            cells = spread_cells(cubes[name].kl_max.notnull(), _PANELS - len(models))
            models += [cell for cell in cells if cell not in models]
    return models


def _holds(cube: xr.Dataset, model: Cell) -> bool:
    return all(value in cube.indexes[axis] for axis, value in model.items())


def _draw_model(axes: Axes, slices: Mapping[str, xr.Dataset]) -> None:
    names = [name for name, *_ in _CURVES]
    theory = xr.concat([part[names] for part in slices.values()], "n_samples", data_vars="all")
    theory = theory.drop_duplicates("n_samples").sortby("n_samples")
    last = min(int((theory.minimax_error > _NEGLIGIBLE_ERROR).sum()) + 2, theory.n_samples.size - 1)
    shown = slice(theory.n_samples[last].item())
    theory = theory.sel(n_samples=shown)
    for name, label, color, dashes, marker in _CURVES:
        log_n = np.log10(theory.n_samples)
        curve(axes, log_n, theory[name], marker, label=label, color=color, linestyle=dashes)
    model = next(iter(slices.values()))
    log10_sharing = (model.log_class_size - model.log_mean_count).item() / np.log(10)
    if log10_sharing > 0.1:
        many = f"{10**log10_sharing:,.0f}" if log10_sharing < 9 else quoted_power(log10_sharing)
        note = f"{many} networks share each mean"
        look = {"color": style.EXACT, "size": 7.5, "ha": "right", "va": "top"}
        axes.text(1, 1, note, look, transform=axes.transAxes)
    if "risk" in slices:
        simulated = slices["risk"]
        count = max(simulated.sel(n_samples=shown).n_samples.size, 1)
        points = simulated.isel(n_samples=spread(range(count), _SIMULATED_POINTS))
        rate = points.mean_error.to_numpy()
        reach = abs(np.array([points.mean_error_ci_low, points.mean_error_ci_high]) - rate)
        axes.errorbar(
            np.log10(points.n_samples),
            rate,
            reach,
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
        line = along(cube, axis, possible, exact)
        x = line[axis]
        curve(exact, x, line.log10_n_minimax, label="exact need", color=style.EXACT, zorder=3)
        draw_paper_sizes(exact, x, line, orders=False)
        draw_paper_sizes(orders, x, line)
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
        "gap and not for recovery, so the exact need can lie above them.",
    )


_GAPS = (
    ("log10_risk_gap_true", "true gap", style.EXACT, "-", "o"),
    ("log10_risk_gap", "claimed gap (Lemma A.13)", style.PAPER, "--", "x"),
    ("log10_risk_gap_linear", "linearised (eq. 132)", style.BASELINE, "-.", "+"),
    ("log10_risk_gap_simple", "simplified (eq. 134)", style.MUTED, ":", "2"),
)


def risk_gap(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """The least cost of a wrong mean, true and as claimed."""
    cube = cubes["fano"]
    overstated = cube.log10_risk_gap > cube.log10_risk_gap_true
    figure, panels = style.panels(len(AXIS_LABELS))
    for axes, axis in zip(panels, AXIS_LABELS, strict=True):
        # Among equally full lines, prefer one that shows where the lemma fails.
        bonus = 0.5 * overstated.any(axis) / cube.sizes[axis]
        line = along(cube, axis, cube.kl_max.notnull() + bonus, axes)
        as_ratio = axes is not panels[0]
        for name, label, color, dashes, marker in _GAPS[: 3 if as_ratio else None]:
            y = line[name] - line.log10_risk_gap_true * as_ratio
            curve(axes, line[axis], y, marker, label=label, color=color, linestyle=dashes)
        axes.set_ylabel("ratio to the true gap" if as_ratio else "excess risk")
        label_as_powers(axes.yaxis)
    style.shared_legend(figure)
    return style.Drawing(
        figure,
        "Left: the least excess risk of a wrong mean in the class. Middle and right: Yang and "
        "Honorio's values over the true one. A ratio above 1 is no lower bound: Lemma A.13 "
        r"overstates the gap at $r = p \ge 3$, and at $r = p - 1 \ge 2$ with $d = 1$, and the "
        r"linearisation always does. Eq. 134 applies only for $p \ge 3$ and $r \le p/2 + 1$.",
    )
