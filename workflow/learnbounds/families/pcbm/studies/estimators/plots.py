"""The generalization error of point estimates against n, beside that of Bayes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from learnbounds.engine.declaration.parts import on_request
from learnbounds.families.pcbm.common.plots import draw_models
from learnbounds.plots import style
from learnbounds.plots.estimates import draw_estimates, flag_cells
from learnbounds.plots.marks import label_as_powers, log10_or_nan

_LOOKS: dict[str, dict[str, Any]] = {
    "maximum_likelihood": {"color": style.SIMULATED, "marker": "o", "label": "maximum likelihood"},
    "sequential": {"color": style.BASELINE, "marker": "s", "label": "sequential"},
    "sgd": {"color": style.TIGHT, "marker": "^", "label": "SGD from a small start"},
}
_FORMULA: dict[str, Any] = {"color": style.MUTED, "linestyle": "--"}
# Near n = N the mean of Gₙ is infinite, so the scaled figure stops at this times its limit.
_CEILING = 3
# SGD that never leaves a true 0 has next to no error, which would flatten the other figure.
_FLOOR = 100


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


def _curves(model: xr.Dataset) -> Iterator[tuple[Any, xr.Dataset, dict[str, Any]]]:
    """Each estimator's places along log₁₀ n, set a little apart, with its values and its look."""
    x, names = np.log10(model.n_samples.to_numpy()), model.estimator.values.tolist()
    gap = 0.02 * max(np.ptp(x), 1)
    for index, name in enumerate(names):
        yield x + gap * (index - (len(names) - 1) / 2), model.sel(estimator=name), _LOOKS[name]


def _draw_errors(axes: Axes, model: xr.Dataset) -> None:
    x = np.log10(model.n_samples.to_numpy())
    ends = x[[0, -1]] + np.array([-0.2, 0.2])
    if model.rlct_exact == 0:
        axes.set_xlim(*ends)
        axes.text(0.5, 0.5, "Gₙ is 0", ha="center", transform=axes.transAxes)
    axes.plot(ends, log10_or_nan(model.rlct_exact) - ends, color=style.EXACT, label="Bayes, λ/n")
    limit = log10_or_nan(model.ml_coefficient) - ends
    axes.plot(ends, limit, label="formula for maximum likelihood", **_FORMULA)
    curves = [(at, log10_or_nan(c.generalization_error), c, look) for at, c, look in _curves(model)]
    for x, y, curve, look in curves:
        error = curve.generalization_error_se / curve.generalization_error / np.log(10)
        in_view = (
            curve.generalization_error >= model.rlct_exact / model.n_samples[-1].item() / _FLOOR
        )
        draw_estimates(axes, x, y, error, curve.converged.where(in_view), fillstyle="none", **look)
    for x, y, curve, _ in curves:
        flag_cells(axes, x, y, curve)
    label_as_powers(axes.yaxis)


def _draw_coefficients(axes: Axes, model: xr.Dataset) -> None:
    n, exact, limit = model.n_samples, model.rlct_exact.item(), model.ml_coefficient.item()
    axes.axhline(exact, color=style.EXACT, label="Bayes, λ")
    axes.axhline(limit, label="formula for maximum likelihood", **_FORMULA)
    for x, curve, look in _curves(model):
        y, error = n * curve.generalization_error, n * curve.generalization_error_se
        in_view = (y <= _CEILING * limit) | (curve.near_limit == 1)
        draw_estimates(axes, x, y, error, curve.converged.where(in_view), **look)
        axes.update_datalim([(x[0], 0), (x[-1], 1.1 * limit)])
    axes.autoscale_view()
    for x, curve, _ in _curves(model):
        flag_cells(axes, x, n * curve.generalization_error, curve)
