"""The exact mean KL divergence of a class of SciPy's normal distributions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from learnbounds.support.arrays import Floats


class _NormalMoments(NamedTuple):
    mean: Floats
    covariance: Floats


def normal_mean_kl(members: Sequence[Any]) -> float | None:
    """The mean of KL(g ‖ h) over all ordered pairs, or None unless all are normal and of full rank.

    The log-determinants cancel between (g, h) and (h, g). With P = Σ⁻¹, and a bar for the mean over
    the members, twice the result is

        tr(P̄·cov μ) + mean (μ − μ̄)ᵀP(μ − μ̄) + tr(P̄·Σ̄) − p,

    which takes one pass over the members. The last two terms are −tr cov(P, Σ), and are summed as
    differences from the first member, so that close members lose no digits.
    """
    first = _as_normal(members[0])
    if first is None:
        return None
    first_precision = np.linalg.inv(first.covariance)
    shifts = np.zeros((len(members), len(first.mean)))
    weighted_shifts = np.zeros_like(shifts)
    covariance_change = np.zeros(first.covariance.shape)
    precision_change = np.zeros(first.covariance.shape)
    joint_change = 0.0
    for index, member in enumerate(members):
        normal = _as_normal(member)
        if normal is None:
            return None
        precision = np.linalg.inv(normal.covariance)
        change = normal.covariance - first.covariance
        own_precision_change = -precision @ change @ first_precision
        covariance_change += change / len(members)
        precision_change += own_precision_change / len(members)
        joint_change += np.vdot(own_precision_change, change) / len(members)
        shifts[index] = normal.mean - first.mean
        weighted_shifts[index] = precision @ shifts[index]

    mean_precision = first_precision + precision_change
    center = shifts.mean(axis=0)
    centered = shifts - center
    as_truths = np.vdot(centered @ mean_precision, centered) / len(members)
    as_rivals = np.vdot(weighted_shifts, shifts - 2 * center) / len(members)
    as_rivals += center @ mean_precision @ center
    from_covariances = np.vdot(precision_change, covariance_change) - joint_change
    return float(as_truths + as_rivals + from_covariances) / 2


def _as_normal(member: Any) -> _NormalMoments | None:
    """Return the moments of a SciPy normal, or None. A subclass may be another distribution."""
    name = _scipy_name(member)
    if name == "multivariate_normal_frozen" and member.cov_object.rank == member.dim:
        return _NormalMoments(member.mean, np.asarray(member.cov, dtype=np.float64))
    if name == "matrix_normal_frozen":
        return _NormalMoments(member.mean.ravel(), np.kron(member.rowcov, member.colcov))
    if _scipy_name(getattr(member, "dist", None)) == "norm_gen":
        return _univariate(*member.args, **member.kwds)
    if name == "ShiftedScaledDistribution":  # Such as 2 * stats.Normal() + 1.
        name = _scipy_name(getattr(member, "_dist", None))
    if name in ("Normal", "StandardNormal"):
        return _univariate(member.mean(), member.standard_deviation())
    return None


def _scipy_name(thing: Any) -> str | None:
    """Return the name of the object's exact type if SciPy defines that type, or else None."""
    kind = type(thing)
    return kind.__name__ if kind.__module__.startswith("scipy.stats.") else None


def _univariate(loc: Any = 0, scale: Any = 1) -> _NormalMoments:
    return _NormalMoments(np.full(1, loc, dtype=float), np.full((1, 1), scale, dtype=float) ** 2)
