"""The figures of the `posterior` study."""

import math
from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from learnbounds.families.pcbm.common.plots import draw_models
from learnbounds.plots import style
from learnbounds.plots.estimates import draw_estimates, flag_cells, flag_far_from_limit


def posterior_generalization(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Measured generalization error."""
    return draw_models(
        cubes["posterior"],
        _draw_generalization,
        "n·Gₙ (nats)",
        "The generalization error $G_n$ of the posterior predictive (eq. 5), times $n$, and the "
        r"steadier estimate $n(G_n + \text{WAIC} - S_n)/2$. Both tend to $\lambda$. Theorem 4.2 "
        "bounds only that limit, so a point at small $n$ may lie above it.",
    )


def _draw_generalization(axes: Axes, model: xr.Dataset) -> None:
    n = model.n_samples
    x = np.log10(n.to_numpy())
    exact = model.rlct_exact.item()
    upper = model.rlct_upper.item()
    axes.axhline(exact, color=style.EXACT, label="exact λ")
    axes.axhline(upper, color=style.PAPER, linestyle="--", label="bound of Theorem 4.2")
    scaled = n * model.generalization_error
    scaled_se = n * model.generalization_error_se
    draw_estimates(axes, x, scaled, scaled_se, model.converged, label="measured n·Gₙ")
    waic = {"color": style.TIGHT, "marker": "s", "fillstyle": "none", "label": "λ from WAIC"}
    draw_estimates(axes, x, model.rlct_waic, model.rlct_waic_se, model.converged, **waic)
    # Leave room on both sides, so that a gap of a few percent looks small.
    axes.update_datalim([(x[0], 0.75 * exact), (x[0], 1.08 * upper)])
    axes.autoscale_view()
    flag_cells(axes, x, scaled, model)
    flag_far_from_limit(axes, x, model.rlct_waic.where(model.converged == 1), model.near_limit)


def posterior_free_energy(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Measured free energy."""
    return draw_models(
        cubes["posterior"],
        _draw_free_energy,
        "Fₙ − nSₙ (nats)",
        r"The slope of $F_n - nS_n$ in $\log n$ tends to $\lambda$, and eq. 36 bounds it. Both "
        "lines take the constant that puts the exact one through the last converged point. The "
        "measured slope is from the middle converged point to the last, ± one standard error; "
        r"where $m = 2$ it falls short by $1/\log n$ or more.",
    )


def _draw_free_energy(axes: Axes, model: xr.Dataset) -> None:
    exact = model.rlct_exact.item()
    x = np.log10(model.n_samples.to_numpy())
    converged_points = model.isel(n_samples=(model.converged == 1).to_numpy())
    offsets = (converged_points.free_energy - exact * np.log(converged_points.n_samples)).to_numpy()
    constant = offsets[-1] if len(offsets) else 0
    ends = np.array([x[0], x[-1]] if len(x) > 1 else [max(x[0] - 0.5, 0), x[0] + 0.5])
    exact_line = constant + exact * ends * math.log(10)
    bound_line = constant + model.rlct_upper.item() * ends * math.log(10)
    axes.plot(ends, exact_line, "-", color=style.EXACT, label="slope of the exact λ")
    axes.plot(ends, bound_line, "--", color=style.PAPER, label="slope of the bound, eq. 36")
    draw_estimates(
        axes, x, model.free_energy, model.free_energy_se, model.converged, label="measured"
    )
    flag_cells(axes, x, model.free_energy, model)
    multiplicity = ", m = 2" if model.multiplicity == 2 else ""
    note = f"λ = {exact:g}{multiplicity}{_measured_slope(converged_points)}"
    axes.text(0.04, 0.96, note, transform=axes.transAxes, verticalalignment="top")


def _measured_slope(converged_points: xr.Dataset) -> str:
    """A line of text with the slope from the middle point to the last, if there are two."""
    count = converged_points.sizes["n_samples"]
    if count < 2:
        return ""
    pair = converged_points.isel(n_samples=[(count - 1) // 2, -1])
    distance = np.diff(np.log(pair.n_samples)).item()
    slope = np.diff(pair.free_energy).item() / distance
    error = math.hypot(*pair.free_energy_se.to_numpy()) / distance
    return f"\nmeasured slope {slope:z.2f} ± {error:.2f}".replace("-", "−")
