"""Decides whether an estimate can be trusted. Nothing here moves the chains.

The two halves of a run must agree, and so must its chains. The mean of the virial (w − w*)·∇U must
equal the number of weights, as it does for any density ∝ exp(−U). The estimate must also stay the
same when the step is halved. These checks are necessary but prove nothing: a deeper basin that no
chain reaches goes unseen.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from learnbounds.samplers.diagnostics import diagnose
from learnbounds.samplers.kinetic import reductions
from learnbounds.samplers.kinetic.outcome import (
    PASSED,
    LlcEstimate,
    LlcOutcome,
    LlcVerdict,
    no_estimate,
)
from learnbounds.samplers.kinetic.thresholds import BLOCK_STEPS, CHECKS
from learnbounds.support.arrays import Floats

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Precision:
    """The standard error to aim for: a share of the estimate's scale, or of `least_scale`."""

    share: float
    least_scale: float = 0

    def times(self, factor: float) -> "Precision":
        return replace(self, share=self.share * factor)

    def scale(self, estimate: LlcEstimate) -> float:
        return max(estimate.scale, self.least_scale)


def judge(trace: "xr.Dataset", *, brief: bool = False) -> LlcEstimate:
    """Return the estimate from a trace of at least eight blocks, with the first check that fails.

    The chains of a `brief` run may differ more.
    """
    energies = reductions.block_energies(trace)
    scale = reductions.energy_scale(reductions.draws_of(trace, "energy"))
    verdict = _check_drift(energies, scale)
    if verdict.converged:
        verdict = _check_agreement(energies, scale, brief)
    if verdict.converged:
        verdict = _check_virial(reductions.block_virials(trace), trace.attrs["n_weights"])
    return LlcEstimate(reductions.llc(trace), reductions.standard_error(energies), scale, verdict)


def estimate_unchecked(trace: "xr.Dataset") -> LlcEstimate:
    """Return the estimate from a trace of any length, which a deadline has cut short."""
    blocks = trace.sizes["draw"] // BLOCK_STEPS
    if blocks == 0:
        return no_estimate(LlcOutcome.OUT_OF_TIME_BEFORE_DRAWS)
    energies = reductions.block_energies(trace)
    if blocks >= CHECKS.min_blocks:
        se = reductions.standard_error(energies)
    else:
        # The draws may all be correlated, and then each chain counts as only one.
        se = float(trace.energy.std(ddof=1)) / math.sqrt(trace.sizes["chain"])
    scale = reductions.energy_scale(reductions.draws_of(trace, "energy"))
    verdict = LlcVerdict(LlcOutcome.OUT_OF_TIME_BEFORE_CHECKS)
    return LlcEstimate(reductions.llc(trace), se, scale, verdict)


def _check_drift(energies: Floats, scale: float) -> LlcVerdict:
    early, late = (half.mean() for half in np.array_split(energies, 2, axis=1))
    # The error is taken without the linear trend, so that a drift does not excuse itself.
    time = np.linspace(-1, 1, energies.shape[1])
    trend = time * (energies.mean(axis=0) @ time) / (time @ time)
    se_of_difference = 2 * reductions.standard_error(energies - trend)
    if abs(late - early) > max(CHECKS.drift * scale, CHECKS.drift_errors * se_of_difference):
        return LlcVerdict(LlcOutcome.DRIFTING, {"early": early, "late": late})
    return PASSED


def _check_agreement(energies: Floats, scale: float, brief: bool) -> LlcVerdict:
    max_rhat = CHECKS.max_brief_rhat if brief else CHECKS.max_rhat
    means = energies.mean(axis=1)
    if means.std(ddof=1) > CHECKS.chain_spread * scale and diagnose(energies).rhat > max_rhat:
        evidence = {"lowest": means.min(), "highest": means.max()}
        return LlcVerdict(LlcOutcome.CHAINS_DISAGREE, evidence)
    return PASSED


def _check_virial(virials: Floats, n_weights: int) -> LlcVerdict:
    parts = np.array_split(virials, CHECKS.virial_parts, axis=1)
    part_means = np.array([part.mean(axis=1) for part in parts])
    se = part_means.std(ddof=1) / math.sqrt(part_means.size)
    mean = virials.mean()
    if abs(mean - n_weights) > max(CHECKS.virial * n_weights, CHECKS.virial_errors * se):
        outcome = LlcOutcome.VIRIAL_TOO_HIGH if mean > n_weights else LlcOutcome.VIRIAL_TOO_LOW
        return LlcVerdict(outcome, {"ratio": mean / n_weights})
    return PASSED


def compare_steps(fine: LlcEstimate, coarse: LlcEstimate) -> LlcEstimate:
    """Return `fine`, with the bias that a run at twice its step shows added to its error.

    It is flagged if the two differ too much, unless it has failed another check already.
    """
    shift = abs(fine.llc - coarse.llc)
    se_of_shift = math.hypot(fine.se, coarse.se)
    bias = CHECKS.bias_per_shift * math.sqrt(max(0, shift**2 - se_of_shift**2))
    widened = replace(fine, se=math.hypot(fine.se, bias), step_bias=bias)
    allowed = max(CHECKS.step_shift * fine.scale, CHECKS.step_shift_errors * se_of_shift)
    if not fine.converged or shift <= allowed:
        return widened
    return widened.flagged(LlcOutcome.DEPENDS_ON_STEP, coarse=coarse.llc, fine=fine.llc)


def check_errors(
    estimate: LlcEstimate, precision: Precision, energy_rounding: float
) -> LlcEstimate:
    """Flag an estimate whose rounding error or standard error is too large."""
    if rounding_matters(estimate, energy_rounding):
        return estimate.flagged(LlcOutcome.ROUNDING)
    max_share = max(CHECKS.max_se, CHECKS.max_se_per_precision * precision.share)
    if estimate.converged and estimate.se > max_share * precision.scale(estimate):
        return estimate.flagged(LlcOutcome.ERROR_TOO_LARGE)
    return estimate


def rounding_matters(estimate: LlcEstimate, energy_rounding: float) -> bool:
    """`energy_rounding` is nβ times the rounding error of the loss."""
    return energy_rounding > CHECKS.max_rounding * estimate.scale


def is_flat(points: Sequence[LlcEstimate]) -> bool:
    """Return whether all the points of a curve are close to the last."""
    *earlier, last = points
    return all(abs(last.llc - point.llc) <= CHECKS.flatness * last.scale for point in earlier)
