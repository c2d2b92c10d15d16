"""Measures the local learning coefficient at a list of nβ, or at each decade up to its limit.

In both functions, `rounding` is the rounding error of the target's loss.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from learnbounds.samplers.kinetic.deadline import OutOfTimeError
from learnbounds.samplers.kinetic.judgement import Precision, is_flat, rounding_matters
from learnbounds.samplers.kinetic.limit import extrapolate
from learnbounds.samplers.kinetic.outcome import LlcEstimate, LlcOutcome, no_estimate
from learnbounds.samplers.kinetic.run import JudgedRun, refine, run
from learnbounds.samplers.kinetic.sampler import KineticSampler
from learnbounds.samplers.kinetic.thresholds import CHECKS, CURVE, LIMIT, RUN, STEP, WARMUP
from learnbounds.samplers.kinetic.trace import make_trace
from learnbounds.samplers.kinetic.tuning import DivergedError
from learnbounds.samplers.kinetic.warmup import climb, reach

if TYPE_CHECKING:
    import xarray as xr

_DIVERGED = no_estimate(LlcOutcome.DIVERGED)
_NOT_REACHED = no_estimate(LlcOutcome.OUT_OF_TIME_BEFORE_DRAWS)
# A point that is not fitted is only shown, so any standard error will do.
_ANY_PRECISION = Precision(1)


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
    sampler: KineticSampler, nbetas: Sequence[float], precision: Precision, rounding: float
) -> LlcCurve:
    """Measure at each of `nbetas`, which must be in rising order.

    Under a deadline, each gets an equal share of the time that is left when its turn comes.
    """
    largest = nbetas[-1]
    # A brief run well below the largest nβ shows whether the curve is flat.
    reference = largest / CURVE.flatness_span
    ladder = list(nbetas)
    if reference > 10 * sampler.posterior.nbeta:
        ladder = sorted({*nbetas, reference})
    sampler.set_nbeta(min(sampler.posterior.nbeta, min(ladder)))

    deadline = sampler.deadline
    points = dict.fromkeys(ladder, _DIVERGED)
    frozen = []
    try:
        for nbeta in ladder:
            ahead = [asked for asked in nbetas if asked >= nbeta]
            sampler.status.more_follows = len(ahead) > 1
            sampler.deadline = deadline.share(1 / len(ahead))
            last_run = _measure_point(sampler, nbeta, min(ahead), precision, rounding)
            points[nbeta] = last_run.estimate
            if sampler.tuner.frozen and last_run.trace.sizes["draw"] > 0:
                frozen.append(nbeta)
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
    """Measure at each decade, until what the curve has yet to rise is known well enough.

    `precision` is the standard error to aim for, as a share of the limit.
    """
    runs: dict[float, JudgedRun] = {}
    fitted: list[LlcEstimate] = []
    limit = None
    sampler.status.more_follows = True
    try:
        while True:
            nbeta = 10.0 ** round(math.log10(sampler.posterior.nbeta) + 1)
            climb(sampler, nbeta)
            is_fitted = sampler.geometry.condition > CURVE.fit_from_condition
            wanted = Precision(precision / CURVE.extrapolation_gain)
            top_run = _measure_briefly(sampler, wanted if is_fitted else _ANY_PRECISION)
            if top_run.out_of_time:
                raise OutOfTimeError
            runs[nbeta] = top_run
            top = top_run.estimate
            if is_fitted:
                fitted.append(top)
            limit = _limit_so_far(sampler, fitted)
            obstacle = _obstacle_to_climbing(sampler, top, rounding)
            if obstacle is not None or _is_precise_enough(sampler, limit, precision):
                break
        wanted = Precision(precision / CURVE.comparison_gain)
        fine = refine(sampler, top_run, wanted, rounding, brief=True)
        if fine.out_of_time:
            raise OutOfTimeError
    except DivergedError:
        points = _estimates_of(runs) | {nbeta: _DIVERGED}
        return LlcCurve(points, _DIVERGED, False, make_trace([], sampler.posterior))
    except OutOfTimeError:
        if not runs:
            return LlcCurve({nbeta: _NOT_REACHED}, _NOT_REACHED, False, _no_run(sampler).trace)
        return _unfinished_limit(runs, limit)

    if limit is None or not _is_believable(limit, top):
        result = fine.estimate.flagged(obstacle or LlcOutcome.NOT_FLAT)
    else:
        result = _corrected_for_step(limit, top, fine.estimate)
    return LlcCurve(_estimates_of(runs), result, result.converged, fine.trace)


def _measure_point(
    sampler: KineticSampler, nbeta: float, destination: float, precision: Precision, rounding: float
) -> JudgedRun:
    """Climb to `nbeta`, and measure in full if it is the `destination`, or else briefly."""
    try:
        if nbeta < destination:
            # This point was not asked for, so it gets only a part of the warm-up's time.
            sampler.deadline = sampler.deadline.share(WARMUP.share_of_time / 2)
            climb(sampler, nbeta, destination)
            brief = _measure_briefly(sampler, Precision(precision.share / CURVE.comparison_gain))
            return _no_run(sampler) if brief.out_of_time else brief
        reach(sampler, nbeta)
    except OutOfTimeError:
        return _no_run(sampler)
    coarse = run(
        sampler,
        STEP.coarse_step,
        precision.times(RUN.coarse_error_factor),
        refine_until=sampler.deadline.share(RUN.coarse_share_of_time),
    )
    if coarse.out_of_time:
        return _unchecked(coarse)
    return refine(sampler, coarse, precision, rounding)


def _measure_briefly(sampler: KineticSampler, precision: Precision) -> JudgedRun:
    return run(sampler, STEP.coarse_step, precision, brief=True)


def _no_run(sampler: KineticSampler) -> JudgedRun:
    return JudgedRun(make_trace([], sampler.posterior), _NOT_REACHED, out_of_time=True)


def _unchecked(coarse: JudgedRun) -> JudgedRun:
    """Flag a run at the coarse step that no finer run will check."""
    if coarse.trace.sizes["draw"] == 0:
        return coarse
    return replace(coarse, estimate=coarse.estimate.flagged(LlcOutcome.OUT_OF_TIME_BEFORE_CHECKS))


def _estimates_of(runs: dict[float, JudgedRun]) -> dict[float, LlcEstimate]:
    return {nbeta: found.estimate for nbeta, found in runs.items()}


def _unfinished_limit(runs: dict[float, JudgedRun], limit: LlcEstimate | None) -> LlcCurve:
    """Return the curve so far, with its limit if that can be believed, or else its last point."""
    last = runs[max(runs)]
    best = limit if limit is not None and _is_believable(limit, last.estimate) else last.estimate
    result = best.flagged(LlcOutcome.OUT_OF_TIME_BEFORE_LIMIT)
    return LlcCurve(_estimates_of(runs), result, False, last.trace)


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
    return replace(limit, llc=limit.llc + shift, verdict=fine.verdict, step_bias=fine.step_bias)
