"""The figures of the `learners` study."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from learnbounds.engine.statements.quoting import quoted_power
from learnbounds.families.backwards.common.plots import AXIS_LABELS, line_along
from learnbounds.families.backwards.common.symbols import SYMBOLS
from learnbounds.families.backwards.studies.learners.report import best_bracketed
from learnbounds.plots import style
from learnbounds.plots.marks import label_as_powers, log10_or_nan
from learnbounds.plots.slicing import describe, spread_cells
from learnbounds.support.arrays import Floats

_LOOKS = {
    "decoder": {"label": "best decoder", "color": style.EXACT, "marker": "o"},
    "sample_mean": {"label": "sample mean", "color": style.SKY_BLUE, "marker": "s"},
    "lda": {"label": "LDA", "color": style.TIGHT, "marker": "^"},
    "logistic": {"label": "logistic regression", "color": style.BASELINE, "marker": "D"},
    "relu": {"label": "ReLU, no weight decay", "color": style.MUTED, "marker": "v"},
    "relu_tuned": {"label": "ReLU, tuned weight decay", "color": style.SIMULATED, "marker": "o"},
}
# A point is marked in this way where the variable of this name is 0.
_FLAG_LOOKS: dict[str, dict[str, Any]] = {
    "converged": {"label": "not converged", "marker": "X"},
    "enough_errors": {"label": "too few errors", "marker": "o", "mfc": "none", "ms": 8},
}
_PANELS = 6
# A bar that reaches 0 has no end on a log scale, and is cut off at this share of its point.
_BAR_FLOOR = 0.1
# An axis gets a panel of its own when the needed n is known at this many of its values.
_FEWEST_FOR_A_LINE = 3


def _each_learner(cube: xr.Dataset) -> Iterator[tuple[xr.Dataset, dict[str, Any]]]:
    """Each learner's part of the cube, with the keywords that draw it."""
    for learner, look in _LOOKS.items():
        if learner in cube.learner:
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
    mean = line.excess_risk.to_numpy()
    bar = 2 * line.excess_risk_se.to_numpy()
    x = np.log10(line.n_samples.to_numpy())
    y = log10_or_nan(mean)
    limits = log10_or_nan([np.maximum(mean - bar, _BAR_FLOOR * mean), mean + bar])
    axes.errorbar(x, y, abs(limits - y), lw=1, **look)
    for flag, mark in _FLAG_LOOKS.items():
        if flag not in line:
            continue
        flagged = line[flag].to_numpy() == 0
        if flagged.any():
            axes.plot(x[flagged], y[flagged], ls="", color=style.FLAGGED, zorder=4, **mark)


def learner_samples(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Samples that trained learners need."""
    cell = best_bracketed(cubes["learners"])
    target = cell.pop("target_excess")
    cube = cubes["learners"].sel(target_excess=target)
    found = cube.log10_n_for_excess.notnull()
    varied = [axis for axis in AXIS_LABELS if found.sum(axis).max() >= _FEWEST_FOR_A_LINE]
    figure, (first, *others) = style.panels(1 + len(varied), columns=2)
    _draw_sample_sizes(first, cube.sel(cell))
    first.set(title=describe(cell, SYMBOLS), xlabel="samples")
    for axes, axis in zip(others, varied, strict=True):
        line = line_along(cube, axis, found.sum("learner"), axes)
        for own, look in _each_learner(line):
            need = own.log10_n_for_excess
            axes.errorbar(line[axis], need, _error_bars(own, cube.n_samples), **look)
        axes.set_ylabel("samples")
        label_as_powers(axes.yaxis)
    return style.Drawing(
        figure,
        f"The n at which each learner's mean excess risk falls to {target:g}. Above and below the "
        "learners are two sizes for finding the exact mean half of the time: what Yang and "
        "Honorio's Theorem 3.3 proves necessary, and what it really takes. Bars are 95% intervals, "
        "which stop at the ends of the grid of n. A size that the grid does not bracket is left "
        "out.",
    )


class _SampleSizeRow(NamedTuple):
    log10_n: float
    error_bars: Floats | None
    look: dict[str, Any]


def _draw_sample_sizes(axes: Axes, model: xr.Dataset) -> None:
    """Draw a row for each learner, between the theorem's sample size and the exact one."""

    def exact_row(log10_n: Any, label: str) -> _SampleSizeRow:
        look = {"color": style.PAPER, "marker": "P", "label": label}
        return _SampleSizeRow(float(log10_n), None, look)

    rows = [exact_row(log10_or_nan(model.n_excess_risk), "exact mean, Theorem 3.3")]
    for own, look in _each_learner(model):
        bars = _error_bars(own, model.n_samples)[:, None]
        rows.append(_SampleSizeRow(float(own.log10_n_for_excess), bars, look))
    rows.append(exact_row(model.log10_n_minimax, "exact mean, in fact"))
    for y, row in enumerate(rows):
        if np.isfinite(row.log10_n):
            axes.errorbar([row.log10_n], [y], xerr=row.error_bars, **row.look)
            text = quoted_power(row.log10_n, digits=2)
            point = (row.log10_n, y)
            axes.annotate(text, point, (0, 4), textcoords="offset points", ha="center", size=7)
    axes.set_yticks(range(len(rows)), [row.look["label"] for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.8)
    axes.margins(x=0.1)
    label_as_powers(axes.xaxis)


def _error_bars(own: xr.Dataset, n_samples: xr.DataArray) -> Floats:
    """Return how far the interval of the needed n reaches below it and above it."""
    low = own.log10_n_for_excess_ci_low.fillna(np.log10(n_samples[0].item()))
    high = own.log10_n_for_excess_ci_high.fillna(np.log10(n_samples[-1].item()))
    return abs(np.array([low, high]) - own.log10_n_for_excess.to_numpy())
