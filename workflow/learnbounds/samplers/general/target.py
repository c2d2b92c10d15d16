"""What is sampled: the density ∝ exp(−t‖r(w)‖²/2)·prior(w), and the particles that follow it."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from learnbounds.support.arrays import Bools, Floats, Ints

# Without a ball, weights stay this many standard deviations from the prior's typical draws.
_REACH = 30.0


class Residuals(Protocol):
    """A model's residuals r at many weight vectors, which are the rows of `weights`."""

    def values(self, weights: Floats) -> Floats:
        """r, of shape (rows, residuals)."""

    def slopes(self, weights: Floats) -> Floats:
        """The transposed Jacobians, of shape (rows, weights, residuals)."""


class Prior(NamedTuple):
    """A normal density, cut off at `radius` from its center, and at `low` and `high`."""

    center: Floats
    sd: float
    radius: float
    low: Floats | float = -math.inf
    high: Floats | float = math.inf

    @classmethod
    def normal(cls, center: Floats, sd: float) -> "Prior":
        return cls(center, sd, sd * (math.sqrt(len(center)) + _REACH))

    def moved(self, center: Floats, sd: float) -> "Prior":
        """Another normal density within the same bounds."""
        return self.normal(center, sd)._replace(low=self.low, high=self.high)

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        from scipy.special import gammainc, gammaincinv

        if self.is_bounded:
            return self._draw_within_bounds(count, rng)
        half = len(self.center) / 2
        inside = gammainc(half, (self.radius / self.sd) ** 2 / 2)
        lengths = self.sd * np.sqrt(2 * gammaincinv(half, inside * rng.random((count, 1))))
        directions = rng.standard_normal((count, len(self.center)))
        draws: Floats = directions * lengths / np.linalg.norm(directions, axis=1, keepdims=True)
        return self.center + draws

    def _draw_within_bounds(self, count: int, rng: np.random.Generator) -> Floats:
        """About half the draws or more lie in the ball, if it holds the typical ones."""
        from scipy.special import erf, erfinv

        scale, draws = math.sqrt(2) * self.sd, np.empty((0, len(self.center)))
        first, last = (erf((bound - self.center) / scale) for bound in (self.low, self.high))
        while len(draws) < count:
            more = self.center + scale * erfinv(rng.uniform(first, last, (count, len(first))))
            draws = np.vstack([draws, more[self.holds(more)]])
        return draws[:count]

    def energies(self, weights: Floats) -> Floats:
        """Minus the log density, up to a constant."""
        offsets = (weights - self.center) / self.sd
        energies: Floats = np.einsum("ij,ij->i", offsets, offsets) / 2
        return energies

    def holds(self, weights: Floats) -> Bools:
        """The bounds themselves are left out, since a model is often undefined there."""
        inside: Bools = np.linalg.norm(weights - self.center, axis=1) <= self.radius
        return inside & ((self.low < weights) & (weights < self.high)).all(axis=1)


class Particles:
    """Weight vectors, with the residuals at each, and their slopes once those are asked for."""

    def __init__(self, model: Residuals, weights: Floats, values: Floats | None = None) -> None:
        self.model, self.weights = model, weights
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
        """So many, spread evenly over the populations."""
        return self.take(np.arange(count) * len(self.weights) // count)

    def put(self, rows: Ints, moved: "Particles") -> None:
        self.weights[rows], self.values[rows] = moved.weights, moved.values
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
    """A Markov kernel that leaves the density at any given t unchanged."""

    draws_energy_afresh: bool

    def tune(self, particles: Particles, t: float) -> None:
        """Fit the steps that follow to particles like these, near this t."""

    def step(self, particles: Particles, t: float, rng: np.random.Generator) -> None:
        """Move every particle once, in place."""
