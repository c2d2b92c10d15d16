"""Faults of a user's model that the sampler would miss, or would take for something else."""

import math
from dataclasses import replace

import numpy as np

from learnbounds.samplers.general.conditioning import show_point
from learnbounds.samplers.general.measuring import Measurement
from learnbounds.samplers.general.target import Particles, Residuals
from learnbounds.samplers.general.verdict import Outcome, tolerance
from learnbounds.support.arrays import Floats

_SAMPLE = 16
_FLAT_SHARE = 0.25
# A jump in the slopes is a kink if it keeps half its size over the last few of so many halvings of
# its interval, and is more than rounding.
_HALVINGS, _LAST_FEW, _LEAST_JUMP = 24, 6, 1e-6
# Errors of float32's size count in the energy only past these t.
_BEFORE_FLOAT32 = (1e7, 1e10)


def name_kink_or_flat_region(result: Measurement, model: Residuals) -> Measurement:
    """`result`, with a better reason if it has failed where the model is not analytic."""
    if result.converged or result.weights is None:
        return result
    sample = Particles(model, result.weights).sample(_SAMPLE)
    flat = ~sample.slopes.any(axis=(1, 2))
    if flat.mean() > _FLAT_SHARE:
        norm = sample.norms()[flat].min()
        fault = f"the residuals have a flat region around w = {show_point(sample.weights[flat][0])}"
        fault += f", where ‖r‖ is {norm:.2g}" if norm else ", where they are 0 and so λ is 0"
    elif (kink := _kink(sample)) is not None:
        fault = f"the residuals have a kink at w = {show_point(kink)}"
        fault += "" if result.outcome is Outcome.ROUNDING else f", and {result.reason}"
    else:
        return result
    advice = "make them analytic, as softplus is for ReLU, or use measure_llc"
    return replace(result, outcome=Outcome.NOT_ANALYTIC, reason=f"{fault}; {advice}")


def _kink(sample: Particles) -> Floats | None:
    """Bisect between neighbouring particles, towards the greater change of slope."""
    left, right = sample, sample.take(np.roll(np.arange(_SAMPLE), 1))
    least, jumps = _LEAST_JUMP * abs(left.slopes).max(axis=(1, 2)), []
    for _ in range(_HALVINGS):
        middle = Particles(sample.model, (left.weights + right.weights) / 2)
        is_left = _jumps(left, middle) > _jumps(middle, right)
        for end, rows in ((right, np.flatnonzero(is_left)), (left, np.flatnonzero(~is_left))):
            end.put(rows, middle.take(rows))
        jumps.append(_jumps(left, right))
    kinks = left.weights[jumps[-1] > np.maximum(jumps[-1 - _LAST_FEW] / 2, least)]
    return kinks[0] if len(kinks) else None


def _jumps(one: Particles, other: Particles) -> Floats:
    jumps: Floats = abs(one.slopes - other.slopes).max(axis=(1, 2))
    return jumps


def name_float32(result: Measurement) -> Measurement:
    """For a model that holds float32 arrays: a rise as late as their rounding is not believed.

    Rounding gives a matrix of low rank the full rank, and a truth that no weights can fit.
    """
    early = (_BEFORE_FLOAT32[0] <= result.t) & (result.t <= _BEFORE_FLOAT32[1])
    if not early.any():
        return result
    before = result.rlct_curve[early].mean()
    noise = math.hypot(result.rlct_se, result.rlct_curve_se[early].mean())
    if result.rlct < before + 2 * tolerance(before) + 2 * noise:
        return result
    reason = (
        f"the curve is {before:.3g} up to t = {_BEFORE_FLOAT32[1]:.0e}, and rises where the "
        "rounding of the model's float32 arrays begins to count; compute those with NumPy, in "
        "float64"
    )
    return replace(result, outcome=Outcome.ROUNDING, reason=reason)
