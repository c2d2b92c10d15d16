"""Checks a model before it is sampled, and brings its residuals to one scale."""

import math
from dataclasses import dataclass

import numpy as np

from learnbounds.samplers.general.target import Prior, Residuals
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

_DRAWS = 32
# Residuals whose slopes all lie within this factor of 1 are left as they are.
_LEVEL = 30.0
# In prior standard deviations.
_DIFFERENCE_STEPS = (1e-4, 1e-5)


@dataclass(frozen=True)
class Conditioned:
    """`Residuals` times constant `scales`, which leave λ as it is. NaN is refused."""

    model: Residuals
    prior: Prior
    scales: Floats | None = None

    def values(self, weights: Floats) -> Floats:
        return self._finish("residuals: it", weights, self.model.values(weights))

    def slopes(self, weights: Floats) -> Floats:
        return self._finish("residuals: its Jacobian", weights, self.model.slopes(weights))

    def _finish(self, subject: str, weights: Floats, results: Floats) -> Floats:
        if math.isnan(results.sum()):
            # Far out, where only a wild proposal goes, overflow makes NaN of sound functions.
            near = self.prior.sd * (math.sqrt(weights.shape[1]) + 4)
            inside = self.prior._replace(radius=near).holds(weights)
            _refuse(subject, "NaN", weights[inside], np.isnan(results[inside]))
        if self.scales is not None:
            results *= self.scales
        return results


def condition(model: Residuals, prior: Prior, rng: np.random.Generator) -> Conditioned:
    """The model with its residuals levelled, if it is finite where the prior puts its draws."""
    checked, points = Conditioned(model, prior), prior.draw(_DRAWS, rng)
    values, slopes = checked.values(points), checked.slopes(points)
    _refuse("residuals: it", "infinite", points, np.isinf(values))
    _refuse("residuals: its Jacobian", "infinite", points, np.isinf(slopes))
    if not values.any():
        raise InputError(
            "residuals: it is 0 at every point tried, as in a flat region; return what depends on w"
        )
    sizes = prior.sd * np.median(np.abs(slopes).max(axis=1), axis=0)

    # A residual that is 0 but for rounding must not be magnified: its slope does not predict it.
    shifts = _DIFFERENCE_STEPS[0] * (np.roll(points, 1, axis=0) - points)
    predicted = np.einsum("ij,ijk->ik", shifts, slopes)
    missed = checked.values(points + shifts) - values - predicted
    smooth = np.median(np.abs(missed), axis=0) < np.median(np.abs(predicted), axis=0) / 10
    if not smooth.any() or np.abs(np.log(sizes[smooth])).max() < math.log(_LEVEL):
        return checked
    sizes = np.where(smooth, sizes, min(1, sizes[smooth].max()))
    return Conditioned(model, prior, 1 / np.maximum(sizes, 1e-300))


def check_jacobian(model: Residuals, prior: Prior, rng: np.random.Generator) -> None:
    """Refuse a Jacobian that two central differences agree in contradicting."""
    model, identity = Conditioned(model, prior), np.eye(len(prior.center))
    points = prior.center + 0.99 * (prior.draw(4, rng) - prior.center)
    width = np.subtract(prior.high, prior.low)
    steps = [min(prior.sd, width.min()) * step for step in _DIFFERENCE_STEPS]
    points = points.clip(prior.low + 2 * steps[0], prior.high - 2 * steps[0])
    for point, claimed, values in zip(
        points, model.slopes(points), model.values(points), strict=True
    ):
        coarse, fine = (
            (model.values(point + step * identity) - model.values(point - step * identity))
            / (2 * step)
            for step in steps
        )
        rounding = 1e-14 * (np.abs(values) / steps[1] + 100 * np.abs(claimed).max())
        allowed = 10 * np.abs(coarse - fine).max(axis=0) + 1e-4 * np.abs(coarse) + rounding
        wrong = np.argwhere(np.abs(claimed - coarse) > allowed)
        if len(wrong):
            weight, residual = wrong[0]
            raise InputError(
                f"jacobian: entry [{residual}, {weight}] is {claimed[weight, residual]:.6g} at "
                f"w = {show_point(point)}, but differences of residuals give "
                f"{coarse[weight, residual]:.6g}; return ∂r[i]/∂w[j] at [i, j], and compute both "
                "in float64"
            )


def _refuse(subject: str, fault: str, weights: Floats, faulty: np.ndarray) -> None:
    if faulty.any():
        raise InputError(
            f"{subject} is {fault} at w = {show_point(weights[np.nonzero(faulty)[0][0]])}; make it "
            "finite there, or keep w away from there with bounds=, or center= and radius="
        )


def show_point(point: Floats) -> str:
    return np.array2string(point, precision=4, separator=", ", threshold=8, max_line_width=999)
