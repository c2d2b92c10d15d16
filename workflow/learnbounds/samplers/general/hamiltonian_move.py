"""Hamiltonian Monte Carlo, for as long as it is cheaper than the valley move.

A leap needs one gradient, where a valley move needs a Jacobian and two factorisations. But a leap
is only as long as the valley is narrow, so ever more are needed as t rises. Each trajectory is
accepted by the Metropolis rule, so the step size adds no bias.
"""

import math
from typing import Protocol

import numpy as np

from learnbounds.samplers.general.conditioning import Conditioned
from learnbounds.samplers.general.target import Particles, Prior
from learnbounds.samplers.general.valley_move import ValleyMove
from learnbounds.support.arrays import Floats

_ACCEPTANCE = 0.9
# The longest trajectory turns all but this share of the energy by so many radians.
_SOFT_SHARE, _SOFT_RADIANS = 0.02, 2.5
# Most of the energy is in stiff directions, which short trajectories draw afresh. The soft ones
# get a long trajectory, or a valley move, once in so many steps.
_FEWEST_LEAPS, _SHORT_LEAPS, _LONG_EVERY = 2, 24, 2
# Each trajectory is this many times shorter than the last. Each particle's step is drawn from these
# multiples of the usual one, lest a direction, or a stiffer particle, be missed every time.
_SHORTENING, _JITTER = 3, (0.5, 1.2)
# The frequencies are measured at so many particles, whenever t has grown by this factor.
_PROBES, _PROBING_RATIO = 8, 5.0


class Leapfrog(Protocol):
    def __call__(
        self, weights: Floats, momenta: Floats, sizes: Floats, leaps: int, t: Floats, prior: Prior
    ) -> list[Floats]:
        """Weights, momenta and r after `leaps` in Σ t[i]·r[i]²/2 plus the prior's energy.

        Each row has its own step size.
        """


class HamiltonianMove:
    """The `Move` for a density ∝ exp(−t‖r‖²/2)·prior, given a fast `leapfrog` of the raw model."""

    draws_energy_afresh = True

    def __init__(self, model: Conditioned, prior: Prior, leapfrog: Leapfrog) -> None:
        self._model, self._prior, self._leapfrog = model, prior, leapfrog
        self._valley, self._steps = ValleyMove(model, prior), 0
        # Frequencies at `_probed_t`, and the step in radians of the stiffest direction.
        self._probed_t, self._stiffest, self._soft, self._radians = 0.0, 1.0, 1.0, 0.5

    def tune(self, particles: Particles, t: float) -> None:
        if t > _PROBING_RATIO * self._probed_t:
            self._probed_t = t
            self._stiffest, self._soft = frequencies(particles.sample(_PROBES), t, self._prior.sd)

    def step(self, particles: Particles, t: float, rng: np.random.Generator) -> None:
        """Ever shorter trajectories, so that one of them suits each frequency."""
        (count, dim), residuals = particles.weights.shape, particles.values.shape[1]
        stiffest = math.sqrt(1 + (self._stiffest**2 - 1) * t / self._probed_t)
        size = self._prior.sd * self._radians / stiffest
        leaps = _SOFT_RADIANS * self._stiffest / (self._soft * self._radians)
        self._steps += 1
        if self._steps % _LONG_EVERY:
            leaps = min(leaps, _SHORT_LEAPS)
        elif leaps > valley_cost(dim, residuals):
            self._valley.tune(particles, t)
            self._valley.step(particles, t, rng)
            leaps = _SHORT_LEAPS
        accepted: list[float] = []
        while leaps >= _FEWEST_LEAPS or not accepted:
            sizes = np.asarray(size * rng.uniform(*_JITTER, count))
            accepted.append(self.leap(particles, t, sizes, math.ceil(leaps), rng))
            leaps /= _SHORTENING
        self._radians = min(self._radians * math.exp(float(np.mean(accepted)) - _ACCEPTANCE), 1.0)

    def leap(
        self, particles: Particles, t: float, sizes: Floats, leaps: int, rng: np.random.Generator
    ) -> float:
        """Move in place along one trajectory each, and return the share that kept its energy."""
        prior, scales = self._prior, self._model.scales
        scales = np.ones(particles.values.shape[1]) if scales is None else scales
        momenta = rng.standard_normal(particles.weights.shape)
        weights, final, values = self._leapfrog(
            particles.weights, momenta, sizes, leaps, t * scales**2, prior
        )
        there = Particles(self._model, weights, values * scales)
        log_ratio = (
            particles.energies(t)
            - there.energies(t)
            + prior.energies(particles.weights)
            - prior.energies(weights)
            + (momenta**2 - final**2).sum(axis=1) / 2
        )
        accurate = log_ratio > -rng.standard_exponential(len(weights))
        rows = np.flatnonzero(accurate & prior.holds(weights))
        particles.forget_slopes()
        particles.put(rows, there.take(rows))
        return float(accurate.mean())


def valley_cost(dim: int, residuals: int) -> float:
    """The leaps past which a valley move pays: thrice its cost, as it mixes less than they do."""
    return 2 * dim * (2 + min(dim, residuals) / 15)


def frequencies(probes: Particles, t: float, sd: float) -> tuple[float, float]:
    """Of the stiffest direction, and of the softest that hold energy, where the prior's is 1."""
    slopes, values = np.nan_to_num(probes.slopes), probes.values
    if slopes.shape[2] > slopes.shape[1]:  # Only so many residuals can change.
        basis, triangle = np.linalg.qr(slopes.mT)
        slopes, values = triangle.mT, np.vecmat(values, basis)
    squares, directions = np.linalg.eigh(slopes.mT @ slopes)
    each = np.sqrt(1 + t * sd**2 * squares.clip(min=0))
    energies = np.vecmat(values, directions) ** 2 + 1e-300
    soft = np.quantile(each, _SOFT_SHARE, weights=energies, method="inverted_cdf")
    return float(np.median(each[:, -1])), float(soft)
