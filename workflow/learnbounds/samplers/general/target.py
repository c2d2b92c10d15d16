"""What is sampled: the density ∝ exp(−t‖r(w)‖²/2)·prior(w), and the particles that follow it."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from learnbounds.support.arrays import Bools, Floats, Ints

# Unless a radius is given, the prior is cut off this many standard deviations beyond its typical
# draws, which lie √dim of them from the center.
_CUTOFF_SDS = 30.0
# Adding this to a sum or a divisor keeps it above 0, and changes no value of ordinary size.
TINY = 1e-300


class Residuals(Protocol):
    """A model's residuals r at many weight vectors, which are the rows of `weights`."""

    def values(self, weights: Floats) -> Floats:
        """The residuals, as a new C-contiguous array of shape (rows, residuals)."""

    def slopes(self, weights: Floats) -> Floats:
        """The transposed Jacobians, likewise, of shape (rows, weights, residuals)."""


class Prior(NamedTuple):
    """A normal density, cut off at `radius` from its center, and at `low` and `high`."""

    center: Floats
    sd: float
    radius: float
    low: Floats | float = -math.inf
    high: Floats | float = math.inf

    @classmethod
    def normal(cls, center: Floats, sd: float) -> "Prior":
        """A normal density with no bounds, which is cut off only far out in its tail."""
        return cls(center, sd, sd * (math.sqrt(len(center)) + _CUTOFF_SDS))

    def moved(self, center: Floats, sd: float) -> "Prior":
        """Another normal density within the same bounds."""
        return self.normal(center, sd)._replace(low=self.low, high=self.high)

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """`count` independent draws, one in each row."""
        if self.is_bounded:
            return self._draw_within_bounds(count, rng)
        return self._draw_within_ball(count, rng)

    def _draw_within_ball(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw each length from a truncated χ distribution, and its direction uniformly."""
        from scipy.special import gammainc, gammaincinv

        dim = len(self.center)
        mass_inside = gammainc(dim / 2, (self.radius / self.sd) ** 2 / 2)
        quantiles = mass_inside * rng.random((count, 1))
        lengths = self.sd * np.sqrt(2 * gammaincinv(dim / 2, quantiles))
        directions = rng.standard_normal((count, dim))
        offsets: Floats = directions * lengths / np.linalg.norm(directions, axis=1, keepdims=True)
        return self.center + offsets

    def _draw_within_bounds(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw each weight from a truncated normal, and reject the vectors outside the ball.

        About half of them or more are kept, provided that the ball holds the typical ones.
        """
        from scipy.special import erf, erfinv

        dim = len(self.center)
        scale = math.sqrt(2) * self.sd
        low_erf = erf((self.low - self.center) / scale)
        high_erf = erf((self.high - self.center) / scale)
        draws = np.empty((0, dim))
        while len(draws) < count:
            candidates = self.center + scale * erfinv(rng.uniform(low_erf, high_erf, (count, dim)))
            draws = np.vstack([draws, candidates[self.holds(candidates)]])
        return draws[:count]

    def energies(self, weights: Floats) -> Floats:
        """Minus the log density, up to a constant."""
        offsets = (weights - self.center) / self.sd
        energies: Floats = np.einsum("ij,ij->i", offsets, offsets) / 2
        return energies

    def holds(self, weights: Floats) -> Bools:
        """Which rows lie in the support. A bound is not, as models are often undefined there."""
        inside: Bools = np.linalg.norm(weights - self.center, axis=1) <= self.radius
        return inside & ((self.low < weights) & (weights < self.high)).all(axis=1)


class Particles:
    """Weight vectors with their residuals, `values`, and their transposed Jacobians, `slopes`.

    The Jacobians are computed when they are first asked for.
    """

    def __init__(self, model: Residuals, weights: Floats, values: Floats | None = None) -> None:
        self.model = model
        self.weights = weights
        self.values = model.values(weights) if values is None else values
        self._slopes: Floats | None = None

    @property
    def slopes(self) -> Floats:
        if self._slopes is None:
            self._slopes = self.model.slopes(self.weights)
        return self._slopes

    def take(self, rows: Ints | slice) -> "Particles":
        """A copy of these rows, or a view of a slice."""
        taken = Particles(self.model, self.weights[rows], self.values[rows])
        taken._slopes = None if self._slopes is None else self._slopes[rows]
        return taken

    def sample(self, count: int) -> "Particles":
        """A copy of `count` particles, taken evenly from all the populations."""
        return self.take(np.arange(count) * len(self.weights) // count)

    def put(self, rows: Ints, moved: "Particles") -> None:
        """Replace the particles in `rows` by those of `moved`."""
        self.weights[rows] = moved.weights
        self.values[rows] = moved.values
        if self._slopes is not None:
            self._slopes[rows] = moved.slopes

    def forget_slopes(self) -> None:
        self._slopes = None

    def norms(self) -> Floats:
        """‖r‖ of each particle."""
        norms: Floats = np.linalg.norm(self.values, axis=1)
        return norms

    def energies(self, t: float) -> Floats:
        """tK/2 of each particle."""
        energies: Floats = np.einsum("ij,ij->i", self.values, self.values) * (t / 2)
        return energies


class Move(Protocol):
    """A Markov kernel that leaves the density at any given t unchanged.

    `draws_energy_afresh` says that the energy after a step hardly depends on that before it.
    """

    draws_energy_afresh: bool

    def tune(self, particles: Particles, t: float) -> None:
        """Adapt the steps that follow to particles like these, near this t."""

    def step(self, particles: Particles, t: float, rng: np.random.Generator) -> None:
        """Move every particle once, in place."""
