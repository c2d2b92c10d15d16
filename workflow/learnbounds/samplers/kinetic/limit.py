"""Extrapolates estimates that are a decade of nβ apart to their limit.

The curve nears λ like a power of nβ, so each decade's rise is a fixed ratio of the one before. The
power is −1/6 for five linear layers, which is too slow to wait for. For a given ratio the limit is
the intercept of a linear fit. Many ratios are tried, and their limits are averaged by likelihood.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from learnbounds.samplers.kinetic.outcome import LlcEstimate, LlcOutcome
from learnbounds.samplers.kinetic.thresholds import LIMIT
from learnbounds.support.arrays import Floats


class _PowerLawFit(NamedTuple):
    """The limit for one ratio, the variance of that limit, and the fit's χ²."""

    limit: float
    variance: float
    misfit: float


def extrapolate(points: Sequence[LlcEstimate]) -> LlcEstimate:
    """Return the limit of a curve, flagged if its last points do not follow a power law."""
    points = points[-LIMIT.max_points :]
    *_, previous, last = points
    whitening, values = _whitened(points)
    ratios = np.linspace(LIMIT.min_ratio, LIMIT.max_ratio, LIMIT.ratios)
    fits = [_fit(ratio, whitening, values) for ratio in ratios]
    limits = np.array([fit.limit for fit in fits])
    variances = np.array([fit.variance for fit in fits])
    misfits = np.array([fit.misfit for fit in fits])

    likelihoods = np.exp((misfits.min() - misfits) / 2)
    limit = float(np.average(limits, weights=likelihoods))
    variance = np.average(variances + (limits - limit) ** 2, weights=likelihoods)
    variance *= max(1, misfits.min() / LIMIT.expected_misfit)
    remainder_error = LIMIT.remainder_error * (limit - last.llc)
    estimate = LlcEstimate(limit, math.sqrt(variance + remainder_error**2), last.scale)
    if _falls(previous, last) or misfits.min() > LIMIT.max_misfit:
        return estimate.flagged(LlcOutcome.NOT_FLAT)
    return estimate


def _whitened(points: Sequence[LlcEstimate]) -> tuple[Floats, Floats]:
    """Return the matrix that makes the points' errors independent, and the points times it.

    The faster rise of the first decades is taken out of the points, and counts as an error too.
    """
    first, *_, last = points
    values = np.array([point.llc for point in points])
    errors = np.hypot([point.se for point in points], LIMIT.law_error * (last.llc - values))
    decades = np.arange(len(points))
    early_rise = LIMIT.early_rise * (last.llc - first.llc) * LIMIT.early_ratio**decades
    variances = errors**2 + (LIMIT.min_error * last.scale) ** 2
    covariance = np.diag(variances) + np.outer(early_rise, early_rise)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    return whitening, whitening @ (values + early_rise)


def _fit(ratio: float, whitening: Floats, values: Floats) -> _PowerLawFit:
    """Fit limit + rise·ratio^decade by least squares."""
    decades = np.arange(len(values))
    design = whitening @ np.stack([np.ones(len(values)), ratio**decades], axis=1)
    solver = np.linalg.pinv(design)
    coefficients = solver @ values
    limit, _ = coefficients
    limit_solver, _ = solver
    misfit = ((design @ coefficients - values) ** 2).sum()
    return _PowerLawFit(limit, limit_solver @ limit_solver, misfit)


def _falls(previous: LlcEstimate, last: LlcEstimate) -> bool:
    allowed = max(LIMIT.fall * last.scale, LIMIT.fall_errors * math.hypot(last.se, previous.se))
    return previous.llc - last.llc > allowed
