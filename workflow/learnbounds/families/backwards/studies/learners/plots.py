"""The figures of the `learners` study."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from learnbounds.engine.statements.quoting import quoted_power
from learnbounds.families.backwards.common.plots import AXIS_LABELS, along
from learnbounds.families.backwards.common.symbols import LEARNER_NAMES, SYMBOLS
from learnbounds.families.backwards.studies.learners.report import best_bracketed
from learnbounds.plots import style
from learnbounds.plots.marks import label_as_powers, log10_or_nan
from learnbounds.plots.slicing import describe, spread_cells
from learnbounds.support.arrays import Floats

_COLORS = (style.EXACT, "#56B4E9", style.TIGHT, style.BASELINE, style.MUTED, style.SIMULATED)
_PANELS = 6
# A bar that reaches 0 has no end on a log scale, and is cut off at this share of its point.
_BAR_FLOOR = 0.1
# An axis gets a panel of its own when a need is known at this many of its values.
_FEWEST_FOR_A_LINE = 3


def _each_learner(cube: xr.Dataset) -> Iterator[tuple[xr.Dataset, dict[str, Any]]]:
    """Each learner's part of the cube, with the keywords that draw it."""
    for (learner, name), color, mark in zip(LEARNER_NAMES.items(), _COLORS, "os^Dvo", strict=True):
        if learner in cube.learner:
            label = name.removeprefix("the ").replace(" network with", ",")
            look = {"label": label, "color": color, "marker": mark}
            yield cube.sel(learner=learner), look | {"markersize": 3.5, "elinewidth": 0.8}


def learner_curves(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Trained learners' curves."""
    cube = cubes["learners"]
    models = spread_cells(cube.true_risk.notnull(), _PANELS)
    figure, panels = style.panels(len(models))
    figure.set_figheight(figure.get_figheight() + 0.7)
    for axes, model in zip(panels, models, strict=True):
        for line, look in _each_learner(cube.sel(model)):
            _draw_learner(axes, line, look)
        for target in cube.target_excess.to_numpy():
            axes.axhline(np.log10(target), color=style.PAPER, ls=":", lw=0.9, label="target")
        axes.set(title=describe(model, SYMBOLS), xlabel="sample size n", ylabel="excess risk")
        label_as_powers(axes.xaxis)
        label_as_powers(axes.yaxis)
    style.shared_legend(figure)
    return style.Drawing(
        figure,
        "Each learner's mean risk above that of the true mean, after training on n samples of a "
        "random network. Bars are ±2 standard errors, cut off at a tenth of the value, and a "
        "value of 0 or less is left out. A ringed mean can be far too low: one more costly error "
        "of the decoder would double it.",
    )


def _draw_learner(axes: Axes, line: xr.Dataset, look: dict[str, Any]) -> None:
    mean, reach = line.excess_risk.to_numpy(), 2 * line.excess_risk_se.to_numpy()
    x, y = np.log10(line.n_samples.to_numpy()), log10_or_nan(mean)
    limits = log10_or_nan([np.maximum(mean - reach, _BAR_FLOOR * mean), mean + reach])
    axes.errorbar(x, y, abs(limits - y), lw=1, **look)
    marks: list[tuple[str, str, dict[str, Any]]] = [
        ("converged", "not converged", {"marker": "X"}),
        ("enough_errors", "too few errors", {"marker": "o", "mfc": "none", "ms": 8}),
    ]
    for flag, label, marker in marks:
        if flag in line and (at := line[flag].to_numpy() == 0).any():
            axes.plot(x[at], y[at], ls="", color=style.FLAGGED, label=label, zorder=4, **marker)


def learner_samples(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Samples that trained learners need."""
    cell = best_bracketed(cubes["learners"])
    cube = cubes["learners"].sel(target_excess=(target := cell.pop("target_excess")))
    found = cube.log10_n_for_excess.notnull()
    varied = [axis for axis in AXIS_LABELS if found.sum(axis).max() >= _FEWEST_FOR_A_LINE]
    figure, (first, *others) = style.panels(1 + len(varied), columns=2)
    _draw_prices(first, cube.sel(cell))
    first.set(title=describe(cell, SYMBOLS), xlabel="samples")
    for axes, axis in zip(others, varied, strict=True):
        line = along(cube, axis, found.sum("learner"), axes)
        for own, look in _each_learner(line):
            need = own.log10_n_for_excess
            axes.errorbar(line[axis], need, _reach(own, cube.n_samples), **look)
        axes.set_ylabel("samples")
        label_as_powers(axes.yaxis)
    return style.Drawing(
        figure,
        f"The n at which each learner's mean excess risk falls to {target:g}, between two sizes "
        "for finding the exact mean half of the time: what Yang and Honorio's Theorem 3.3 proves "
        "necessary, and what it takes. Bars are 95% intervals, which stop at the ends of the grid "
        "of n. A need that the grid does not bracket is left out.",
    )


def _draw_prices(axes: Axes, model: xr.Dataset) -> None:
    """A row for each learner, between the theorem's size and the exact one."""
    exact = {"color": style.PAPER, "marker": "P"}
    rows: list[tuple[Any, Any, dict[str, Any]]] = [
        (log10_or_nan(model.n_excess_risk), None, exact | {"label": "exact mean, Theorem 3.3"})
    ]
    for own, look in _each_learner(model):
        rows.append((own.log10_n_for_excess, _reach(own, model.n_samples)[:, None], look))
    rows.append((model.log10_n_minimax, None, exact | {"label": "exact mean, in fact"}))
    for place, (log10_n, reach, look) in enumerate(rows):
        if np.isfinite(x := float(log10_n)):
            axes.errorbar([x], [place], xerr=reach, **look)
            text = quoted_power(x, digits=2)
            axes.annotate(text, (x, place), (0, 4), textcoords="offset points", ha="center", size=7)
    axes.set_yticks(range(len(rows)), [look["label"] for *_, look in rows])
    axes.set_ylim(len(rows) - 0.5, -0.8)
    axes.margins(x=0.1)
    label_as_powers(axes.xaxis)


def _reach(own: xr.Dataset, n_samples: xr.DataArray) -> Floats:
    """How far a need's interval reaches below it and above it."""
    low = own.log10_n_for_excess_ci_low.fillna(np.log10(n_samples[0].item()))
    high = own.log10_n_for_excess_ci_high.fillna(np.log10(n_samples[-1].item()))
    return abs(np.array([low, high]) - own.log10_n_for_excess.to_numpy())
