"""The Dataset that `class_bounds` returns: its curves, and where each crosses `level`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from learnbounds.bounds.worst import COVERED_ERRORS
from learnbounds.families.backwards.theory.inequalities import fano_inequality
from learnbounds.support.arrays import Floats

# These hold for rules that answer with a member.
_LOWER_BOUNDS = {
    "fano": "Fano bound, from the mean pairwise KL divergence",
    "information_fano": "Fano bound, from the simulated mutual information",
    "le_cam": "Le Cam's two-point bound",
    "bayes": "failure rate of the Bayes rule, a lower bound on the minimax error",
}
_CURVES = _LOWER_BOUNDS | {
    "any_answer": "lower bound for every estimator, if the distance is a metric on its answers",
    "worst": "failure rate of the Bayes rule at its worst truth, an upper bound",
}
_OTHERS = {
    "mutual_information": "mutual information of the truth and the data, in nats",
    "worst_member": "index of the truth at which worst_error was measured",
    "mean_kl": "mean KL divergence over all ordered pairs of members, one sample",
    "class_size": "number of members",
    "largest_neighborhood": "most truths that one answer serves, N_max",
}


def bounds_dataset(
    sizes: Floats,
    curves: Mapping[str, Floats],
    scalars: Mapping[str, float],
    arguments: Mapping[str, Any],
) -> xr.Dataset:
    """`curves` lie along `sizes`. `arguments` are those that were given, and become attributes."""
    level = arguments["level"]
    log_ratio = np.log(scalars["class_size"] / scalars["largest_neighborhood"])

    def fano(information: Floats) -> Floats:
        return fano_inequality(np.maximum(information, 0), log_ratio) if log_ratio else 0 * sizes

    mean_kl, kl_error = np.float64(scalars["mean_kl"]), scalars.get("mean_kl_se")
    spare_nats = (1 - level) * log_ratio - np.log(2)
    # Infinite information gives the right bound, 0, and none gives the right size, ∞.
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        along_n = {"fano_error": fano(sizes * mean_kl)}
        needs = {"n_fano": spare_nats / mean_kl if spare_nats > 0 else 0.0}
        if kl_error is not None:
            # A bound that is 0 by many errors is not in doubt.
            doubt = fano(sizes * (mean_kl - 4 * kl_error)) / 4
            along_n["fano_error_se"] = np.minimum(sizes * kl_error / (log_ratio or np.inf), doubt)
            needs["n_fano_se"] = needs["n_fano"] and needs["n_fano"] * kl_error / mean_kl
    along_n |= {
        "information_fano_error": fano(curves["mutual_information"]),
        "information_fano_error_se": curves["mutual_information_se"] / (log_ratio or np.inf),
        **curves,
    }
    never_above = {"information_fano": spare_nats <= 0, "le_cam": level >= 0.5}
    for curve in (name for name in _CURVES if name != "fano" and f"{name}_error" in along_n):
        values, errors = along_n[f"{curve}_error"], along_n.get(f"{curve}_error_se", 0 * sizes)
        crossing = _sufficient_size if curve == "worst" else _crossing
        found = (0, 0) if never_above.get(curve) else crossing(sizes, values, errors, level)
        needs[f"n_{curve}"], needs[f"n_{curve}_se"] = map(float, found)

    bounds = xr.Dataset(
        {name: ("n_samples", values) for name, values in along_n.items()},
        {"n_samples": ("n_samples", sizes, {"long_name": "sample size"})},
        arguments,
    ).assign({**scalars, **needs})
    long_names = _long_names(near_will_do="radius" in arguments or "excess" in arguments)
    for name, variable in bounds.items():
        described = long_names.get(str(name))
        variable.attrs["long_name"] = described or f"standard error of {str(name)[:-3]}"
    return bounds


def _long_names(near_will_do: bool) -> dict[str, str]:
    """Where only the truth will do, an answer outside the class is never any use."""
    names = dict(_OTHERS)
    for curve, described in _CURVES.items():
        limit = ", for answers that are members" if near_will_do and curve in _LOWER_BOUNDS else ""
        names[f"{curve}_error"] = described + limit
        names[f"n_{curve}"] = f"sample size at which {curve}_error falls to level{limit}"
    return names


def _crossing(sizes: Floats, values: Floats, errors: Floats, level: float) -> tuple[float, float]:
    """Where a curve last falls to `level`, and the error of that; NaN unless it is bracketed.

    It is interpolated in √n. The error includes half the gap between doing so in n and in log n.
    """
    (above,) = np.nonzero(values > level)
    if not above.size or above[-1] == len(sizes) - 1:
        return np.nan, np.nan
    (low, high), (before, after), ends = (a[above[-1] :][:2] for a in (sizes, values, errors))
    share, span = (before - level) / (before - after), np.sqrt(high) - np.sqrt(low)
    root = np.sqrt(low) + share * span
    sampling = 2 * root * span * (ends @ [1 - share, share]) / (before - after)
    gap = low + share * (high - low) - low ** (1 - share) * high**share
    return root**2, np.hypot(sampling, gap / 2)


def _sufficient_size(
    sizes: Floats, values: Floats, errors: Floats, level: float
) -> tuple[float, float]:
    """The crossing of an upper bound, whose errors reach the crossing of its upper limit.

    A curve that flattens just under `level` may truly cross far later, which the slope at the
    crossing does not show. If the upper limit never crosses, no size is known to suffice.
    """
    size, error = _crossing(sizes, values, errors, level)
    latest, _ = _crossing(sizes, values + COVERED_ERRORS * errors, errors, level)
    if np.isnan(size) or np.isnan(latest):
        return np.nan, np.nan
    return size, max(error, (latest - size) / COVERED_ERRORS)
