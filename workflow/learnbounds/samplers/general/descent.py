"""Levenberg–Marquardt descent from many points at once.

It finds where a model's zeros lie, and tells a true zero from a minimum that is just above 0.
"""

from typing import NamedTuple

import numpy as np

from learnbounds.samplers.general.target import TINY, Particles, Prior, Residuals
from learnbounds.support.arrays import Floats

# Beside a slope of 1, anything smaller than this may be rounding error.
ROUNDING = 1e-14
# Descents are costly in a model with more weights than this, so fewer of them are started.
MAX_WEIGHTS_FOR_MANY_DESCENTS = 50

# The damping is multiplied by the first after a step that lowers ‖r‖, and else by the second.
_DAMPING_AFTER_SUCCESS = 0.2
_DAMPING_AFTER_FAILURE = 10
# A step goes at most this share of the way to a bound.
_SHARE_TO_BOUND = 0.99
# A step is solved again each time that more weights meet their bounds, up to this often.
_MAX_BOUND_ROUNDS = 4

# The search for distant zeros. Its sizes and thresholds were chosen by trial.
_SEARCH_STARTS = 16
_SEARCH_STARTS_IF_LARGE = 4
_SEARCH_STEPS = 60
# It may go this many standard deviations from the center, which is as good as no limit.
_SEARCH_RADIUS_SDS = 1e15
# A descent is among the best if its ‖r‖ is within this factor of the least, or has fallen to the
# share below of a typical starting value.
_BEST_NORM_RATIO = 2
_VANISHED_NORM_SHARE = 1e-6
# A residual such as exp(w) leads a descent ever further, and to no zero. A descent has settled if
# its last quarter moved it by less than this share of its distance from the center.
_SETTLED_SHARE = 0.09
# The prior reaches a zero that lies within this many standard deviations of its typical draws.
_REACHED_SDS = 1.5


class Descent(NamedTuple):
    """The course of a batch of descents."""

    ends: Particles
    norms: Floats  # ‖r‖ at the start and after every step, with a column for each descent
    earlier_weights: Floats  # The points after three quarters of the steps


def descend(weights: Floats, model: Residuals, prior: Prior, steps: int) -> Descent:
    """Take `steps` steps from each row of `weights`, without leaving the prior's support."""
    here = Particles(model, weights.copy())
    norms = here.norms()
    history = [norms]
    # The first step is about one standard deviation long, however far the zero is.
    damping = np.fmin(1, prior.sd * np.linalg.norm(here.slopes, axis=(1, 2)) / norms)
    for step in range(steps):
        if step == 3 * steps // 4:
            earlier_weights = here.weights.copy()
        unfinished = np.flatnonzero(norms > ROUNDING * term_sizes(here))
        if unfinished.size:
            ridge = (damping * norms**2 / prior.sd**2)[unfinished]
            there = Particles(model, _next_points(here.take(unfinished), ridge, prior))
            better = there.norms() < norms[unfinished]
            here.put(unfinished[better], there.take(np.flatnonzero(better)))
            damping[unfinished] *= np.where(better, _DAMPING_AFTER_SUCCESS, _DAMPING_AFTER_FAILURE)
        norms = here.norms()
        history.append(norms)
    return Descent(here, np.array(history), earlier_weights)


def term_sizes(particles: Particles) -> Floats:
    """About how large the terms are whose sum is r. Rounding error is relative to that size."""
    sizes: Floats = np.linalg.norm(particles.slopes * particles.weights[..., None], axis=(1, 2))
    return sizes


def _next_points(here: Particles, ridge: Floats, prior: Prior) -> Floats:
    """The point that a damped Gauss–Newton step leads each particle to.

    A weight that would cross a bound stops short of it, and the other weights make up for that.
    """
    slopes = np.nan_to_num(here.slopes)
    least_shifts = _SHARE_TO_BOUND * (prior.low - here.weights)
    most_shifts = _SHARE_TO_BOUND * (prior.high - here.weights)
    shifts = np.zeros_like(here.weights)
    free = np.ones(shifts.shape, dtype=bool)
    for _ in range(_MAX_BOUND_ROUNDS):
        values = here.values + np.einsum("ij,ijk->ik", np.where(free, 0.0, shifts), slopes)
        # A product keeps the signs of the zeros, on which the SVD's rounding can depend.
        free_slopes = slopes * np.where(free, 1.0, 0.0)[..., None]
        wanted = np.where(free, _damped_steps(free_slopes, values, ridge), shifts)
        shifts = wanted.clip(least_shifts, most_shifts)
        stopped = abs(shifts) < abs(wanted)
        if not stopped.any():
            break
        free &= ~stopped
    points = here.weights + shifts
    # Rounding can land a weight on its bound.
    points = np.where((points == prior.low) | (points == prior.high), here.weights, points)
    return np.where(prior.holds(points)[:, None], points, here.weights)


def _damped_steps(slopes: Floats, values: Floats, ridge: Floats) -> Floats:
    """For each particle, the step s that minimises ‖r + Js‖² + ridge·‖s‖²."""
    left, singular, right = np.linalg.svd(slopes, full_matrices=False)
    gains = singular / (singular**2 + ridge[:, None] + TINY)
    coordinates = gains * np.einsum("ijk,ik->ij", right, values)
    steps: Floats = -np.einsum("ijk,ik->ij", left, coordinates)
    return steps


def prior_that_reaches(model: Residuals, prior: Prior, rng: np.random.Generator) -> Prior:
    """`prior`, or a wider one around the nearest zero if the zeros lie far out in its tail."""
    dim = len(prior.center)
    count = _SEARCH_STARTS if dim <= MAX_WEIGHTS_FOR_MANY_DESCENTS else _SEARCH_STARTS_IF_LARGE
    unlimited = prior._replace(radius=_SEARCH_RADIUS_SDS * prior.sd)
    descent = descend(prior.draw(count, rng), model, unlimited, _SEARCH_STEPS)

    ends = descent.ends.weights
    final_norms = descent.norms[-1]
    vanished = _VANISHED_NORM_SHARE * np.median(descent.norms[0])
    best = final_norms <= max(_BEST_NORM_RATIO * final_norms.min(), vanished)
    distances = np.linalg.norm(ends - prior.center, axis=1)
    settled = np.linalg.norm(ends - descent.earlier_weights, axis=1) <= _SETTLED_SHARE * distances
    found = best & settled
    if not found.any() or distances[best].min() < prior.sd * (np.sqrt(dim) + _REACHED_SDS):
        return prior
    nearest = np.where(found, distances, np.inf).argmin()
    return prior.moved(ends[nearest], float(distances[nearest] / np.sqrt(dim)))
