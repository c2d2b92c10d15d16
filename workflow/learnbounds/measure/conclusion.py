"""Makes the result of `measure_llc` from what the sampler has found."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from learnbounds.measure.explanations import (
    explain,
    explain_curve,
    explain_distant_fault,
    explain_no_start,
)
from learnbounds.measure.guard import check_at
from learnbounds.measure.llc_result import LocalCoefficient
from learnbounds.measure.network import NetworkLoss
from learnbounds.samplers.kinetic.curve import LlcCurve
from learnbounds.samplers.kinetic.deadline import OutOfTimeError
from learnbounds.samplers.kinetic.fluctuation import singular_fluctuation
from learnbounds.samplers.kinetic.outcome import LlcEstimate, LlcOutcome, LlcVerdict, no_estimate
from learnbounds.samplers.kinetic.sampler import KineticSampler

if TYPE_CHECKING:
    import xarray as xr

# A result is explained as negative only if it is this many standard errors below 0.
_NEGATIVE_ERRORS = 2


def result_of(
    curve: LlcCurve,
    network: NetworkLoss,
    sampler: KineticSampler,
    unused: tuple[str, ...],
    to_limit: bool,
) -> LocalCoefficient:
    estimate = curve.result
    largest_nbeta = max(curve.points)
    # The points on the way to a limit were not asked for, so their failures do not count.
    asked = {largest_nbeta: estimate} if to_limit else curve.points
    failures = {nbeta: point.verdict for nbeta, point in asked.items() if not point.converged}
    is_negative = estimate.llc < -_NEGATIVE_ERRORS * estimate.se
    fluctuation = singular_fluctuation(curve.trace, estimate)
    return LocalCoefficient(
        llc=estimate.llc,
        llc_se=estimate.se,
        singular_fluctuation=fluctuation.value,
        singular_fluctuation_se=fluctuation.se,
        converged=not failures,
        near_limit=curve.near_limit and estimate.converged,
        reason=explain_curve(failures, is_negative=is_negative),
        outcome=failures[max(failures)].outcome if failures else LlcOutcome.CONVERGED,
        nbeta=largest_nbeta,
        localization=sampler.posterior.localization,
        loss=network.loss,
        n_rows=network.n_rows,
        wbic=network.n_rows * network.loss + estimate.llc * math.log(network.n_rows),
        steps=sampler.steps_taken * network.chains,
        curve=_labelled(curve.points),
        trace=curve.trace,
        unused=unused,
        n_predictions=network.n_predictions,
    )


def result_before_start(
    network: NetworkLoss | None, nbetas: list[float] | None, localization: float | None
) -> LocalCoefficient:
    """Return what is known if the time ran out before the chains could start."""
    import xarray as xr

    nbetas = nbetas or [math.nan]
    unknown = no_estimate(LlcOutcome.OUT_OF_TIME_BEFORE_DRAWS)
    return LocalCoefficient(
        llc=math.nan,
        llc_se=math.nan,
        converged=False,
        near_limit=False,
        reason=explain_no_start(),
        outcome=unknown.verdict.outcome,
        nbeta=max(nbetas),
        localization=localization or math.nan,
        loss=math.nan if network is None else network.loss,
        n_rows=0 if network is None else network.n_rows,
        wbic=math.nan,
        steps=0,
        curve=_labelled(dict.fromkeys(nbetas, unknown)),
        trace=xr.Dataset({"loss": (("chain", "draw"), np.zeros((0, 0)))}),
    )


def checked_where_the_chains_went(
    result: LocalCoefficient, network: NetworkLoss, sampler: KineticSampler
) -> LocalCoefficient:
    """A model may go wrong only far from w*, as one does that clips its own weights."""
    try:
        verdict = check_at(network, sampler.state.position, result.localization)
        reason = explain_distant_fault(verdict)
    except OutOfTimeError:
        verdict = LlcVerdict(LlcOutcome.OUT_OF_TIME_BEFORE_CHECKS)
        reason = explain(verdict)
    if verdict.converged:
        return result
    result.curve["converged"][:] = False
    return replace(
        result, converged=False, near_limit=False, reason=reason, outcome=verdict.outcome
    )


def _labelled(points: Mapping[float, LlcEstimate]) -> "xr.Dataset":
    import xarray as xr

    return xr.Dataset(
        {
            "llc": ("nbeta", [point.llc for point in points.values()]),
            "llc_se": ("nbeta", [point.se for point in points.values()]),
            "converged": ("nbeta", [point.converged for point in points.values()]),
        },
        coords={"nbeta": list(points)},
    )
