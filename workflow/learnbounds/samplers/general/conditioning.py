"""Checks a model before it is sampled, and brings its residuals to one scale.

Multiplying each residual by a constant leaves λ as it is. But a residual that is far flatter than
the others would begin to count only at a far larger t, so the scales are evened out first. K and t
then refer to the scaled residuals.
"""

import math
from dataclasses import dataclass

import numpy as np

from learnbounds.samplers.general.target import TINY, Prior, Residuals
from learnbounds.support.arrays import Bools, Floats
from learnbounds.support.errors import InputError

# The residuals are checked, and their scales are measured, at this many draws from the prior.
_SCALE_DRAWS = 32
# Residuals whose slopes all lie within this factor of 1 are left as they are.
_MAX_UNSCALED_RATIO = 30.0
# A residual is smooth if its slope predicts its change with an error this many times smaller.
_SMOOTHNESS_RATIO = 10
# Far out, where only a wild proposal goes, overflow makes NaN of a sound function. So NaN is
# refused only within this many standard deviations of the prior's typical draws.
_NAN_REFUSED_SDS = 4

# The two steps of the finite differences, in standard deviations of the prior.
_COARSE_STEP = 1e-4
_FINE_STEP = 1e-5
# A given Jacobian is checked at this many draws from the prior. They are drawn in towards the
# center by the factor below, so that the differences stay inside the prior's ball.
_JACOBIAN_DRAWS = 4
_INWARD_FACTOR = 0.99
# An entry may miss the coarse difference by the sum of three allowances: a multiple of the gap
# between the two differences, a share of the entry, and the rounding of the values and slopes.
_GAP_MULTIPLE = 10
_RELATIVE_ERROR = 1e-4
_VALUE_ROUNDING = 1e-14
_SLOPE_ROUNDING_MULTIPLE = 100

_VALUES = "residuals: it"
_JACOBIAN = "residuals: its Jacobian"


@dataclass(frozen=True)
class Conditioned:
    """A model whose residuals are multiplied by constant `scales`, and refused if they are NaN."""

    model: Residuals
    prior: Prior
    scales: Floats | None = None

    def values(self, weights: Floats) -> Floats:
        return self._checked_and_scaled(_VALUES, weights, self.model.values(weights))

    def slopes(self, weights: Floats) -> Floats:
        return self._checked_and_scaled(_JACOBIAN, weights, self.model.slopes(weights))

    def _checked_and_scaled(self, subject: str, weights: Floats, results: Floats) -> Floats:
        if math.isnan(results.sum()):
            radius = self.prior.sd * (math.sqrt(weights.shape[1]) + _NAN_REFUSED_SDS)
            near = self.prior._replace(radius=radius).holds(weights)
            _refuse_any(subject, "NaN", weights[near], np.isnan(results[near]))
        if self.scales is not None:
            results *= self.scales
        return results


def condition(model: Residuals, prior: Prior, rng: np.random.Generator) -> Conditioned:
    """The model with its residuals on one scale. It must be finite at draws from the prior."""
    unscaled = Conditioned(model, prior)
    points = prior.draw(_SCALE_DRAWS, rng)
    values = unscaled.values(points)
    slopes = unscaled.slopes(points)
    _refuse_any(_VALUES, "infinite", points, np.isinf(values))
    _refuse_any(_JACOBIAN, "infinite", points, np.isinf(slopes))
    if not values.any():
        raise InputError(
            "residuals: it is 0 at every point tried, as in a flat region; return what depends on w"
        )
    # How much each residual typically changes over one standard deviation of a weight.
    sizes = prior.sd * np.median(np.abs(slopes).max(axis=1), axis=0)
    smooth = _follows_its_slope(unscaled, points, values, slopes)
    if not smooth.any() or np.abs(np.log(sizes[smooth])).max() < math.log(_MAX_UNSCALED_RATIO):
        return unscaled
    # A residual that is 0 but for rounding is not smooth, and must not be magnified.
    sizes = np.where(smooth, sizes, min(1, sizes[smooth].max()))
    return Conditioned(model, prior, 1 / np.maximum(sizes, TINY))


def _follows_its_slope(model: Residuals, points: Floats, values: Floats, slopes: Floats) -> Bools:
    """For each residual, whether its slope predicts its change over a small step."""
    shifts = _COARSE_STEP * (np.roll(points, 1, axis=0) - points)
    predicted = np.einsum("ij,ijk->ik", shifts, slopes)
    errors = model.values(points + shifts) - values - predicted
    typical_change = np.median(np.abs(predicted), axis=0)
    smooth: Bools = np.median(np.abs(errors), axis=0) < typical_change / _SMOOTHNESS_RATIO
    return smooth


def check_jacobian(model: Residuals, prior: Prior, rng: np.random.Generator) -> None:
    """Refuse a Jacobian that two central differences agree in contradicting."""
    model = Conditioned(model, prior)
    scale = min(prior.sd, np.subtract(prior.high, prior.low).min())
    coarse_step = scale * _COARSE_STEP
    fine_step = scale * _FINE_STEP
    points = prior.center + _INWARD_FACTOR * (prior.draw(_JACOBIAN_DRAWS, rng) - prior.center)
    points = points.clip(prior.low + 2 * coarse_step, prior.high - 2 * coarse_step)
    for point, claimed, values in zip(
        points, model.slopes(points), model.values(points), strict=True
    ):
        coarse = _central_differences(model, point, coarse_step)
        fine = _central_differences(model, point, fine_step)
        gap = np.abs(coarse - fine).max(axis=0)
        rounding = _VALUE_ROUNDING * (
            np.abs(values) / fine_step + _SLOPE_ROUNDING_MULTIPLE * np.abs(claimed).max()
        )
        allowed = _GAP_MULTIPLE * gap + _RELATIVE_ERROR * np.abs(coarse) + rounding
        wrong = np.argwhere(np.abs(claimed - coarse) > allowed)
        if len(wrong):
            weight, residual = wrong[0]
            raise InputError(
                f"jacobian: entry [{residual}, {weight}] is {claimed[weight, residual]:.6g} at "
                f"w = {show_point(point)}, but differences of residuals give "
                f"{coarse[weight, residual]:.6g}; return ∂r[i]/∂w[j] at [i, j], and compute both "
                "in float64"
            )


def _central_differences(model: Residuals, point: Floats, step: float) -> Floats:
    shifts = step * np.eye(len(point))
    return (model.values(point + shifts) - model.values(point - shifts)) / (2 * step)


def _refuse_any(subject: str, fault: str, weights: Floats, faulty: Bools) -> None:
    """If any row of `weights` has a `faulty` entry, raise an error that names the first."""
    if faulty.any():
        row, *_ = np.argwhere(faulty)[0]
        raise InputError(
            f"{subject} is {fault} at w = {show_point(weights[row])}; make it "
            "finite there, or keep w away from there with bounds=, or center= and radius="
        )


def show_point(point: Floats) -> str:
    """A weight vector on one line, for a message."""
    return np.array2string(point, precision=4, separator=", ", threshold=8, max_line_width=999)
