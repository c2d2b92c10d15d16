"""The hard class as the simulations see it, built from its layers and not from the theory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learnbounds.support.arrays import Floats


@dataclass(frozen=True)
class RiskModel:
    """One hard class. Arrays run over the entries of w₀, largest first."""

    input_dim: int
    depth: int
    rank: int
    sigma: float

    @property
    def coordinates(self) -> tuple[int, int, int, float]:
        """The model's place in a sweep's grid, which names its random streams."""
        return self.input_dim, self.depth, self.rank, self.sigma

    @cached_property
    def layer_gain(self) -> Floats:
        """What one layer multiplies each entry by."""
        in_head = np.arange(self.input_dim) < self.rank
        return np.where(in_head, 1.0, 1 / (self.input_dim - self.rank + 1))

    @cached_property
    def log2_source(self) -> Floats:
        """log₂ of the magnitudes of w₀."""
        return -np.minimum(np.arange(1, self.input_dim + 1), self.input_dim - 1) / 2

    @cached_property
    def log2_mean(self) -> Floats:
        """log₂ of the magnitudes of the mean, which may themselves underflow."""
        return self.log2_source + self.depth * np.log2(self.layer_gain)

    @cached_property
    def variance(self) -> Floats:
        """In units of σ². Each layer adds one unit of noise, and the later layers scale it."""
        tail = np.exp2(2 * np.arange(self.depth + 1) * np.log2(self.layer_gain[-1])).sum()
        return np.where(self.layer_gain == 1, self.depth + 1, tail)

    def snr(self, n_samples: Floats) -> Floats:
        """Each entry's mean over its standard error in the sample mean, a row for each n."""
        log2_gain = np.log2(n_samples) / 2 - np.log2(self.sigma)
        return np.exp2(log2_gain[:, None] + (self.log2_mean - np.log2(self.variance) / 2))
