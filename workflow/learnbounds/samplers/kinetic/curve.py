"""Measures the local learning coefficient at a list of nβ, or at each decade up to its limit.

In both functions, `precision` is the standard error to aim for as a share of the coefficient, and
`rounding` is the rounding error of the target's loss.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from learnbounds.samplers.kinetic.judgement import is_flat, rounding_matters
from learnbounds.samplers.kinetic.limit import extrapolate
from learnbounds.samplers.kinetic.outcome import LlcEstimate, LlcOutcome, LlcVerdict
from learnbounds.samplers.kinetic.run import JudgedRun, refine, run
from learnbounds.samplers.kinetic.sampler import KineticSampler
from learnbounds.samplers.kinetic.thresholds import CHECKS, CURVE, LIMIT, STEP, WARMUP
from learnbounds.samplers.kinetic.trace import make_trace
from learnbounds.samplers.kinetic.tuning import DivergedError
from learnbounds.samplers.kinetic.warmup import climb, settle

if TYPE_CHECKING:
    import xarray as xr

_DIVERGED = LlcEstimate(math.nan, math.nan, math.nan, LlcVerdict(LlcOutcome.DIVERGED))
# A point that is not fitted is only shown, so any standard error will do.
_ANY_PRECISION = 1


@dataclass(frozen=True)
class LlcCurve:
    """The estimates by nβ, and the `result`, which is the last of them or their limit.

    `trace` is that of the last run at the largest nβ. It has no draws if the chains diverged.
    """

    points: dict[float, LlcEstimate]
    result: LlcEstimate
    near_limit: bool
    trace: "xr.Dataset"


def curve_at(
    sampler: KineticSampler, nbetas: Sequence[float], precision: float, rounding: float
) -> LlcCurve:
    """Measure at each of `nbetas`, which must be in rising order."""
    largest = nbetas[-1]
    # A brief run well below the largest nβ shows whether the curve is flat.
    reference = largest / CURVE.flatness_span
    ladder = list(nbetas)
    if reference > 10 * sampler.posterior.nbeta:
        ladder = sorted({*nbetas, reference})
    sampler.set_nbeta(min(sampler.posterior.nbeta, min(ladder)))

    points = dict.fromkeys(ladder, _DIVERGED)
    frozen = []
    try:
        for nbeta in ladder:
            climb(sampler, nbeta, destination=min(asked for asked in nbetas if asked >= nbeta))
            if sampler.tuner.frozen:
                frozen.append(nbeta)
            if nbeta in nbetas:
                last_run = _measure_in_full(sampler, precision, rounding)
            else:
                last_run = _measure_briefly(sampler, precision / CURVE.comparison_gain)
            points[nbeta] = last_run.estimate
        trace = last_run.trace
    except DivergedError:
        trace = make_trace([], sampler.posterior)

    last_decades = [point for nbeta, point in points.items() if nbeta >= reference]
    flat = reference in points and is_flat(last_decades)
    for nbeta in frozen:
        # Where the curve is flat, the frozen directions do not matter.
        if not (flat and nbeta >= reference):
            points[nbeta] = points[nbeta].flagged(LlcOutcome.FROZEN)
    return LlcCurve({nbeta: points[nbeta] for nbeta in nbetas}, points[largest], flat, trace)


def curve_to_limit(sampler: KineticSampler, precision: float, rounding: float) -> LlcCurve:
    """Measure at each decade, until what the curve has yet to rise is known well enough."""
    points: dict[float, LlcEstimate] = {}
    fitted: list[LlcEstimate] = []
    try:
        while True:
            nbeta = 10.0 ** round(math.log10(sampler.posterior.nbeta) + 1)
            climb(sampler, nbeta)
            if sampler.geometry.condition > CURVE.fit_from_condition:
                top = _measure_briefly(sampler, precision / CURVE.extrapolation_gain).estimate
                fitted.append(top)
            else:
                top = _measure_briefly(sampler, _ANY_PRECISION).estimate
            points[nbeta] = top
            limit = _limit_so_far(sampler, fitted)
            obstacle = _obstacle_to_climbing(sampler, top, rounding)
            if obstacle is not None or _is_precise_enough(sampler, limit, precision):
                break
        fine = refine(sampler, top, precision / CURVE.comparison_gain, rounding, brief=True)
    except DivergedError:
        points[nbeta] = _DIVERGED
        return LlcCurve(points, _DIVERGED, False, make_trace([], sampler.posterior))

    if limit is None or not _is_believable(limit, top):
        result = fine.estimate.flagged(obstacle or LlcOutcome.NOT_FLAT)
    else:
        result = _corrected_for_step(limit, top, fine.estimate)
    return LlcCurve(points, result, result.converged, fine.trace)


def _measure_in_full(sampler: KineticSampler, precision: float, rounding: float) -> JudgedRun:
    settle(sampler, STEP.coarse_step, WARMUP.relaxations_per_decade)
    coarse = run(sampler, STEP.coarse_step, CURVE.coarse_error_factor * precision)
    return refine(sampler, coarse.estimate, precision, rounding)


def _measure_briefly(sampler: KineticSampler, precision: float) -> JudgedRun:
    return run(sampler, STEP.coarse_step, precision, brief=True)


def _limit_so_far(sampler: KineticSampler, fitted: Sequence[LlcEstimate]) -> LlcEstimate | None:
    """Return None while it is too early to extrapolate."""
    if len(fitted) >= LIMIT.min_points and sampler.geometry.condition > CURVE.end_from_condition:
        return extrapolate(fitted)
    return None


def _obstacle_to_climbing(
    sampler: KineticSampler, top: LlcEstimate, rounding: float
) -> LlcOutcome | None:
    """Return why the next decade cannot be measured, or None if it can."""
    posterior = sampler.posterior
    if top.llc < -CURVE.negative_errors * top.se:
        return LlcOutcome.CURVE_BELOW_ZERO
    if rounding_matters(top, 10 * posterior.nbeta * rounding):
        return LlcOutcome.NOT_FLAT_BEFORE_ROUNDING
    too_stiff = 10 * sampler.geometry.condition > WARMUP.max_condition
    if too_stiff or posterior.nbeta > CURVE.max_nbeta_per_localization * posterior.localization:
        return LlcOutcome.NOT_FLAT_WITHIN_REACH
    return None


def _is_precise_enough(
    sampler: KineticSampler, limit: LlcEstimate | None, precision: float
) -> bool:
    if limit is None or not limit.converged:
        return False
    relative_condition = sampler.geometry.condition / CURVE.end_from_condition
    allowed_share = precision * relative_condition**CURVE.error_growth_exponent
    return limit.se < allowed_share * limit.scale


def _is_believable(limit: LlcEstimate, top: LlcEstimate) -> bool:
    """Return whether a limit is well fitted, precise, and near the last point `top`."""
    is_near = abs(limit.llc - top.llc) < CURVE.max_remainder * top.scale
    is_precise = limit.se < CHECKS.max_se * top.scale
    return limit.converged and is_near and is_precise and top.llc >= 0


def _corrected_for_step(limit: LlcEstimate, coarse: LlcEstimate, fine: LlcEstimate) -> LlcEstimate:
    """The fit used the coarse step. Add what the fine step changes, unless chance explains it."""
    shift = fine.llc - coarse.llc
    significant = abs(shift) > CURVE.step_shift_errors * math.hypot(fine.se, coarse.se)
    if not significant:
        shift = 0
    return replace(limit, llc=limit.llc + shift, verdict=fine.verdict)
