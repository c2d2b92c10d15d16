"""The Dataset that `class_bounds` returns: its curves, and where each crosses `level`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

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


# A Fano bound has no error if it stays 0 with a mean KL divergence this many errors lower.
_KL_ERRORS = 4


class _CrossingSize(NamedTuple):
    """The sample size at which a curve falls to a level, and its standard error."""

    size: float
    error: float


_NOT_BRACKETED = _CrossingSize(np.nan, np.nan)


def bounds_dataset(
    sizes: Floats,
    curves: Mapping[str, Floats],
    scalars: Mapping[str, float],
    arguments: Mapping[str, Any],
) -> xr.Dataset:
    """`curves` lie along `sizes`. `arguments` are those that were given, and become attributes."""
    level = arguments["level"]
    fano = _FanoBound(scalars["class_size"] / scalars["largest_neighborhood"], level)
    along_n, crossings = _fano_from_mean_kl(fano, sizes, scalars)
    along_n["information_fano_error"] = fano.error(curves["mutual_information"])
    along_n["information_fano_error_se"] = fano.standard_error(curves["mutual_information_se"])
    along_n |= curves

    never_above_level = {"information_fano": fano.nats_at_level <= 0, "le_cam": level >= 0.5}
    for curve in _CURVES:
        if curve == "fano" or f"{curve}_error" not in along_n:
            continue
        values = along_n[f"{curve}_error"]
        errors = along_n.get(f"{curve}_error_se", np.zeros_like(sizes))
        if never_above_level.get(curve):
            found = _CrossingSize(0, 0)
        elif curve == "worst":
            found = _sufficient_size(sizes, values, errors, level)
        else:
            found = _crossing(sizes, values, errors, level)
        crossings[f"n_{curve}"] = float(found.size)
        crossings[f"n_{curve}_se"] = float(found.error)

    bounds = xr.Dataset(
        {name: ("n_samples", values) for name, values in along_n.items()},
        {"n_samples": ("n_samples", sizes, {"long_name": "sample size"})},
        arguments,
    ).assign({**scalars, **crossings})
    long_names = _long_names(is_approximate="radius" in arguments or "excess" in arguments)
    for name, variable in bounds.items():
        as_error = f"standard error of {str(name).removesuffix('_se')}"
        variable.attrs["long_name"] = long_names.get(str(name), as_error)
    return bounds


class _FanoBound:
    """Fano's bound as a function of the information. `size_ratio` is |G|/N_max."""

    def __init__(self, size_ratio: float, level: float) -> None:
        self._log_ratio = np.log(size_ratio)
        # The information at which the bound equals `level`.
        self.nats_at_level = (1 - level) * self._log_ratio - np.log(2)

    def error(self, information: Floats) -> Floats:
        if self._log_ratio == 0:  # One answer serves every truth.
            return np.zeros(len(information))
        return fano_inequality(np.maximum(information, 0), self._log_ratio)

    def standard_error(self, information_error: Floats) -> Floats:
        if self._log_ratio == 0:
            return np.zeros(len(information_error))
        return information_error / self._log_ratio


def _fano_from_mean_kl(
    fano: _FanoBound, sizes: Floats, scalars: Mapping[str, float]
) -> tuple[dict[str, Floats], dict[str, float]]:
    """Return `fano_error` and `n_fano`, each with its standard error if `mean_kl` has one."""
    mean_kl = np.float64(scalars["mean_kl"])
    kl_error = scalars.get("mean_kl_se")
    # Infinite information gives the right bound, 0, and none gives the right size, ∞.
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        size = fano.nats_at_level / mean_kl if fano.nats_at_level > 0 else 0.0
        along_n = {"fano_error": fano.error(sizes * mean_kl)}
        crossings = {"n_fano": size}
        if kl_error is not None:
            highest_bound = fano.error(sizes * (mean_kl - _KL_ERRORS * kl_error))
            along_n["fano_error_se"] = np.minimum(
                fano.standard_error(sizes * kl_error), highest_bound / _KL_ERRORS
            )
            crossings["n_fano_se"] = size * kl_error / mean_kl if size else 0.0
    return along_n, crossings


def _long_names(is_approximate: bool) -> dict[str, str]:
    """Describe each variable. Only in approximate recovery can an answer outside the class help."""
    names = dict(_OTHERS)
    for curve, described in _CURVES.items():
        limit = ""
        if is_approximate and curve in _LOWER_BOUNDS:
            limit = ", for answers that are members"
        names[f"{curve}_error"] = described + limit
        names[f"n_{curve}"] = f"sample size at which {curve}_error falls to level{limit}"
    return names


def _crossing(sizes: Floats, values: Floats, errors: Floats, level: float) -> _CrossingSize:
    """Find where a curve last falls to `level`. It is NaN unless `sizes` bracket it.

    It is interpolated in √n. The error includes half the gap between doing so in n and in log n.
    """
    above = np.flatnonzero(values > level)
    if not above.size or above[-1] == len(sizes) - 1:
        return _NOT_BRACKETED
    bracket = slice(above[-1], above[-1] + 2)
    low, high = sizes[bracket]
    before, after = values[bracket]
    share = (before - level) / (before - after)
    span = np.sqrt(high) - np.sqrt(low)
    root = np.sqrt(low) + share * span
    sampling_error = 2 * root * span * (errors[bracket] @ [1 - share, share]) / (before - after)
    in_n = low + share * (high - low)
    in_log_n = low ** (1 - share) * high**share
    return _CrossingSize(root**2, np.hypot(sampling_error, (in_n - in_log_n) / 2))


def _sufficient_size(sizes: Floats, values: Floats, errors: Floats, level: float) -> _CrossingSize:
    """Find the crossing of an upper bound, with errors that reach the crossing of its upper limit.

    A curve that flattens just under `level` may truly cross far later, which the slope at the
    crossing does not show. If the upper limit never crosses, no size is known to suffice.
    """
    size, error = _crossing(sizes, values, errors, level)
    latest = _crossing(sizes, values + COVERED_ERRORS * errors, errors, level).size
    if np.isnan(size) or np.isnan(latest):
        return _NOT_BRACKETED
    return _CrossingSize(size, max(error, (latest - size) / COVERED_ERRORS))
