"""Estimates the time of rows from stored rows' times, for a study that declares no `seconds`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.axes.keys import REPLICATE
from learnbounds.engine.axes.nones import is_none
from learnbounds.engine.declaration.costs import SMALLEST_COST
from learnbounds.support.arrays import Floats

# The ridge penalty, which shrinks the exponents of a power law that only a few timings support.
_RIDGE_PENALTY = 0.05
# The largest exponent of any axis, and the largest log of the factor between an estimate and a
# typical time. They keep an estimate from a few timings within reason.
_MAX_EXPONENT = 4
_MAX_LOG_FACTOR = 12
# Only so many values of a text axis get a factor of their own, which keeps the fit small.
_MAX_LEVELS = 8


class _Feature(NamedTuple):
    """A regressor, with its values in the rows that were timed and in those to be estimated."""

    timed: NDArray[Any]
    wanted: NDArray[Any]


def fitted_seconds(timed: CellTable, seconds: Floats, rows: CellTable) -> Floats:
    """Estimate the time of each of `rows`, by a power law in the axes that fits the `timed` rows.

    The fit is a ridge regression of the log of the time.
    """
    # A feature of zeros keeps the matrices from being empty when there is no axis.
    features = [_Feature(np.zeros(len(seconds)), np.zeros(len(rows[REPLICATE])))]
    for axis in timed:
        if axis in rows and axis != REPLICATE:
            features += _features_of(timed[axis], rows[axis])

    timed_features = [feature.timed for feature in features]
    centres = np.mean(timed_features, axis=1)
    design = np.transpose(timed_features) - centres
    logs = np.log(seconds.clip(min=SMALLEST_COST))
    gram = design.T @ design + _RIDGE_PENALTY * np.eye(len(features))
    slopes = np.linalg.solve(gram, design.T @ (logs - logs.mean()))
    slopes = slopes.clip(-_MAX_EXPONENT, _MAX_EXPONENT)

    # This scale makes the estimates of the timed rows add up to the time that they took.
    scale = np.exp(logs).sum() / np.exp(design @ slopes).sum()
    log_factor = sum(
        slope * (feature.wanted - centre)
        for slope, feature, centre in zip(slopes, features, centres, strict=True)
    )
    estimate: Floats = scale * np.exp(np.clip(log_factor, -_MAX_LOG_FACTOR, _MAX_LOG_FACTOR))
    return estimate


def _features_of(timed: NDArray[Any], wanted: NDArray[Any]) -> Iterator[_Feature]:
    """The log of a number, or an indicator for each text, and an indicator for None."""
    if object in (timed.dtype, wanted.dtype):
        yield _Feature(is_none(timed), is_none(wanted))
        both = [*timed.tolist(), *wanted.tolist()]
        blank = "" if any(isinstance(value, str) for value in both) else 0
        filled = np.array([blank if value is None else value for value in both])
        timed, wanted = np.split(filled, [len(timed)])
    if timed.dtype.kind == "U":
        for level in np.unique(timed)[:_MAX_LEVELS]:
            yield _Feature(timed == level, wanted == level)
    else:
        yield _Feature(_log_size(timed), _log_size(wanted))


def _log_size(values: NDArray[Any]) -> Floats:
    logs: Floats = np.log1p(np.abs(values.astype(np.float64)))
    return logs
