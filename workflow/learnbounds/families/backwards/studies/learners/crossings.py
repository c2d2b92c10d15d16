"""The summary of the `learners` study: where each learning curve reaches a target."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from learnbounds.support.arrays import Floats, Ints

_UPPER_QUANTILE = 0.975
_CURVES = {"log10_n_for_excess": "excess_risk", "log10_n_for_bayes_excess": "bayes_excess_risk"}


class _Crossing(NamedTuple):
    log10_n: Floats
    error: Floats


def needed_samples(cube: xr.Dataset) -> dict[str, xr.DataArray]:
    """For both excess risks: log₁₀ of the needed n, its standard error and its 95% limits."""
    results: dict[str, xr.DataArray] = {}
    for name, curve in _CURVES.items():
        inputs = [np.log10(cube.n_samples), cube[curve], cube[f"{curve}_se"], cube.fits]
        parts = xr.apply_ufunc(
            crossing_with_limits,
            *xr.broadcast(*inputs, cube.target_excess),
            input_core_dims=[["n_samples"]] * 5,
            output_core_dims=[[]] * 4,
        )
        names = (f"{name}{end}" for end in ("", "_se", "_ci_low", "_ci_high"))
        results |= dict(zip(names, parts, strict=True))
    return results


def crossing_with_limits(
    log10_n: Floats, curve: Floats, error: Floats, fits: Floats, target: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Along the last axis: where `curve` last falls to `target`, with its error and limits.

    The limits are where the curve's 95% band first and last reaches the target. That needs no
    independence between sample sizes, which share their samples.
    """
    reach = stdtrit(fits - 1, _UPPER_QUANTILE) * error
    found = _crossing(log10_n, curve, error, target, last=True)
    low = _crossing(log10_n, curve - reach, error, target, last=False).log10_n
    high = _crossing(log10_n, curve + reach, error, target, last=True).log10_n
    # A band that dips under 0 is interpolated on another scale, and can pass the estimate.
    return (
        found.log10_n,
        found.error,
        np.minimum(low, found.log10_n),
        np.maximum(high, found.log10_n),
    )


def _crossing(
    log10_n: Floats, curve: Floats, error: Floats, target: Floats, *, last: bool
) -> _Crossing:
    """NaN unless two neighbouring sample sizes bracket it: nothing is extrapolated."""
    above, count = curve > target, curve.shape[-1]
    before = count - 1 - above[..., ::-1].argmax(axis=-1) if last else above.argmin(axis=-1) - 1
    before = np.clip(before, 0, count - 1)
    (x0, x1), (y0, y1), (e0, e1) = (_ends(values, before) for values in (log10_n, curve, error))
    level = target[..., 0]
    bracketed = (y0 > level) & (y1 <= level)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Curves are near powers of n, so interpolate their logs, unless one end is not positive.
        logs = y1 > 0
        drop = np.where(logs, np.log(y0 / y1), y0 - y1)
        share = np.where(logs, np.log(y0 / level), y0 - level) / drop
        spread = (1 - share) * e0 / np.where(logs, y0, 1) + share * e1 / np.where(logs, y1, 1)
        crossing = x0 + share * (x1 - x0), spread / drop * (x1 - x0)
    return _Crossing(*(np.where(bracketed, values, np.nan) for values in crossing))


def _ends(values: Floats, before: Ints) -> Floats:
    indices = np.minimum(before[..., None] + np.arange(2), values.shape[-1] - 1)
    return np.moveaxis(np.take_along_axis(values, indices, axis=-1), -1, 0)
