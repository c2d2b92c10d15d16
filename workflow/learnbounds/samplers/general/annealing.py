"""Sequential Monte Carlo in t: separate populations that climb one ladder side by side.

Their pooled t·E[K]/2 is the curve from which λ is read.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from learnbounds.samplers.general.target import Move, Particles
from learnbounds.support.arrays import Floats, Ints

_FEWEST_MOVES = 2
_LAG_RUNGS = 8


class Rung(NamedTuple):
    """What each population found around one t: the mean and variance of tK/2, and log Z.

    `lag` is the part of `EnergyCurve`'s correction that is due to this rung's own evidence, where
    that had to be taken move by move.
    """

    t: float
    energy: Floats
    variance: Floats
    log_evidence: Floats
    lag: Floats | None = None


def anneal(
    particles: Particles,
    populations: int,
    move: Move,
    moves_per_efold: float,
    rng: np.random.Generator,
) -> Iterator[tuple[Rung, Particles]]:
    """Raise t for as long as the caller asks. `particles` are draws from the prior.

    t rises a little before every move, which keeps the weights far more even than a few large
    rises would. Each population is resampled, from itself alone, at the end of each rung.
    """
    shape = populations, len(particles.weights) // populations
    losses = particles.energies(1).reshape(shape)
    t, log_evidence, spread = 0.0, np.zeros(populations), 0.0
    next_t = 0.1 / min(max(float(np.quantile(losses, 0.75)), 1e-100), 1e100)
    while True:
        # One e-fold of t, or less if the log weights would spread by more than 1.
        efolds, first_t = 1 / max(spread, 1), next_t
        moves = max(_FEWEST_MOVES, round(moves_per_efold * efolds))
        move.tune(particles, next_t)
        log_weights, moments = np.zeros(shape), np.zeros((moves, 3, populations))
        for index in range(moves):
            log_weights -= (next_t - t) * losses
            t, next_t = next_t, next_t * math.exp(efolds / moves)
            move.step(particles, t, rng)
            losses = particles.energies(1).reshape(shape)
            heaviest = log_weights.max(axis=1)
            weights = np.exp(log_weights - heaviest[:, None])
            energies = np.where(weights > 0, t * losses, 0)
            mean = np.average(energies, 1, weights)
            moments[index, :2] = mean, np.average((energies - mean[:, None]) ** 2, 1, weights)
            if move.draws_energy_afresh:
                # Half the rung's evidence would hold this very energy, and so correct it too far.
                gained = heaviest + np.log(weights.mean(axis=1))
                products = (gained - gained.mean()) * (mean - mean.mean())
                moments[index, 2] = products.clip(-mean / 2, mean / 2) / (1 - 1 / populations)
        log_evidence = log_evidence + heaviest + np.log(weights.mean(axis=1))
        survivors = _resample(weights, rng)
        particles, losses = particles.take(survivors), losses.ravel()[survivors].reshape(shape)
        energy, variance, lag = moments.mean(axis=0)
        spread = math.sqrt(np.median(variance))
        own = lag if move.draws_energy_afresh else None
        yield Rung(math.sqrt(first_t * t), energy, variance, log_evidence, own), particles


def _resample(weights: Floats, rng: np.random.Generator) -> Ints:
    """Systematic resampling, within each population."""
    populations, size = weights.shape
    shares = np.cumsum(weights, axis=1)
    shares /= shares[:, -1:]
    reached = np.minimum(np.floor(size * shares + rng.random((populations, 1))), size)
    copies = np.diff(reached.astype(np.int64), axis=1, prepend=0)
    return np.repeat(np.arange(weights.size), copies.ravel())


class Stretch(NamedTuple):
    """The mean of a stretch of the curve; its correction for lag; its rise across the stretch."""

    start: float
    value: float
    se: float
    correction: float
    rise: float


class EnergyCurve:
    """The pooled energy at each rung, with jackknife errors.

    A finite population reads high: it lags behind the falling energy, and can miss the rare points
    that will come to matter. Weighting the populations by their evidence Z would undo that. To
    first order it adds cov(log Z, energy), which is done here with the latest rungs' evidence.
    """

    def __init__(self, rungs: Sequence[Rung]) -> None:
        t, energy, _, log_evidence, lag = map(np.array, zip(*rungs, strict=True))
        self.log_t: Floats = np.log(t)
        gained = log_evidence - log_evidence[np.maximum(np.arange(len(t)) - _LAG_RUNGS, 0)]
        self._plain = energy.mean(axis=1)
        if rungs[0].lag is None:  # A rung's energy is read halfway up it.
            gained[1:] -= np.diff(log_evidence, axis=0) / 2
        else:
            gained[1:] -= np.diff(log_evidence, axis=0)
            energy += lag
        self.values = _pool(energy, gained)
        others = [np.delete(np.arange(energy.shape[1]), left) for left in range(energy.shape[1])]
        self._without = np.array([_pool(energy[:, kept], gained[:, kept]) for kept in others])
        self.errors = _jackknife(self._without)

    def read(self, start: float, stop: float = np.inf) -> Stretch:
        """Over the rungs with log t from `start` to `stop`, and the last one if there are none."""
        inside = (self.log_t >= min(start, self.log_t[-1])) & (self.log_t <= stop)
        values, log_t = self.values[inside], self.log_t[inside]
        offsets = log_t - log_t.mean()
        slope = offsets @ values / (offsets @ offsets) if len(values) > 1 else 0.0
        return Stretch(
            start=float(log_t[0]),
            value=float(values.mean()),
            se=float(_jackknife(self._without[:, inside].mean(axis=1))),
            correction=float((values - self._plain[inside]).mean()),
            rise=float(slope * np.ptp(log_t)),
        )


def _pool(energy: Floats, log_evidence: Floats) -> Floats:
    mean = energy.mean(axis=1)
    centred = log_evidence - log_evidence.mean(axis=1, keepdims=True)
    pooled = mean + np.einsum("ij,ij->i", energy - mean[:, None], centred) / (energy.shape[1] - 1)
    # No weighting can leave the range of what it weights.
    bounded: Floats = pooled.clip(energy.min(axis=1), energy.max(axis=1))
    return bounded


def _jackknife(left_out: Floats) -> Floats:
    errors: Floats = np.sqrt((len(left_out) - 1) * left_out.var(axis=0))
    return errors
