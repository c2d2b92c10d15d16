"""What the two studies share: their results, their figure, and how loose Fano's bound is."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

import learnbounds as lb

# Each curve's label, colour and line.
CURVES = {
    "fano_error": ("Fano's bound", "#D55E00", "-"),
    "information_fano_error": ("Fano's, with the true information", "#D55E00", "--"),
    "le_cam_error": ("Le Cam's bound", "#009E73", "-"),
    "revealed_error": ("bound from revealing the layers", "#CC79A7", "-"),
    "any_answer_error": ("bound for answers outside the class", "#E69F00", "-"),
    "bayes_error": ("minimax error, from below", "#000000", "-"),
    "worst_error": ("minimax error, from above", "#0072B2", ":"),
}


def results(members, n_samples: int, trials: int, rng, **options) -> dict[str, float]:
    """Each error of `class_bounds` at one n, with its standard error."""
    bounds = lb.class_bounds(
        members, n_samples, trials=trials, seed=int(rng.integers(2**63)), progress=False, **options
    )
    return {name: values.item() for name, values in bounds.items() if "_error" in str(name)}


def draw(axes: Axes, line: xr.Dataset) -> None:
    for name, (label, color, dashes) in CURVES.items():
        if name in line:
            bars = 2 * line[f"{name}_se"] if f"{name}_se" in line else None
            axes.errorbar(line.n_samples, line[name], bars, color=color, ls=dashes, label=label)
    axes.axhline(0.5, color="grey", linewidth=0.6)
    axes.set(xscale="log", xlabel="sample size n", ylabel="chance of failure", ylim=(0, 1))


def half_way(errors: xr.DataArray) -> float:
    """The n at which a curve falls to one half, or NaN if the sweep does not bracket it."""
    roots = np.sqrt(errors.n_samples)
    return float(np.interp(-0.5, -errors, roots, left=np.nan, right=np.nan) ** 2)


def looseness(line: xr.Dataset) -> str:
    truth = half_way(line.bayes_error)
    fano = half_way(line.fano_error)
    if np.isnan(truth):
        return "the error does not cross one half at these sizes."
    bound = f"is below it from n = {line.n_samples[0].item():g}"
    if fano > 0:
        bound = f"at {fano:.1f}, {truth / fano:.0f} times sooner"
    return f"the error falls to one half at n = {truth:,.0f}, and Fano's bound {bound}."
