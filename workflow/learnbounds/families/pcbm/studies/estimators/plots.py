"""The generalization error of point estimates against n, beside that of Bayes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from learnbounds.engine.declaration.parts import on_request
from learnbounds.families.pcbm.common.plots import draw_models
from learnbounds.plots import style
from learnbounds.plots.estimates import draw_estimates, flag_cells
from learnbounds.plots.marks import label_as_powers, log10_or_nan
from learnbounds.support.arrays import Floats

_LOOKS: dict[str, dict[str, Any]] = {
    "maximum_likelihood": {"color": style.SIMULATED, "marker": "o", "label": "maximum likelihood"},
    "sequential": {"color": style.BASELINE, "marker": "s", "label": "sequential"},
    "sgd": {"color": style.TIGHT, "marker": "^", "label": "SGD from a small start"},
}
_FORMULA: dict[str, Any] = {"color": style.MUTED, "linestyle": "--"}
# Near n = N the mean of Gₙ is infinite, so the scaled figure stops at this multiple of its limit.
_CEILING = 3
# SGD that never leaves a true 0 has next to no error, which would flatten the other figure. So that
# figure stops this many times below the least error of Bayes.
_FLOOR = 100
# The estimators' points are set apart by this share of the x axis, so that they hide no others.
_GAP_SHARE = 0.02


def estimator_coefficients(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Point estimates against Bayes."""
    caption = (
        "The generalization error $G_n$ of each estimate, times $n$, beside the limits for Bayes "
        f"and for maximum likelihood. Far from the limit, points above {_CEILING} times the latter "
        "are left out."
    )
    cube = cubes["estimators"]
    return draw_models(cube, _draw_coefficients, "n·Gₙ (nats)", caption)


@on_request
def estimator_errors(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Generalization error of point estimates, beside λ/n."""
    caption = (
        r"The generalization error $G_n$ of each estimate, beside Bayes's $\lambda/n$. Points over "
        f"{_FLOOR} times below the end of that line are left out."
    )
    return draw_models(cubes["estimators"], _draw_errors, "Gₙ (nats)", caption)


class _EstimatorSeries(NamedTuple):
    """One estimator's cells of a model, with their places along log₁₀ n and their look."""

    x: Floats
    cells: xr.Dataset
    look: dict[str, Any]


def _series(model: xr.Dataset) -> list[_EstimatorSeries]:
    x = np.log10(model.n_samples.to_numpy())
    names = model.estimator.values.tolist()
    gap = _GAP_SHARE * max(np.ptp(x), 1)
    middle = (len(names) - 1) / 2
    return [
        _EstimatorSeries(x + gap * (index - middle), model.sel(estimator=name), _LOOKS[name])
        for index, name in enumerate(names)
    ]


def _draw_errors(axes: Axes, model: xr.Dataset) -> None:
    """Draw log₁₀ Gₙ against log₁₀ n."""
    log_n = np.log10(model.n_samples.to_numpy())
    ends = np.array([log_n[0] - 0.2, log_n[-1] + 0.2])
    if model.rlct_exact == 0:
        axes.set_xlim(*ends)
        axes.text(0.5, 0.5, "Gₙ is 0", ha="center", transform=axes.transAxes)
    axes.plot(ends, log10_or_nan(model.rlct_exact) - ends, color=style.EXACT, label="Bayes, λ/n")
    limit = log10_or_nan(model.ml_coefficient) - ends
    axes.plot(ends, limit, label="formula for maximum likelihood", **_FORMULA)

    least_shown = model.rlct_exact / model.n_samples[-1].item() / _FLOOR
    for x, cells, look in _series(model):
        y = log10_or_nan(cells.generalization_error)
        error = cells.generalization_error_se / cells.generalization_error / np.log(10)
        in_view = cells.generalization_error >= least_shown
        draw_estimates(axes, x, y, error, cells.converged.where(in_view), fillstyle="none", **look)
    for x, cells, _ in _series(model):
        flag_cells(axes, x, log10_or_nan(cells.generalization_error), cells)
    label_as_powers(axes.yaxis)


def _draw_coefficients(axes: Axes, model: xr.Dataset) -> None:
    """Draw n·Gₙ against log₁₀ n."""
    n = model.n_samples
    limit = model.ml_coefficient.item()
    axes.axhline(model.rlct_exact.item(), color=style.EXACT, label="Bayes, λ")
    axes.axhline(limit, label="formula for maximum likelihood", **_FORMULA)
    for x, cells, look in _series(model):
        y = n * cells.generalization_error
        error = n * cells.generalization_error_se
        in_view = (y <= _CEILING * limit) | (cells.near_limit == 1)
        draw_estimates(axes, x, y, error, cells.converged.where(in_view), **look)
        axes.update_datalim([(x[0], 0), (x[-1], 1.1 * limit)])
    axes.autoscale_view()
    for x, cells, _ in _series(model):
        flag_cells(axes, x, n * cells.generalization_error, cells)
