"""Hamiltonian Monte Carlo, for as long as it is cheaper than the valley move.

A leapfrog step needs one gradient, where a valley move needs a Jacobian and two factorisations. But
a leapfrog step is only as long as the valley is narrow, so ever more are needed as t rises. Each
trajectory is accepted by the Metropolis rule, so the step size adds no bias.

Around a particle, each direction oscillates at a frequency of its own. Frequencies are given as
multiples of the prior's. The tuning constants were chosen by trial.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from learnbounds.samplers.general.conditioning import Conditioned
from learnbounds.samplers.general.target import TINY, Particles, Prior
from learnbounds.samplers.general.valley_move import ValleyMove
from learnbounds.support.arrays import Floats

# The step size is adapted towards this acceptance rate. It is measured by the angle, in radians,
# through which one leapfrog step turns the stiffest direction.
_TARGET_ACCEPTANCE = 0.9
_FIRST_RADIANS = 0.5
_MAX_RADIANS = 1.0
# Each particle's step size is a random multiple of the usual one between these limits. Otherwise a
# direction, or a particle in a stiffer place, could be missed every time.
_MIN_JITTER = 0.5
_MAX_JITTER = 1.2

# The softest directions are ignored as long as they hold at most this share of the energy.
_IGNORED_ENERGY_SHARE = 0.02
# A long trajectory turns all the other directions through at least this many radians.
_LONG_TRAJECTORY_RADIANS = 2.5
# Most of the energy is in stiff directions, which a short trajectory of this many leaps draws
# afresh. The soft ones get a long trajectory, or a valley move, once in `_LONG_PERIOD` moves.
_SHORT_LEAPS = 24
_LONG_PERIOD = 2
# Within a move, each trajectory is this many times shorter than the last, down to `_MIN_LEAPS`.
_SHORTENING = 3
_MIN_LEAPS = 2

# The frequencies are measured at this many particles,
_PROBED_PARTICLES = 8
# whenever t has grown by this factor.
_PROBING_RATIO = 5.0


class Leapfrog(Protocol):
    def __call__(
        self, weights: Floats, momenta: Floats, sizes: Floats, leaps: int, t: Floats, prior: Prior
    ) -> list[Floats]:
        """The weights, momenta and residuals after `leaps` leapfrog steps.

        The potential is Σ t[i]·r[i]²/2 plus the prior's energy. Each row has its own step size.
        """


class Frequencies(NamedTuple):
    """The frequencies of the stiffest direction, and of the softest one that is not ignored."""

    stiffest: float
    softest: float


class HamiltonianMove:
    """The `Move` for a density ∝ exp(−t‖r‖²/2)·prior, given a `leapfrog` of the unscaled model."""

    draws_energy_afresh = True

    def __init__(self, model: Conditioned, prior: Prior, leapfrog: Leapfrog) -> None:
        self._model = model
        self._prior = prior
        self._leapfrog = leapfrog
        self._valley_move = ValleyMove(model, prior)
        self._moves_made = 0
        self._radians = _FIRST_RADIANS
        self._probed_t = 0.0
        self._frequencies = Frequencies(stiffest=1.0, softest=1.0)  # As measured at `_probed_t`

    def tune(self, particles: Particles, t: float) -> None:
        if t > _PROBING_RATIO * self._probed_t:
            self._probed_t = t
            probes = particles.sample(_PROBED_PARTICLES)
            self._frequencies = _measure_frequencies(probes, t, self._prior.sd)

    def step(self, particles: Particles, t: float, rng: np.random.Generator) -> None:
        """Follow ever shorter trajectories, so that one of them suits each frequency."""
        count, dim = particles.weights.shape
        probed = self._frequencies
        stiffest_now = math.sqrt(1 + (probed.stiffest**2 - 1) * t / self._probed_t)
        step_size = self._prior.sd * self._radians / stiffest_now
        leaps = _LONG_TRAJECTORY_RADIANS * probed.stiffest / (probed.softest * self._radians)

        self._moves_made += 1
        if self._moves_made % _LONG_PERIOD != 0:
            leaps = min(leaps, _SHORT_LEAPS)
        elif leaps > _break_even_leaps(dim, residuals=particles.values.shape[1]):
            self._valley_move.tune(particles, t)
            self._valley_move.step(particles, t, rng)
            leaps = _SHORT_LEAPS

        acceptances: list[float] = []
        while leaps >= _MIN_LEAPS or not acceptances:
            sizes = np.asarray(step_size * rng.uniform(_MIN_JITTER, _MAX_JITTER, count))
            acceptances.append(self.leap(particles, t, sizes, math.ceil(leaps), rng))
            leaps /= _SHORTENING
        adjustment = math.exp(float(np.mean(acceptances)) - _TARGET_ACCEPTANCE)
        self._radians = min(self._radians * adjustment, _MAX_RADIANS)

    def leap(
        self, particles: Particles, t: float, sizes: Floats, leaps: int, rng: np.random.Generator
    ) -> float:
        """Move each particle in place along one trajectory, and return the acceptance rate.

        A trajectory that ends outside the prior's support is refused. It counts as accepted all
        the same, since that is no fault of the step size.
        """
        prior = self._prior
        scales = self._model.scales
        if scales is None:
            scales = np.ones(particles.values.shape[1])
        momenta = rng.standard_normal(particles.weights.shape)
        weights, final_momenta, values = self._leapfrog(
            particles.weights, momenta, sizes, leaps, t * scales**2, prior
        )
        there = Particles(self._model, weights, values * scales)
        log_ratio = (
            particles.energies(t)
            - there.energies(t)
            + prior.energies(particles.weights)
            - prior.energies(weights)
            + (momenta**2 - final_momenta**2).sum(axis=1) / 2
        )
        accepted = log_ratio > -rng.standard_exponential(len(weights))
        rows = np.flatnonzero(accepted & prior.holds(weights))
        particles.forget_slopes()
        particles.put(rows, there.take(rows))
        return float(accepted.mean())


def _break_even_leaps(dim: int, residuals: int) -> float:
    """The length of trajectory past which a valley move is the better choice.

    The formula is three times a valley move's cost in leaps, since it mixes less than they do.
    """
    return 2 * dim * (2 + min(dim, residuals) / 15)


def _measure_frequencies(probes: Particles, t: float, prior_sd: float) -> Frequencies:
    """Take the frequencies from the eigenvalues of each probe's Gauss–Newton matrix."""
    slopes = np.nan_to_num(probes.slopes)
    values = probes.values
    _, dim, residuals = slopes.shape
    if residuals > dim:  # Only `dim` combinations of the residuals can change, so keep those.
        basis, triangle = np.linalg.qr(slopes.mT)
        slopes = triangle.mT
        values = np.vecmat(values, basis)
    eigenvalues, directions = np.linalg.eigh(slopes.mT @ slopes)
    frequencies = np.sqrt(1 + t * prior_sd**2 * eigenvalues.clip(min=0))
    energies = np.vecmat(values, directions) ** 2 + TINY
    softest = np.quantile(
        frequencies, _IGNORED_ENERGY_SHARE, weights=energies, method="inverted_cdf"
    )
    return Frequencies(stiffest=float(np.median(frequencies[:, -1])), softest=float(softest))
