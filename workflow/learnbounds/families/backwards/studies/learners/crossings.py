"""The summary of the `learners` study: where each learning curve reaches a target."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from learnbounds.support.arrays import Floats, Ints

_UPPER_QUANTILE = 0.975
_CURVES = {"log10_n_for_excess": "excess_risk", "log10_n_for_bayes_excess": "bayes_excess_risk"}


class CrossingInterval(NamedTuple):
    """log₁₀ of the n at which a curve reaches a target, its standard error and its 95% limits."""

    log10_n: Floats
    error: Floats
    low: Floats
    high: Floats


class _Crossing(NamedTuple):
    log10_n: Floats
    error: Floats


# The cube's variable for each field of `CrossingInterval` ends in these.
_SUFFIXES = ("", "_se", "_ci_low", "_ci_high")


def needed_samples(cube: xr.Dataset) -> dict[str, xr.DataArray]:
    """For both excess risks: log₁₀ of the needed n, its standard error and its 95% limits."""
    results: dict[str, xr.DataArray] = {}
    for name, curve in _CURVES.items():
        inputs = xr.broadcast(
            np.log10(cube.n_samples),
            cube[curve],
            cube[f"{curve}_se"],
            cube.fits,
            cube.target_excess,
        )
        outputs = xr.apply_ufunc(
            crossing_with_limits,
            *inputs,
            input_core_dims=[["n_samples"]] * len(inputs),
            output_core_dims=[[]] * len(_SUFFIXES),
        )
        for suffix, values in zip(_SUFFIXES, outputs, strict=True):
            results[name + suffix] = values
    return results


def crossing_with_limits(
    log10_n: Floats, curve: Floats, error: Floats, fits: Floats, target: Floats
) -> CrossingInterval:
    """Along the last axis: where `curve` last falls to `target`, with its error and limits.

    The limits are where the curve's 95% band first and last reaches the target. That needs no
    independence between sample sizes, which share their samples.
    """
    half_width = stdtrit(fits - 1, _UPPER_QUANTILE) * error
    found = _crossing(log10_n, curve, error, target, last=True)
    low = _crossing(log10_n, curve - half_width, error, target, last=False).log10_n
    high = _crossing(log10_n, curve + half_width, error, target, last=True).log10_n
    # A band that dips under 0 is interpolated on another scale, and can pass the estimate.
    return CrossingInterval(
        found.log10_n,
        found.error,
        np.minimum(low, found.log10_n),
        np.maximum(high, found.log10_n),
    )


def _crossing(
    log10_n: Floats, curve: Floats, error: Floats, target: Floats, *, last: bool
) -> _Crossing:
    """Find where the curve first, or `last`, falls to the target, by interpolation.

    It is NaN unless two neighbouring sample sizes bracket it: nothing is extrapolated.
    """
    above = curve > target
    count = curve.shape[-1]
    last_above = count - 1 - above[..., ::-1].argmax(axis=-1)
    first_below = above.argmin(axis=-1)
    before = np.clip(last_above if last else first_below - 1, 0, count - 1)
    x0, x1 = _ends(log10_n, before)
    y0, y1 = _ends(curve, before)
    error0, error1 = _ends(error, before)
    level = target[..., 0]
    bracketed = (y0 > level) & (y1 <= level)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Curves are near powers of n, so interpolate their logs, unless one end is not positive.
        in_logs = y1 > 0
        drop = np.where(in_logs, np.log(y0 / y1), y0 - y1)
        share = np.where(in_logs, np.log(y0 / level), y0 - level) / drop
        from_start = (1 - share) * error0 / np.where(in_logs, y0, 1)
        from_end = share * error1 / np.where(in_logs, y1, 1)
        x = x0 + share * (x1 - x0)
        x_error = (from_start + from_end) / drop * (x1 - x0)
    return _Crossing(np.where(bracketed, x, np.nan), np.where(bracketed, x_error, np.nan))


def _ends(values: Floats, before: Ints) -> Floats:
    """Return the values at the index `before` and at the next one, along the last axis."""
    indices = np.minimum(before[..., None] + np.arange(2), values.shape[-1] - 1)
    return np.moveaxis(np.take_along_axis(values, indices, axis=-1), -1, 0)
