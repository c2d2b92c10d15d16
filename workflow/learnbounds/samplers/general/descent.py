"""Levenberg–Marquardt descent from many points at once: where are the zeros, and are they zeros?"""

from typing import NamedTuple

import numpy as np

from learnbounds.samplers.general.target import Particles, Prior, Residuals
from learnbounds.support.arrays import Floats

# Beside a slope of 1, anything smaller may be rounding error.
ROUNDING = 1e-14
# A step goes at most this share of the way to a bound.
_TO_BOUND = 0.99


class Descent(NamedTuple):
    """The points reached; ‖r‖ at each after every step; and where each was, three quarters in."""

    ends: Particles
    norms: Floats
    earlier: Floats


def descend(weights: Floats, model: Residuals, prior: Prior, steps: int) -> Descent:
    """Take `steps` steps from each row of `weights`, where the prior holds."""
    here = Particles(model, weights.copy())
    norms = [here.norms()]
    # The first step is about one standard deviation long, however far the zero is.
    damping = np.fmin(1, prior.sd * np.linalg.norm(here.slopes, axis=(1, 2)) / norms[0])
    for step in range(steps):
        if step == 3 * steps // 4:
            earlier = here.weights.copy()
        if (rows := np.flatnonzero(norms[-1] > ROUNDING * term_sizes(here))).size:
            ridge = (damping * norms[-1] ** 2 / prior.sd**2)[rows]
            there = Particles(model, _trials(here.take(rows), ridge, prior))
            better = there.norms() < norms[-1][rows]
            here.put(rows[better], there.take(np.flatnonzero(better)))
            damping[rows] *= np.where(better, 0.2, 10)
        norms.append(here.norms())
    return Descent(here, np.array(norms), earlier)


def term_sizes(particles: Particles) -> Floats:
    """About how large the terms are whose sum is r, and so what rounding is relative to."""
    sizes: Floats = np.linalg.norm(particles.slopes * particles.weights[..., None], axis=(1, 2))
    return sizes


def _trials(here: Particles, ridge: Floats, prior: Prior) -> Floats:
    """A weight that would cross a bound stops short of it, and the others make up for that."""
    slopes, shifts = np.nan_to_num(here.slopes), np.zeros_like(here.weights)
    room = _TO_BOUND * (prior.low - here.weights), _TO_BOUND * (prior.high - here.weights)
    free = np.ones(shifts.shape, dtype=bool)
    for _ in range(4):
        values = here.values + np.einsum("ij,ijk->ik", shifts * ~free, slopes)
        left, singular, right = np.linalg.svd(slopes * free[..., None], full_matrices=False)
        gains = singular / (singular**2 + ridge[:, None] + 1e-300)
        along = gains * np.einsum("ijk,ik->ij", right, values)
        wanted = np.where(free, -np.einsum("ijk,ik->ij", left, along), shifts)
        shifts = wanted.clip(*room)
        if not (stopped := abs(shifts) < abs(wanted)).any():
            break
        free &= ~stopped
    trials = here.weights + shifts
    # Rounding can land a weight on its bound.
    trials = np.where((trials == prior.low) | (trials == prior.high), here.weights, trials)
    return np.where(prior.holds(trials)[:, None], trials, here.weights)


def prior_that_reaches(model: Residuals, prior: Prior, rng: np.random.Generator) -> Prior:
    """`prior`, or one that also covers the zeros if they lie far out in its tail."""
    dim = len(prior.center)
    starts = prior.draw(16 if dim <= 50 else 4, rng)
    ends, norms, earlier = descend(starts, model, prior._replace(radius=1e15 * prior.sd), steps=60)
    lowest = norms[-1] <= max(2 * norms[-1].min(), 1e-6 * np.median(norms[0]))
    distances = np.linalg.norm(ends.weights - prior.center, axis=1)
    # A residual such as exp(w) leads a descent ever further, and to no zero.
    found = lowest & (np.linalg.norm(ends.weights - earlier, axis=1) <= 0.09 * distances)
    nearest = np.where(found, distances, np.inf).argmin()
    if not found.any() or distances[lowest].min() < prior.sd * (np.sqrt(dim) + 1.5):
        return prior
    return prior.moved(ends.weights[nearest], float(distances[nearest] / np.sqrt(dim)))
