"""The hard class G of Yang and Honorio (eq. 21), one member at a time."""

from collections.abc import Iterator, Sequence
from itertools import permutations, product

import numpy as np
from numpy.typing import ArrayLike

from learnbounds.families.backwards.theory.hard_moments import log_class_size, log_mean_count
from learnbounds.families.backwards.theory.network import BackwardsNetwork
from learnbounds.support.arguments import positive, whole
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

MAX_ENUMERATED = 10**7
# Past this, the smallest entries of w₀ underflow and members can no longer be told apart.
MAX_INPUT_DIM = 2000


class HardClass:
    """Networks with W_ℓ = diag(an r×r permutation, c·I), c = 1/(p−r+1), and w₀ = (±a_k).

    The magnitudes are a_k = 2^(−min(k, p−1)/2). Iterating yields every member once.

    Parameters
    ----------
    input_dim, depth, rank : int
        The width p (2 to 2,000), the number of layers d, and r ≤ p.
    sigma : float
        The standard deviation of each layer's noise.

    Examples
    --------
    >>> len(list(HardClass(input_dim=3, depth=2, rank=2)))
    32
    """

    def __init__(self, input_dim: int, depth: int, rank: int, sigma: float = 1.0) -> None:
        self.input_dim = whole("input_dim", input_dim, 2, MAX_INPUT_DIM)
        self.depth = whole("depth", depth, 1)
        self.rank = whole("rank", rank, 1, self.input_dim)
        self.sigma = positive("sigma", sigma)

    def __repr__(self) -> str:
        shape = f"input_dim={self.input_dim}, depth={self.depth}, rank={self.rank}"
        return f"HardClass({shape}, sigma={self.sigma})"

    @property
    def log_size(self) -> float:
        """log |G| (eq. 22)."""
        return float(log_class_size(self.input_dim, self.depth, self.rank))

    @property
    def log_mean_count(self) -> float:
        """The log of the number of distinct means, |G|/N₁."""
        return float(log_mean_count(self.input_dim, self.rank))

    def draw(self, rng: np.random.Generator | int | None = None) -> BackwardsNetwork:
        """A uniformly random member."""
        rng = np.random.default_rng(rng)
        orders = [rng.permutation(self.rank) for _ in range(self.depth)]
        return self._member(rng.choice([-1, 1], self.input_dim), orders)

    def __iter__(self) -> Iterator[BackwardsNetwork]:
        if self.log_size > np.log(MAX_ENUMERATED):
            raise InputError(
                f"this class has about 10^{self.log_size / np.log(10):.0f} members, past the limit "
                f"of {MAX_ENUMERATED:,} for enumeration; use draw(), or a smaller class"
            )
        return (
            self._member(signs, orders)
            for orders in product(permutations(range(self.rank)), repeat=self.depth)
            for signs in product([1, -1], repeat=self.input_dim)
        )

    def distance(self, first: BackwardsNetwork, second: BackwardsNetwork) -> int:
        """The metric ρ: 0 for the same member, 1 for another with the same mean, otherwise 2."""
        pairs = zip((first.w0, *first.layers), (second.w0, *second.layers), strict=True)
        if all(np.array_equal(*pair) for pair in pairs):
            return 0
        # The mean's tail is c^d times w₀'s and can underflow, so compare w₀ there.
        head = slice(self.rank)
        tail = slice(self.rank, None)
        same_head = np.array_equal(first.mean[head], second.mean[head])
        return 1 if same_head and np.array_equal(first.w0[tail], second.w0[tail]) else 2

    def _member(self, signs: ArrayLike, orders: Sequence[ArrayLike]) -> BackwardsNetwork:
        levels = np.minimum(np.arange(1, self.input_dim + 1), self.input_dim - 1)
        w0 = np.multiply(signs, 2.0 ** (-levels / 2))
        return BackwardsNetwork(w0, [self._layer(order) for order in orders], self.sigma)

    def _layer(self, order: ArrayLike) -> Floats:
        layer = np.eye(self.input_dim) / (self.input_dim - self.rank + 1)
        layer[: self.rank, : self.rank] = np.eye(self.rank)[np.asarray(order)]
        return layer
