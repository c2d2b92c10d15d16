"""Sizes and moments of the hard class over arrays of (p, d, r). Arguments are not checked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from learnbounds.support.arrays import Floats, Ints

LOG2 = float(np.log(2))


def log_class_size(input_dim: Ints | int, depth: Ints | int, rank: Ints | int) -> Floats:
    """The log of the number of networks, L = d·log r! + p·log 2."""
    return depth * gammaln(rank + 1) + input_dim * LOG2


def log_mean_count(input_dim: Ints | int, rank: Ints | int) -> Floats:
    """The log of the number of distinct means, L′."""
    # With r = p the two equal magnitudes are both in the head, which halves the count.
    doublings = np.where(rank == input_dim, input_dim - 1, input_dim)
    return gammaln(rank + 1) + doublings * LOG2


@dataclass(frozen=True)
class Moments:
    """The mean w and covariance Σ that every member shares up to a signed permutation, at σ = 1.

    The head is the first r coordinates and the tail is the rest. A rank above p counts as p, so
    that impossible cells raise no warnings before they are masked.
    """

    input_dim: Ints
    depth: Ints
    declared_rank: Ints

    @cached_property
    def rank(self) -> Ints:
        return np.minimum(self.declared_rank, self.input_dim)

    @cached_property
    def tail_size(self) -> Ints:
        return self.input_dim - self.rank

    @cached_property
    def log_shrinkage(self) -> Floats:
        """log c^(2d), where each layer multiplies the tail by c."""
        return -2.0 * self.depth * np.log(self.tail_size + 1)

    @cached_property
    def tail_variance(self) -> Floats:
        """The variance of a tail coordinate, s = 1 + c² + … + c^(2d)."""
        log_c2 = -2 * np.log(np.maximum(self.tail_size, 1) + 1)
        series = np.expm1((self.depth + 1) * log_c2) / np.expm1(log_c2)
        return np.where(self.tail_size == 0, self.depth + 1, series)

    @cached_property
    def _head_squared_norm(self) -> Floats:
        return 1 - np.exp2(-self.rank)

    @cached_property
    def _tail_squared_norm(self) -> Floats:
        return np.exp(self.log_shrinkage - self.rank * LOG2)

    @property
    def squared_norm(self) -> Floats:
        """q = ‖w‖²."""
        return self._head_squared_norm + self._tail_squared_norm

    @property
    def score_variance(self) -> Floats:
        """V = wᵀΣw."""
        from_head = (self.depth + 1) * self._head_squared_norm
        return from_head + self.tail_variance * self._tail_squared_norm

    @property
    def information(self) -> Floats:
        """κ = wᵀΣ⁻¹w."""
        from_head = self._head_squared_norm / (self.depth + 1)
        return from_head + self._tail_squared_norm / self.tail_variance

    @property
    def smallest_head_level(self) -> Ints:
        """j, where the head's smallest magnitude is 2^(−j/2)."""
        return np.minimum(self.rank, self.input_dim - 1)

    @property
    def log_networks_per_mean(self) -> Floats:
        """log N₁ = L − L′, computed without a subtraction that would lose digits."""
        tied_magnitudes = np.where(self.tail_size == 0, LOG2, 0)
        return (self.depth - 1) * gammaln(self.rank + 1) + tied_magnitudes
